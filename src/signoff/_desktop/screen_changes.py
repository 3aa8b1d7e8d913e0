"""Decides whether the screen has changed, ignoring what moves by itself.

The screen is watched while it gets no input. Blinking pixels are stored as a range of colours, so a cursor
that has moved still counts as a change. Areas that keep taking new shapes, like a clock, are ignored.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from PIL import Image, ImageChops

Box = tuple[int, int, int, int]
Frames = Sequence[tuple[float, Image.Image]]

_MIN_WATCH_SECONDS, _MAX_WATCH_SECONDS = 1.3, 3.2
_KEEPS_CHANGING_SECONDS = 0.7
"""An area that changes for a shorter time than this is taken to be the end of an animation."""
_CELL_PIXELS, _CURSOR_WIDTH, _COLOUR_TOLERANCE = 8, 4, 4


@dataclass(frozen=True)
class ScreenState:
    """The range of colours that each pixel took, and the areas to ignore (`clocks`)."""

    darkest: Image.Image
    lightest: Image.Image
    clocks: Sequence[Box] = ()
    watched: bool = False

    @classmethod
    def from_frame(cls, frame: Image.Image) -> "ScreenState":
        """A state made from one frame, without watching the screen."""
        return cls(frame, frame)

    def beyond(self, other: "ScreenState") -> Image.Image:
        """Returns a mask of the pixels whose colours go outside their range in `other`."""
        darker = ImageChops.subtract(other.darkest, self.darkest)
        mask = _to_mask(ImageChops.lighter(darker, ImageChops.subtract(self.lightest, other.lightest)))
        for box in (*self.clocks, *other.clocks):
            mask.paste(0, box)
        return mask

    def change_from(self, other: "ScreenState") -> Box | None:
        """Returns where the two differ, or None. A cursor that only starts or stops blinking is no change."""
        one, two = self.beyond(other).getbbox(), other.beyond(self).getbbox()
        return one and two and min(one, two, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))


def watch(grab: Callable[[], Image.Image]) -> ScreenState:
    """Watch the screen until it is clear which of the changing areas keep changing."""
    started, frames = time.monotonic(), [(0.0, grab())]
    areas: dict[Box, bool] | None = None
    while True:
        time.sleep(0.1)
        frame, seconds = grab(), time.monotonic() - started
        if frame != frames[-1][1]:
            frames.append((seconds, frame))
            areas = None
        if seconds >= _MIN_WATCH_SECONDS:
            darkest = reduce(ImageChops.darker, (image for _, image in frames)).copy()
            lightest = reduce(ImageChops.lighter, (image for _, image in frames)).copy()
            moved = _areas(_to_mask(ImageChops.subtract(lightest, darkest)))
            areas = areas or {box: _keeps_changing(frames, box) for box in moved}
            if all(areas.values()) or seconds >= _MAX_WATCH_SECONDS:
                break
    for box in (box for box, changing in areas.items() if not changing):
        darkest.paste(frame.crop(box), box)
        lightest.paste(frame.crop(box), box)
    clocks = [_with_next_digit(box) for box, changing in areas.items() if changing and _is_clock(frames, box)]
    return ScreenState(darkest, lightest, clocks, watched=True)


def _to_mask(difference: Image.Image) -> Image.Image:
    strongest = reduce(ImageChops.lighter, difference.split())
    return strongest.point(lambda value: 255 if value > _COLOUR_TOLERANCE else 0)


def _keeps_changing(frames: Frames, box: Box) -> bool:
    moments = [at for (_, old), (at, new) in pairwise(frames) if old.crop(box) != new.crop(box)]
    return moments[-1] - moments[0] >= _KEEPS_CHANGING_SECONDS


def _is_clock(frames: Frames, box: Box) -> bool:
    """Whether the area is wider than a cursor and showed more than two different images."""
    return box[2] - box[0] > _CURSOR_WIDTH and len({image.crop(box).tobytes() for _, image in frames}) > 2


def _with_next_digit(box: Box) -> Box:
    """Widen a clock's box to cover the neighbouring digits, which change less often."""
    left, top, right, bottom = box
    height = bottom - top
    return left - height * 3 // 2, top - 3, right + height // 2, bottom + 3


def _areas(mask: Image.Image) -> Iterator[Box]:
    """A box around each group of marked pixels."""
    coarse = mask.reduce(_CELL_PIXELS)
    cells = {(at % coarse.width, at // coarse.width) for at, value in enumerate(coarse.tobytes()) if value}
    while cells:
        group = [cells.pop()]
        for x, y in group:
            near = cells & {(x + dx, y + dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)}
            cells -= near
            group += near
        xs, ys = ([cell[axis] * _CELL_PIXELS for cell in group] for axis in (0, 1))
        if inner := mask.crop((min(xs), min(ys), max(xs) + _CELL_PIXELS, max(ys) + _CELL_PIXELS)).getbbox():
            yield min(xs) + inner[0], min(ys) + inner[1], min(xs) + inner[2], min(ys) + inner[3]
