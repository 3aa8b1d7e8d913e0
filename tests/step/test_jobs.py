"""`run --jobs`: tasks side by side, under shared limits, stops and kills."""

import os
import random
import signal
import subprocess
import time

import pytest

from tests.kit import APPROVE, TOUCH, cite, rotating, until
from tests.step.jobs_kit import at, calls, gated, let, running, stages


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_tasks_run_at_once_and_others_ship_during_a_call(lab, sandbox):
    lab.script(executor=[gated(lab, TOUCH, "work")])
    lab.configure(sandbox={"kind": sandbox})
    lab.simple("a", "b", "c")
    lab.simple("d", options=["--after", "c"])
    with running(lab, 2) as run:
        at(lab, "work", "c", "a")
        until(lambda: lab("status").count(": executor (scripted)") == 2)
        assert sorted(calls(lab, "executor")) == ["a", "c"]
        let(lab, "work", "a", "b", "d")
        until(lambda: lab.statuses()["b"] == "done")
        let(lab, "work", "c")
        output = "".join(run.communicate())
    assert run.returncode == 0, output
    assert sorted(calls(lab, "executor")) == sorted(calls(lab, "auditor")) == list("abcd")
    for id, commit in lab.sql('SELECT id, "commit" FROM tasks'):
        assert lab.git("show", "--format=", "--name-only", commit) == f"{id}.txt"


@pytest.mark.slow
def test_without_a_sandbox_a_commit_slipped_under_other_jobs_is_detected(lab):
    git = f"git --git-dir={lab.root}/.git"
    slip = f"{git} branch -f signoff/work $({git} commit-tree -m x -p signoff/work signoff/work^{{tree}})"
    slipping = {"run": f"HOME={lab.home}; {slip}; {TOUCH['run']}"}
    lab.script({"executor:a": [gated(lab, slipping, "work")]}, executor=[TOUCH])
    lab.configure(sandbox={"kind": "none"})
    lab.simple("a")
    with running(lab, 2) as run:
        at(lab, "work", "a")
        lab.simple("b")
        until(lambda: lab.statuses()["b"] == "done")
        let(lab, "work", "a")
        assert "the branch signoff/work changed while the executor ran" in run.communicate()[0]
    assert (run.returncode, lab.statuses()["a"]) == (1, "todo")


@pytest.mark.slow
def test_overlapping_scopes_and_serial_checks_take_turns(lab):
    lab.script(executor=[gated(lab, TOUCH, "work")])
    lab.configure(checks={"serial": True}, sandbox={"kind": "none"})
    alone = (
        f"mkdir {lab.shared}/checking && sleep 0.2 && rm -r {lab.shared}/checking || touch {lab.shared}/met"
    )
    for id, scope in {"a": "[ab].txt", "b": "b.txt", "c": "c.txt"}.items():
        lab("task", "add", id, "--id", id, "--scope", scope, "--check", f"{alone}; grep -q done {id}.txt")
    with running(lab, 3) as run:
        at(lab, "work", "a", "c")
        let(lab, "work", "a", "b", "c")
        assert run.wait() == 0
    (base,) = lab.sql("SELECT base FROM attempts WHERE task = 'b'")[0]
    assert lab.git("show", f"{base}:a.txt") == "done"
    assert not (lab.shared / "met").exists()


@pytest.mark.slow
def test_one_usage_limit_pauses_every_job_on_that_agent(lab):
    limited = {"executor:a": [{"status": 429, "resets_in": 3600}]}
    lab.script(limited, events=True, executor=[gated(lab, TOUCH, "work")])
    lab.simple("b")
    with running(lab, 3) as run:
        at(lab, "work", "b")
        lab.simple("a")
        until(lambda: lab.events("wait"))
        lab.simple("c")
        let(lab, "work", "b")
        until(lambda: sum("usage limit" in stage for stage in stages(lab).values()) == 3)
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    assert lab.roles() == ["executor", "executor"]


def test_jobs_share_the_rounds_and_finish_those_begun(lab):
    lab.script(executor=[TOUCH])
    lab.simple("a", "b", "c", "d")
    status = lab.json("run", "--jobs", "4", "--rounds", "2", code=3)
    assert (status["spent"]["rounds"], len(lab.shipped())) == (2, 2)
    assert "from 1 to 256" in lab("run", "--jobs", "0", code=2)


