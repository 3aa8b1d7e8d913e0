"""From an empty repository to a database, an API and a front end. Only the agents are scripted."""

import json
import os

from tests.kit import APPROVE, CARRY_ON, TOUCH, act
from tests.slow.clis import AUDITOR, Offline
from tests.slow.projects import PYTEST, required
from tests.slow.test_real_projects import postgres_programs

DATABASE = """#!/bin/sh
set -e
initdb -D "$2" -U app -A trust --no-sync >/dev/null
exec postgres -D "$2" -k "$2" -h 127.0.0.1 -p "$1" -F
"""
SERVER = """import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psycopg


def connect():
    database = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
    if not database.execute("SELECT to_regclass('items')").fetchone()[0]:
        for migration in sorted(Path(__file__).with_name("migrations").iterdir()):
            database.execute(migration.read_text())
    return database


def items():
    with connect() as database:
        return [list(row) for row in database.execute("SELECT name, cents FROM items ORDER BY name")]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write(json.dumps(items()).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
MIGRATION = "CREATE TABLE items (name text PRIMARY KEY, cents int); INSERT INTO items VALUES ('tea', 150);\n"
API = {
    "api/pyproject.toml": '[project]\nname = "api"\nversion = "1"\nrequires-python = ">=3.11"\n'
    f'dependencies = ["psycopg[binary]==3.2.3"]\n[dependency-groups]\ndev = ["{PYTEST}"]\n',
    "api/server.py": SERVER,
    "api/migrations/001_items.sql": MIGRATION,
    "api/tests/test_items.py": """import server


def test_items():
    # With the data of an earlier run, this would fail.
    server.connect().execute("INSERT INTO items VALUES ('jam', 300)")
    assert server.items() == [["jam", 300], ["tea", 150]]
""",
}


def package(test, **dependencies):
    return json.dumps({"type": "module", "scripts": {"test": test}, "devDependencies": dependencies})


PRICE = "export const price = (cents) => `$${(cents / 100).toFixed(2)}`;\n"
PAGE = """<!doctype html><body></body><script type="module">
import { price } from "/price.js";
const items = await (await fetch(new URLSearchParams(location.search).get("api"))).json();
document.body.innerHTML = items.map(([name, cents]) => `<p>${name}: ${price(cents)}</p>`).join("");
</script>
"""
WEB = {
    "web/package.json": package("vitest run", vite="6.3.5", vitest="3.2.4"),
    "web/index.html": PAGE,
    "web/price.js": PRICE,
    "web/price.test.js": 'import { expect, test } from "vitest";\nimport { price } from "./price.js";\n'
    'test("price", () => expect(price(150)).toBe("$1.50"));\n',
}
BROWSER_TEST = """import assert from "node:assert";
import { execSync, spawn } from "node:child_process";
import test from "node:test";
import { chromium } from "playwright-core";
import { createServer } from "../web/node_modules/vite/dist/node/index.js";

