"""A population against one line, on the circle packing example: `python -m benchmarks.population`.

The selection, the keep rule, the packer and the scorer are the real ones, called in this process. The
researcher is a scripted mutator, which does as the prompt would say: a small move, a bolder one on a plateau,
and a mix of both parents in a crossover.
"""

import random
import runpy
from pathlib import Path
from statistics import fmean, stdev

from signoff._research.keep_rule import KeepRule, KeepSettings, KeepState, set_best
from signoff._research.population import PLATEAU, Step, Turn, distance, next_turn

EXAMPLE = Path(__file__).parents[1] / "src/signoff/_examples/circles"
PACKING, SCORE = (runpy.run_path(str(EXAMPLE / name)) for name in ("packing.py", "score.py"))
SEEDS, SIZES, BUDGETS = range(10), (1, 2, 4, 8), (100, 400, 1600)

Centres = tuple[tuple[float, float], ...]


class Circles:
    def __init__(self) -> None:
        self.versions: dict[int, Centres] = {0: tuple(PACKING["CENTRES"])}
        self.count = 0

    def one(self, version: int) -> float:
        self.count += 1
        return SCORE["sum_of_radii"](PACKING["pack"](self.versions[version]))

    def pair(self, first: int, second: int) -> tuple[float, float]:
        return self.one(first), self.one(second)

    def apart(self, one: int, other: int) -> float:
        rows = [frozenset(self.versions[n]) ^ frozenset(self.versions[0]) for n in (one, other)]
        return distance(*rows)


def mutate(rng: random.Random, turn: Turn, versions: dict[int, Centres]) -> Centres:
    centres = list(versions[turn.parent])
    if turn.mate is not None:
        axis, cut, side = rng.randrange(2), rng.uniform(0.2, 0.8), rng.random() < 0.5
        both = zip(centres, versions[turn.mate], strict=True)
        return tuple(theirs if (ours[axis] < cut) == side else ours for ours, theirs in both)
    bold = turn.since_keep >= PLATEAU and rng.random() < 0.5
    for place in rng.sample(range(len(centres)), 3 if bold else 1):
        step = 0.03 if bold else rng.choice((0.003, 0.01, 0.03))
        x, y = (min(0.99, max(0.01, value + rng.gauss(0, step))) for value in centres[place])
        centres[place] = (x, y)
    return tuple(centres)


def night(seed: int, size: int) -> dict[int, float]:
    """The best sum after each budget of measurements."""
    rng, sampler, known, rule = random.Random(seed), Circles(), KeepState(), KeepSettings("max")
    keep_rule, past, reached = KeepRule(rule, known, sampler), [], {}
    merit, seen = {0: keep_rule.baseline(0).value}, {sampler.versions[0]}
    while sampler.count < max(BUDGETS):
        number, turn, kept = len(past) + 1, next_turn(past, size, merit, sampler.apart), False
        sampler.versions[number] = mutate(rng, turn, sampler.versions)
        if sampler.versions[number] not in seen:
            seen.add(sampler.versions[number])
            try:
                verdict, final = keep_rule.judge(number, 0, turn.parent)
            except ValueError:
                pass
            else:
                kept = bool(verdict.basis)
                merit |= {number: verdict.value} if kept else {}
                if final and final.basis:
                    set_best(known, rule, number)
        past.append(Step(number, turn.line, turn.parent, kept))
        reached[sampler.count] = merit[known.best]
    return reached


def main() -> None:
    nights = {size: [night(seed, size) for seed in SEEDS] for size in SIZES}
    print(f"baseline {Circles().one(0):.4f}; mean ± sd of the best sum, and seeds won against one line")
    for budget in BUDGETS:
        cells = []
        for size in SIZES:
            sums = [reached[budget] for reached in nights[size]]
            wins = sum(ours > theirs[budget] for ours, theirs in zip(sums, nights[1], strict=True))
            cells.append(f"{fmean(sums):.4f} ± {stdev(sums):.4f}" + (f", won {wins}" if size > 1 else ""))
        print(f"| {budget} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
