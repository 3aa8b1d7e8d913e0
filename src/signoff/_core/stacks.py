"""The usual setup and test commands of a project, told from the files at its root."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from signoff._core.files import is_manifest, is_test, name_of

_SAMPLE = 20


class Stack(NamedTuple):
    name: str
    setup: str | None
    suite: str


def detect_stack(paths: Collection[str], read: Callable[[str], str] = lambda path: "") -> Stack | None:
    if "Cargo.toml" in paths:
        return Stack("Rust", "cargo fetch", "cargo test")
    if "go.mod" in paths:
        return Stack("Go", "go mod download", "go test ./...")
    python_tests = any(path.endswith(".py") and is_test(path) for path in paths)
    if "package.json" in paths and not python_tests:
        return _node(paths)
    if python_tests or any(name in paths for name in ("pyproject.toml", "setup.py", "manage.py")):
        return _python(paths, read)
    return None


def _node(paths: Collection[str]) -> Stack:
    if "pnpm-lock.yaml" in paths:
        return Stack("Node (pnpm)", "pnpm install", "pnpm test")
    if "yarn.lock" in paths:
        return Stack("Node (yarn)", "yarn install", "yarn test")
    return Stack("Node", "npm install --no-audit --no-fund", "npm test")


def _python_tests(paths: Collection[str], read: Callable[[str], str]) -> str:
    settings = [path for path in paths if is_manifest(path) and "/" not in path]
    pytest_files = ("conftest.py", "tests/conftest.py", "pytest.ini")
    if not any(name in paths for name in pytest_files) and not any(
        "pytest" in read(path) for path in settings
    ):
        if "manage.py" in paths:
            # Without --noinput, a test database that a failed run left behind makes Django ask a question.
            return "python manage.py test --noinput"
        modules = [path for path in paths if name_of(path).startswith("test") and path.endswith(".py")][
            :_SAMPLE
        ]
        if modules and all(
            "unittest.TestCase" in (text := read(path)) and "pytest" not in text for path in modules
        ):
            loose = modules[0].startswith("tests/") and "tests/__init__.py" not in paths
            return "python -m unittest discover -s tests" if loose else "python -m unittest"
    return "python -m pytest -q"


def _python(paths: Collection[str], read: Callable[[str], str]) -> Stack:
    tests = _python_tests(paths, read)
    if "uv.lock" in paths:
        return Stack("Python (uv)", "uv sync", f"uv run {tests}")
    if "poetry.lock" in paths:
        return Stack("Python (Poetry)", "poetry install", f"poetry run {tests}")
    return Stack("Python", None, tests)
