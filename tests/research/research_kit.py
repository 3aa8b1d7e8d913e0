"""A job whose true value a test can set, and a scripted researcher for it."""

import contextlib
import json
import sqlite3

BRANCH = "autoresearch/t"
BENCH = """import os, random
import solver
seed = int(os.environ["SIGNOFF_SEED"])
print("cost:", solver.COST + NOISE * random.Random(f"{solver.draw(seed)} {solver.NAME}").gauss(0, 1))
"""
GUARD = "import solver\nassert solver.double(4) == 8\n"
SETTINGS = {"measure": "python3 -S bench.py", "metric": "cost", "edit": ["solver.py"], "repeats": 3}


def solver(cost, more="", *, name="a", double="2 * x", draw="seed"):
    return f"COST = {cost}\nNAME = {name!r}\ndouble = lambda x: {double}\ndraw = lambda seed: {draw}\n{more}"


def padding(lines):
    return "".join(f"unused_{number} = 0\n" for number in range(lines))


def idea(say, cost, more="", **parts):
    return {"write": {"solver.py": solver(cost, more, **parts)}, "say": say}


def job(lab, ideas, *, noise=0, start=None, files=None, **settings):
    """Each of `ideas` is the turn of one experiment, or a list of its turns."""
    bench = BENCH.replace("NOISE", str(noise))
    lab.commit({"solver.py": start or solver(100), "bench.py": bench, "guard.py": GUARD} | (files or {}))
    lab.configure(research=SETTINGS | settings, checks={"suite": ""})
    script(lab, ideas)


def script(lab, ideas):
    lab.script({f"researcher:e{n}": t if isinstance(t, list) else [t] for n, t in enumerate(ideas, 1)})


def run(lab, experiments, *options, code=0):
    return lab.json("research", "run", "--tag", "t", "--experiments", str(experiments), *options, code=code)


def state(lab):
    return lab.root / ".git/signoff/branches/autoresearch%2Ft"


def sql(lab, query):
    with contextlib.closing(sqlite3.connect(state(lab) / "journal.db", timeout=30)) as db:
        return db.execute(query).fetchall()


def prompts(lab, task):
    calls = sql(lab, f"SELECT id FROM calls WHERE task = '{task}' ORDER BY id")
    return [(state(lab) / f"calls/{id}/stdin").read_text() for (id,) in calls]


def measured(lab, revision=BRANCH):
    return json.loads(lab.git("log", "-1", "--format=%(trailers:key=Signoff-Measured,valueonly)", revision))


def knobs(a=0, b=0, c=0):
    """A solver with three gains that git can merge."""
    gains = "".join(f"{name} = {value}\n\n" for name, value in zip("ABC", (a, b, c), strict=True))
    return gains + solver("100 - A - B - C")


def turn(knob, value, first="true"):
    return {
        "run": f"{first}; sed -i 's/^{knob} = .*/{knob} = {value}/' solver.py",
        "say": f"{knob} to {value}",
    }


def meet(lab, name, *others):
    """A command that says it is here, and waits for the others."""
    waits = (f"until [ -e {lab.shared}/{other} ]; do sleep 0.05; done" for other in others)
    return "; ".join([f"touch {lab.shared}/{name}", *waits])
