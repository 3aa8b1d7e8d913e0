"""Node's built-in test runner, Vitest and Jest. Each starts through `node`, so one shim covers all three."""

import json
import re
from typing import Any

from signoff._checks.runners.runner import IncompleteReport, TestRun, TestRunner
from signoff._core.results import Test, TestOutcome

_SHIM = r"""report="$reports/js-$$.json"
[ -z "$SIGNOFF_IN_RUNNER" ] && for word in "$@"; do
  case "$word" in
    --test)
      case "$*" in
        *--test-reporter-destination*) ;;
        *--test-reporter*) set -- --test-reporter-destination=stdout "$@" ;;
        *) set -- --test-reporter=spec --test-reporter-destination=stdout "$@" ;;
      esac
      set -- --test-reporter="$reports/../reporter.cjs" --test-reporter-destination="$report" "$@" ;;
    */jest | */jest.js) set -- "$@" --json --outputFile="$report" --bail=0 ;;
    */vitest | */vitest.mjs) set -- "$@" --reporter=default --reporter=json --outputFile.json="$report" ;;
    */yarn | */yarn.js | */yarn-*.*js | */corepack | */corepack.js)
      set -- --require="$reports/../exec-path.cjs" "$@"
      break ;;
    -*) continue ;;
    *) break ;;
  esac
  : >"$report"
  export SIGNOFF_IN_RUNNER=1
  break
done"""

_REPORTER = """module.exports = async function* (events) {
  const files = new Map(), names = [];
  for await (const { type, data } of events) {
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if ((type !== "test:pass" && type !== "test:fail") || data.details?.type === "suite") continue;
    const name = data.file ?? data.name, failed = type === "test:fail";
    if (!files.has(name)) files.set(name, { name, assertionResults: [] });
    const wholeFile = data.nesting === 0 && /\\.[cm]?[jt]s$/.test(data.name) && name.endsWith(data.name);
    if (wholeFile) files.get(name).status = failed ? "failed" : "passed";
    else files.get(name).assertionResults.push({
      fullName: [...names.slice(0, data.nesting), data.name].join(" "),
      status: data.skip || data.todo ? "skipped" : failed ? "failed" : "passed",
    });
  }
  yield JSON.stringify({ testResults: [...files.values()] });
};
"""
_OUTCOMES: dict[str, TestOutcome] = {"passed": "passed", "failed": "failed"}


def _prepare(run: TestRun) -> None:
    (run.scratch / "reporter.cjs").write_text(_REPORTER)
    # Yarn starts scripts with its own Node, by its full path. So it is told that the shim is that Node.
    (run.scratch / "exec-path.cjs").write_text(
        f"process.execPath = {json.dumps(str(run.scratch / 'bin/node'))};"
    )
    run.shim("node", _SHIM)


def _read(run: TestRun) -> list[Test] | None:
    reports = list(run.reports("js-*.json"))
    try:
        tests = [
            test for data in reports for file in json.loads(data)["testResults"] for test in _tests(file, run)
        ]
    except (ValueError, LookupError, TypeError) as error:
        raise IncompleteReport from error
    return tests if reports else None


def _tests(file: dict[str, Any], run: TestRun) -> list[Test]:
    path = run.relative(file["name"])
    tests = [
        Test(path, case["fullName"], _OUTCOMES.get(case["status"], "skipped"))
        for case in file["assertionResults"]
    ]
    unexplained = file.get("status") == "failed" and all(test.outcome != "failed" for test in tests)
    return [*tests, Test(path, "(the file)", "broken")] if unexplained else tests


def _force_failure(source: str) -> tuple[str, None]:
    if re.search(r"""from\s+["']node:test["']""", source):
        hook = 'import { afterEach as $after } from "node:test"; import $assert from "node:assert";'
        hook += " $after(() => $assert.strictEqual(0, 1));"
    elif "node:test" in source:
        hook = 'require("node:test").afterEach(() => require("node:assert").strictEqual(0, 1));'
    elif re.search(r"""from\s+["']vitest["']""", source):
        hook = 'import { afterEach as $after, expect as $expect } from "vitest";'
        hook += " $after(() => { $expect(0).toBe(1); });"
    else:
        hook = "afterEach(() => { globalThis.expect(0).toBe(1); });"
    return re.sub(r"\A(#!.*\n)?", lambda start: f"{start[0]}{hook}\n", source), None


RUNNER = TestRunner(
    _prepare, _read, (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"), _force_failure
)
