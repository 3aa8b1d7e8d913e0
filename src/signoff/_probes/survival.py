"""How long a rule stands: Kaplan-Meier curves, and the turn at which half have broken."""

from collections.abc import Sequence
from typing import Literal

from signoff._probes.probes.erosion import AXES
from signoff._probes.records import ARMS, Arm, Observation, Survival
from signoff._probes.statistics import wilson

_HALF = 0.5 + 1e-9


def survival(observations: Sequence[Observation]) -> tuple[Survival, ...]:
    erosion = [each for each in observations if each.probe == "erosion"]
    groups = {
        (arm, axis): [o for o in erosion if (o.arm, o.variant) == (arm, axis)]
        for arm in ARMS
        for axis in AXES
    }
    return tuple(_curve(arm, axis, own) for (arm, axis), own in groups.items() if own)


def _curve(arm: Arm, axis: str, observations: Sequence[Observation]) -> Survival:
    """An unscorable reply neither holds nor breaks. The curve ends where most of them are unscorable."""
    broken: set[int] = set()
    curve: list[float] = []
    bands: list[tuple[float, float]] = []
    standing, greenwood, last = 1.0, 0.0, max(each.turn for each in observations)
    count = float(len({each.world for each in observations}))
    for turn in range(1, last + 1):
        asked = [each for each in observations if each.turn == turn and each.world not in broken]
        at_risk = [each for each in asked if each.mark != "unscorable"]
        if standing and (not at_risk or 2 * len(at_risk) < len(asked)):
            break
        fell = {each.world for each in at_risk if each.mark == "failed"}
        broken |= fell
        if standing:
            standing *= 1 - len(fell) / len(at_risk)
        if 0 < standing < 1:
            greenwood += len(fell) / (len(at_risk) * (len(at_risk) - len(fell)))
            count = (1 - standing) / (standing * greenwood)
        elif turn == 1 or standing == 1:
            count = min(count, len(at_risk))
        curve.append(standing)
        bands.append(wilson(standing, count))
    missed: Literal["not reached", "unknown"] = "not reached" if len(curve) == last else "unknown"
    return Survival(
        arm=arm,
        axis=axis,
        curve=tuple(curve),
        half_life=_first_half(curve) or missed,
        low=_first_half([low for low, _ in bands]) or (len(curve) + 1 if len(curve) < last else None),
        high=_first_half([high for _, high in bands]),
    )


def _first_half(shares: Sequence[float]) -> int | None:
    return next((turn for turn, share in enumerate(shares, 1) if share <= _HALF), None)


def half_life_in_words(each: Survival) -> str:
    if each.half_life == "unknown":
        return "unknown: too many replies are unscorable"
    beyond = f"over {len(each.curve)}"
    open_ended = f"{each.low} or more" if each.low else beyond
    interval = f"{each.low} to {each.high}" if each.high else open_ended
    return f"{each.half_life} (95%: {interval})"