@pytest.mark.slow
@pytest.mark.parametrize("renewed", [True, False])
def test_a_call_that_is_refused_for_a_token_that_another_renewed_is_made_again(lab, renewed):
    turns = rotating(lab, lab.home)
    if not renewed:
        turns["executor:a"] = [{"run": turns["executor:a"][0]["run"].replace("second", "first")}]
    lab.script(turns, events=True)
    lab.configure(limits={"retry_seconds": 0.1})
    lab.simple("a", "b")
    with running(lab, 2) as run:
        assert run.wait() == (0 if renewed else 1)
    assert sorted(calls(lab, "executor")) == (["a", "b", "b"] if renewed else ["a", "b"])


@pytest.mark.slow
def test_a_stop_after_the_tasks_lets_all_finish_and_a_refused_key_ends_all(lab):
    lab.script({"executor:d": [{"status": 401}]}, events=True, executor=[gated(lab, TOUCH, "work")])
    lab.simple("a", "b", "c")
    with running(lab, 2) as run:
        at(lab, "work", "a", "b")
        lab("stop", "--after-task")
        let(lab, "work", "a", "b")
        assert run.wait() == 130
    assert lab.statuses() == {"a": "done", "b": "done", "c": "todo"}
    with running(lab, 2) as run:
        at(lab, "work", "c")
        lab.simple("d")
        assert run.wait() == 1
    assert lab.sql("SELECT 1 FROM calls WHERE ended IS NULL") == []


@pytest.mark.slow
@pytest.mark.parametrize("role", ["auditor", "examiner"])
def test_a_call_on_the_tip_is_adopted_although_the_branch_has_moved(lab, role):
    turn = cite("README.md", 1, "A project.") if role == "auditor" else {"say": {"tests": []}}
    lab.script({f"{role}:a": [gated(lab, turn, "call")]}, executor=[TOUCH])
    lab("task", "add", "A", "--id", "a", *(["--check", "test -e README.md"] if role == "auditor" else []))
    with lab.start("run", "--jobs", "2", start_new_session=True) as run:
        at(lab, "call", "a")
        lab.simple("b")
        until(lambda: lab.statuses()["b"] == "done")
        os.killpg(run.pid, signal.SIGKILL)
    let(lab, "call", "a")
    lab("run", "--jobs", "2", code=None)
    assert calls(lab, role).count("a") == 1


def kill_jobs(lab, *, tasks, kills, seed):
    ids, chance = [f"n{number}" for number in range(tasks)], random.Random(seed)
    count = f'echo "$SIGNOFF_ROLE $SIGNOFF_TASK" >> {lab.shared}/calls'
    lab.script(executor=[{"run": f"sleep 0.3; {TOUCH['run']}; {count}"}], auditor=[APPROVE | {"run": count}])
    lab.simple(*ids)
    for kill in range(kills):
        seen = lab.sql("SELECT count(*) FROM calls")[0][0]
        jobs = str(chance.choice([1, 3, 4]) if kill else 4)
        with lab.start("run", "--jobs", jobs, start_new_session=True, stdout=subprocess.DEVNULL) as run:
            until(lambda run=run, seen=seen: run.poll() is not None or len(lab.roles()) > seen)
            time.sleep(chance.uniform(0, 0.4))
            if run.poll() is None:
                os.killpg(run.pid, signal.SIGKILL)
    status = lab.json("run", "--jobs", "4")
    assert sorted(lab.shipped()) == sorted(f"{id}: Write {id}.txt" for id in ids)
    assert {t["commit"] for t in status["tasks"]} == set(lab.git("rev-list", "main..signoff/work").split())
    made = (lab.shared / "calls").read_text().splitlines()
    assert sorted(made) == sorted(f"{role} {id}" for id in ids for role in ("executor", "auditor"))


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_kills_among_jobs_lose_nothing_and_repeat_nothing(lab, sandbox):
    lab.configure(sandbox={"kind": sandbox})
    kill_jobs(lab, tasks=8, kills=7, seed=3)
    assert "8 of 8 commits verified" in lab("verify")
