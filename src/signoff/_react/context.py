"""What the model is shown of a run, within a budget. Nothing is dropped without a marker."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from signoff._core.errors import Halt
from signoff._react.memory import StoredStep
from signoff._react.tool import Picture

_FRAME = 60
"""Bytes that a provider spends on a message besides its text."""
_MARKER = 200
_IMAGE_TOKENS, _MOST_IMAGES = 1600, 3
_AFTER_DROPPING = 0.7
"""Dropping more than is needed keeps the start of the prompt the same, and cached, for many steps."""


@dataclass(frozen=True)
class ShownTurn:
    """One reply of the model, and what is shown of each of its results."""

    entries: list[StoredStep]
    results: list[str]
    images: list[Picture]


def size(text: str) -> int:
    return len(text.encode()) + _FRAME


class ContextWindow:
    def __init__(self, tokens: int) -> None:
        self.tokens, self._bytes_a_token = tokens, 3.0
        self._first_result = self._first_step = 0
        self._last_size = 0
        self._pictured: Counter[int] = Counter()

    @property
    def room(self) -> int:
        return int(self.tokens * self._bytes_a_token)

    def calibrate(self, counted: int) -> None:
        """Learn from the provider's count of the last request, if its text was denser than assumed."""
        if counted:
            self._bytes_a_token = max(1.0, min(self._bytes_a_token, self._last_size / counted * 0.95))

    def shrink(self) -> None:
        """The model's window is smaller than the last request."""
        self.tokens = int(self._last_size / self._bytes_a_token * _AFTER_DROPPING)

    def fit(self, pinned: int, entries: Sequence[StoredStep]) -> tuple[str, list[ShownTurn]]:
        """A marker for the steps that are left out, if any, and the turns that fit beside `pinned` bytes."""
        room = self.room - pinned - _MARKER
        if room < 0:
            raise Halt(
                "error",
                f"the instructions, tools and goal take about {pinned / self._bytes_a_token:,.0f} tokens, "
                f"and the context holds {self.tokens:,}; see context_tokens",
            )
        kept = [entry for entry in entries if entry.step.number >= self._first_step]
        # The newest images are shown, in up to half of the room.
        each = int(_IMAGE_TOKENS * self._bytes_a_token)
        newest = [(entry.position, image) for entry in reversed(kept) for image in reversed(entry.images)]
        images = newest[: min(_MOST_IMAGES, room // 2 // each)][::-1]
        self._pictured = Counter(position for position, _ in images)
        pinned, room = pinned + each * len(images), room - each * len(images)
        used = sum(size(entry.reply) + size(self._shown(entry, room)) for entry in kept)
        if used > room:
            used = self._drop(kept, used, room)
        self._last_size = pinned + used
        kept = [entry for entry in kept if entry.step.number >= self._first_step]
        replies = (list(group) for _, group in itertools.groupby(kept, lambda entry: entry.step.number))
        marker = (
            f"[Steps up to {self._first_step - 1} were dropped to save room. Do not guess what they held: "
            "`recall` lists them, and `recall` with step=N shows one in full.]"
        )
        turns = [
            ShownTurn(
                group,
                [self._shown(entry, room) for entry in group],
                [image for entry in group for position, image in images if position == entry.position],
            )
            for group in replies
        ]
        return marker if self._first_step else "", turns

    def _drop(self, kept: list[StoredStep], used: int, room: int) -> int:
        """Give up old results first, then whole old steps, and the newest results last."""
        last = kept[-1].step.number
        for entry in kept:
            if entry.step.number < last and used > room * _AFTER_DROPPING:
                used -= self._forget_result(entry, room)
        for entry in kept:
            if entry.step.number < last and (used > room * _AFTER_DROPPING or self._is_gone(entry)):
                used -= self._forget_step(entry, room)
        newest = [entry for entry in kept if entry.step.number == last]
        for entry in newest:
            used -= self._forget_result(entry, room) if used > room else 0
        return used - sum(self._forget_step(entry, room) for entry in newest) if used > room else used

    def _is_gone(self, entry: StoredStep) -> bool:
        return entry.step.number < self._first_step

    def _forget_result(self, entry: StoredStep, room: int) -> int:
        before = size(self._shown(entry, room))
        self._first_result = max(self._first_result, entry.position + 1)
        return before - size(self._shown(entry, room))

    def _forget_step(self, entry: StoredStep, room: int) -> int:
        self._first_step = entry.step.number + 1
        return size(entry.reply) + size(self._shown(entry, room))

    def _shown(self, entry: StoredStep, room: int) -> str:
        left_out = len(entry.images) > self._pictured[entry.position]
        return self._text(entry, room) + ("\n[Only the newest images are shown.]" if left_out else "")

    def _text(self, entry: StoredStep, room: int) -> str:
        result, number = entry.step.result or "", entry.step.number
        if len(result) <= _MARKER:
            return result + entry.warning
        if entry.position < self._first_result:
            marker = f"[This result was dropped to save room; `recall` with step={number} shows it again.]"
            return marker + entry.warning
        data, most = result.encode(), max(_MARKER, room // 2)
        if len(data) <= most:
            return result + entry.warning
        head, tail = data[: most * 2 // 3].decode(errors="ignore"), data[-most // 3 :].decode(errors="ignore")
        marker = f"[The middle is left out; `recall` with step={number} and offset={len(head)} shows it.]"
        return f"{head}\n{marker}\n{tail}{entry.warning}"
