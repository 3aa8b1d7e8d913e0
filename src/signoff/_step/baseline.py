"""Checks that `setup` and the suite work in a clean checkout, before any paid agent call."""

import json
import re
import shutil

from signoff._core.errors import Halt
from signoff._core.files import DEPENDENCY_FOLDERS, is_code, is_test, name_of
from signoff._core.results import Result
from signoff._core.stacks import detect_stack
from signoff._core.text import clip
from signoff._host.git import Git
from signoff._step.context import RunContext

_DATABASE = re.compile(
    r"(?i)connection refused|could not connect|ECONNREFUSED|OperationalError|network is unreachable"
    r"|name resolution|connection failed"
)
_VARIABLE = re.compile(
    r"(?:KeyError: '|environment variable\W{1,3})([A-Z][A-Z0-9_]+)\b"
    r"|\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b.{0,30}(?:not set|missing|required|environment variable|envvar)"
)
_MODULE = re.compile(r"(?:No module named|cannot import name|Cannot find module) '([^']+)'")
_NOT_INSTALLED = re.compile(r"No module named|Cannot find (module|package)|not found")


def require_baseline(run: RunContext) -> None:
    """Raise Halt, with the likely cause, if setup fails or the suite passes no test at the branch's tip."""
    run.monitor.stage("baseline")
    base, environment = run.store.tip(), run.runner.environment
    settings, paths = run.settings(base), run.store.entries(base)
    if not paths.has(is_code):
        return
    if failure := environment.prepare(environment.workspace("proof"), base, for_checks=True):
        raise Halt("error", f"`{settings.setup}` (checks.setup) fails: {failure.summary}\n{_tail(failure)}")
    if not settings.suite:
        return
    result = run.runner.run(base, settings.suite)
    run.runner.keep_if_green(base, settings.suite, result)
    run.journal.log("baseline", f"baseline, `{settings.suite}`: {result.summary}")
    has_tests = any(map(is_code, paths.where(is_test)))
    if result.passed or result.passing or not has_tests or settings.failing_suite:
        return
    cause = _missing_install(run, result) or _likely_cause(run, result)
    if run.config.checks.suite is None and not cause:
        run.journal.log(
            "note", "the suite was guessed and passes no test, so it guards nothing; set checks.suite"
        )
        return
    if not cause and result.exit == 127:
        cause = "checks.suite is misspelt, or its dependencies are not installed; set checks.setup for those"
    if not cause and _NOT_INSTALLED.search(result.output):
        cause = "its dependencies are not installed; set checks.setup to the command that installs them"
    cause = cause or "it needs something uncommitted; see checks.copy, checks.env and checks.network"
    raise Halt(
        "error",
        f"the suite `{settings.suite}` passes no test in a clean checkout ({result.summary}). "
        f"Likely cause: {cause}. "
        f"If every test is meant to fail for now, set checks.failing_suite = true.\n{_tail(result)}",
    )


def _missing_install(run: RunContext, result: Result) -> str | None:
    """A hint if the suite found no test runner because the checkout has no installed dependencies."""
    stack = detect_stack(run.store.entries(run.store.tip()))
    installed = any((run.repo.root / name).is_dir() for name in DEPENDENCY_FOLDERS)
    if installed or run.config.checks.setup is not None or not (stack and stack.setup):
        return None
    no_runner = result.exit == 127 or "No module named pytest" in result.output
    if no_runner and shutil.which(stack.setup.split()[0]):
        return f'its dependencies are not installed; install them, or set checks.setup = "{stack.setup}"'
    return None


def _likely_cause(run: RunContext, result: Result) -> str | None:
    checks, causes = run.config.checks, []
    variable = _VARIABLE.search(result.output)
    has_env_file = (run.repo.root / ".env").is_file() and ".env" not in (
        *checks.copy_,
        *run.store.entries(run.store.tip()),
    )
    if has_env_file and (variable or ".env" in result.output or run.config.checks.suite):
        causes.append('.env is ignored, so clones lack it; set checks.copy = [".env"]')
    if generated := _ignored_modules(run, result):
        wanted = json.dumps([*checks.copy_, *generated])
        causes.insert(0, f"{generated[0]} is ignored, so clones lack it; set checks.copy = {wanted}")
    if variable and (name := variable[1] or variable[2]) not in run.runner.environment.granted:
        causes.append(f'the variable {name} is not passed on; set it, and checks.env = ["{name}"]')
    if _DATABASE.search(result.output):
        causes.append(
            "a database or server is not running"
            if checks.network
            else "the tests need a database or server; set checks.network = true"
        )
    return "; or ".join(causes) or None


def _ignored_modules(run: RunContext, result: Result) -> list[str]:
    """Ignored files of the checkout that the suite failed to import, such as a generated `_version.py`."""
    words = {word for module in _MODULE.findall(result.output) for word in re.split(r"[./]", module)}
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    ignored = Git(tree=run.repo.root).fields(*listing) if words else []
    lacking = (path for path in ignored if is_code(path) and path not in run.config.checks.copy_)
    return [path for path in lacking if name_of(path).partition(".")[0] in words]


def _tail(result: Result) -> str:
    return clip(result.output.strip(), 1500)
