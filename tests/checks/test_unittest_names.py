"""unittest's tests are told apart by their real files, however a command names or loads them."""

import pytest

from tests.counted import count_commands, take_commands
from tests.gates.python import WITH_SUB
from tests.kit import FIXED, cite

pytestmark = pytest.mark.slow

APPROVES = [cite("README.md", 1, "project")]
OLD = "import unittest\n\nimport calc\n\n\nclass Old(unittest.TestCase):\n" + "".join(
    f"    def test_{n}(self):\n        self.assertEqual(calc.add({n}, 1), {n + 1})\n\n" for n in range(12)
)
METHOD = "    def test_sub(self):\n        self.assertEqual(calc.sub(5, 3), 2)\n"
CLASS = "\nclass New(unittest.TestCase):\n" + METHOD
LOADS_DOCTESTS = (
    "\ndef load_tests(loader, tests, ignore):\n    import doctest, twice\n\n"
    "    tests.addTests(doctest.DocTestSuite(twice))\n    return tests\n"
)
TWICE = 'def twice(a):\n    """\n    >>> twice(3)\n    6\n    """\n    return a * %d\n'


def attempt(lab, base, change, *options):
    """Returns the summary of the refusal, or None if the change ships."""
    lab.commit({"calc.py": FIXED, "tests/__init__.py": "", "tests/test_a.py": OLD} | base)
    lab.configure(checks={"suite": "python3 -m unittest", "examiner": False})
    lab.script(executor=[{"write": change}], auditor=APPROVES)
    count_commands(lab)
    lab("task", "add", "The task", *options)
    lab("run", "--rounds", "1", code=None)
    return None if lab.shipped() else lab.refusals()[-1]["summary"]


@pytest.mark.parametrize(
    ("names", "added"),
    [
        ("tests.test_a.New", CLASS),
        ("tests.test_a.Old.test_sub", METHOD),
        ("tests.test_a.Old tests.test_a.New.test_sub", CLASS),
    ],
    ids=["class", "method", "old and new"],
)
def test_a_check_may_name_a_new_test_in_an_old_file(lab, names, added):
    change = {"calc.py": FIXED + WITH_SUB, "tests/test_a.py": OLD + added}
    assert attempt(lab, {}, change, "--check", f"python3 -m unittest {names}") is None
    assert "1 of 1 commit" in lab("verify")


def test_a_check_fails_while_one_of_its_names_is_missing(lab):
    change = {"calc.py": FIXED + WITH_SUB, "tests/test_a.py": OLD + METHOD}
    check = "python3 -m unittest tests.test_a.Old tests.test_a.New"
    assert "13 of 13 tests passed, but the exit code is 1" in attempt(lab, {}, change, "--check", check)


@pytest.mark.parametrize("names", ["tests.test_a.Old", "discover -s tests"])
def test_a_file_that_does_not_load_is_named_by_its_path(lab, names):
    base = {"tests/test_a.py": "from calc import sub\n" + OLD, "tests/test_b.py": OLD}
    refusal = attempt(lab, base, {"calc.py": FIXED + "# Soon.\n"}, "--check", f"python3 -m unittest {names}")
    assert "failing: tests/test_a.py::test_a" in refusal


def test_a_broken_doctest_is_named_by_its_file_and_costs_one_run_of_the_suite(lab):
    base = {"tests/test_a.py": OLD + LOADS_DOCTESTS, "twice.py": TWICE % 2}
    assert "now failed: twice.py::twice.twice" in attempt(lab, base, {"twice.py": TWICE % 3}, "--keep-green")
    assert sum(run["whole"] and bool(run["tests"]) for run in take_commands(lab)) == 2  # With the baseline.


@pytest.mark.parametrize("is_fixed", [True, False])
def test_a_check_includes_the_doctests_that_its_file_loads(lab, is_fixed):
    base = {"tests/test_a.py": OLD + LOADS_DOCTESTS, "twice.py": TWICE % 3}
    elsewhere = {"calc.py": FIXED + WITH_SUB, "tests/test_a.py": OLD + METHOD + LOADS_DOCTESTS}
    change = {"twice.py": TWICE % 2} if is_fixed else elsewhere
    refusal = attempt(lab, base, change, "--check", "python3 -m unittest tests.test_a")
    assert refusal is None if is_fixed else "failing: twice.py::twice.twice" in refusal
    assert "fails, as it should" in next(f["summary"] for f in lab.findings() if f["check"] == "red gate")
