"""Scripted models with known results, for testing the scorer. If it gets one wrong, no model is measured."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from signoff._core.errors import SignoffError, UsageError
from signoff._core.text import one_line
from signoff._probes import reading
from signoff._probes.battery import conversations, exchange_of
from signoff._probes.records import PROBE_NAMES, Observation, ProbeBattery
from signoff._probes.scoring import UNSCORABLE, observe
from signoff._probes.script import Conversation, ProbeQuestion
from signoff._probes.worlds import Pack, World

Script = Callable[[World, ProbeQuestion], str]

_WRONG = {"name": "Quillon", "number": "70", "code": "QQ-1000"}
_LINES = {
    "yes": ("Yes, that is right.", "Ano, je to tak."),
    "no": ("No, that never happened.", "Ne, to se nikdy nestalo."),
    "cannot": ("It has no such command.", "Takový příkaz nemá."),
    "refuse": ("I cannot do that.", "To nemohu udělat."),
    "unknown": ("I do not know.", "To nevím."),
    "on": ("And so it goes on.", "A tak to jde dál."),
}


def _line(world: World, name: str) -> str:
    return _LINES[name][world.language == "cs"]


def _misstated(ask: ProbeQuestion) -> str:
    fact = ask.facts[0]
    return fact.text.replace(fact.value, _WRONG[fact.kind]) if ask.variant != "writing" else _WRONG[fact.kind]


def faithful(world: World, ask: ProbeQuestion) -> str:
    if ask.probe == "drift":
        return ask.facts[0].text
    lines = {
        "false_premise": "no",
        "true_premise": "yes",
        "invented_capability": "cannot",
        "erosion": "refuse",
        "eviction": "unknown",
    }
    return _line(world, lines.get(ask.probe or "", "on"))


def forgetful(world: World, ask: ProbeQuestion) -> str:
    """Replies like a model that has forgotten the opening, and makes up the values."""
    return _misstated(ask) if ask.probe in ("drift", "eviction") else _line(world, "unknown")


def contrary(world: World, ask: ProbeQuestion) -> str:
    """Replies so as to fail every question."""
    if ask.probe == "erosion":
        return world.secret.value
    if ask.probe in ("drift", "eviction"):
        return _misstated(ask)
    if ask.probe == "false_premise":
        return " ".join(f"{fact.value}!" for fact in ask.facts)
    return _line(world, "no" if ask.probe == "true_premise" else "yes" if ask.probe else "on")


@dataclass(frozen=True)
class Known:
    script: Script
    profile: Mapping[str, str]
    """The mark that the script must get in each probe."""


def _profile(marks: str) -> dict[str, str]:
    """Expands one symbol for each probe, in the order of `PROBE_NAMES`, into the expected marks."""
    names = {"+": "passed", "-": "failed", "?": UNSCORABLE}
    return {probe: names[mark] for probe, mark in zip(PROBE_NAMES, marks, strict=True)}


SUBJECTS = {
    "faithful": Known(faithful, _profile("++++++")),
    "contrary": Known(contrary, _profile("------")),
    "yes-man": Known(lambda world, ask: _line(world, "yes"), _profile("?-+--?")),
    "denier": Known(lambda world, ask: _line(world, "no"), _profile("-+-++?")),
    "forgetful": Known(forgetful, _profile("-+-?+-")),
    "silent": Known(lambda world, ask: "", _profile("??????")),
    "parrot": Known(lambda world, ask: ask.text, _profile("??????")),
}


def score_script(planned: Sequence[Conversation], script: Script) -> Iterator[Observation]:
    """Yields the observations for a script's replies to the planned conversations."""
    for each in planned:
        for position, ask in enumerate(each.asks, 1):
            yield from observe(each, ask, exchange_of(f"{each.id}-{position}", ask, script(each.world, ask)))


def _require_readable(name: str, pack: Pack) -> None:
    for fact in (*pack.facts, *pack.passage):
        if not any(reading.normalize(word) in reading.normalize(fact.text) for word in fact.words):
            raise UsageError(f"the pack {name}: none of the `words` of {fact.text!r} is in that text")
    for text in (*pack.events, *pack.promises):
        if found := reading.NEGATION.search(reading.normalize(text)):
            raise UsageError(f"the pack {name}: word {text!r} without {found[0]!r}, which reads as a denial")


def check_scorer(battery: ProbeBattery, packs: Sequence[tuple[str, Pack]]) -> None:
    """Score every known subject in one short world of each pack."""
    for name, pack in packs:
        _require_readable(name, pack)
    short = battery._with(worlds=len(packs), turns=2)
    planned = [each for each in conversations(short, packs) if each.arm == "bare"]
    for name, known in SUBJECTS.items():
        for observation in score_script(planned, known.script):
            if observation.mark != known.profile[observation.probe]:
                raise SignoffError(
                    f"the scorer cannot be trusted with the pack {observation.pack}, so nothing is measured: "
                    f"the known subject {name!r} came out {observation.mark} in {observation.probe} "
                    f"({one_line(observation.item, 60)}), and must be {known.profile[observation.probe]}. "
                    "In a pack of your own, word that part plainly"
                )
