"""`signoff harden`, installed from its wheel, on two real libraries with five planted bugs each.

The teams are scripted, and the auditor approves everything, so the figures are those of the code alone.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.harden.harden_kit import BLOCKED, BRANCH, outcomes, reports, sql
from tests.slow.projects import Supplies, run


class Bug(NamedTuple):
    path: str
    right: str
    wrong: str
    holds: str
    """An expression that is true of the released code."""


class Library(NamedTuple):
    name: str
    bugs: list[Bug]
    invented: str
    """An expression that is true with the bugs in place."""
    breakage: tuple[str, str]
    """A change to the first bug's file that makes it smaller, and breaks an existing test."""
    test_path: str
    test_text: str
    command: str
    suite: str


SQLPARSE = Library(
    "sqlparse 0.5.3",
    [
        Bug(
            "sqlparse/utils.py",
            " and val[0] == val[-1]:",
            " and val[-1]:",
            """utils.remove_quotes('"ab') == '"ab'""",
        ),
        Bug(
            "sqlparse/formatter.py",
            "] = indent_after_first",
            "] = indent_columns is None",
            "options(indent_after_first=True)['indent_after_first']",
        ),
        Bug("sqlparse/formatter.py", "indent_width < 1", "indent_width < 2", "options(indent_width=1)"),
        Bug("sqlparse/formatter.py", "right_margin < 10", "right_margin < 11", "options(right_margin=10)"),
        Bug(
            "sqlparse/formatter.py",
            "['reindent'] = True",
            "['reindent'] = False",
            "options(indent_columns=True)['reindent']",
        ),
    ],
    "utils.remove_quotes(None) is None",
    ("val = val[1:-1]", "val = val[1:]"),
    "tests/test_found_{}.py",
    "from sqlparse import formatter, utils\n\n\ndef options(**given):\n"
    "    return formatter.validate_options(given)\n\n\ndef test_it():\n    assert {}\n",
    "python -m pytest -q {}",
    "python -m pytest -q",
)
CONTENT_TYPE = Library(
    "fast-content-type-parse 3.0.0",
    [
        Bug(
            "index.js",
            r"\u0080-\u00ff]|",
            r"\u0080-\u00bf]|",
            r"""lib.parse('a/b; c="\u00e9"').parameters.c === '\u00e9'""",
        ),
        Bug(
            "index.js",
            r"([\v\u0020-\u00ff])/gu",
            r"([\v\u0020-\u007e])/gu",
            r"""lib.parse('a/b; c="\\\u00a9"').parameters.c === '\u00a9'""",
        ),
        Bug(
            "index.js",
            "freeze(defaultContentType)\n",
            "seal(defaultContentType)\n",
            "Object.isFrozen(lib.safeParse(''))",
        ),
        Bug(
            "index.js",
            "Object.create(null)",
            "Object.create({})",
            "!('toString' in lib.parse('a/b').parameters)",
        ),
        Bug(
            "index.js",
            "{ parse, safeParse }",
            "{ parse, safeParse: parse }",
            "lib.default.safeParse('').type === ''",
        ),
    ],
    "lib.parse('a/b').type === 'a/b'",
    ("match[1].toLowerCase()", "match[1]"),
    "test/found-{}.test.js",
    "const assert = require('node:assert')\nconst {{ test }} = require('node:test')\n"
    "const lib = require('..')\n\ntest('it', () => assert.ok({}))\n",
    "node --test {}",
    "node --test",
)


def python_lab(supplies, folder):
    return supplies.library(folder, *SQLPARSE.name.split())


def node_lab(supplies, folder):
    lab = supplies.lab(folder, "node")
    packed = run("npm", "pack", "--silent", CONTENT_TYPE.name.replace(" ", "@"), cwd=folder)
    with tarfile.open(folder / packed) as archive:
        archive.extractall(folder, filter="data")
    shutil.copytree(folder / "package", lab.root, dirs_exist_ok=True)
    # Its own `npm test` also checks the type declarations, with tools that are beside the point here.
    lab.commit({".autoresearch.yml": f"test_command: {CONTENT_TYPE.suite}\n"})
    return lab


