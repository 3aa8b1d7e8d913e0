"""A receipt: what stands behind one shipped commit, in a form that travels in its message."""

import json
import re
from typing import Any, Literal

from pydantic import ValidationError

from signoff._core.desktop import DesktopProof
from signoff._core.model import Frozen, explain
from signoff._core.records import Strength
from signoff._core.text import digest, one_line

_TRAILER = re.compile(r"^Signoff-([A-Za-z-]+): (.*)$", re.M)
_REPEATED = {
    "criteria": "Criterion",
    "proving_tests": "Proving-Tests",
    "may_change": "May-Change",
    "caveats": "Caveat",
}
_BARE = re.compile(r"[\w.:-]+")

Basis = Literal["confirmed", "exact", "simpler", "greedy"]


class Proof(Frozen):
    """How one criterion was shown.

    "proved": its command went from red to green. "held": its command was green and stayed so.
    "audited": only the auditor's judgement stands behind it. "measured": its command gave the number
    in the receipt's `measured`.
    """

    id: str
    proof: Strength
    text: str = ""
    command: str | None = None
    locked: tuple[str, ...] = ()
    """Test files that were written before the work, and came with the commit."""
    hidden: str | None = None
    """A hidden check's hash, in place of its text and command."""


class ProvingTests(Frozen):
    """Tests that fail without the commit and pass with it, and who wrote them.

    `by` is "user" (also for tests that the project had) or a role. The auditor's tests do not ship.
    """

    by: str
    criterion: str | None = None
    tests: tuple[str, ...] = ()
    """The first few. Empty for a hidden check, and for a command that gives only an exit code."""
    more: int = 0


class Measured(Frozen):
    """What `research` measured, and by which rule it kept the commit.

    "confirmed": better in fresh `pairs`, beyond the noise. "exact": better in one measurement of a metric
    that repeats. "simpler": no gain is claimed, only less code. "greedy": better in one measurement, with
    no regard to noise.
    """

    command: str
    metric: str
    goal: Literal["min", "max"]
    edit: tuple[str, ...]
    seconds: float
    basis: Basis
    value: float
    against: str
    """The commit that it was compared with."""
    against_value: float
    pairs: int
    noise: float


class Batch(Frozen):
    """Commits that reached the branch together.

    Each one's own commands ran on it. The suite compared the commit `base` with the `tree` of the last.
    """

    base: str
    tree: str


class Receipt(Frozen):
    """The base, tree, contract, agents and outcomes behind one commit."""

    receipt: Literal[1] = 1
    task: str | None = None
    """None for a commit that brings in the user's own work."""
    parent: str | None
    merged: str | None = None
    tree: str
    start: str | None = None
    """Where the branch began. Every later commit on it must have a receipt."""
    contract: str = ""
    version: int = 0
    keep_green: bool = False
    criteria: tuple[Proof, ...] = ()
    proving_tests: tuple[ProvingTests, ...] = ()
    may_change: tuple[str, ...] = ()
    setup: str | None = None
    suite: str | None = None
    suite_result: str = ""
    batch: Batch | None = None
    measured: Measured | None = None
    desktop: DesktopProof | None = None
    executor: str = ""
    auditor: str = ""
    workers: tuple[str, ...] = ()
    """In a cluster, where the task's agents ran. The checks ran on the coordinator."""
    gate: str = ""
    sandbox: Literal["bubblewrap", "none"]
    caveats: tuple[str, ...] = ()


def strength(receipt: Receipt) -> Strength:
    """A task is "proved" only if a command stands behind every criterion, and one of them was red."""
    if receipt.measured:
        return "measured"
    proofs = {criterion.proof for criterion in receipt.criteria}
    return "audited" if "audited" in proofs else "proved" if "proved" in proofs else "held"


def proving_in_words(proving: ProvingTests) -> str:
    more = f" and {proving.more} more" if proving.more else ""
    what = ", ".join(proving.tests) + more or f"the check of {proving.criterion or 'the suite'}"
    unshipped = " and not shipped" if proving.by == "auditor" else ""
    return f"Went from red to green, written by the {proving.by}{unshipped}: {what}"


def commit_message(subject: str, description: str, receipt: Receipt) -> str:
    """The subject, one quoted line from the executor, and the receipt as trailers."""
    trailers = []
    for name, value in {"receipt": 1, **receipt.model_dump(mode="json", exclude_defaults=True)}.items():
        key = _REPEATED.get(name) or name.replace("_", "-").title()
        trailers += [f"Signoff-{key}: {_encode(item)}" for item in (value if name in _REPEATED else [value])]
    body = [f"The executor says: {one_line(description)}"] if one_line(description) else []
    text = "\n\n".join([one_line(subject, 280), *body, "\n".join(trailers)])
    return f"{text}\nSignoff-Digest: {digest(text)}\n"


def read_receipt(message: str) -> Receipt:
    """The receipt in a commit message. Raises ValueError with the reason if there is no sound one."""
    text, found, rest = message.partition("\nSignoff-Digest: ")
    if not found:
        raise ValueError("it has no receipt")
    if rest.partition("\n")[0] != digest(text):
        raise ValueError("its receipt was edited: the digest does not match")
    repeated = {key: name for name, key in _REPEATED.items()}
    fields: dict[str, Any] = {name: [] for name in _REPEATED}
    for key, value in _TRAILER.findall(text.rpartition("\n\n")[2]):
        if key in repeated:
            fields[repeated[key]].append(_decode(value))
        else:
            fields[key.lower().replace("-", "_")] = _decode(value)
    try:
        return Receipt.model_validate(fields)
    except ValidationError as error:
        raise ValueError(f"its receipt cannot be read: {explain(error)}") from error


def _decode(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _encode(value: Any) -> str:
    bare = isinstance(value, str) and _BARE.fullmatch(value) and _decode(value) == value
    return str(value) if bare else json.dumps(value)
