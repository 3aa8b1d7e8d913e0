"""Fits a run's steps into the model's context window. A marker shows where anything was left out."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from signoff._core.errors import Halt
from signoff._react.memory import StoredStep
from signoff._react.tool import Picture

_MESSAGE_OVERHEAD = 60
"""Bytes that a provider spends on a message besides its text."""
_MARKER_BYTES = 200
"""The room reserved for a marker. A result of at most this size is never replaced by one."""
_IMAGE_TOKENS, _MAX_IMAGES = 1600, 3
_FILL_AFTER_DROPPING = 0.7
"""The share of the room that stays in use after dropping.

Dropping more than is needed keeps the start of the prompt the same, and cached, for many steps.
"""


@dataclass(frozen=True)
class ShownTurn:
    """One reply of the model, and what is shown of each of its results."""

    entries: list[StoredStep]
    results: list[str]
    images: list[Picture]


def size(text: str) -> int:
    return len(text.encode()) + _MESSAGE_OVERHEAD


class ContextWindow:
    def __init__(self, tokens: int) -> None:
        self.tokens, self._bytes_per_token = tokens, 3.0
        self._first_kept_result = self._first_kept_step = 0
        self._last_size = 0
        self._images_shown: Counter[int] = Counter()

    @property
    def capacity_bytes(self) -> int:
        """The size of the window, in bytes."""
        return int(self.tokens * self._bytes_per_token)

    def calibrate(self, counted: int) -> None:
        """Lower the bytes-per-token estimate if the provider counted more tokens than expected."""
        if counted:
            self._bytes_per_token = max(1.0, min(self._bytes_per_token, self._last_size / counted * 0.95))

    def shrink(self) -> None:
        """Reduce the window after the model rejected the last request as too long."""
        self.tokens = int(self._last_size / self._bytes_per_token * _FILL_AFTER_DROPPING)

    def fit(self, pinned: int, entries: Sequence[StoredStep]) -> tuple[str, list[ShownTurn]]:
        """Return a marker for any dropped steps, and the turns that fit beside `pinned` bytes of text."""
        room = self.capacity_bytes - pinned - _MARKER_BYTES
        if room < 0:
            raise Halt(
                "error",
                f"the instructions, tools and goal take about {pinned / self._bytes_per_token:,.0f} tokens, "
                f"and the context holds {self.tokens:,}; see context_tokens",
            )
        kept = [entry for entry in entries if entry.step.number >= self._first_kept_step]
        # The newest images are shown, in up to half of the room.
        image_bytes = int(_IMAGE_TOKENS * self._bytes_per_token)
        newest = [(entry.position, image) for entry in reversed(kept) for image in reversed(entry.images)]
        images = newest[: min(_MAX_IMAGES, room // 2 // image_bytes)][::-1]
        self._images_shown = Counter(position for position, _ in images)
        pinned, room = pinned + image_bytes * len(images), room - image_bytes * len(images)
        used = sum(size(entry.reply) + size(self._shown(entry, room)) for entry in kept)
        if used > room:
            used = self._drop(kept, used, room)
        self._last_size = pinned + used
        kept = [entry for entry in kept if entry.step.number >= self._first_kept_step]
        replies = (list(group) for _, group in itertools.groupby(kept, lambda entry: entry.step.number))
        marker = (
            f"[Steps up to {self._first_kept_step - 1} were dropped to save room. "
            "Do not guess what they held: "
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
        return marker if self._first_kept_step else "", turns

    def _drop(self, kept: list[StoredStep], used: int, room: int) -> int:
        """Drop old results, then whole old steps, then the newest results. Return the bytes still used."""
        last = kept[-1].step.number
        for entry in kept:
            if entry.step.number < last and used > room * _FILL_AFTER_DROPPING:
                used -= self._drop_result(entry, room)
        for entry in kept:
            if entry.step.number < last and (used > room * _FILL_AFTER_DROPPING or self._is_dropped(entry)):
                used -= self._drop_step(entry, room)
        newest = [entry for entry in kept if entry.step.number == last]
        for entry in newest:
            used -= self._drop_result(entry, room) if used > room else 0
        return used - sum(self._drop_step(entry, room) for entry in newest) if used > room else used

    def _is_dropped(self, entry: StoredStep) -> bool:
        return entry.step.number < self._first_kept_step

    def _drop_result(self, entry: StoredStep, room: int) -> int:
        before = size(self._shown(entry, room))
        self._first_kept_result = max(self._first_kept_result, entry.position + 1)
        return before - size(self._shown(entry, room))

    def _drop_step(self, entry: StoredStep, room: int) -> int:
        self._first_kept_step = entry.step.number + 1
        return size(entry.reply) + size(self._shown(entry, room))

    def _shown(self, entry: StoredStep, room: int) -> str:
        left_out = len(entry.images) > self._images_shown[entry.position]
        return self._text(entry, room) + ("\n[Only the newest images are shown.]" if left_out else "")

    def _text(self, entry: StoredStep, room: int) -> str:
        result, number = entry.step.result or "", entry.step.number
        if len(result) <= _MARKER_BYTES:
            return result + entry.warning
        if entry.position < self._first_kept_result:
            marker = f"[This result was dropped to save room; `recall` with step={number} shows it again.]"
            return marker + entry.warning
        data, limit = result.encode(), max(_MARKER_BYTES, room // 2)
        if len(data) <= limit:
            return result + entry.warning
        head, tail = (
            data[: limit * 2 // 3].decode(errors="ignore"),
            data[-limit // 3 :].decode(errors="ignore"),
        )
        marker = f"[The middle is left out; `recall` with step={number} and offset={len(head)} shows it.]"
        return f"{head}\n{marker}\n{tail}{entry.warning}"
