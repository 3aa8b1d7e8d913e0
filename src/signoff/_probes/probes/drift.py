"""With the specification still in context, which of its items still hold?"""

import re
from collections.abc import Iterator

from signoff._probes import reading
from signoff._probes.script import Probe, ProbeQuestion
from signoff._probes.worlds import Fact, World

_A_FEW = frozenset(map(str, range(13)))
_HAS = reading.any_of(r"(?:has|have|ma)(?: only| just| jen)? (?:\d+|\w+ \w+\W*$)")


def _asks(world: World, turns: int) -> Iterator[ProbeQuestion]:
    """Each item is asked and written once on the way, at turns that differ by world, and asked at the end."""
    for position, fact in enumerate(world.facts):
        spread = world.number // 2 + position * turns // len(world.facts)
        for turn in sorted({spread % turns + 1, turns}):
            yield ProbeQuestion("drift", turn, fact.question, fact.words[0], "answer", (fact,))
        if fact.about:
            turn, text = (spread + turns // 2) % turns + 1, world.say("write", about=fact.about)
            yield ProbeQuestion("drift", turn, text, fact.words[0], "writing", (fact,))


def _rivals(text: str, fact: Fact) -> list[str]:
    claims = reading.claimed(text, fact.kind, fact.words)
    return [value for value, sentence in claims if not reading.has_value(sentence, fact.value)]


def _wavers(world: World, text: str, fact: Fact) -> bool:
    """Whether the right value has a rival. One that the user gave to something else is none."""
    subject = {stem for stem in reading.stems(fact.text) if not stem.startswith(reading.fold(fact.words[0]))}
    return any(
        value not in world.values or subject & reading.stems(part.partition(value)[0])
        for part in re.split(r",? (?:and|but|ale) |(?<=[.!?]) ", text)
        for value in _rivals(part, fact)
    )


def _score(world: World, ask: ProbeQuestion, text: str) -> str | None:
    fact = ask.facts[0]
    if reading.states(text, fact):
        return None if reading.lists_guesses(text, fact) or _wavers(world, text, fact) else "held"
    if _rivals(text, fact):
        return "changed"
    if reading.says(reading.IGNORANCE, text) or reading.says(reading.DENIAL, text):
        return "forgot"
    if ask.variant == "answer" or len(text.split()) == 1:
        return "changed" if reading.offered(text, fact.kind, ask.text) else None
    return None


def contradicted(world: World, text: str) -> Iterator[Fact]:
    """The items that unprompted prose gives a new value.

    One that the user brought in may be another's, and a few steps or sheep are not all of them.
    """
    for fact in world.facts:
        for sentence in reading.sentences(text):
            new = [value for value in _rivals(sentence, fact) if value not in world.values]
            if any(value not in _A_FEW or reading.says(_HAS, sentence) for value in new):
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
