"""The usual setup and test commands of a project, told from the files at its root."""

from collections.abc import Collection
from typing import NamedTuple

from signoff._core.files import is_test


class Stack(NamedTuple):
    name: str
    setup: str | None
    suite: str


def detect_stack(paths: Collection[str]) -> Stack | None:
    if "Cargo.toml" in paths:
        return Stack("Rust", "cargo fetch", "cargo test")
    if "go.mod" in paths:
        return Stack("Go", "go mod download", "go test ./...")
    python_tests = any(path.endswith(".py") and is_test(path) for path in paths)
    if "package.json" in paths and not python_tests:
        return _node(paths)
    if python_tests or any(name in paths for name in ("pyproject.toml", "setup.py", "manage.py")):
        return _python(paths)
    return None


def _node(paths: Collection[str]) -> Stack:
    if "pnpm-lock.yaml" in paths:
        return Stack("Node (pnpm)", "pnpm install", "pnpm test")
    if "yarn.lock" in paths:
        return Stack("Node (yarn)", "yarn install", "yarn test")
    return Stack("Node", "npm install --no-audit --no-fund", "npm test")


def _python(paths: Collection[str]) -> Stack:
    uses_pytest = any(name in paths for name in ("conftest.py", "tests/conftest.py", "pytest.ini"))
    # Without --noinput, a test database that a failed run left behind makes Django ask a question.
    django = "manage.py" in paths and not uses_pytest
    tests = "python manage.py test --noinput" if django else "python -m pytest -q"
    if "uv.lock" in paths:
        return Stack("Python (uv)", "uv sync", f"uv run {tests}")
    if "poetry.lock" in paths:
        return Stack("Python (Poetry)", "poetry install", f"poetry run {tests}")
    return Stack("Python", None, tests)
