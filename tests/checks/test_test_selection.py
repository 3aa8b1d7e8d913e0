"""Which tests an edit can have changed, and which of a suite's tests a command runs."""

import pytest

from signoff._checks.covering import part_run_by
from signoff._checks.python_edits import names_of_edited_tests
from signoff._core import results

OLD = """import calc

LIMIT = 3


def helper():
    return 1


def test_a():
    assert helper()


class TestB:
    def test_b(self):
        assert LIMIT
"""


@pytest.mark.parametrize(
    ("new", "edited"),
    [
        ("# A comment.\n" + OLD, set()),
        (OLD.replace("assert helper()", "pass"), {"test_a"}),
        (OLD + "\n    def test_c(self):\n        pass\n", {"TestB.test_c"}),
        (OLD.replace("def test_a", "def test_z"), {"test_a", "test_z"}),
        (OLD + "\n\ndef test_a():\n    pass\n", {"test_a"}),
        ("import os\n" + OLD, {"os"}),
        (OLD.replace("return 1", "return 2"), {""}),
        (OLD.replace("= 3", "= 4"), {""}),
        (OLD + "\nLIMIT = 4\n", {""}),
        (OLD + "\ncalc.add = max\n", {""}),
        (OLD + "\n    def setup_method(self):\n        pass\n", {""}),
        (OLD + "\npytestmark = []\n", {""}),
        (OLD + "\nfrom other import *\n", {""}),
        (OLD + "\n\n@anything\ndef fresh():\n    pass\n", {""}),
        (OLD + "\n\ndef test_c(x=globals().clear()):\n    pass\n", {""}),
        (OLD + "\ndef (", {""}),
    ],
)
def test_an_edit_to_a_python_test_file(new, edited):
    assert names_of_edited_tests(OLD, new) == edited


class Files(list):
    def where(self, test):
        return list(filter(test, self))


IDS = ["tests/test_a.py::A::test_1", "tests/test_a.py::test_2[x]", "tests/unit/test_b.py::test_3"]
RESULT = results.Result(
    exit=0, can_select=True, tests=tuple(results.Test(*id.split("::", 1), "passed") for id in IDS)
)
FILES = Files(["tests/test_a.py", "tests/unit/test_b.py", "tests/slow/test_left_out.py"])


@pytest.mark.parametrize(
    ("suite", "command", "numbers"),
    [
        ("pytest -q", "python3 -m pytest -vv --tb=short", [0, 1, 2]),
        ("pytest", "pytest ./tests/test_a.py", [0, 1]),
        ("pytest", "pytest tests/test_a.py::A tests/unit/", [0, 2]),
        ("pytest", "pytest tests/test_a.py::test_2", [1]),
        ("cd tests && pytest", "cd tests && pytest unit", [2]),
        ("python -m unittest discover -s tests", "python -m unittest tests.test_a.A", [0]),
        ("pytest", "pytest tests", None),
        ("pytest", "pytest tests/test_a.py tests/test_new.py", None),
        ("pytest", "pytest -k a tests/test_a.py", None),
        ("pytest -m fast", "pytest tests/test_a.py", None),
        ("pytest", "STRICT=1 pytest tests/test_a.py", None),
        ("pytest", "pytest tests/test_a.py && false", None),
        ("pytest tests/unit", "pytest", None),
        ("pytest tests/test_a.py::A", "pytest tests/test_a.py", None),
        ("python -m unittest", "pytest tests/test_a.py", None),
        ("make test", "make test FILE=tests/test_a.py", None),
    ],
)
def test_the_part_of_a_suite_that_a_command_runs(suite, command, numbers):
    part = part_run_by(command, suite, RESULT, FILES)
    assert (part and sorted(part.ids)) == (numbers and [IDS[number] for number in numbers])


def test_a_file_that_imports_a_test_function_is_not_taken_from_the_suite():
    own, imported = (
        results.Test("test_x.py", "test_1", "passed"),
        results.Test("b.py", "test_x::test_2", "failed"),
    )
    result = results.Result(exit=1, can_select=True, tests=(own, imported))
    assert part_run_by("pytest test_x.py", "pytest", result, Files(["test_x.py"])) is None
