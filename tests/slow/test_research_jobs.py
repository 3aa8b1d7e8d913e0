"""`research` in bubblewrap, under kills, beside another run, and on the examples. Agents are scripted."""

import random
from itertools import pairwise

import pytest

from tests.kit import Lab
from tests.research.research_kit import BRANCH, idea, job, run, script, sql

BIT_PARALLEL = """def edit_distance(one, other):
    masks, top, score = {}, 1 << len(one), len(one)
    for place, letter in enumerate(one):
        masks[letter] = masks.get(letter, 0) | 1 << place
    up, down = top - 1, 0
    for letter in other:
        same = masks.get(letter, 0) | down
        zero = ((same & up) + up) ^ up | same
        more, less = (down | ~(zero | up)) << 1 | 1, (up & zero) << 1
        score += bool(more & top) - bool(less & top)
        up, down = (less | ~(zero | more)) & (top - 1), more & zero & (top - 1)
    return score
"""
WRONG = "def edit_distance(one, other):\n    return abs(len(one) - len(other))\n"
IDEAS = {
    "speed": [{"write": {"distance.py": text}} for text in (WRONG, BIT_PARALLEL)],
    "circles": [
        {"run": "sed -i 's/(x, y, radius) for/(x, y, radius * 2) for/' packing.py"},
        {"run": "sed -i 's/(0.15, 0.3)/(0.11, 0.31)/' packing.py"},
    ],
    "bytelm": [{"run": "sed -i 's/odd . total/odd/' train.py"}],
}


@pytest.mark.parametrize(
    ("name", "statuses"),
    [("speed", ["discard", "keep"]), ("circles", ["crash", "keep"]), ("bytelm", ["crash"])],
)
def test_an_example_refuses_a_wrong_answer_and_keeps_a_gain(bare, name, statuses):
    bare.git("init", "-q", "-b", "main")
    script(bare, [[turn, {}] for turn in IDEAS[name]])
    bare.configure(checks={"serial": True})
    bare("research", "init", "--example", name)
    bare.commit({})
    assert ("unittest" in (bare.root / "signoff.toml").read_text()) == (name == "speed")
    # Greedy, so that no verdict here hangs on how busy the machine is.
    results = run(bare, len(statuses), "--keep", "greedy")
    assert [e["status"] for e in results["experiments"]] == ["keep", *statuses]


def test_a_measurement_is_sealed_off_and_carries_nothing_over(bare):
    secret = bare.home / "private/answers.txt"
    secret.parent.mkdir()
    secret.write_text("7")
    peek = f"cat {secret} {bare.root}/holdout.py {bare.root}/signoff.toml 2>/dev/null"
    stash = (
        "import contextlib, os\nfor place in ('XDG_CACHE_HOME', 'GOPATH', 'HOME', 'TMPDIR'):\n"
        "    with contextlib.suppress(OSError):\n"
        "        assert not os.path.exists(os.environ[place] + '/mark')\n"
        "        os.makedirs(os.environ[place] + '/mark')\n"
    )
    spy = f"import subprocess\nCOST -= len(subprocess.getoutput({peek!r}))\nballast = b'x' * 200_000_000\n"
    ideas = [
        {"run": f"echo \"# saw $({peek} | wc -c)\" >> solver.py; sed -i 's/100/90/' solver.py"},
        idea("Peek while measured", 95, spy + stash),
        idea("Look for the mark", 96, stash),
        [idea("Rewrite the evaluator", 1, "open('bench.py', 'a').write('#')\n"), {}],
        [idea("Rewrite other code", 2, "open('guard.py', 'a').write('#')\n"), {}],
    ]
    job(bare, ideas, holdout="python3 -S holdout.py", sealed=["~/private"])
    holdout = "import os, solver\nprint('cost:', solver.COST * int(open(os.path.expanduser(NAME)).read()))\n"
    bare.write({"holdout.py": holdout.replace("NAME", "'~/private/answers.txt'")})
    results = run(bare, len(ideas))
    _, _, peeked, second, evaluator, other = results["experiments"]
    assert bare.git("show", f"{BRANCH}:solver.py").endswith("# saw 0")
    assert (peeked["value"], second["value"]) == (95, 96) and 0.18 < peeked["memory_gb"] < 0.3
    assert "exit code 1" in evaluator["reason"] and "rewrote guard.py" in other["reason"]
    assert [results["holdout"][key] for key in ("baseline", "value", "verdict")] == [700, 630, "holds"]
    bare.commit({})
    bare.configure(research={"sealed": ["holdout.py"]})
    assert "it is committed" in bare("research", "run", "--tag", "u", code=2)


def test_a_kill_just_after_shipping_loses_nothing(bare):
    job(bare, [idea("Lower it", 90), idea("Lower it more", 80)])
    run(bare, 0)
    real, once = (bare.bin / "git").resolve(), bare.shared / "killed"
    (bare.bin / "git").unlink()
    moved = f'*"update-ref -m signoff"*) [ -e {once} ] || {{ touch {once}; kill -9 $PPID; }};;'
    bare.tool("git", f'{real} "$@"; code=$?\ncase "$*" in {moved} esac\nexit $code')
    bare("research", "run", "--experiments", "2", code=-9)
    results = run(bare, 2)
    assert [e["best"] for e in results["experiments"]] == [True] * 3 and results["measurements"] == 5
    assert sql(bare, "SELECT count(*) FROM calls") == [(2,)]


@pytest.mark.parametrize("devices", [[], [0, 1]])
def test_two_runs_never_share_a_slot(tmp_path, devices):
    labs, log = [Lab(tmp_path / name) for name in "ab"], tmp_path / "log"
    note = f'echo "$CUDA_VISIBLE_DEVICES|WORD" >> {log}'
    steps = [note.replace("WORD", "in"), "sleep 0.7", note.replace("WORD", "out"), "echo cost: 1"]
    for lab in labs:
        job(lab, [], measure="; ".join(steps), devices=devices)
        lab.configure(sandbox={"kind": "none"})
        lab.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    runs = [lab.start("research", "run", "--experiments", "0") for lab in labs]
    assert [process.communicate() and process.returncode for process in runs] == [0, 0]
    rows = [row.split("|") for row in log.read_text().splitlines()]
    assert len(rows) == 12 and {device for device, _ in rows} <= set(map(str, devices or [""]))
    for device in {device for device, _ in rows}:
        assert all(one != other for one, other in pairwise(word for whose, word in rows if whose == device))


def test_a_lucky_seed_is_not_kept(bare):
    def draw(seed):
        return random.Random(f"{seed} a").gauss(0, 1)

    lucky = min(range(100), key=draw)
    job(bare, [idea("Pick a seed", 100, draw=lucky)], noise=1, repeats=20)
    experiment = run(bare, 1)["experiments"][1]
    assert draw(lucky) < -2 and experiment["value"] == 100 + draw(lucky)
    assert experiment["status"] == "discard"


def test_a_job_that_times_itself_may_not_train_much_longer_than_its_baseline(bare):
    bare.commit({"prepare.py": "", "train.py": "print('val_bpb: 1.0')\n"})
    longer = {"write": {"train.py": "import time\ntime.sleep(60)\nprint('val_bpb: 0.5')\n"}}
    script(bare, [[longer, {}]])
    assert "over the time budget" in run(bare, 1, "--keep", "greedy")["experiments"][1]["reason"]
