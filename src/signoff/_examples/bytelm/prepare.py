"""The data, the time budget and the score. No experiment may change this file."""

import math
import os
from pydoc_data.topics import topics

TIME_BUDGET = 1.5
"""Seconds of training."""
SEED = int(os.environ.get("SIGNOFF_SEED", "0"))
CONTEXT = 32

_TEXT = "".join(topics[name] for name in sorted(topics)).encode()
_BLOCKS = [_TEXT[start : start + 500] for start in range(0, len(_TEXT), 500)]
_VALIDATION = b"".join(_BLOCKS[::20])
_SCORED = range(CONTEXT, len(_VALIDATION), len(_VALIDATION) // 1500)


def training_text() -> bytes:
    """The language reference that comes with Python, but for every twentieth block."""
    return b"".join(block for number, block in enumerate(_BLOCKS) if number % 20)


def evaluate_bpb(predict) -> float:
    """Bits per byte on the other blocks. `predict` maps the bytes before a place to 256 probabilities."""
    bits = 0.0
    for place in _SCORED:
        chances = predict(_VALIDATION[place - CONTEXT : place])
        if len(chances) != 256 or min(chances) < 0 or not math.isclose(sum(chances), 1, abs_tol=1e-6):
            raise ValueError("predict must return 256 probabilities that add up to 1")
        bits -= math.log2(chances[_VALIDATION[place]])
    return bits / len(_SCORED)
