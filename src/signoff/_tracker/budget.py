"""The budget that all issues share, and each issue's own."""

from collections.abc import Iterable

from signoff._core.config import Limits
from signoff._core.cost_meter import used_up
from signoff._core.records import Spent
from signoff._tracker.records import Records


def _sum(added: Iterable[Spent], subtracted: Iterable[Spent] = ()) -> Spent:
    signed = [*((1, spent) for spent in added), *((-1, spent) for spent in subtracted)]
    totals = {name: sum(sign * getattr(spent, name) for sign, spent in signed) for name in Spent.model_fields}
    return Spent(**totals)


class Budget:
    """The runs' threads may call `report` and `used_up`."""

    def __init__(self, limits: Limits, records: Records) -> None:
        self._limits, self._records = limits, records
        self._latest: dict[int, Spent] = {}
        """What each issue has spent, where that is newer than its record."""

    def report(self, number: int, spent: Spent) -> None:
        self._latest[number] = spent

    def _spent(self, number: int) -> Spent:
        return self._latest.get(number) or self._records.all[number].spent

    def own_limit(self, number: int, *, for_a_round: bool = True) -> str | None:
        limits, spent = self._limits, self._spent(number)
        if for_a_round and spent.rounds >= limits.issue_rounds:
            return f"limits.issue_rounds is used up ({spent.rounds} of {limits.issue_rounds})"
        return used_up(spent, "issue_", limits.issue_usd, limits.issue_tokens, limits.issue_seconds)

    def used_up(self, number: int, *, for_a_round: bool = True) -> str | None:
        limits, issues = self._limits, self._records.all.copy()
        recent = [issue for issue in issues.values() if self._spent(issue.number) != issue.spent_before]
        spent = _sum(
            (self._spent(issue.number) for issue in recent), (issue.spent_before for issue in recent)
        )
        shared = used_up(spent, "", limits.usd, limits.tokens, limits.seconds)
        if for_a_round and spent.rounds >= limits.rounds:
            shared = f"limits.rounds is used up ({spent.rounds} of {limits.rounds})"
        return self.own_limit(number, for_a_round=for_a_round) or (
            shared and f"{shared}, by all issues together"
        )

    def renew(self) -> None:
        """Start a new shared budget."""
        for issue in self._records.all.values():
            spent = self._spent(issue.number)
            self._records.save(issue._with(spent=spent, spent_before=spent))