test("the shop", async (t) => {
  const api = spawn("python", ["server.py", "8123"], { cwd: "../api" });
  t.after(() => api.kill());
  const web = await (await createServer({ root: "../web" })).listen(8124);
  t.after(() => web.close());
  const executablePath = execSync("command -v chromium").toString().trim();
  const browser = await chromium.launch({ executablePath });
  t.after(() => browser.close());
  while (!(await fetch("http://127.0.0.1:8123").catch(() => null))) assert.equal(api.exitCode, null);
  const page = await browser.newPage();
  await page.goto("http://localhost:8124/?api=http://127.0.0.1:8123");
  assert.equal(await page.textContent("p"), "tea: $1.50");
});
"""
E2E = {
    "e2e/package.json": package("node --test", **{"playwright-core": "1.56.0"}),
    "e2e/shop.test.js": BROWSER_TEST,
}
REGRESSIONS = {
    "api/tests/test_items.py::test_items": {"api/server.py": SERVER.replace("BY name", "BY cents")},
    "web/price.test.js::price": {"web/price.js": PRICE.replace("100", "10")},
    "e2e/shop.test.js::the shop": {"web/index.html": PAGE.replace("${name}: ", "")},
}


def task(id, command, *after):
    criteria = [{"text": f"{id} works", "command": command}]
    return {"action": "add", "id": id, "title": f"Add {id}", "criteria": criteria, "after": list(after)}


def test_from_nothing_to_an_application(supplies, tmp_path):
    required("bwrap")
    lab = supplies.lab(tmp_path, "node", "npm", "uv")
    lab.tool("chromium", f'PATH={os.defpath} exec {required("chromium")} "$@"')
    lab.env["PATH"] += f"{os.pathsep}{postgres_programs()}"
    lab.git("init", "-q", "-b", "main")
    database = {
        "start": "./scripts/test-db {port} {data}",
        "ready": "pg_isready -h 127.0.0.1 -p {port}",
        "env": {"DATABASE_URL": "postgresql://app@127.0.0.1:{port}/postgres"},
    }
    lab.configure(services={"db": database}, limits={"check_seconds": 300})
    plan = [
        task("db", 'psql -c "SELECT 1" "$DATABASE_URL"'),
        task("api", "cd api && uv run python -m pytest -q", "db"),
        task("web", "cd web && npm test", "db"),
        task("e2e", "cd e2e && npm test", "api", "web"),
    ]
    turns = {
        "executor:db": [{"write": {"scripts/test-db": DATABASE}, "run": "chmod +x scripts/test-db"}],
        "executor:api": [{"write": API, "run": "cd api && uv run python -m pytest -q"}],
        "executor:web": [{"write": WEB}],
        "executor:e2e": [{"write": E2E}],
        "auditor:": [{"say": {"notes": "The repository is empty."}}, APPROVE],
    }
    lab.script(turns, manager=[act(*plan), CARRY_ON])
    said = lab("run", "A shop", "--jobs", "2", "--rounds", "4", code=None)
    assert lab.statuses() == dict.fromkeys(["db", "api", "web", "e2e"], "done"), (said, lab.refusals())
    lab("merge")  # That retires the tasks' own checks, so only the parts' suites guard from here on.

    lab.script({f"executor:r{n}": [{"write": files}] for n, files in enumerate(REGRESSIONS.values())})
    lab.configure(limits={"task_rounds": 1})
    for n, files in enumerate(REGRESSIONS.values()):
        lab(
            "task",
            "add",
            "Tidy up",
            "--id",
            f"r{n}",
            "--keep-green",
            "--check",
            f"test -e {next(iter(files))}",
        )
    lab("run", "--jobs", "2", code=None)
    refused = "\n".join(found["summary"] for found in lab.refusals())
    assert all(f"now failed: {test}" in refused for test in REGRESSIONS), refused
    assert len(lab.shipped()) == 4

    lab.git("clone", "-q", str(lab.root), str(tmp_path / "fresh"))
    lab.root = tmp_path / "fresh"
    assert "4 of 4 commits verified" in lab("verify")


def test_an_auditor_starts_the_application_and_looks_at_it_in_a_browser(tmp_path):
    lab = Offline(tmp_path)
    lab.tool("chromium", f'PATH={os.defpath} exec {required("chromium")} "$@"')
    server = os.path.join(os.environ["SIGNOFF_TEST_JS"], "browser/node_modules/.bin/playwright-mcp")
    browser = ["--headless", "--isolated", "--no-sandbox", "--executable-path", str(lab.bin / "chromium")]
    lab.configure(
        mcp={"browser": {"command": [server, *browser, "--output-dir", "/tmp/browser"], "roles": "auditor"}},
        services={
            "stock": {
                "start": "echo 41 > {data}/count; python3 -m http.server {port} -d {data}",
                "env": {"STOCK": "http://127.0.0.1:{port}"},
            }
        },
    )
    page = "<body><script src='count.js'></script><script>document.write(`${count + 1} in stock`)</script>"
    lab.script(executor=[TOUCH | {"write": {"index.html": page}}])
    lab.cast(auditor="claude")
    lab.simple("a")
    start = (
        "mkdir /tmp/site; cp index.html /tmp/site; cd /tmp/site; python3 -c 'import os, urllib.request as u; "
        'print("count =", int(u.urlopen(os.environ["STOCK"] + "/count").read()))\' > count.js; '
        "setsid python3 -m http.server 8200 >/dev/null 2>&1 & "
        "until (: </dev/tcp/127.0.0.1/8200) 2>/dev/null; do sleep 0.1; done"
    )
    looking = [
        {"tool": "mcp__browser__browser_navigate", "input": {"url": "http://127.0.0.1:8200"}},
        {"tool": "mcp__browser__browser_snapshot", "input": {}},
    ]
    lab.run({AUDITOR: [[{"run": start}, *looking, APPROVE]]}, "--rounds", "1")
    assert "42 in stock" in lab.heard(AUDITOR)
