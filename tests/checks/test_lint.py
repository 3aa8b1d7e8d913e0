"""The project's formatter and linters: finding them, formatting a candidate, and "no worse than the base"."""

import json
import tomllib

import pytest

from tests.kit import TOUCH

PRE_COMMIT = """repos:
  - repo: https://example.invalid/ruff-pre-commit
    hooks:
      - id: ruff
        args: [--fix]
      - id: ruff-format
"""
WORKFLOW = "\ufeff    - run: uv run mypy --strict src\r\n    - run: black --check .\r\n"
SCRIPTS = {"format": "prettier -w .", "lint": "eslint .", "typecheck": "tsc", "test": "node --test"}
OLD_PROBLEM = "import os\n\nNAME = 'app'\n"


@pytest.mark.parametrize(
    ("files", "formatters", "linters"),
    [
        ({".pre-commit-config.yaml": PRE_COMMIT}, ["ruff format ."], ["ruff check ."]),
        (
            {".github/workflows/ci.yml": WORKFLOW},
            ["black ."],
            ["mypy --strict src"],
        ),
        ({"Makefile": "lint:\n\t@go vet ./...\n\tgofmt -l .\n"}, ["gofmt -w ."], ["go vet ./..."]),
        (
            {"web/package.json": json.dumps({"scripts": SCRIPTS})},
            ["cd web && npm run --silent format"],
            ["cd web && npm run --silent lint", "cd web && npm run --silent typecheck"],
        ),
        (
            {
                "tox.ini": "deps =\n  flake8\ncommands =\n  flake8 --version\n"
                "  flake8 --max-line-length=120 src\n"
            },
            None,
            ["flake8 --max-line-length=120 src"],
        ),
        ({"Makefile": "a:\n\tblack --check -l 120 -S $(FILES)\n"}, ["black -l 120 -S ."], None),
        (
            {".pre-commit-config.yaml": PRE_COMMIT.replace("--fix", "--ignore=F401")},
            ["ruff format ."],
            ["ruff check . --ignore=F401"],
        ),
        ({".pre-commit-config.yaml": "repos: 1"}, None, None),
        ({".github/workflows/ci.yml": "    - run: pip install ruff mypy\n"}, None, None),
    ],
)
def test_init_finds_them(lab, files, formatters, linters):
    lab.commit(files)
    lab("init")
    settings = tomllib.loads((lab.root / "signoff.toml").read_text())
    assert (settings["checks"].get("format"), settings["checks"].get("lint")) == (formatters, linters)
    assert settings["commits"] == {"style": "clean"}


def attempt(lab, files, code):
    lab.script(executor=[TOUCH | {"write": files}])
    lab.simple("a")
    lab("run", "--rounds", "1", code=code)


@pytest.mark.slow
def test_a_candidate_is_formatted_but_not_a_file_that_never_was(lab):
    lab.commit({"tidy.py": "A = 1\n", "untidy.py": "A=1\n", "other.py": "B=2\n"})
    lab.configure(checks={"format": "ruff format ."})
    attempt(lab, {"tidy.py": "A = 1\nB=2\n", "untidy.py": "A=1\nB=2\n", "new.py": "C=3\n"}, 0)
    shipped = [lab.git("show", f"signoff/work:{name}.py") for name in ("tidy", "untidy", "new", "other")]
    assert shipped == ["A = 1\nB = 2", "A=1\nB=2", "C = 3", "B=2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"app.py": '"""Moves the old problem down."""\n\n' + OLD_PROBLEM}, None),
        ({"app.py": "import sys\n" + OLD_PROBLEM}, "finds 1 new problem"),
        ({"app.py": OLD_PROBLEM.replace("os", "sys")}, "finds 1 new problem"),
        ({"new.py": "import sys\n", "ruff.toml": "lint.select = []\n"}, "with its settings as they were"),
    ],
)
def test_a_linter_may_find_nothing_new(lab, files, said):
    lab.commit({"app.py": OLD_PROBLEM, "ruff.toml": 'lint.select = ["F"]\n'})
    lab.configure(checks={"lint": "ruff check ."})
    attempt(lab, files, None)
    assert bool(lab.shipped()) == (said is None)
    assert said is None or said in lab.refusals()[0]["summary"]


@pytest.mark.slow
def test_check_finds_the_linters_and_points_at_the_line(lab):
    lab.commit({"mypy.ini": "[mypy]\n", "app.py": "A: int = ''\n"})
    lab.write({"app.py": "B: str = 1\nA: int = ''\n"})
    assert [(one["path"], one["line"]) for one in lab.json("check", code=1)["problems"]] == [("app.py", 1)]


@pytest.mark.slow
def test_what_pre_commit_excludes_is_left_alone(lab):
    lab.offer("xargs")
    lab.commit({".pre-commit-config.yaml": f"exclude: ^data/\n{PRE_COMMIT}", "data/a.py": ""})
    lab.write({"data/a.py": "import os;A=1\n", "b c.py": "B=2\n"})
    assert "the formatter would change b c.py\n" in lab("check")


@pytest.mark.slow
def test_a_linter_that_gave_up_at_the_base_guards_nothing(lab):
    lab.commit({"mypy.ini": "[mypy]\n", "a/same.py": "", "b/same.py": ""})
    lab.write({"app.py": "B: str = 1\n"})
    assert "`mypy .` guards nothing" in lab("check")


@pytest.mark.slow
def test_the_examiners_tests_are_formatted_and_their_problems_named(lab):
    content = "import os\nassert open( 'a.txt' ).read()\n"
    test = {"criterion": "c1", "path": "test_a.py", "content": content, "command": "python3 test_a.py"}
    lab.script(executor=[TOUCH], examiner=[{"say": {"tests": [test]}}])
    lab.configure(checks={"format": "ruff format .", "lint": "ruff check --select F ."})
    lab("task", "add", "Write a.txt", "--id", "a")
    assert "finds problems in test_a.py" in lab("run").partition("Risks")[2]
    assert 'open("a.txt")' in lab.git("show", "signoff/work:test_a.py")
