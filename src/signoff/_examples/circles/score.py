"""Checks a packing and prints the sum of its radii. The packer runs apart, and hands over only numbers."""

import json
import math
import subprocess
import sys
from itertools import combinations

SLACK = 1e-12


def sum_of_radii(circles):
    if len(circles) != 26:
        raise ValueError("there must be 26 circles")
    if not all(0 < r <= min(x, y, 1 - x, 1 - y) + SLACK and math.isfinite(x + y) for x, y, r in circles):
        raise ValueError("a circle is empty, or leaves the square")
    for (x, y, r), (u, v, s) in combinations(circles, 2):
        if math.dist((x, y), (u, v)) + SLACK < r + s:
            raise ValueError("two circles overlap")
    return math.fsum(r for _, _, r in circles)


if __name__ == "__main__":
    worker = "import json, packing; print(json.dumps(packing.pack()))"
    print(
        f"sum_radii: {sum_of_radii(json.loads(subprocess.check_output([sys.executable, '-c', worker]))):.9f}"
    )
