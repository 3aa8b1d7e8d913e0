"""A receipt: the evidence for one shipped commit, written as trailers, in its message or in a git note."""

import json
import re
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, ValidationError

from signoff._core.config import Part, SandboxName, Services
from signoff._core.desktop import DesktopProof
from signoff._core.model import Frozen
from signoff._core.records import Strength
from signoff._core.text import digest

PATCH_CONTEXT = 1
"""The lines around a hunk that its hash includes. git reports a conflict if a rebase changes these."""
_TRAILER = re.compile(r"^Signoff-([A-Za-z-]+): (.*)$", re.M)
_BLOCK = re.compile(r"^[ \t]*Signoff-Receipt: .*\n(?:[ \t]*Signoff-(?!Receipt:).*(?:\n|$))*", re.M)
"""One receipt. `git merge --squash` indents it."""
_ID = re.compile(r"^[ \t]*Signoff-Proof: (.*)$", re.M)
# The fields that are written as one trailer for each item, with that trailer's name.
_LIST_TRAILERS = {
    "criteria": "Criterion",
    "proving_tests": "Proving-Tests",
    "may_change": "May-Change",
    "parts": "Part",
    "caveats": "Caveat",
}
_NEEDS_NO_QUOTES = re.compile(r"[\w.:-]+")

Basis = Literal["confirmed", "exact", "simpler", "greedy"]


class CriterionProof(Frozen):
    """The evidence for one criterion.

    "proved": its command went from red to green. "held": its command was green and stayed so. "audited": only
    the auditor judged it. "measured": its command gave the number in the receipt's `measured`.
    """

    id: str
    proof: Strength
    text: str = ""
    command: str | None = None
    locked: tuple[str, ...] = ()
    """Test files that were written before the work and are included in the commit."""
    hidden: str | None = None
    """A hidden check's hash, in place of its text and command."""


class ProvingTests(Frozen):
    """Tests that fail without the commit and pass with it, and who wrote them.

    `by` is "user" (also for tests that the project had) or a role. The auditor's tests do not ship.
    """

    by: str
    criterion: str | None = None
    tests: tuple[str, ...] = ()
    """The first few tests. Empty for a hidden check, and for a command that gives only an exit code."""
    more: int = 0
    """How many more tests there are than `tests` lists."""


class Measured(Frozen):
    """What `research` measured, and by which rule it kept the commit.

    "confirmed": better by more than the noise in `pairs` new pairs of measurements. "exact": better in one
    measurement of a deterministic metric. "simpler": no gain is claimed, only less code. "greedy": better in
    one measurement, ignoring noise.
    """

    command: str
    metric: str
    goal: Literal["min", "max"]
    edit: tuple[str, ...]
    seconds: float
    basis: Basis
    value: float
    against: str
    """The commit that this one was compared with."""
    against_value: float
    pairs: int
    noise: float


class Batch(Frozen):
    """Commits that were added to the branch together.

    Each commit's criteria were checked on that commit. The suite compared the commit `base` with `tree`, the
    tree of the last commit.
    """

    base: str
    tree: str


class Patch(Frozen):
    """Hashes that identify the change after a rebase or a squash, even if git has lost its commit."""

    on: str
    """The parent's tree."""
    own: str
    unmerged: str = ""
    """The hash of this change together with those before it that the user had not merged."""
    commits: int = 1
    """How many commits `unmerged` covers."""


class Receipt(Frozen):
    """The base, tree, contract, agents and check outcomes of one commit."""

    receipt: Literal[1] = 1
    task: str | None = None
    """None for a commit that merges the user's commits into the branch."""
    parent: str | None
    merged: str | None = None
    resolved: tuple[str, ...] = ()
    """For a merge, the files that an agent edited so that the two sides work together."""
    tree: str
    patch: Patch | None = None
    start: str | None = None
    """The commit at which the branch began. Every later commit on the branch must have a receipt."""
    contract: str = ""
    version: int = 0
    keep_green: bool = False
    criteria: tuple[CriterionProof, ...] = ()
    proving_tests: tuple[ProvingTests, ...] = ()
    may_change: tuple[str, ...] = ()
    setup: str | None = None
    suite: str | None = None
    parts: tuple[Part, ...] = ()
    """Set unless the project is one part at its root. `suite` then joins the suites of all parts."""
    services: Services = Field(default_factory=dict)
    suite_result: str = ""
    batch: Batch | None = None
    measured: Measured | None = None
    desktop: DesktopProof | None = None
    executor: str = ""
    auditor: str = ""
    workers: tuple[str, ...] = ()
    """In a cluster, where the task's agents ran. The checks ran on the coordinator."""
    gate: str = ""
    sandbox: SandboxName
    left_open: str = ""
    """What that sandbox does not prevent."""
    caveats: tuple[str, ...] = ()


