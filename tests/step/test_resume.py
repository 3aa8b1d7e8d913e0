"""Any process may die at any moment."""

import os
import random
import signal
import subprocess
import time

import psutil
import pytest

from tests.kit import APPROVE, TOUCH, held, until


def counted(lab, turn):
    """A turn that leaves a line when it has run to its end."""
    return turn | {
        "run": f'{turn.get("run", "true")}; echo "$SIGNOFF_ROLE $SIGNOFF_TASK" >> {lab.shared}/calls'
    }


def calls(lab):
    return (lab.shared / "calls").read_text().splitlines()


def kill_at_random(lab, *, tasks, kills, seed):
    """Kill a run again and again, at moments spread over its work, and check what is left at the end."""
    ids, chance = [f"n{number}" for number in range(tasks)], random.Random(seed)
    lab.script(executor=[counted(lab, TOUCH)], auditor=[counted(lab, APPROVE)])
    lab.simple(*ids)
    stages = set()
    for kill in range(kills):
        runs = len(lab.events("run"))
        with lab.start("run", start_new_session=True, stdout=subprocess.DEVNULL) as run:
            until(lambda runs=runs: len(lab.events("run")) > runs)
            # Kills keep pace with the work: the run gets its share of the tasks, and a little further.
            share = kill * (tasks - 1) // kills
            until(lambda share=share: len(lab.events("done")) >= share)
            deadline = time.monotonic() + chance.uniform(0, 0.5)
            until(
                lambda d=deadline, share=share: time.monotonic() > d or len(lab.events("done")) > share,
                step=0.002,
            )
            assert run.poll() is None
            os.killpg(run.pid, signal.SIGKILL)
        stages |= set(lab.sql("SELECT stage FROM attempts"))
    status = lab.json("run")
    assert lab.shipped() == [f"{id}: Write {id}.txt" for id in ids]
    assert [task["commit"] for task in status["tasks"]] == lab.git(
        "rev-list", "--reverse", "main..signoff/work"
    ).split()
    assert sorted(calls(lab)) == sorted(f"{role} {id}" for id in ids for role in ("executor", "auditor"))
    assert status["spent"]["rounds"] == tasks
    lab.git("fsck", "--strict")
    return {stage for (stage,) in stages}


@pytest.mark.slow
def test_random_kills_lose_nothing_and_repeat_nothing(lab):
    kill_at_random(lab, tasks=4, kills=8, seed=1)


@pytest.mark.slow
def test_a_hundred_kills_across_twenty_tasks(lab):
    assert {"working", "proving", "shipped"} <= kill_at_random(lab, tasks=20, kills=100, seed=2)
    assert "20 of 20 commits verified" in lab("verify")


@pytest.fixture
def in_flight(lab):
    """A run whose executor is at work, until the test lets it go."""
    lab.script(executor=[counted(lab, held(lab, TOUCH))])
    lab.simple("a")
    with lab.start("run") as run:
        until((lab.shared / "held").exists)
        yield run
        (lab.shared / "go").touch()


@pytest.mark.slow
def test_a_call_in_flight_outlives_a_kill_and_is_adopted(lab, in_flight):
    in_flight.kill()
    in_flight.wait()
    status = lab.json("status")
    assert (status["alive"], status["stop"]) == (False, None)
    assert "died" in status["reason"]
    with lab.start("run") as again:
        until(lambda: len(lab.events("run")) == 2)
        (lab.shared / "go").touch()
        assert again.wait() == 0
    assert calls(lab) == ["executor a"]


@pytest.mark.slow
def test_after_a_reboot_the_call_is_made_again_in_the_same_round(lab, in_flight):
    family = psutil.Process(in_flight.pid).children(recursive=True)
    in_flight.kill()
    for process in family:
        if process.is_running():
            os.kill(process.pid, signal.SIGKILL)
    (lab.shared / "go").touch()
    assert lab.json("run")["spent"]["rounds"] == 1
    assert lab.shipped() == ["a: Write a.txt"]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["ctrl-c", "stop"])
def test_a_stop_ends_the_agent_and_the_same_command_resumes(lab, in_flight, how):
    family = psutil.Process(in_flight.pid).children(recursive=True)
    if how == "stop":
        assert "The run has stopped" in lab("stop")
    else:
        in_flight.send_signal(signal.SIGINT)
    assert "Stopped: at the user's request" in in_flight.communicate()[0]
    assert in_flight.returncode == 130
    until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))
    assert lab.statuses() == {"a": "todo"}
    (lab.shared / "go").touch()
    assert lab.json("run")["spent"]["rounds"] == 1


@pytest.mark.slow
def test_a_second_run_is_refused(lab, in_flight):
    assert "another run is at work" in lab("run", code=1)
    assert "executor" in until(lambda: "executor" in lab("status") and lab.out)
    (lab.shared / "go").touch()
    assert in_flight.wait() == 0
    assert calls(lab) == ["executor a"]


def test_a_task_dropped_in_flight_ends_its_call_and_does_not_ship(lab, in_flight):
    lab("task", "drop", "a")
    assert in_flight.wait() == 0
    assert (lab.shipped(), lab.statuses()) == ([], {"a": "dropped"})


@pytest.mark.slow
@pytest.mark.parametrize("moved", [False, True])
def test_a_crash_between_the_decision_and_the_branch_ships_once(lab, moved):
    real = os.readlink(lab.bin / "git")
    (lab.bin / "git").unlink()
    mark, move = lab.shared / "crashed", f'{real} "$@";' if moved else ""
    crash = f"[ -e {mark} ] || {{ touch {mark}; {move} kill -9 $PPID; exit; }}"
    lab.tool(
        "git", f'case "$*" in *update-ref*refs/heads/signoff/work*[0-9a-f]) {crash};; esac\nexec {real} "$@"'
    )
    lab.script(executor=[TOUCH])
    lab.simple("a")
    lab("run", code=-9)
    assert len(lab.shipped()) == moved
    lab("run")
    assert (lab.shipped(), lab.roles()) == (["a: Write a.txt"], ["executor", "auditor"])


@pytest.mark.slow
def test_a_full_disk_stops_with_an_error_and_the_same_command_resumes(lab):
    lab.offer("mount", "unshare")
    lab.script(executor=[TOUCH])
    lab.simple("a")
    (lab.home / ".cache").mkdir()
    signoff = lab.program
    lab.program = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=32k none "$HOME/.cache" && exec "$@"',
        "-",
        *signoff,
    ]
    assert "No space left" in lab("run", code=1)
    lab.program = signoff
    lab("run")
    assert lab.shipped() == ["a: Write a.txt"]


def test_stop_ends_the_call_that_a_killed_run_left(lab, in_flight):
    family = psutil.Process(in_flight.pid).children(recursive=True)
    in_flight.kill()
    in_flight.wait()
    assert lab.json("stop")["asked"]
    until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))


@pytest.mark.slow
def test_a_task_that_gains_a_dependency_in_flight_waits_for_it(lab, in_flight):
    lab.simple("b")
    lab("task", "edit", "a", "--after", "b")
    (lab.shared / "go").touch()
    assert in_flight.wait() == 0
    assert lab.shipped() == ["b: Write b.txt", "a: Write a.txt"]
    assert calls(lab) == ["executor a", "executor b"]
