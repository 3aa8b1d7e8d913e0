"""What red reports, and the rules for it: what repeats, what comes first, and where to look next."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, get_args

from signoff._core.model import Frozen

Kind = Literal["security", "bug", "speed", "test"]
Severity = Literal["high", "medium", "low"]
Stage = Literal["red", "confirm", "coordinate", "green", "refactor", "suite", "ended"]

AREA_FILES = 40
AREA_BYTES = 200_000
_SIMILAR = 0.5


class Reproducer(Frozen):
    """A new file, and the command that runs it."""

    path: str
    content: str
    command: str


class Flaw(Frozen):
    """One of red's findings. Its method and its suggested fix are never stored."""

    id: str
    cycle: int
    kind: Kind
    severity: Severity
    path: str
    line: int
    """In the commit at which its cycle began."""
    what: str
    impact: str
    reproducer: Reproducer | None = None
    state: Literal["reported", "unconfirmed", "confirmed", "fixed", "skipped"] = "reported"
    """Only a confirmed one can become fixed or skipped."""
    evidence: str = ""
    """What confirmed it."""
    reason: str = ""
    """Why it is unconfirmed or skipped."""


class FlawRecord(Flaw):
    fingerprint: str = ""
    """A hash of the reproducer as red gave it."""
    discarded: bool = False
    """Its fix was thrown away through no fault of its own, so it may be found again."""


class Cycle(Frozen):
    """One turn of red, green and refactor."""

    number: int
    base: str
    area: tuple[str, ...]
    """The files that red was asked to start with."""
    tests_first: bool = False
    stage: Stage = "red"
    duplicates: int = 0
    rolled_back: tuple[str, ...] = ()
    """Task ids, in the order of their rollback."""
    summary: str = ""


class CycleRecord(Cycle):
    suite_passed: bool = False
    failing: tuple[str, ...] = ()
    """How the suite did at `base`."""
    shares: tuple[int, ...] = ()
    """With several reds, how many files of `area` each has, in turn."""
    undoing: str | None = None
    """The last commit that it was decided to roll back."""
    cut_short: bool = False
    """It ended badly, and does not count towards `--cycles`."""


class Counts(Frozen):
    """found = confirmed + unconfirmed and confirmed = fixed + skipped, once no work is left."""

    found: int
    confirmed: int
    unconfirmed: int
    fixed: int
    skipped: int


def tally(flaws: Sequence[Flaw]) -> Counts:
    states = Counter(flaw.state for flaw in flaws)
    return Counts(
        found=len(flaws),
        confirmed=states["confirmed"] + states["fixed"] + states["skipped"],
        unconfirmed=states["unconfirmed"],
        fixed=states["fixed"],
        skipped=states["skipped"],
    )


def counts_in_words(counts: Counts) -> str:
    return (
        f"{counts.found} found, {counts.confirmed} confirmed, {counts.fixed} fixed, {counts.skipped} skipped"
    )


def repeats(new: FlawRecord, old: FlawRecord) -> bool:
    """Whether `new` adds nothing to `old`. Both lines must be those of one commit."""
    same_proof = new.fingerprint == old.fingerprint
    same_place = (new.path, new.line, new.kind) == (old.path, old.line, old.kind)
    if old.state == "unconfirmed":
        return same_place and same_proof
    if same_proof and new.fingerprint:
        return True
    # After a fix, another reproducer that fails there shows another bug.
    return same_place and old.state != "fixed" and (old.state == "skipped" or _similar(new.what, old.what))


def _similar(one: str, other: str) -> bool:
    first, second = (set(re.findall(r"\w+", text.lower())) for text in (one, other))
    return len(first & second) >= _SIMILAR * len(first | second)


def moved_line(old: str, new: str, line: int) -> int:
    """Where a line of a file is in a later version of it."""
    after = new.split("\n")
    opcodes = difflib.SequenceMatcher(None, old.split("\n"), after).get_opcodes() if old != new else []
    for _, i, j, k, m in opcodes:
        if i < line <= j:
            return min(k + line - i, max(m, 1))
    return line


def ranked(flaws: Sequence[FlawRecord], *, tests_first: bool) -> list[FlawRecord]:
    def rank(flaw: Flaw) -> tuple[bool, int, int]:
        later = tests_first and flaw.kind != "test"
        return later, get_args(Severity).index(flaw.severity), get_args(Kind).index(flaw.kind)

    return sorted(flaws, key=rank)


def collide(one: Flaw, other: Flaw) -> bool:
    """Whether two fixes must not be made at once: one is timed, or they are bound to touch the same lines."""
    if "speed" in (one.kind, other.kind):
        return True
    return one.path == other.path and (one.kind == other.kind == "test" or abs(one.line - other.line) <= 1)


def next_fix(
    waiting: Sequence[FlawRecord], at_work: Sequence[Flaw], *, tests_first: bool
) -> FlawRecord | None:
    """The first in rank that may begin now. None passes an earlier one that it collides with."""
    ahead = list(at_work)
    for flaw in waiting:
        early = tests_first and flaw.kind != "test" and any(other.kind == "test" for other in ahead)
        if not early and not any(collide(flaw, other) for other in ahead):
            return flaw
        ahead.append(flaw)
    return None


def next_areas(
    sizes: Mapping[str, int], earlier: Sequence[Collection[str]], most: int
) -> list[tuple[str, ...]]:
    """An area for each of up to so many readers. No file is in two, so a small project needs one reader."""
    areas: list[tuple[str, ...]] = []
    while sizes and len(areas) < most:
        areas.append(next_area(sizes, earlier))
        sizes = {path: size for path, size in sizes.items() if path not in areas[-1]}
    return areas


def next_area(sizes: Mapping[str, int], earlier: Sequence[Collection[str]]) -> tuple[str, ...]:
    """As many files as one reader can study, starting with those that had the fewest turns."""
    turns = Counter(path for area in earlier for path in area)
    area: list[str] = []
    room = AREA_BYTES
    for path in sorted(sizes, key=lambda path: (turns[path], path))[:AREA_FILES]:
        room -= sizes[path]
        if area and room < 0:
            break
        area.append(path)
    return tuple(area)
