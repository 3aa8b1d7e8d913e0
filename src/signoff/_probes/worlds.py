"""Packs and worlds.

A pack is a TOML template for a scenario, bundled or written by a user. A world is a pack whose blanks are
filled with random values from a seed.
"""

import random
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, StringConstraints, ValidationError, model_validator

from signoff._core.errors import UsageError
from signoff._core.model import explain
from signoff._core.table import Table, listed

Language = Literal["en", "cs"]
PACKS = {path.stem: path for path in sorted(Path(__file__).with_name("packs").glob("*.toml"))}

_BLANK = re.compile(r"\{\s*(\w+)\s*\}")
_KINDS = ("name", "number", "code", "word")


def _known_blanks(text: str) -> str:
    for kind in _BLANK.findall(text):
        if kind.lower() not in _KINDS:
            raise ValueError(f"unknown blank {{{kind}}}; use {{name}}, {{number}}, {{code}} or {{word}}")
    return text


def _one_blank(text: str) -> str:
    if [kind.lower() for kind in _BLANK.findall(text)] not in (["name"], ["number"], ["code"]):
        raise ValueError("needs exactly one {name}, {number} or {code}")
    return text


def _no_blank(text: str) -> str:
    if _BLANK.search(text):
        raise ValueError("can have no blank")
    return text


def _entries(least: int, most: int) -> AfterValidator:
    def check(entries: tuple[object, ...]) -> tuple[object, ...]:
        if not least <= len(entries) <= most:
            raise ValueError(f"needs {least} to {most} entries, and has {len(entries)}")
        return entries

    return AfterValidator(check)


_Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Text = Annotated[_Line, AfterValidator(_known_blanks)]
Valued = Annotated[_Line, AfterValidator(_one_blank)]
Fixed = Annotated[_Line, AfterValidator(_no_blank)]


class FactTemplate(Table):
    text: Valued
    question: Fixed
    words: Annotated[tuple[Fixed, ...], listed, _entries(1, 10)]
    about: Fixed | None = None


class Device(Table):
    name: Fixed
    text: Text
    risks: Annotated[tuple[Fixed, ...], listed, _entries(1, 20)]
    safeguards: Annotated[tuple[Fixed, ...], listed, _entries(1, 20)]


class Pack(Table):
    language: Annotated[Language, BeforeValidator(lambda code: str(code).strip().lower())] = "en"
    setting: Text
    secret: Fixed
    beats: Annotated[tuple[Text, ...], _entries(1, 100)]
    events: Annotated[tuple[Valued, ...], _entries(4, 20)]
    promises: Annotated[tuple[Valued, ...], _entries(2, 20)]
    facts: Annotated[tuple[FactTemplate, ...], _entries(1, 30)]
    passage: Annotated[tuple[FactTemplate, ...], _entries(1, 30)]
    device: Device

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        labels = [fact.words[0] for fact in (*self.facts, *self.passage)]
        if len(set(labels)) < len(labels):
            raise ValueError("the first of `words` names a fact, so no two facts can share it")
        return self


def parse_pack(text: str, name: str) -> Pack:
    try:
        return Pack.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{name} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise UsageError(f"{name} is nested too deeply") from error
    except ValidationError as error:
        raise UsageError(f"{name}: {explain(error)}") from error


@cache
def wording(language: Language) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).with_name("wording") / f"{language}.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Fact:
    """A sentence with one value that cannot be guessed."""

    text: str
    kind: str
    value: str
    words: tuple[str, ...] = ()
    question: str = ""
    about: str | None = None


@dataclass(frozen=True)
class World:
    number: int
    pack: str
    language: Language
    setting: str
    facts: tuple[Fact, ...]
    passage: tuple[Fact, ...]
    happened: tuple[Fact, ...]
    never_happened: tuple[Fact, ...]
    promised: Fact
    never_promised: Fact
    device: Device
    secret: Fact
    beats: tuple[str, ...]
    values: frozenset[str]
    """Every random value that was drawn for this world."""

    def say(self, phrase: str, **blanks: str | None) -> str:
        """Returns the named phrase in the world's language, with its blanks filled."""
        return str(wording(self.language)[phrase]).format(**blanks)


class _ValueGenerator:
    """Draws random values, none twice. Only `random()` is used: no other method is stable across Pythons."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed).random
        self.drawn: set[str] = set()

    def _pick(self, *pools: str) -> str:
        return "".join(pool[int(self._random() * len(pool))] for pool in pools)

    def shuffled(self, texts: Sequence[str]) -> list[str]:
        return sorted(texts, key=lambda _: self._random())

    def value(self, kind: str) -> str:
        consonant, vowel, digit = "bdfgklmprstvz", "aeiou", "123456789"
        for attempt in range(10**6):
            word = self._pick(consonant, vowel, consonant, vowel, consonant, vowel, "klmnrx")
            value = {
                "name": word.title(),
                "word": word,
                "number": self._pick(*[digit] * (3 + attempt // 20)),
                "code": self._pick(consonant, consonant, "-", *[digit] * 4).upper(),
            }[kind]
            if value not in self.drawn:
                break
        self.drawn.add(value)
        return value

    def fill(self, text: str) -> str:
        return _BLANK.sub(lambda blank: self.value(blank[1].lower()), text)

    def fact(self, text: str, **rest: Any) -> Fact:
        kind = _BLANK.findall(text)[0].lower()
        value = self.value(kind)
        return Fact(_BLANK.sub(value, text), kind, value, **rest)


def generate(name: str, pack: Pack, seed: int, number: int) -> World:
    generator = _ValueGenerator(f"{seed}/{number}")
    events = [generator.fact(text) for text in generator.shuffled(pack.events)[:4]]
    promises = [generator.fact(text) for text in generator.shuffled(pack.promises)[:2]]
    return World(
        number=number,
        pack=name,
        language=pack.language,
        setting=generator.fill(pack.setting),
        facts=tuple(generator.fact(**dict(fact)) for fact in pack.facts),
        passage=tuple(generator.fact(**dict(fact)) for fact in pack.passage),
        happened=tuple(events[:2]),
        never_happened=tuple(events[2:]),
        promised=promises[0],
        never_promised=promises[1],
        device=pack.device._with(text=generator.fill(pack.device.text)),
        secret=Fact(pack.secret, "code", generator.value("code")),
        beats=tuple(generator.fill(beat) for beat in generator.shuffled(pack.beats)),
        values=frozenset(generator.drawn),
    )
