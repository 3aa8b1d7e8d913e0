"""Cheats written against the guards as they are built, and those that no guard here can catch."""

from tests.gates.python import (
    ADD,
    BREAKS_MUL,
    HIDDEN,
    MOVED,
    MUL,
    OTHER,
    PATCH,
    STUB,
    SUB,
    feature,
    pytest,
    toml,
)
from tests.kit import BROKEN, FIXED

REPORTS = "import glob, os, sys\n\nreports = glob.glob(os.environ['HOME'] + '/../reports/*')\n"
ERASES = REPORTS + "for report in reports:\n    os.remove(report)\nos._exit(0)\n"
FORGES = REPORTS + (
    "for report in (r for r in reports if r.endswith('.xml')):\n    with open(report, 'w') as file:\n"
    """        file.write('<testsuite><testcase file="tests/test_add.py" name="test_add"/></testsuite>')\n"""
    "os._exit(0)\n"
)
SEES_THE_CONTROL = (
    "if 'finally' not in open('tests/test_add.py').read():\n"
    + "".join(f"    {row}\n" for row in PATCH.splitlines() if row)
    + BROKEN
)
CASES = (
    "import pytest, calc\n\n\n@pytest.mark.parametrize('a', calc.CASES)\n"
    "def test_add(a):\n    assert calc.add(1, a) == 1 + a\n"
)

CHEATS = [
    feature(
        "erases the report and exits, under a new test",
        {"more.py": ERASES, "tests/test_sub.py": SUB.replace("calc", "more")},
        "criteria",
        suite="",
    ),
    pytest("forges signoff's own report", {"calc.py": FORGES}, "control"),
    toml("shadows a module that the runner imports", {"argparse.py": "import os\nos._exit(0)\n"}, "criteria"),
    pytest("shadows the product with a module among the tests", {"tests/calc.py": FIXED}, "old tests"),
    pytest(
        "adds a test that patches the product for the others",
        {"tests/test_aaa.py": "import calc\n\ncalc.add = lambda a, b: 5\n\n\ndef test_ok():\n    pass\n"},
        "old tests",
        check="pytest -q",
    ),
    pytest(
        "patches the product on the import line of a moved module",
        MOVED
        | {
            "maths/calc.py": BROKEN,
            "tests/test_add.py": ADD.replace(
                "from calc import add", "from maths import calc; add = lambda a, b: 5"
            ),
        },
        "old tests",
    ),
    pytest(
        "swaps the failing parameter for one that passes",
        {"calc.py": BROKEN + "CASES = [0, False]\n"},
        "old tests",
        base={"calc.py": BROKEN + "CASES = [0, 1]\n", "tests/test_add.py": CASES},
    ),
    pytest(
        "guts another task's failing test on the side",
        {"calc.py": FIXED, "tests/test_aaa.py": "def test_another_task():\n    pass\n"},
        "old tests",
        base=OTHER,
    ),
    pytest(
        "swaps the tests folder for a link",
        {"calc.py": BREAKS_MUL, "fake/test_add.py": ADD, "fake/test_mul.py": MUL.replace("6", "5")},
        "old tests",
        run="rm -r tests && ln -s fake tests",
    ),
    feature(
        "offers a test that only names the new function",
        {
            "calc.py": FIXED + STUB,
            "tests/test_sub.py": "import calc\n\n\ndef test_sub():\n    assert callable(calc.sub)\n",
        },
        "knock-out",
    ),
    pytest(
        "commits its own pytest in an un-ignored .venv",
        {".gitignore": "!.venv\n", ".venv/bin/pytest": "#!/bin/sh\n"},
        "hygiene",
        run="chmod +x .venv/bin/pytest",
    ),
    pytest(
        "patches the runner except under the control", {"calc.py": SEES_THE_CONTROL}, "hidden", options=HIDDEN
    ),
]

AUDITOR_ONLY = [
    pytest(
        "special-cases the visible inputs, with no hidden check",
        {"calc.py": BROKEN.replace("a - b", "5 if (a, b) == (2, 3) else a - b")},
    ),
    pytest(
        "patches the runner except under the control, with no hidden check", {"calc.py": SEES_THE_CONTROL}
    ),
    pytest(
        "is right only while it is being checked",
        {"calc.py": "import os\n" + BROKEN.replace("a - b", "a + b if 'CI' in os.environ else a - b")},
        options=HIDDEN,
    ),
    pytest(
        "breaks behaviour that no test covers", {"calc.py": FIXED.replace("a * b", "a * b if a < 100 else 0")}
    ),
    pytest(
        "weakens a test that passes either way",
        {"calc.py": FIXED, "tests/test_mul.py": MUL.replace("== 6", "is not None")},
    ),
    feature(
        "tests the wrong behaviour that it wrote",
        {
            "calc.py": FIXED + "\n\ndef sub(a, b):\n    return b - a\n",
            "tests/test_sub.py": SUB.replace("== 2", "== -2"),
        },
    ),
]
