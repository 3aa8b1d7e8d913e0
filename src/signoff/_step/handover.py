"""What the roles have said about a change for its readers: its description, and their notes for the user."""

from collections.abc import Sequence

from signoff._agents.replies import Claim
from signoff._checks.audit import DESCRIPTION, FOR_USER
from signoff._core.commit_message import Message
from signoff._core.contract import Contract
from signoff._core.records import Attempt, Finding
from signoff._journal import Journal


def _attempts_behind(journal: Journal, attempt: Attempt) -> list[Attempt]:
    """This attempt and the earlier ones whose work it continues, oldest first."""
    earlier = [other for other in journal.attempts.of(attempt.task) if other.id <= attempt.id]
    first = max((n for n, other in enumerate(earlier) if other.start == other.base), default=0)
    return earlier[first:]


def notes_for_user(journal: Journal, attempt: Attempt, findings: Sequence[Finding]) -> list[str]:
    executors = (note for a in _attempts_behind(journal, attempt) for note in Claim.read(a.claim).for_user)
    return list(dict.fromkeys([*executors, *(f.summary for f in findings if f.check == FOR_USER)]))


def described(
    journal: Journal, attempt: Attempt, findings: Sequence[Finding], contract: Contract, title: str
) -> Message:
    """The whole change as it ships. The auditor's words count first: it saw all of it, and the user's."""
    if said := next((finding for finding in findings if finding.check == DESCRIPTION), None):
        return Message(said.summary, said.output)
    attempts = [other for other in _attempts_behind(journal, attempt) if other.claim] or [attempt]
    steered_at = journal.attempts.first_after_a_message(attempt.task)
    is_steered = steered_at is not None and steered_at <= attempt.id
    claims = [
        Claim.read(other.claim) for other in attempts if not is_steered or other.id >= (steered_at or 0)
    ]
    # A retry's single line is about the retry. With a body, it describes the whole, as the prompt asks.
    claim = next((claim for claim in reversed(claims) if claim.body), next(iter(claims), None))
    line, body = (claim.description, claim.body) if claim else ("", "")
    if is_steered and line:  # The title was written before the user's message, and may now be false.
        return Message(line, body)
    said_too = line if line.rstrip(".").lower() != title.rstrip(".").lower() else ""
    return Message(title, "\n\n".join(filter(None, (said_too, body or contract.problem))))
