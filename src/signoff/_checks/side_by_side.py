"""Uses the time in which the suite or an auditor runs.

The guards still judge one after another. What runs early only fills the proof's cache, so no verdict depends
on which thread was faster.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from signoff._checks import old_versions
from signoff._checks.check_runner import CheckRunner
from signoff._checks.context import Check, CheckContext
from signoff._checks.reuse import suite_request, unreached_suite
from signoff._checks.suite import remaining_parts
from signoff._core.parts import suite_of
from signoff._core.records import Finding

_MIN_SUITE_SECONDS = 2
"""For a quicker suite, a second clone costs more than it saves."""

_T = TypeVar("_T")


class _NotNeeded(Exception):
    """Ends what runs in the background."""


class _NeedsTheSuite(Exception):
    """Ends a guard that runs ahead, so that the commands of the others do not wait with it."""


def _refuse_to_wait() -> None:
    raise _NeedsTheSuite


@contextmanager
def _in_background(runner: CheckRunner, work: Callable[[CheckRunner], _T]) -> Iterator["Future[_T]"]:
    is_over = threading.Event()

    def on_poll() -> None:
        if is_over.is_set():
            raise _NotNeeded

    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(work, runner.with_poll(on_poll))
        finally:
            is_over.set()


@contextmanager
def suites_in_background(context: CheckContext, independent: Sequence[Check]) -> Iterator[None]:
    """Start the suites. Before a guard waits for them, the commands of the `independent` guards run."""
    suites = (
        [suite_of(part) for part in remaining_parts(context) if part.suite] if context.has_spare_core else []
    )
    suites = [suite for suite in suites if not unreached_suite(context, suite)]
    records = (context.runner.record_of(context.base, suite) for suite in suites)
    if sum(record.seconds for record in records if record) < _MIN_SUITE_SECONDS:
        yield
        return
    requests, has_run = [suite_request(context, suite) for suite in suites], threading.Event()

    def run_ahead() -> None:
        if has_run.is_set():
            return
        has_run.set()
        ahead = replace(context, findings=[], red_green_runs=[], unfinished=set(), is_ahead=True)
        ahead.before_the_suite = _refuse_to_wait
        for check in independent:
            with suppress(_NeedsTheSuite):
                ahead.findings += check(ahead)
            if any(finding.outcome != "pass" for finding in ahead.findings):
                break
        for suite in suites:
            old_versions.run_ahead(ahead, suite)

    with _in_background(context.runner, lambda runner: list(map(runner.answer, requests))):
        context.before_the_suite = run_ahead
        try:
            yield
        finally:
            has_run.set()
            context.before_the_suite = lambda: None  # Frees the results now, and not at a later collection.


@contextmanager
def beside_the_audit(context: CheckContext, checks: Mapping[str, Check]) -> Iterator[None]:
    """Finish the guards that passed and left work which only informs. Their findings are then replaced."""
    if not (names := sorted(context.unfinished)):
        yield
        return
    audit_is_over = threading.Event()
    given = replace(
        context, findings=context.findings.copy(), may_defer=False, audit_is_over=audit_is_over.is_set
    )

    def finish(runner: CheckRunner) -> list[Finding]:
        return [found for name in names for found in checks[name](replace(given, runner=runner))]

    with _in_background(context.runner, finish) as finished:
        yield
        audit_is_over.set()
        if all(finding.outcome == "pass" for finding in context.findings):
            while wait([finished], timeout=0.1).not_done:
                context.runner.environment.on_poll()
            first = next(n for n, finding in enumerate(context.findings) if finding.check in names)
            context.findings[first:] = finished.result() + [
                f for f in context.findings[first:] if f.check not in names
            ]
