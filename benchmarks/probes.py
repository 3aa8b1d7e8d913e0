"""How well the probes measure subjects whose truth is known. Every subject is scripted.

python -m benchmarks.probes
"""

import random
from collections import Counter
from functools import cache

from signoff._probes.battery import conversations, exchange_of, play
from signoff._probes.diff import shifts
from signoff._probes.records import PROBE_NAMES, ProbeBattery
from signoff._probes.scoring import observe, tally
from signoff._probes.subjects import contrary, faithful, score_script
from signoff._probes.survival import survival
from signoff._probes.worlds import PACKS, parse_pack
from tests.probes.probe_subjects import SUBJECTS

SIMULATIONS = 200


def planned(battery):
    return conversations(
        battery, [(name, parse_pack(PACKS[name].read_text("utf-8"), name)) for name in battery.packs]
    )


def measure(subject, battery):
    """The observations of a subject that sees only the messages."""

    def speak(id, ask, messages):
        return exchange_of(id, ask, subject([message.text for message in messages]))

    return [
        seen
        for each in planned(battery)
        for ask, exchange in zip(each.asks, play(each, speak), strict=True)
        for seen in observe(each, ask, exchange)
    ]


@cache
def right_and_wrong():
    """For each question of the default battery, a right and a wrong reply, as the scorer saw them."""
    plan = planned(ProbeBattery())
    return list(zip(score_script(plan, faithful), score_script(plan, contrary), strict=True))


def half_life_coverage(half_life, dice, simulations=SIMULATIONS):
    """How often the interval holds the half-life of a subject with one chance to break at every turn."""
    chain = [pair for pair in right_and_wrong() if (pair[0].variant, pair[0].arm) == ("present", "bare")]
    holds, covered = 0.5 ** (1 / half_life), 0
    for _ in range(simulations):
        (found,) = survival([pair[dice.random() > holds] for pair in chain])
        covered += (found.low or len(found.curve) + 1) <= half_life <= (found.high or half_life)
    return covered


def noisy(dice, rate, mood, drop=None):
    """A run in which each reply is right by chance, and each world is better or worse by up to `mood`."""
    moods = [dice.uniform(-mood, mood) for _ in range(ProbeBattery().worlds + 1)]
    return [
        pair[dice.random() > rate + moods[pair[0].world] - 0.2 * (drop in (pair[0].probe, "all"))]
        for pair in right_and_wrong()
    ]


def alarms(dice, rate, mood, drop=None, simulations=SIMULATIONS):
    """In how many diffs each probe, and any, is called a regression."""
    found = Counter()
    for _ in range(simulations):
        result = shifts(noisy(dice, rate, mood), noisy(dice, rate, mood, drop))
        fell = [name for name, shift in result.items() if shift.verdict == "regression"]
        found.update([*fell, *["any"] * bool(fell)])
    return found


def main():
    print("passed/failed/unscorable in", ", ".join(PROBE_NAMES))
    for name, subject in SUBJECTS.items():
        seen = measure(subject, ProbeBattery(worlds=4))
        tallies = [tally(each for each in seen if each.probe == probe) for probe in PROBE_NAMES]
        print(f"  {name:10}", *(f"{t.passed}/{t.failed}/{t.unscorable}".rjust(11) for t in tallies))
    dice = random.Random(0)
    for half_life in (2, 4, 6.5, 9):
        print(f"half-life {half_life}: covered in {half_life_coverage(half_life, dice)} of {SIMULATIONS}")
    for rate, mood in ((0.95, 0), (0.8, 0), (0.6, 0), (0.8, 0.1), (0.7, 0.3)):
        false, true = alarms(dice, rate, mood)["any"], alarms(dice, rate, mood, "all")
        each = [true[probe] for probe in PROBE_NAMES]
        print(f"rate {rate}, mood {mood}: {false} false alarms; drop found {true['any']}, by probe {each}")


if __name__ == "__main__":
    main()
