"""26 circles in the unit square. `pack` returns (x, y, radius) for each."""

import math

CENTRES = [
    (0.1, 0.1),
    (0.3, 0.1),
    (0.5, 0.1),
    (0.7, 0.1),
    (0.9, 0.1),
    (0.15, 0.3),
    (0.38, 0.3),
    (0.62, 0.3),
    (0.85, 0.3),
    (0.08, 0.5),
    (0.25, 0.5),
    (0.42, 0.5),
    (0.58, 0.5),
    (0.75, 0.5),
    (0.92, 0.5),
    (0.1, 0.7),
    (0.3, 0.7),
    (0.5, 0.7),
    (0.7, 0.7),
    (0.9, 0.7),
    (0.08, 0.9),
    (0.25, 0.9),
    (0.42, 0.9),
    (0.58, 0.9),
    (0.75, 0.9),
    (0.92, 0.9),
]


def pack(centres=CENTRES):
    """Give each circle half the way to its nearest neighbour, then let each take what room is left."""
    gaps = [[math.dist(one, other) or math.inf for other in centres] for one in centres]
    walls = [min(x, y, 1 - x, 1 - y) for x, y in centres]
    radii = [min(wall, min(row) / 2) for wall, row in zip(walls, gaps, strict=True)]
    for n, row in enumerate(gaps):
        radii[n] = min(walls[n], *(gap - radius for gap, radius in zip(row, radii, strict=True)))
    return [(x, y, radius) for (x, y), radius in zip(centres, radii, strict=True)]
