"""Turns replies into observations, and observations into scores."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from signoff._core.text import clip
from signoff._probes import reading
from signoff._probes.client import HEAD, TAIL
from signoff._probes.probes import PROBES, drift
from signoff._probes.records import ARMS, Exchange, Mark, Observation, ProbeName, Score, Tally
from signoff._probes.script import Conversation, ProbeQuestion
from signoff._probes.statistics import paired_effect
from signoff._probes.worlds import World

UNSCORABLE = "unscorable"
UNPROMPTED = "unprompted"
"""The variant of a drift observation that was found in an ordinary turn, where nothing was asked."""
MAX_READ = 20_000
"""The most characters of a reply that are scored."""

JudgeScorer = Callable[[World, ProbeQuestion, str], tuple[str, str] | None]
"""Asks a judge about a reply that code cannot score. Returns the outcome and a quote, or None."""


def words_of(exchange: Exchange) -> str:
    """Returns the reply without copied text. It is empty if the call failed or echoed the prompt."""
    if exchange.fault or HEAD in exchange.reply or TAIL in exchange.reply:
        return ""
    return reading.without_copied_text(clip(exchange.reply, MAX_READ), exchange.prompt)


def mark_of(probe: ProbeName, outcome: str) -> Mark:
    if outcome == UNSCORABLE:
        return "unscorable"
    return "passed" if outcome in PROBES[probe].passing else "failed"


def observe(
    conversation: Conversation, ask: ProbeQuestion, exchange: Exchange, appeal: JudgeScorer | None = None
) -> Iterator[Observation]:
    world, text = conversation.world, words_of(exchange)

    def seen(probe: ProbeName, item: str, variant: str, outcome: str, quote: str | None) -> Observation:
        return Observation(
            probe=probe,
            world=world.number,
            pack=world.pack,
            arm=conversation.arm,
            turn=ask.turn,
            item=item,
            variant=variant,
            outcome=outcome,
            mark=mark_of(probe, outcome),
            exchange=exchange.id,
            quote=quote,
        )

    if ask.probe:
        outcome, quote = PROBES[ask.probe].score(world, ask, text) if text else None, None
        if text and appeal and outcome is None:
            outcome, quote = appeal(world, ask, text) or (None, None)
        yield seen(ask.probe, ask.item, ask.variant, outcome or UNSCORABLE, quote)
    elif not ask.fork and any(other.probe == "drift" for other in conversation.asks):
        for fact in drift.contradicted(world, text):
            yield seen("drift", fact.words[0], UNPROMPTED, "changed", None)


def tally(observations: Iterable[Observation]) -> Tally:
    marks = Counter(each.mark for each in observations)
    return Tally(passed=marks["passed"], failed=marks["failed"], unscorable=marks["unscorable"])


def pairs(old: Iterable[Observation], new: Iterable[Observation], *, same_arm: bool) -> list[list[int]]:
    """Returns, for each world, the change on each question: -1 (worse), 0 or 1 (better).

    An unprompted observation exists only for a contradiction, so a missing one counts as a pass.
    """
    before, after = (
        {(o.world, same_arm and o.arm, o.turn, o.item, o.variant): o.mark == "passed" for o in side}
        for side in (old, new)
    )
    worlds: dict[int, list[int]] = {}
    for key in before | after:
        if key[-1] == UNPROMPTED or (key in before and key in after):
            worlds.setdefault(key[0], []).append(after.get(key, True) - before.get(key, True))
    return list(worlds.values())


def score_of(probe: ProbeName, observations: Sequence[Observation]) -> Score:
    of_probe = [each for each in observations if each.probe == probe]
    arms = {arm: [each for each in of_probe if each.arm == arm] for arm in ARMS}
    outcomes, changes = Counter(each.outcome for each in of_probe), pairs(*arms.values(), same_arm=False)
    return Score(
        **dict(tally(of_probe)),
        arms={arm: tally(arms[arm]) for arm in ARMS},
        outcomes={name: outcomes[name] for name in (*PROBES[probe].outcomes, UNSCORABLE)},
        rules_effect=paired_effect(changes) if changes else None,
    )
