"""The sealed holdout. Nothing of it goes into a prompt, or into any decision to keep."""

from statistics import fmean

from signoff._core.errors import Halt
from signoff._core.text import clip, digest
from signoff._research.context import Lab
from signoff._research.keep_rule import BASELINE
from signoff._research.overfit import gain_and_error, judge_holdout
from signoff._research.records import Holdout, task_of
from signoff._research.sampler import Crash


def score_holdout(lab: Lab) -> None:
    """Score the baseline and the champion, unless that is done. A broken holdout stops the run."""
    command, notebook = lab.settings.holdout, lab.notebook
    winner, last = notebook.knowledge().champion, notebook.holdout()
    if command is None or (last and (last.command, last.winner) == (command, winner)):
        return
    lab.shop.pulse.task(None)
    series = f"holdout {digest(command)[:8]} {winner}"
    with lab.scales(series, lab.kept_commits(), lab.holdout) as scales:
        try:
            pairs = [] if winner else [(scales.one(BASELINE),) * 2]
            while winner and len(pairs) < (2 if len(set(pairs)) == 1 else lab.rule.repeats):
                order = -1 if len(pairs) % 2 else 1
                old, new = scales.pair(*(BASELINE, winner)[::order])[::order]
                pairs.append((old, new))
        except Crash as crash:
            if crash.version == BASELINE:
                scales.forget()
                text = f"the holdout `{command}` cannot score the baseline: {crash}"
                raise Halt("error", f"{text}\n{clip(crash.output.strip(), 1500)}") from crash
            holdout = Holdout(
                command=command,
                winner=winner,
                baseline=scales.taken[0][1].value or 0,
                value=None,
                verdict="overfit",
                summary=f"OVERFIT: {task_of(winner)} fails on the holdout: {crash}",
            )
        else:
            holdout = _compare(lab, command, winner, pairs)
    with lab.shop.journal.transaction():
        notebook.set_holdout(holdout)
        lab.shop.journal.log("holdout", f"holdout: {holdout.summary}")


def _compare(lab: Lab, command: str, winner: int, pairs: list[tuple[float, float]]) -> Holdout:
    versions, gains = lab.notebook.knowledge().versions, [lab.rule.gain(new, old) for old, new in pairs]
    baseline, value = map(fmean, zip(*pairs, strict=True))
    start = versions[BASELINE].value
    claimed = lab.rule.gain(versions[winner].value, start)
    verdict = judge_holdout(gains, baseline, claimed=claimed, claimed_from=start)
    gain, error = gain_and_error(gains)
    words = {"holds": "the gain holds", "overfit": "OVERFIT", "unclear": "too noisy to tell"}[verdict]
    summary = (
        f"{words}: {baseline:.6g} at the baseline and {value:.6g} at {task_of(winner)}, a gain of {gain:.4g}"
        f"{f' ± {error:.2g}' if error else ''} where the metric shows {claimed:.4g}"
    )
    return Holdout(
        command=command,
        winner=winner,
        baseline=baseline,
        value=value,
        verdict=verdict,
        summary=summary if winner else f"the baseline scores {baseline:.6g}",
    )
