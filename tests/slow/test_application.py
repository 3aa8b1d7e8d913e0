"""From an empty repository to an application with a database, an API and a front end. The agents are scripted."""

import json
import os

from tests.kit import APPROVE, CARRY_ON, act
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
  const web = await (await createServer({ root: "../web" })).listen(8124);
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
  t.after(() => Promise.all([api.kill(), web.close(), browser.close()]));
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
    lab.configure(services={"db": database})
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