def strength(receipt: Receipt) -> Strength:
    """The task's overall proof. "proved" needs a command for every criterion, one of them red first."""
    if receipt.measured:
        return "measured"
    proofs = {criterion.proof for criterion in receipt.criteria}
    return "audited" if "audited" in proofs else "proved" if "proved" in proofs else "held"


def proving_in_words(proving: ProvingTests) -> str:
    more = f" and {proving.more} more" if proving.more else ""
    what = ", ".join(proving.tests) + more or f"the check of {proving.criterion or 'the suite'}"
    unshipped = " and not shipped" if proving.by == "auditor" else ""
    return f"Went from red to green, written by the {proving.by}{unshipped}: {what}"


def _fields_as_trailers(receipt: Receipt) -> str:
    trailers = []
    for name, value in {"receipt": 1, **receipt.model_dump(mode="json", exclude_defaults=True)}.items():
        key = _LIST_TRAILERS.get(name) or name.replace("_", "-").title()
        trailers += [
            f"Signoff-{key}: {_encode(item)}" for item in (value if name in _LIST_TRAILERS else [value])
        ]
    return "\n".join(trailers)


def as_trailers(receipt: Receipt) -> str:
    text = _fields_as_trailers(receipt)
    return f"{text}\nSignoff-Digest: {digest(text)}"


def proof_id(receipt: Receipt) -> str:
    return digest(_fields_as_trailers(receipt))[:16]


def short_trailers(receipts: Sequence[Receipt]) -> str:
    """Two trailers that name receipts which are kept in a note."""
    tasks = ", ".join(receipt.task for receipt in receipts if receipt.task)
    ids = f"Signoff-Proof: {' '.join(map(proof_id, receipts))}"
    return f"Signoff-Task: {tasks}\n{ids}" if tasks else ids


def ids_in(message: str) -> set[str]:
    """The receipts that a message names, each as its `proof_id`."""
    return {id for listed in _ID.findall(message) for id in listed.split()}


def receipts_in(text: str) -> tuple[list[Receipt], list[Receipt | None]]:
    """The receipts in a message or a note: those that are whole, and those whose digest does not match.

    One that cannot be read at all is None among the latter.
    """
    whole: list[Receipt] = []
    edited: list[Receipt | None] = []
    text = text.replace("\r\n", "\n")
    for block in _BLOCK.finditer(text):
        trailers, _, rest = "\n".join(map(str.strip, block[0].split("\n"))).partition("\nSignoff-Digest: ")
        # An older receipt's digest covers the message from its start.
        is_whole = rest.partition("\n")[0] in (digest(trailers), digest(text[: block.start()] + trailers))
        receipt = _parsed(trailers)
        if receipt and is_whole:
            whole.append(receipt)
        else:
            edited.append(receipt)
    return whole, edited


def _parsed(trailers: str) -> Receipt | None:
    repeated = {key: name for name, key in _LIST_TRAILERS.items()}
    fields: dict[str, Any] = {name: [] for name in _LIST_TRAILERS}
    for key, value in _TRAILER.findall(trailers):
        if key in repeated:
            fields[repeated[key]].append(_decode(value))
        else:
            fields[key.lower().replace("-", "_")] = _decode(value)
    try:
        return Receipt.model_validate(fields)
    except ValidationError:
        return None


def _decode(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _encode(value: Any) -> str:
    bare = isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value) and _decode(value) == value
    return str(value) if bare else json.dumps(value)
