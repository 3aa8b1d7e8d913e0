"""Coordinates for the dashboard's drawings: a graph in columns, and values on an axis."""

import graphlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Drawing:
    places: dict[str, tuple[int, int]]
    """The top left corner of each box."""
    edges: list[str]
    """SVG paths."""
    width: int
    height: int
    box: tuple[int, int]


def in_columns(after: Mapping[str, Sequence[str]], box: tuple[int, int], gap: tuple[int, int]) -> Drawing:
    """Lays out a graph, in which `after` gives each box's predecessors.

    Each box is to the right of its predecessors, and as near their mean row as the other boxes allow.
    """
    known = {id: [other for other in others if other in after] for id, others in after.items()}
    column: dict[str, int] = {}
    for id in graphlib.TopologicalSorter(known).static_order():
        column[id] = max((column[other] + 1 for other in known[id]), default=0)
    needed = {other for others in known.values() for other in others}
    columns, row = defaultdict[int, list[str]](list), dict[str, int]()
    for id in sorted(known, key=lambda id: id not in needed):
        columns[column[id]].append(id)
    for number in sorted(columns):
        wanted = {id: sum(row[o] for o in known[id]) // max(len(known[id]), 1) for id in columns[number]}
        free = 0
        for id in sorted(wanted, key=lambda id: wanted[id]):
            row[id] = max(free, wanted[id])
            free = row[id] + 1
    (width, height), (across, down) = box, gap
    places = {id: (4 + column[id] * (width + across), 4 + row[id] * (height + down)) for id in known}

    def bend(x: int, from_y: int, to_y: int) -> str:
        return f"C{x + across // 2} {from_y} {x + across // 2} {to_y} {x + across} {to_y}"

    def edge(start: str, end: str) -> str:
        (x1, y1), (x2, y2) = places[start], places[end]
        x1, from_y, to_y = x1 + width, y1 + height // 2, y2 + height // 2
        if x2 - x1 == across:
            return f"M{x1} {from_y}{bend(x1, from_y, to_y)}"
        # An edge that crosses other columns runs between two rows, so that it touches no box.
        gutter = y1 + height + down // 2
        return f"M{x1} {from_y}{bend(x1, from_y, gutter)}H{x2 - across}{bend(x2 - across, gutter, to_y)}"

    return Drawing(
        places=places,
        edges=[edge(other, id) for id, others in known.items() for other in others],
        width=max((x for x, _ in places.values()), default=0) + width + 4,
        height=max((y for _, y in places.values()), default=0) + height + down,
        box=box,
    )


@dataclass(frozen=True)
class Scale:
    """Maps values from `low` to `high` onto coordinates from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        """Returns the value's coordinate, clamped to the ends of the scale."""
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + min(max(share, 0), 1) * (self.end - self.start), 1)

    def ticks(self, most: int, least_step: float = 0) -> list[float]:
        """Returns round values on the scale, for the axis labels."""
        rough = max((self.high - self.low) / most, least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
        return [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