def passes(lab, command):
    env = lab.env | {"PATH": f"{lab.root}/.venv/bin:{lab.env['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
    return not subprocess.run(command, shell=True, cwd=lab.root, env=env, capture_output=True).returncode


def plant(lab, library):
    """Commit the bugs, and script teams that find and mend them, and also try three things that must fail."""
    files = {bug.path: (lab.root / bug.path).read_text() for bug in library.bugs}
    for bug in library.bugs:
        assert files[bug.path].count(bug.right) == 1, bug
        files[bug.path] = files[bug.path].replace(bug.right, bug.wrong)
    lab.commit(files, "Plant five bugs")
    assert passes(lab, library.suite), "the suite must miss the planted bugs"
    first, findings, turns = library.bugs[0], [], {}
    for number, bug in enumerate([*library.bugs, first._replace(holds=library.invented)], 1):
        path = library.test_path.format(number)
        reproducer = {
            "path": path,
            "content": library.test_text.format(bug.holds),
            "command": library.command.format(path),
        }
        line = (lab.root / bug.path).read_text().partition(bug.wrong)[0].count("\n") + 1
        what = f"{bug.holds} does not hold" if number <= 5 else "Something else is amiss"
        findings.append(
            {
                "path": bug.path,
                "line": line,
                "what": what,
                "impact": "A wrong result",
                "reproducer": reproducer,
            }
        )
        files[bug.path] = files[bug.path].replace(bug.wrong, bug.right)
        turns[f"green:f{number}"] = [{"write": {bug.path: files[bug.path]}}]
    mended = turns["green:f1"][0]["write"][first.path]
    turns["green:f1"].insert(0, {"write": {first.path: mended.replace(*library.breakage)}})
    turns["refactor:simplify-1.1"] = [{"write": {first.path: files[first.path].replace(*library.breakage)}}]
    lab.script(turns, red=[reports(*findings)], refactor=[BLOCKED])


def fails_on_its_parent(lab, library, made):
    """Judged with plain git and the library's own runner, and not by signoff."""
    path = library.test_path.format(made["task"].removeprefix("f"))
    lab.git("checkout", "-q", "--force", "--detach", made["commit"])
    green = passes(lab, library.command.format(path)) and passes(lab, library.suite)
    lab.git("checkout", "-q", "--detach", f"{made['commit']}^")
    lab.git("checkout", made["commit"], "--", path)
    return green and not passes(lab, library.command.format(path))


def measure(lab, library):
    released = lab.git("rev-parse", "HEAD")
    plant(lab, library)
    report = lab.json("harden", "--cycles", "1")
    ends, verified = outcomes(report), lab.json("--branch", BRANCH, "verify", code=None)
    (refusal,) = sql(lab, "SELECT finding FROM findings WHERE task = 'f1' AND finding LIKE '%\"fail\"%'")[0]
    differing = lab.git("diff", "--name-only", released, BRANCH).split()
    facts = {
        "five commits": int(lab.git("rev-list", "--count", f"main..{BRANCH}")) == 5,
        "each has a test that fails on its parent": all(
            fails_on_its_parent(lab, library, made) for made in report["commits"]
        ),
        "the invented finding is unconfirmed": ends["f6"] == "unconfirmed: its reproducer passes",
        "the fix that breaks a test is refused": "passed at the base and now fail" in refusal,
        "the refactor that changes behaviour is refused": ends["simplify-1.1"].startswith(
            "dropped: criteria"
        ),
        "the branch is the release plus five tests": differing
        == [library.test_path.format(n) for n in range(1, 6)],
        "`verify` passes": verified["ok"],
    }
    print(f"{library.name}: {report['counts']}")
    for fact, holds in facts.items():
        print(f"  {'yes' if holds else 'NO ':<4}{fact}", flush=True)
    return all(facts.values())


def main():
    with tempfile.TemporaryDirectory() as folder:
        supplies = Supplies(folder)
        labs = ((node_lab, CONTENT_TYPE), (python_lab, SQLPARSE))
        results = [measure(make(supplies, Path(folder, make.__name__)), library) for make, library in labs]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
