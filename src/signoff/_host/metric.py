"""Reads the metric's value from a measurement's output."""

import contextlib
import math
import re

from signoff._core.text import one_line, strip_controls, summarize_list

_LARGEST = 1e150
_ANY_METRIC = re.compile(r"(?m)^(?:METRIC )?(\w[\w./%@-]{0,63}) ?[:=] *-?[\d.]+(?:e[-+]?\d+)?\r?$")


def read_metric(output: str, name: str) -> float:
    """The value of `name: 1.23` or `METRIC name=1.23`. Raises ValueError with the reason if there is none."""
    pattern = re.compile(rf"(?:{re.escape(name)}\s*:|METRIC\s+{re.escape(name)}\s*=)(.*)")
    rows = (strip_controls(row).strip("\ufeff \t") for row in output.splitlines() if name in row)
    values = list(dict.fromkeys(_number(name, found[1]) for row in rows if (found := pattern.match(row))))
    if not values:
        others = [other for other in dict.fromkeys(_ANY_METRIC.findall(output[-10_000:])) if other != name]
        instead = f", only numbers named {summarize_list(others)}" if others else ""
        raise ValueError(f"it printed no line `{name}: NUMBER` or `METRIC {name}=NUMBER`{instead}")
    if len(values) > 1:
        raise ValueError(f"it printed {name} twice, as {values[0]!r} and {values[1]!r}")
    return values[0]


def _number(name: str, text: str) -> float:
    value = math.nan
    with contextlib.suppress(ValueError):
        value = float(text)
    if not abs(value) < _LARGEST:
        raise ValueError(f"its {name} is {one_line(text, 40)!r}, which is not a plain, finite number")
    return value
