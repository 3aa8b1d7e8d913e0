"""Which parts are found in a tree, and which paths a command names."""

import json

import pytest

from signoff._core.commands import in_folder, only_inspects_files, paths_named, scripts_run
from signoff._core.config import parse_config
from signoff._core.parts import parts_of, suite_of
from signoff._core.stacks import affects_stack, detect_stacks

PYTEST, NPM = "python -m pytest -q", "npm install --no-audit --no-fund"


def package(test="vitest", **more):
    return json.dumps({"scripts": {"test": test} if test else {}, "devDependencies": {"vitest": "4"}} | more)


def stacks(files):
    return detect_stacks(filter(affects_stack, files), lambda path: files.get(path, ""))


API = {"api/pyproject.toml": "", "api/uv.lock": "", "api/tests/test_a.py": ""}
WEB = {"web/package.json": package()}
TREES = {
    "two stacks": (API | WEB, [("api", "uv sync", f"uv run {PYTEST}"), ("web", NPM, "npm test")]),
    "deep": ({"a/b/c/go.mod": ""}, [("a/b/c", "go mod download", "go test ./...")]),
    "two in one folder": (
        {"package.json": package(), "pyproject.toml": "", "poetry.lock": "", "tests/test_a.py": ""},
        [("", NPM, "npm test"), ("", "poetry install", f"poetry run {PYTEST}")],
    ),
    "samples are no parts": (
        WEB
        | {
            f"{folder}/package.json": package()
            for folder in ("examples/a", "web/test/fixtures/b", ".github/c")
        },
        [("web", NPM, "npm test")],
    ),
    "browser tests are one": ({"tests/e2e/package.json": package()}, [("tests/e2e", NPM, "npm test")]),
    "npm workspace": (
        {"package.json": package(None, workspaces=["./packages/*"]), "packages/a/package.json": package()}
        | {"packages/a/b/package.json": package()},
        [("", NPM, None), ("packages/a", None, "npm test"), ("packages/a/b", NPM, "npm test")],
    ),
    "a root script that runs the members": (
        {"package.json": package("npm test --workspaces", workspaces=["web"])} | WEB,
        [("", NPM, "npm test")],
    ),
    "pnpm workspace": (
        {"package.json": package(None), "pnpm-workspace.yaml": "packages:\r\n  - 'web' # x\r\nother: 1"}
        | WEB,
        [("", "pnpm install", None), ("web", None, "pnpm test")],
    ),
    "pinned Yarn": (
        {"package.json": package(None, packageManager="yarn@4.5.0", workspaces={"packages": ["web"]})} | WEB,
        [("", "corepack yarn install", None), ("web", None, "corepack yarn test")],
    ),
    "uv workspace": (
        {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\n[dependency-groups]\ntest = []'}
        | {"libs/a/pyproject.toml": "", "libs/a/tests/test_a.py": ""},
        [("", "uv sync --all-packages --group test", None), ("libs/a", None, f"uv run {PYTEST}")],
    ),
    "Cargo workspace": (
        {"Cargo.toml": '[workspace]\nexclude = ["own"]', "crates/a/Cargo.toml": "", "own/Cargo.toml": ""},
        [("", "cargo fetch", "cargo test --workspace"), ("own", "cargo fetch", "cargo test")],
    ),
    "Go workspace": (
        {"go.work": "", "a/go.mod": "", "b/go.mod": ""},
        [(name, "go mod download", "go test ./...") for name in "ab"],
    ),
    "a root with no test script": (
        {"package.json": package(None)} | WEB,
        [("", NPM, None), ("web", NPM, "npm test")],
    ),
    "a workspace beside another language": (
        {"package.json": package(None, workspaces=["web"]), "test_a.py": ""} | WEB,
        [("", NPM, None), ("", None, PYTEST), ("web", None, "npm test")],
    ),
    "tests of what is built": (
        {"package.json": package(name="a", main="dist/a.js", scripts={"build": "tsc", "test": "vitest"})}
        | {"test/a.test.ts": "import { a } from 'a'"},
        [("", NPM, "npm run build && npm test")],
    ),
    "broken manifests": (
        {"a/package.json": "[" * 100_000, "package.json": '{"scripts": 1, "workspaces": ["!"]}'},
        [("", NPM, None), ("a", NPM, None)],
    ),
}


@pytest.mark.parametrize("name", TREES)
def test_stacks_are_found_at_any_depth(name):
    files, expected = TREES[name]
    assert [(stack.path, stack.setup, stack.suite) for stack in stacks(files)] == expected


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "setup(install_requires=['six>=1', \"old; python_version<'3'\"], name='x')"},
        {"setup.py": "", "setup.cfg": "[options]\ninstall_requires =\n    six>=1\nzip_safe = no\n"},
        {"pyproject.toml": '[build-system]\n[tool.poetry.dependencies]\npython = "*"\nsix = "1"'},
        {"requirements.txt": "# pinned\r\nsix==1.16\r\n-e .\r\n"},
    ],
)
def test_what_a_python_project_needs_is_read_from_any_manifest(files):
    assert set(stacks(files | {"test_a.py": ""})[0].distributions) == {"six", "pytest"}


def test_the_modules_of_a_maven_project_are_one_part():
    assert [stack.path for stack in stacks({"java/pom.xml": "", "java/core/pom.xml": ""})] == ["java"]


@pytest.mark.parametrize(
    ("settings", "suites"),
    [
        ("", [PYTEST, f"cd api && uv run {PYTEST}", "cd web && npm test"]),
        (f'checks.suite = "{PYTEST}"', [PYTEST, f"cd api && uv run {PYTEST}", "cd web && npm test"]),
        ('checks.suite = "make test"', ["make test"]),
        ('checks.suite = ""', []),
        (
            "[[checks.parts]]\npath = './api/'\nsuite = 'tox'\n[[checks.parts]]\npath = 'web'\nsuite = ''\n"
            "[[checks.parts]]\npath = 'later'\nsuite = 'x'",
            [PYTEST, "cd api && tox"],
        ),
    ],
)
def test_settings_come_before_what_is_found(settings, suites):
    found = stacks(API | WEB | {"test_root.py": ""})
    parts = parts_of(parse_config(settings).checks, found, lambda folder: folder != "later")
    assert [suite_of(part) for part in parts if part.suite] == suites


def test_paths_count_from_the_folder_that_a_command_enters():
    command = "(cd api && pytest tests/test_a.py::x && sh ../check.sh) && ./run.sh"
    assert {"api/tests/test_a.py", "check.sh", "run.sh"} <= paths_named(command)
    assert "api" not in paths_named(command)
    assert scripts_run(command) == {"check.sh", "run.sh"}
    assert only_inspects_files("cd 'my web' && grep -q x a.txt")
    assert in_folder("a b", "x; y") == "cd 'a b' && ( x; y\n)"
