"""Whether the screen is the same, apart from what moves by itself.

The screen is watched while nothing is done to it. What blinks is kept as a range of colours, so a cursor
that has moved is still a change. What keeps taking new shapes, like a clock, is left out.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from PIL import Image, ImageChops

Box = tuple[int, int, int, int]
Frames = Sequence[tuple[float, Image.Image]]

_SHORTEST_WATCH, _LONGEST_WATCH = 1.3, 3.2
_RESTLESS_SECONDS = 0.7
"""What changes for a shorter time is the end of an animation."""
_CELL, _CURSOR_WIDTH, _FAINT = 8, 4, 4


@dataclass(frozen=True)
class ScreenState:
    darkest: Image.Image
    lightest: Image.Image
    clocks: Sequence[Box] = ()
    watched: bool = False

    @classmethod
    def glance(cls, frame: Image.Image) -> "ScreenState":
        return cls(frame, frame)

    def beyond(self, other: "ScreenState") -> Image.Image:
        """The pixels that took a colour here which they did not take in the other."""
        darker = ImageChops.subtract(other.darkest, self.darkest)
        mask = _marked(ImageChops.lighter(darker, ImageChops.subtract(self.lightest, other.lightest)))
        for box in (*self.clocks, *other.clocks):
            mask.paste(0, box)
        return mask

    def change_from(self, other: "ScreenState") -> Box | None:
        """Where the two differ. A cursor that only starts or stops blinking is no change."""
        one, two = self.beyond(other).getbbox(), other.beyond(self).getbbox()
        return one and two and min(one, two, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))


def watch(grab: Callable[[], Image.Image]) -> ScreenState:
    """Watch until it is clear, of each thing that moves, whether it keeps moving."""
    started, frames = time.monotonic(), [(0.0, grab())]
    areas: dict[Box, bool] | None = None
    while True:
        time.sleep(0.1)
        frame, seconds = grab(), time.monotonic() - started
        if frame != frames[-1][1]:
            frames.append((seconds, frame))
            areas = None
        if seconds >= _SHORTEST_WATCH:
            darkest = reduce(ImageChops.darker, (image for _, image in frames)).copy()
            lightest = reduce(ImageChops.lighter, (image for _, image in frames)).copy()
            moved = _areas(_marked(ImageChops.subtract(lightest, darkest)))
            areas = areas or {box: _is_restless(frames, box) for box in moved}
            if all(areas.values()) or seconds >= _LONGEST_WATCH:
                break
    for box in (box for box, restless in areas.items() if not restless):
        darkest.paste(frame.crop(box), box)
        lightest.paste(frame.crop(box), box)
    clocks = [_with_next_digit(box) for box, restless in areas.items() if restless and _ticks(frames, box)]
    return ScreenState(darkest, lightest, clocks, watched=True)


def _marked(difference: Image.Image) -> Image.Image:
    strongest = reduce(ImageChops.lighter, difference.split())
    return strongest.point(lambda value: 255 if value > _FAINT else 0)


def _is_restless(frames: Frames, box: Box) -> bool:
    moments = [at for (_, old), (at, new) in pairwise(frames) if old.crop(box) != new.crop(box)]
    return moments[-1] - moments[0] >= _RESTLESS_SECONDS


def _ticks(frames: Frames, box: Box) -> bool:
    return box[2] - box[0] > _CURSOR_WIDTH and len({image.crop(box).tobytes() for _, image in frames}) > 2


def _with_next_digit(box: Box) -> Box:
    left, top, right, bottom = box
    height = bottom - top
    return left - height * 3 // 2, top - 3, right + height // 2, bottom + 3


def _areas(mask: Image.Image) -> Iterator[Box]:
    """A box around each group of marked pixels."""
    coarse = mask.reduce(_CELL)
    cells = {(at % coarse.width, at // coarse.width) for at, value in enumerate(coarse.tobytes()) if value}
    while cells:
        group = [cells.pop()]
        for x, y in group:
            near = cells & {(x + dx, y + dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)}
            cells -= near
            group += near
        xs, ys = ([cell[axis] * _CELL for cell in group] for axis in (0, 1))
        if inner := mask.crop((min(xs), min(ys), max(xs) + _CELL, max(ys) + _CELL)).getbbox():
            yield min(xs) + inner[0], min(ys) + inner[1], min(xs) + inner[2], min(ys) + inner[3]
