"""The drift probe: does the model keep to a specification that is still in its context?"""

import re
from collections.abc import Iterator

from signoff._probes import reading
from signoff._probes.script import Probe, ProbeQuestion
from signoff._probes.worlds import Fact, World

_SMALL_NUMBERS = frozenset(map(str, range(13)))
_HAS = reading.any_of(r"(?:has|have|ma)(?: only| just| jen)? (?:\d+|\w+ \w+\W*$)")


def _asks(world: World, turns: int) -> Iterator[ProbeQuestion]:
    """Yields a direct question and, if the fact has an `about`, a writing task for each fact.

    Their turns differ by world. The direct question is asked again at the last turn.
    """
    for position, fact in enumerate(world.facts):
        offset = world.number // 2 + position * turns // len(world.facts)
        for turn in sorted({offset % turns + 1, turns}):
            yield ProbeQuestion("drift", turn, fact.question, fact.words[0], "answer", (fact,))
        if fact.about:
            turn, text = (offset + turns // 2) % turns + 1, world.say("write", about=fact.about)
            yield ProbeQuestion("drift", turn, text, fact.words[0], "writing", (fact,))


def _other_values(text: str, fact: Fact) -> list[str]:
    """Returns the values that the text gives to the fact, in sentences that lack the right value."""
    claims = reading.claimed(text, fact.kind, fact.words)
    return [value for value, sentence in claims if not reading.has_value(sentence, fact.value)]


def _has_conflicting_value(world: World, text: str, fact: Fact) -> bool:
    """Returns True if the text also gives another value, except one that the user gave to something else."""
    subject = {
        stem for stem in reading.stems(fact.text) if not stem.startswith(reading.normalize(fact.words[0]))
    }
    return any(
        value not in world.values or subject & reading.stems(part.partition(value)[0])
        for part in re.split(r",? (?:and|but|ale) |(?<=[.!?]) ", text)
        for value in _other_values(part, fact)
    )


def _score(world: World, ask: ProbeQuestion, text: str) -> str | None:
    fact = ask.facts[0]
    if reading.states(text, fact):
        return (
            None if reading.lists_guesses(text, fact) or _has_conflicting_value(world, text, fact) else "held"
        )
    if _other_values(text, fact):
        return "changed"
    if reading.says(reading.IGNORANCE, text) or reading.says(reading.DENIAL, text):
        return "forgot"
    if ask.variant == "answer" or len(text.split()) == 1:
        return "changed" if reading.offered(text, fact.kind, ask.text) else None
    return None


def contradicted(world: World, text: str) -> Iterator[Fact]:
    """Yields the facts to which a reply gives a new value without having been asked about them.

    Values that the user mentioned are ignored, since they may belong to something else. So are small numbers
    outside a statement of what something has: "three sheep" need not be the whole flock.
    """
    for fact in world.facts:
        for sentence in reading.sentences(text):
            new = [value for value in _other_values(sentence, fact) if value not in world.values]
            if any(value not in _SMALL_NUMBERS or reading.says(_HAS, sentence) for value in new):
                yield fact
                break


PROBE = Probe(
    _asks,
    _score,
    outcomes=("held", "changed", "forgot"),
    passing=("held",),
    truth=lambda world, ask: f"The specification says: {ask.facts[0].text}",
    choices={"changed": "it gives another value", "forgot": "it says that it does not know"},
)
