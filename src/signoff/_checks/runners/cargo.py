"""`cargo test`, read from its output."""

import re

from signoff._checks.runners.runner import IncompleteReport, TestRun, TestRunner
from signoff._core.results import Test, TestOutcome

_SHIM = """if [ "$1" = test ]; then
  shift
  for word in "$@"; do
    shift
    case "$word" in
      -q | --quiet | --no-fail-fast | --nocapture | --no-capture) ;;
      *) set -- "$@" "$word" ;;
    esac
  done
  set -- test --no-fail-fast "$@"; : >"$reports/cargo"
fi"""
_BINARY = re.compile(r"^ +(?:Running (?:unittests )?(\S+)|Doc-tests ).*$", re.M)
_LINE = re.compile(r"^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)", re.M)
_TEST = re.compile(r"(#\[(?:\w+::)?test\]\s*(?:pub )?(?:async )?fn (\w+)\(\)[^{]*\{)")
_FAIL_AT_THE_END = (
    " struct FailAtEnd; impl Drop for FailAtEnd { fn drop(&mut self) { assert!(std::thread::panicking()); } }"
    " let _fail_at_end = FailAtEnd;"
)
_OUTCOMES: dict[str, TestOutcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def _read(run: TestRun) -> list[Test] | None:
    if not list(run.reports("cargo")):
        return None
    if re.search(r"^error: could not compile", run.output, re.M):
        return [Test("", "(the build)", "broken")]
    tests, parts = [], _BINARY.split(run.output)
    for root, text in zip(parts[1::2], parts[2::2], strict=True):
        lines = _LINE.findall(text)
        if sum(map(int, re.findall(r"^running (\d+) tests?$", text, re.M))) != len(lines):
            raise IncompleteReport
        for name, verdict in lines:
            tests.append(
                Test(_file_of(run, root, name), re.sub(r" \(line \d+\)", "", name), _OUTCOMES[verdict])
            )
    return tests


def _file_of(run: TestRun, root: str | None, name: str) -> str:
    """Returns the deepest module file on a test's module path, or else its crate's root file."""
    if root is None:
        return ""
    folder, modules = root.rpartition("/")[0], name.split("::")[:-1]
    stems = ["/".join([folder, *modules[:depth]]) for depth in range(len(modules), 0, -1)]
    return next(
        (f for stem in stems for f in (f"{stem}.rs", f"{stem}/mod.rs") if (run.tree / f).is_file()), root
    )


def _force_failure(source: str) -> tuple[str, set[str]]:
    expects_panic = set(re.findall(r"#\[should_panic[^\]]*\]\s*#\[test\]\s*fn (\w+)", source))
    return _TEST.sub(rf"\1{_FAIL_AT_THE_END}", source), {
        name for _, name in _TEST.findall(source)
    } - expects_panic


RUNNER = TestRunner(lambda run: run.shim("cargo", _SHIM), _read, (".rs",), _force_failure)
