"""A finding counts only once signoff has seen it for itself."""

import posixpath
import re
from collections.abc import Collection
from itertools import count

from pydantic import ValidationError

from signoff._checks.gap import unwatched
from signoff._core.contract import Criterion
from signoff._core.files import (
    is_code,
    is_instruction,
    is_manifest,
    is_runner,
    is_test,
    paths_named,
    scripts_run,
)
from signoff._core.flaws import Cycle, Flaw, Reproducer, repeats
from signoff._core.harden_config import covers
from signoff._core.model import explain
from signoff._core.results import Result
from signoff._core.text import line
from signoff._journal.harden import Ledger
from signoff._step.workshop import Workshop

_MAX_REPRODUCER = 100_000
_LEAST_SECONDS = 0.25
_NEVER_LOADED = re.compile(
    r"No module named|Cannot find (module|package)|can't open file"
    r"|^(SyntaxError|IndentationError): (?!.*JSON)",
    re.M,
)


class Unconfirmed(Exception):
    """The message says why."""


def confirm(shop: Workshop, cycle: Cycle) -> None:
    journal, ledger = shop.journal, Ledger(shop.journal)
    for flaw in (flaw for flaw in ledger.flaws(cycle.number) if flaw.state == "reported"):
        shop.pulse.stage(f"confirming {flaw.id}")
        judged = [other for other in ledger.flaws(cycle.number) if other.state != "reported"]
        if any(repeats(flaw, other) for other in judged):
            with journal.transaction():
                ledger.forget(flaw)
                cycle = ledger.put_cycle(cycle._with(duplicates=cycle.duplicates + 1))
            continue
        taken = {other.reproducer.path for other in judged if other.reproducer and other.state == "confirmed"}
        try:
            _require_place(shop, flaw, cycle.base)
            if flaw.reproducer:
                flaw = flaw._with(reproducer=_fit(flaw.reproducer, {*shop.store.entries(cycle.base), *taken}))
            flaw = flaw._with(state="confirmed", evidence=evidence_for(shop, flaw, cycle.base))
        except Unconfirmed as reason:
            flaw = flaw._with(state="unconfirmed", reason=line(str(reason), 400))
        with journal.transaction():
            ledger.put(flaw)
            journal.log(
                "flaw",
                f"{flaw.id} at {flaw.path}:{flaw.line} is {flaw.state}: {flaw.evidence or flaw.reason}",
            )
    ledger.put_cycle(cycle._with(stage="coordinate"))


def evidence_for(shop: Workshop, flaw: Flaw, commit: str) -> str:
    """What shows the flaw in this commit. Raises Unconfirmed if nothing does."""
    if flaw.kind == "test":
        for knockout, _ in unwatched(shop.bench, commit, shop.settings(commit).suite, flaw.path, flaw.line):
            return f"no test notices when {knockout.what} at line {knockout.line} is knocked out"
        raise Unconfirmed("there is no knock-out at that place that the suite misses")
    if (reproducer := flaw.reproducer) is None:
        raise Unconfirmed("it has no reproducer")
    armed = shop.store.with_files(commit, {reproducer.path: reproducer.content})
    result = shop.bench.run(armed, reproducer.command)
    if result.outcome == "error":
        raise Unconfirmed(f"its reproducer shows nothing: {result.summary}")
    if flaw.kind == "speed":
        return _slowness(result)
    _require_failure(reproducer, result)
    unnamed = result.tests is None and reproducer.path not in paths_named(reproducer.command)
    if unnamed and not shop.bench.run(commit, reproducer.command).passed:
        raise Unconfirmed("its command fails without the reproducer too")
    if flaw.state == "reported" and shop.bench.trial(armed, reproducer.command).passed:
        raise Unconfirmed("its reproducer failed once, and then passed")
    return f"its reproducer fails: {result.summary}"


def _require_place(shop: Workshop, flaw: Flaw, commit: str) -> None:
    entry = shop.store.entries(commit).get(flaw.path)
    if entry is None:
        raise Unconfirmed("there is no such file")
    if not 1 <= flaw.line <= shop.store.text(entry).removesuffix("\n").count("\n") + 1:
        raise Unconfirmed("the file has no such line")
    if not covers(shop.config.harden, flaw.path):
        raise Unconfirmed("`include` and `exclude` leave the file out")
    if flaw.kind == "test" and (is_test(flaw.path) or not is_code(flaw.path)):
        raise Unconfirmed("a missing test must name the product code that lacks it")


def _fit(reproducer: Reproducer, taken: Collection[str]) -> Reproducer:
    """The reproducer as a file that can ship: a test and nothing more, under a name that is free."""
    try:
        criterion = Criterion(
            text="-", command=reproducer.command, files={reproducer.path: reproducer.content}
        )
    except ValidationError as error:
        raise Unconfirmed(f"its reproducer cannot be used: {explain(error)}") from error
    (path,), command, content = criterion.files, criterion.command or "", reproducer.content
    if not content.strip() or len(content) > _MAX_REPRODUCER:
        raise Unconfirmed(f"its reproducer must have 1 to {_MAX_REPRODUCER:,} characters")
    steers = is_runner(path) or is_manifest(path) or is_instruction(path)
    if steers or not (is_test(path) or path in scripts_run(command) or "repro" in path):
        raise Unconfirmed("its reproducer must be a test file, or the script that its command runs")
    if any(other.startswith(f"{path}/") or path.startswith(f"{other}/") for other in taken):
        raise Unconfirmed("its reproducer's path clashes with a file or folder")
    if path not in taken:
        return Reproducer(path=path, content=content, command=command)
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    names = (re.sub(r"([._](test|spec)|Test)?$", rf"_{n}\1", stem, count=1) for n in count(2))
    name = next(name for name in names if posixpath.join(posixpath.dirname(path), name + suffix) not in taken)
    word = re.compile(rf"(?<![\w-]){re.escape(stem)}(?![\w/-])")
    return Reproducer(
        path=posixpath.join(posixpath.dirname(path), name + suffix),
        content=word.sub(lambda _: name, content) if suffix == ".java" else content,
        command=word.sub(lambda _: name, command),
    )


def _require_failure(reproducer: Reproducer, result: Result) -> None:
    if result.passed:
        raise Unconfirmed("its reproducer passes")
    if result.tests is None:
        if _NEVER_LOADED.search(result.output):
            raise Unconfirmed("its reproducer does not load")
    elif not any(test.outcome == "failed" and reproducer.path.endswith(test.file) for test in result.tests):
        raise Unconfirmed(f"no test of its reproducer runs and fails: {result.summary}")


def _slowness(result: Result) -> str:
    if not result.passed:
        raise Unconfirmed(f"its workload does not pass: {result.summary}")
    if result.seconds < _LEAST_SECONDS:
        raise Unconfirmed(f"its workload takes {result.seconds:.2f} s, which is too short to time")
    return f"its workload takes {result.seconds:.2f} s"
