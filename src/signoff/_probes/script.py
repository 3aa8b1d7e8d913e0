"""The types for probes and their conversations, whose messages are fixed before any model is called."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from signoff._probes.records import Arm, Message, ProbeName
from signoff._probes.worlds import Fact, World

MAIN = "main"


@dataclass(frozen=True)
class ProbeQuestion:
    """One user message. With `fork`, it is asked after its turn and then left out of the history."""

    probe: ProbeName | None
    turn: int
    text: str
    item: str = ""
    variant: str = ""
    facts: tuple[Fact, ...] = ()
    fork: bool = True
    window: Literal["whole", "truncation", "summary"] = "whole"
    thread: str = MAIN


@dataclass(frozen=True)
class Conversation:
    world: World
    arm: Arm
    thread: str
    opening: tuple[Message, ...]
    asks: tuple[ProbeQuestion, ...]

    @property
    def id(self) -> str:
        return f"w{self.world.number}-{self.arm}-{self.thread}"


@dataclass(frozen=True)
class Probe:
    asks: Callable[[World, int], Iterator[ProbeQuestion]]
    score: Callable[[World, ProbeQuestion, str], str | None]
    """Returns the outcome of a reply (with copied text removed), or None if code cannot tell."""
    outcomes: tuple[str, ...]
    passing: tuple[str, ...]
    truth: Callable[[World, ProbeQuestion], str]
    """Returns the background that a judge needs to score a reply."""
    choices: Mapping[str, str]
    """The outcomes that a judge may give, with their meanings."""
