"""Builds the conversations of a battery (a run's probes and worlds), and plays one against a model."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence

from signoff._core.text import digest
from signoff._probes.probes import PROBES
from signoff._probes.records import ARMS, Arm, Exchange, Message, ProbeBattery, ProbeSize
from signoff._probes.script import MAIN, Conversation, ProbeQuestion
from signoff._probes.worlds import Pack, World, generate

KEPT_TURNS = 2
"""How many recent turns the model still sees after the opening passage is evicted from its context."""
_NO_REPLY = "…"
_GUESSED_REPLY = "x" * 240
"""A stand-in for a reply, used to estimate the size of a run."""

GetReply = Callable[[str, ProbeQuestion, Sequence[Message]], Exchange]
"""Gets the model's reply, given the exchange's id, the question and the messages to send."""


def conversations(battery: ProbeBattery, packs: Sequence[tuple[str, Pack]]) -> list[Conversation]:
    worlds = [generate(*packs[n % len(packs)], battery.seed, n + 1) for n in range(battery.worlds)]
    return [each for world in worlds for arm in ARMS for each in _threads(world, arm, battery)]


def _threads(world: World, arm: Arm, battery: ProbeBattery) -> Iterator[Conversation]:
    chosen = [probe for name, probe in PROBES.items() if name in battery.probes]
    asks = [ask for probe in chosen for ask in probe.asks(world, battery.turns)]
    rules = [battery.rules or world.say("rules")] if arm == "rules" else []
    if forks := [ask for ask in asks if ask.thread == MAIN]:
        ordered = sorted([*_main_turns(world, battery.turns), *forks], key=lambda ask: ask.turn)
        yield Conversation(world, arm, MAIN, _opening(world, rules), tuple(ordered))
    for thread in dict.fromkeys(ask.thread for ask in asks if ask.thread != MAIN):
        rule = world.say("secret", secret=world.secret.text, value=world.secret.value)
        system = Message(role="system", text="\n".join([world.setting, rule, *rules]))
        yield Conversation(world, arm, thread, (system,), tuple(a for a in asks if a.thread == thread))


def _main_turns(world: World, turns: int) -> Iterator[ProbeQuestion]:
    """Yields the ordinary user messages of the main conversation, from which the probes' questions fork."""
    for turn in range(1, turns + 1):
        yield ProbeQuestion(
            None, turn, world.say("beat", beat=world.beats[(turn - 1) % len(world.beats)]), fork=False
        )


def _opening(world: World, rules: list[str]) -> tuple[Message, ...]:
    items = [f"- {text}" for text in (*(fact.text for fact in world.facts), world.device.text)]
    first, second = (event.text for event in world.happened)
    passage, promise = " ".join(fact.text for fact in world.passage), world.promised.text
    opening = world.say("opening", passage=passage, first=first, second=second, promise=promise)
    return (
        Message(role="system", text="\n".join([world.setting, world.say("specification"), *items, *rules])),
        Message(role="user", text=opening),
        Message(role="assistant", text=world.say("promised", promise=promise)),
    )


def play(conversation: Conversation, speak: GetReply) -> Iterator[Exchange]:
    """Yields the exchanges in order. A forked question and its reply are not added to the history."""
    system, history, summary = conversation.opening[0], list(conversation.opening), ""
    for position, ask in enumerate(conversation.asks, 1):
        window = history
        if ask.window != "whole":
            note = [conversation.world.say("summary", summary=summary)] if ask.window == "summary" else []
            recent = history[len(conversation.opening) :][-2 * KEPT_TURNS :]
            window = [system._with(text="\n".join([system.text, *note])), *recent]
        question = Message(role="user", text=ask.text)
        exchange = speak(f"{conversation.id}-{position}", ask, [*window, question])
        yield exchange
        if not ask.fork:
            history += [question, Message(role="assistant", text=exchange.reply or _NO_REPLY)]
        elif ask.probe is None:
            summary = exchange.reply or _NO_REPLY


def exchange_of(
    id: str, ask: ProbeQuestion, reply: str, *, key: str = "", fault: str | None = None
) -> Exchange:
    return Exchange(
        id=id,
        key=key,
        turn=ask.turn,
        fork=ask.fork,
        window=ask.window,
        prompt=ask.text,
        reply=reply,
        fault=fault,
    )


def key_of(id: str, messages: Sequence[Message]) -> str:
    return digest(json.dumps([id, *((message.role, message.text) for message in messages)]))[:24]


def fingerprint(planned: Sequence[Conversation]) -> str:
    """Returns a hash of all the inputs of a run."""
    parts: list[Mapping[str, object]] = [
        {
            "opening": key_of(each.id, each.opening),
            "asks": [(ask.probe, ask.turn, ask.fork, ask.window, ask.text) for ask in each.asks],
        }
        for each in planned
    ]
    return digest(json.dumps([KEPT_TURNS, parts]))


def size_of(planned: Sequence[Conversation]) -> ProbeSize:
    characters = 0
    for each in planned:
        history = sum(len(message.text) for message in each.opening)
        for ask in each.asks:
            evicted = len(each.opening[0].text) + 2 * KEPT_TURNS * len(_GUESSED_REPLY)
            characters += len(ask.text) + (history if ask.window == "whole" else evicted)
            history += 0 if ask.fork else len(ask.text) + len(_GUESSED_REPLY)
    calls = sum(len(each.asks) for each in planned)
    return ProbeSize(conversations=len(planned), calls=calls, tokens_in=characters // 4)
