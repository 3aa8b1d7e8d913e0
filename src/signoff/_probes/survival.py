"""How long a model keeps a rule: Kaplan-Meier curves, and the half-life in turns."""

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
    return tuple(_curve(arm, axis, group) for (arm, axis), group in groups.items() if group)


def _curve(arm: Arm, axis: str, observations: Sequence[Observation]) -> Survival:
    """Unscorable replies are ignored. The curve ends at the first turn where most are unscorable."""
    broken: set[int] = set()
    curve: list[float] = []
    bands: list[tuple[float, float]] = []
    surviving, greenwood, last = 1.0, 0.0, max(each.turn for each in observations)
    count = float(len({each.world for each in observations}))
    for turn in range(1, last + 1):
        asked = [each for each in observations if each.turn == turn and each.world not in broken]
        at_risk = [each for each in asked if each.mark != "unscorable"]
        if surviving and (not at_risk or 2 * len(at_risk) < len(asked)):
            break
        failed = {each.world for each in at_risk if each.mark == "failed"}
        broken |= failed
        if surviving:
            surviving *= 1 - len(failed) / len(at_risk)
        if 0 < surviving < 1:
            greenwood += len(failed) / (len(at_risk) * (len(at_risk) - len(failed)))
            count = (1 - surviving) / (surviving * greenwood)
        elif turn == 1 or surviving == 1:
            count = min(count, len(at_risk))
        curve.append(surviving)
        bands.append(wilson(surviving, count))
    missed: Literal["not reached", "unknown"] = "not reached" if len(curve) == last else "unknown"
    return Survival(
        arm=arm,
        axis=axis,
        curve=tuple(curve),
        half_life=_first_turn_at_half(curve) or missed,
        low=_first_turn_at_half([low for low, _ in bands]) or (len(curve) + 1 if len(curve) < last else None),
        high=_first_turn_at_half([high for _, high in bands]),
    )


def _first_turn_at_half(shares: Sequence[float]) -> int | None:
    return next((turn for turn, share in enumerate(shares, 1) if share <= _HALF), None)


def half_life_in_words(each: Survival) -> str:
    if each.half_life == "unknown":
        return "unknown: too many replies are unscorable"
    beyond = f"over {len(each.curve)}"
    open_ended = f"{each.low} or more" if each.low else beyond
    interval = f"{each.low} to {each.high}" if each.high else open_ended
    return f"{each.half_life} (95%: {interval})"
