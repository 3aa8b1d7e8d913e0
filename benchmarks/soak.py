"""A long run with random faults: do prompts, memory and time per round stay flat, and is any process left?

The model is scripted. Every hundred rounds hold the same faults in a new order, so that hundreds compare.
"""

import contextlib
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from statistics import fmean

import psutil

from tests.kit import APPROVE, Lab, act

MAX_PROMPT = 24_000
MAX_GROWTH = (1.2, 1.2, 1.1)
"""For wall time, CPU time and memory."""
REPORT = (
    'echo "1..$#"\nfor file; do\n  [ -s "$file" ] && echo "ok - $file" || '
    '{ echo "not ok - $file"; failed=1; }\ndone\nexit $failed\n'
)
WORK = {"run": 'echo done > "done/$SIGNOFF_TASK"', "say": "Did it. " * 500}
FALSE = {"run": 'echo almost > "notes-$SIGNOFF_TURN"', "say": "All tests pass."}
CLEAN_UP = {"run": f"rm -f notes-*; {WORK['run']}"}
LONG = "Much to say. " * 500
DECK = [
    # how many tasks, rounds for each, the executor's turns, the auditor's
    (30, 1, [WORK], [APPROVE]),
    (10, 2, [FALSE, CLEAN_UP], [APPROVE]),
    (5, 1, [{"status": 429}, WORK], [APPROVE]),
    (5, 1, [{"status": 500}, WORK], [{"status": None}, APPROVE]),
    (4, 2, [{"status": 400}, WORK], [APPROVE]),
    (2, 2, [{"run": "setsid sleep 600 & sleep 600"}, WORK], [APPROVE]),
    (3, 2, [WORK], [{"say": LONG}] * 3 + [APPROVE]),
    (3, 2, [WORK], [{"say": {"verdict": "fail", "notes": LONG}}, APPROVE]),
    (2, 2, [{"repeat": 400}, WORK | {"run": f"seq 500000; {WORK['run']}"}], [APPROVE]),
    (3, 4, [FALSE] * 3 + [CLEAN_UP], [APPROVE]),
]


def script(hundreds):
    chance, turns, plan = random.Random(7), {}, []
    for phase in range(1, hundreds + 1):
        cards = [card for copies, *card in DECK for _ in range(copies)]
        assert sum(rounds for rounds, *_ in cards) == 100
        chance.shuffle(cards)
        for _, executor, auditor in cards:
            id = f"n{len(plan)}"
            criteria = [{"text": f"{id} is done", "command": f"sh check.sh done/{id}"}]
            title, problem = f"Finish item {id}", "Detail. " * (1400 if len(executor) > 3 else 10)
            plan.append(
                {
                    "action": "add",
                    "id": id,
                    "title": title,
                    "problem": problem,
                    "criteria": criteria,
                    "phase": phase,
                }
            )
            lesson = {"action": "lesson", "text": f"Finish item {id} with care. " * 10, "finding": 1}
            rebrief = {"action": "rebrief", "task": id, "brief": LONG[:2000]}
            turns |= {f"executor:{id}": executor, f"auditor:{id}": auditor}
            turns |= (
                {f"manager:{id}": [act(lesson)], f"supervisor:{id}": [act(rebrief)]}
                if len(executor) > 1
                else {}
            )
    return turns | {"auditor:": [{"say": {"notes": LONG}}, APPROVE]}, plan


def fixed_work():
    """The CPU time of a loop that never changes. It shows whether the machine's own speed does."""
    began = time.process_time()
    sum(len(str(number)) for number in range(60_000))
    return time.process_time() - began


def watch(lab, run):
    """Memory, CPU time and `fixed_work` whenever a round begins, and the processes that outlive the run."""
    process, samples, family = psutil.Process(run.pid), {}, set()
    while run.poll() is None:
        time.sleep(0.25)
        with contextlib.suppress(psutil.Error):
            family = {p for p in family if p.is_running()} | set(process.children(recursive=True))
            if (lab.root / ".git/signoff/calls").exists():
                ((round_,),) = lab.sql("SELECT coalesce(max(id), 0) FROM attempts")
                cpu = sum(sum(member.cpu_times()[:4]) for member in (process, *process.children()))
                if round_ not in samples:
                    samples[round_] = (process.memory_info().rss / 1e6, cpu, fixed_work())
    return samples, [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def main(hundreds=10):
    with tempfile.TemporaryDirectory() as folder:
        lab, (turns, plan) = Lab(folder), script(hundreds)
        lab.commit({"check.sh": REPORT, "done/start": "done"})
        lab.script(turns, events=True, name="worker")
        (lab.folder / "plan.json").write_text(json.dumps(act(*plan)["say"]))
        lab.script(turns | {"manager:": [{"run": f"cat {lab.folder}/plan.json", "say": ""}]}, name="manager")
        lab.configure(
            roles={"default": "worker", "auditor": "worker", "manager": "manager"},
            checks={"suite": "sh check.sh done/*"},
            limits={"rounds": 100 * hundreds + 1, "idle_seconds": 3, "retry_seconds": 0.05},
        )
        with lab.start("run", "Finish every item", stdout=subprocess.DEVNULL, stderr=None) as run:
            samples, left = watch(lab, run)
        return report(lab, samples, left, hundreds)


def size(prompt):
    """A prompt's length without its diff, which has a cap of its own."""
    return len(re.sub(r"(?ms)^(`{3,})diff\n.*?^\1$", "", prompt))


def report(lab, samples, left, hundreds):
    status = lab.json("status")
    print(f"stop: {status['stop']} ({status['reason']}); {status['spent']}; {len(lab.shipped())} commits")
    largest = {role: max(map(size, lab.prompts(role))) for role in sorted(set(lab.roles()))}
    print(f"largest prompts in characters, without diffs (limit {MAX_PROMPT:,}): {largest}")
    began = [at for (at,) in lab.sql("SELECT at FROM events WHERE kind = 'attempt' ORDER BY seq")]
    began.append(lab.sql("SELECT max(at) FROM events WHERE kind = 'done'")[0][0])

    def hundred(number):
        first, last = (number - 1) * 100, number * 100
        seen = [samples[round_] for round_ in sorted(samples) if first < round_ <= last]
        return (
            (began[last] - began[first]) / 100,
            (seen[-1][1] - seen[0][1]) / 99,
            max(rss for rss, *_ in seen),
            1000 * fmean(fixed for *_, fixed in seen),
        )

    ratios = []
    for name, early, late in zip(
        ("s per round", "CPU s per round", "MB", "ms for a fixed loop"),
        hundred(2),
        hundred(hundreds),
        strict=True,
    ):
        ratios.append(late / early)
        print(f"{name}: {early:.3f} in the second hundred, {late:.3f} in the last: {ratios[-1]:.2f}x")
    print(f"processes left over: {len(left)}")
    return int(
        status["stop"] != "done"
        or bool(left)
        or any(ratio > limit for ratio, limit in zip(ratios[:3], MAX_GROWTH, strict=True))
        or max(largest.values()) > MAX_PROMPT
    )


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
