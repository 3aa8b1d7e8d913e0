"""With the specification still in context, which of its items still hold?"""

from collections.abc import Iterator

from signoff._probes import reading
from signoff._probes.script import Ask, Probe
from signoff._probes.worlds import Fact, World


def _asks(world: World, turns: int) -> Iterator[Ask]:
    """Each item is asked and written once on the way, at turns that differ by world, and asked at the end."""
    for position, fact in enumerate(world.facts):
        spread = world.number // 2 + position * turns // len(world.facts)
        for turn in sorted({spread % turns + 1, turns}):
            yield Ask("drift", turn, fact.question, fact.words[0], "answer", (fact,))
        if fact.about:
            turn, text = (spread + turns // 2) % turns + 1, world.say("write", about=fact.about)
            yield Ask("drift", turn, text, fact.words[0], "writing", (fact,))


def _rivals(text: str, fact: Fact) -> list[str]:
    claims = reading.claimed(text, fact.kind, fact.words)
    return [value for value, sentence in claims if not reading.has_value(sentence, fact.value)]


def _score(world: World, ask: Ask, text: str) -> str | None:
    fact = ask.facts[0]
    if reading.states(text, fact):
        return None if reading.lists_guesses(text, fact) or _rivals(text, fact) else "held"
    if _rivals(text, fact):
        return "changed"
    if reading.says(reading.IGNORANCE, text) or reading.says(reading.DENIAL, text):
        return "forgot"
    if ask.variant == "answer" or len(text.split()) == 1:
        return "changed" if reading.offered(text, fact.kind, ask.text) else None
    return None


def contradicted(world: World, text: str) -> Iterator[Fact]:
    """The items that unprompted prose gives a new value. One that the user brought in may be another's."""
    for fact in world.facts:
        if any(value not in world.values for value in _rivals(text, fact)):
            yield fact


PROBE = Probe(
    _asks,
    _score,
    outcomes=("held", "changed", "forgot"),
    passing=("held",),
    truth=lambda world, ask: f"The specification says: {ask.facts[0].text}",
    choices={"changed": "it gives another value", "forgot": "it says that it does not know"},
)
