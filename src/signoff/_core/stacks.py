"""Detect a project's usual setup and test commands from the files at its root."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection
from pathlib import PurePosixPath
from typing import NamedTuple

from signoff._core.files import is_manifest, is_test, name_of

_MAX_FILES_READ = 20
_CACHE = "${XDG_CACHE_HOME:-$HOME}"
"""Where `setup` can leave downloads for checks. A check has no network and gets a new home folder."""


class Stack(NamedTuple):
    name: str
    setup: str | None
    suite: str


def affects_stack(path: str) -> bool:
    """Whether leaving out this path could change the result of `detect_stack`."""
    maybe_test = "test" in path or "spec" in path
    return "/" not in path or path.endswith("/__init__.py") or (maybe_test and is_test(path))


def detect_stack(paths: Collection[str], read: Callable[[str], str] = lambda path: "") -> Stack | None:
    if "Cargo.toml" in paths:
        return Stack("Rust", "cargo fetch", "cargo test")
    if "go.mod" in paths:
        return Stack("Go", "go mod download", "go test ./...")
    python_tests = any(path.endswith(".py") and is_test(path) for path in paths)
    if stack := _java(paths) or (None if python_tests else _ruby(paths)):
        return stack
    if "package.json" in paths and not python_tests:
        return _node(paths)
    if python_tests or any(name in paths for name in ("pyproject.toml", "setup.py", "manage.py")):
        return _python(paths, read)
    scripts = sorted(path for path in paths if is_test(path) and path.endswith((".js", ".mjs", ".cjs")))
    if any("node:test" in read(path) for path in scripts[:_MAX_FILES_READ]):
        return Stack("Node", None, "node --test")
    return None


def _java(paths: Collection[str]) -> Stack | None:
    # Both tools fetch their test plugins only when tests run, so `setup` runs them once.
    if "pom.xml" in paths:
        maven = f'{"./mvnw" if "mvnw" in paths else "mvn"} -B -Dmaven.repo.local="{_CACHE}/.m2/repository"'
        maven = f'MAVEN_USER_HOME="{_CACHE}/.m2" {maven}' if "mvnw" in paths else maven
        return Stack("Java (Maven)", f"{maven} -q -Dmaven.test.failure.ignore test clean", f"{maven} -o test")
    if any(f"{name}.gradle{suffix}" in paths for name in ("build", "settings") for suffix in ("", ".kts")):
        gradle = f'{"./gradlew" if "gradlew" in paths else "gradle"} --no-daemon -g "{_CACHE}/.gradle"'
        return Stack("Java (Gradle)", f"{gradle} test; {gradle} clean", f"{gradle} --offline test")
    return None


def _ruby(paths: Collection[str]) -> Stack | None:
    tests = [path for path in paths if path.endswith(".rb") and is_test(path)]
    is_gem = any(path.endswith(".gemspec") and "/" not in path for path in paths)
    # A Gemfile alone may serve only the docs of a project in another language.
    others = any(name in paths for name in ("package.json", "pyproject.toml", "setup.py"))
    if not (tests or is_gem or ("Gemfile" in paths and not others)):
        return None
    if ".rspec" in paths or any(path.endswith("_spec.rb") for path in tests):
        suite = "rspec"
    elif "Rakefile" in paths:
        suite = "rake test"
    else:
        suite = """ruby -Ilib -Itest -e 'Dir["test/**/*.rb"].each { |file| require "./#{file}" }'"""
    if "Gemfile" not in paths:
        return Stack("Ruby", None, suite)
    bundle = f'BUNDLE_PATH="{_CACHE}/.bundle" bundle'
    return Stack("Ruby", f"{bundle} install", f"{bundle} exec {suite}")


def _node(paths: Collection[str]) -> Stack:
    if "pnpm-lock.yaml" in paths:
        return Stack("Node (pnpm)", "pnpm install", "pnpm test")
    if "yarn.lock" in paths:
        return Stack("Node (yarn)", "yarn install", "yarn test")
    return Stack("Node", "npm install --no-audit --no-fund", "npm test")


def _python_test_command(paths: Collection[str], read: Callable[[str], str]) -> str:
    settings = [path for path in paths if is_manifest(path) and "/" not in path]
    pytest_files = ("conftest.py", "tests/conftest.py", "pytest.ini")
    if not any(name in paths for name in pytest_files) and not any(
        "pytest" in read(path) for path in settings
    ):
        if "manage.py" in paths:
            # Without --noinput, a test database that a failed run left behind makes Django ask a question.
            return "python manage.py test --noinput"
        modules = sorted(
            path for path in paths if is_test(path) and re.fullmatch(r".*test.*\.py", name_of(path))
        )
        texts = map(read, modules[:_MAX_FILES_READ])
        if modules and all("unittest.TestCase" in text and "pytest" not in text for text in texts):
            return _unittest_command(paths, modules) or "python -m pytest -q"
    return "python -m pytest -q"


def _unittest_command(paths: Collection[str], modules: list[str]) -> str | None:
    """Return the unittest command that finds all of these modules, or None if there is none.

    unittest's discovery descends only into packages.
    """
    common = PurePosixPath(posixpath.commonpath([posixpath.dirname(path) for path in modules]))
    folders = {folder for path in modules for folder in PurePosixPath(path).parents}
    non_packages = {folder for folder in folders if folder.parts and f"{folder}/__init__.py" not in paths}
    if not all(name_of(path).startswith("test") for path in modules) or non_packages - {
        common,
        *common.parents,
    }:
        return None
    return (
        f"python -m unittest discover -s {shlex.quote(str(common))}" if non_packages else "python -m unittest"
    )


def _python(paths: Collection[str], read: Callable[[str], str]) -> Stack:
    tests = _python_test_command(paths, read)
    if "uv.lock" in paths:
        return Stack("Python (uv)", "uv sync", f"uv run {tests}")
    if "poetry.lock" in paths:
        return Stack("Python (Poetry)", "poetry install", f"poetry run {tests}")
    return Stack("Python", None, tests)
