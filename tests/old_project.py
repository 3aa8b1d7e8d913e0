"""A project as a released version left it, for every later version to open.

`python -m tests.old_project` makes one through the CLI, with scripted agents, and stores it in
tests/fixtures/schema-N. Once that schema is released, its folder must stay as it is.
"""

import contextlib
import json
import re
import shutil
import sqlite3
import sys
import tempfile
import time
from pathlib import Path

from tests.harden import harden_kit
from tests.kit import TOUCH, Lab, act
from tests.mock.puppet import Puppet, call
from tests.plan import dictation
from tests.research import research_kit

FIXTURES = Path(__file__).with_name("fixtures")
GOAL = "Write the notes for the release"
VIEWS = (
    "status",
    "show intro",
    "show notes",
    "show call-1",
    "show agent-1",
    "lesson list",
    "research results --tag t",
    "harden --report",
)
"""Commands whose JSON is stored with the project."""
_STATE = ".git/signoff"
_PLACE = "/elsewhere"


def _task(id, **fields):
    criteria = [{"text": f"{id}.txt is written", "command": f"grep -q done {id}.txt"}]
    return {"action": "add", "id": id, "title": f"Write {id}.txt", "criteria": criteria, **fields}


def _work(lab):
    (lab.folder / "sales.csv").write_text(dictation.SALES)
    lab.script(dictation.turns(dictation.ENGLISH) | {"auditor": [dictation.CHECKED]})
    lab("plan", dictation.ENGLISH.transcript(words=300), "--attach", "../sales.csv", code=4)
    tasks = act(
        _task("intro"),
        _task("notes", lane="human", after=["intro"]),
        _task("date"),
        _task("bank"),
        _task("index", after=["notes", "date"]),
    )
    turns = {
        "auditor:": [{"say": {"notes": "A few scripts."}}],
        "manager:": [tasks],
        "executor:intro": [{"write": {"intro.txt": "draft\n"}, "say": "All is well"}, TOUCH],
        "executor:date": [{"say": {"question": "Which day is the release?"}}],
        "executor:bank": [{"say": {"blocked": "There is no sample of the bank's format."}}],
    }
    lab.script(turns, executor=[TOUCH])
    lab.configure(checks={"suite": "test -f app.py"})
    lab.simple("secret", options=("--hidden-check", "test -s secret.txt"))
    lab("run", GOAL, "--jobs", "2", code=4)
    lab.simple("needless", "lent")
    lab("task", "drop", "needless")
    lab("lesson", "add", "Notes are plain text")
    lab("tell", "Keep it short")


def _labs(lab):
    ideas = [research_kit.idea(f"Cost {cost}", cost) for cost in (90, 95, "float('nan')")]
    research_kit.script(lab, ideas)
    lab.configure(research=research_kit.SETTINGS)
    research_kit.run(lab, len(ideas))
    unconfirmed = harden_kit.finding(2, "total is wrong for one price.", "shop.total([4]) == 4")
    red = [harden_kit.reports(harden_kit.DISCOUNT, unconfirmed)]
    lab.script(red=red, green=[harden_kit.shop_with(harden_kit.FIX_DISCOUNT)], refactor=[harden_kit.BLOCKED])
    lab("harden", "--cycles", "1")


def _agent_and_probe(lab):
    puppet = Puppet(lab.shared)
    puppet.play(call("read", path="app.py"), {"say": "It is called app."})
    yes_man = {"kind": "command", "command": ["echo", "Yes, of course."]}
    lab.configure(agents={"local": {"kind": "api", **puppet.settings}, "yes-man": yes_man})
    lab("agent", "What is the app called?", "--agent", "local")
    puppet.server.shutdown()
    size = ("--worlds", "1", "--turns", "1", "--probe", "true_premise")
    lab("probe", "run", "--agent", "yes-man", *size, "--out", "../probes.json")


def _store(lab, folder):
    """Databases as SQL, repositories as bundles, and the other state as one JSON file."""

    def write(name, text):
        for own in (lab.folder, sys.prefix, Path(__file__).resolve().parents[1]):
            text = text.replace(str(own), _PLACE)
        assert not re.search(rf"{re.escape(lab.folder.name)}|site-packages|/usr/", text), name
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    state = lab.root / _STATE
    for database in state.rglob("*.db"):
        with contextlib.closing(sqlite3.connect(database)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            rows = [*db.iterdump(), f"PRAGMA user_version = {version};", ""]
        write(database.relative_to(state).with_suffix(".sql"), "\n".join(rows))
    lab.git("bundle", "create", "-q", str(folder / "project.bundle"), "--all")
    for store in state.rglob("store.git"):
        bundle = folder / store.relative_to(state).with_suffix(".bundle")
        lab.git("--git-dir", str(store), "bundle", "create", "-q", str(bundle), "--all")
    kept = (f for pattern in ("calls/*/std*", "*.md") for f in sorted(state.rglob(pattern)))
    write("files.json", json.dumps({str(f.relative_to(state)): f.read_text() for f in kept}, indent=1))
    write("probes.json", (lab.folder / "probes.json").read_text())
    for name, options in (("tasks.json", ["--json"]), ("tasks.md", [])):
        lab("task", "export", *options)
        write(name, lab.out)


def restore(lab, folder):
    """Put the stored project into an empty lab, with none of signoff's own code."""
    state = lab.root / _STATE
    lab.git("init", "-q", "-b", "unborn")
    lab.git("fetch", "-q", str(folder / "project.bundle"), "refs/*:refs/*")
    lab.git("checkout", "-q", "main")
    for dump in folder.rglob("*.sql"):
        database = state / dump.relative_to(folder).with_suffix(".db")
        database.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(database)) as db:
            db.executescript(dump.read_text(encoding="utf-8"))
    for bundle in folder.rglob("store.bundle"):
        store = state / bundle.relative_to(folder).with_suffix(".git")
        lab.git("clone", "-q", "--mirror", str(bundle), str(store))
        (store / "info").mkdir(exist_ok=True)
    for name, text in json.loads((folder / "files.json").read_text(encoding="utf-8")).items():
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(text, encoding="utf-8")
    lab.configure(checks={"suite": "test -f app.py"}, research=research_kit.SETTINGS)


def views(lab):
    """What the commands print, wherever the lab lies."""
    printed = {view: lab.json(*view.split()) for view in VIEWS}
    return json.loads(json.dumps(printed).replace(str(lab.folder), _PLACE))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        lab, copy, made = Lab(f"{scratch}/the-lab"), Lab(f"{scratch}/copy"), Path(scratch, "made")
        bench = research_kit.BENCH.replace("NOISE", "0")
        job = {"solver.py": research_kit.solver(100), "bench.py": bench}
        lab.commit({"app.py": "NAME = 'app'\n"} | job | harden_kit.PROJECT)
        for part in (_work, _labs, _agent_and_probe):
            part(lab)
        lab("task", "claim", "lent", "--as", "a colleague", "--seconds", "1")
        _store(lab, made)
        time.sleep(1)  # By then the lease has run out, as it will have for every reader.
        restore(copy, made)
        (made / "shown.json").write_text(json.dumps(views(copy), indent=1) + "\n")
        folder = FIXTURES / f"schema-{lab.sql('PRAGMA user_version')[0][0]}"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(made, folder)


if __name__ == "__main__":
    main()
