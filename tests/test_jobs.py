"""`run --jobs`: tasks side by side, and the merge queue that joins them."""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff._core.contract import matches
from signoff._core.footprint import Footprint, overlap
from signoff._core.records import Task
from signoff._core.schedule import BOARD, Jobs, Manage, Snapshot, Wait, Work, next_action
from tests.kit import APPROVE, CALC, CHECK, FIX, TOUCH, cite, rotating, until


@contextlib.contextmanager
def running(lab, jobs):
    with lab.start("run", "--jobs", str(jobs)) as run:
        try:
            yield run
        finally:
            run.send_signal(signal.SIGINT)  # Or a failed test would wait for ever at a gate.


def gated(lab, turn, gate):
    """A turn that says that it has begun, and waits until the test opens its gate."""
    mark = f"{lab.shared}/{gate}-$SIGNOFF_TASK"
    wait = f"touch {mark}; until [ -e {mark}.go ]; do sleep 0.05; done"
    return turn | {"run": f"{turn.get('run', 'true')}; {wait}"}


def at(lab, gate, *ids):
    until(lambda: all((lab.shared / f"{gate}-{id}").exists() for id in ids))


def let(lab, gate, *ids):
    for id in ids:
        (lab.shared / f"{gate}-{id}.go").touch()


def stages(lab):
    progress = json.loads(lab.sql("SELECT progress FROM runs ORDER BY id DESC")[0][0])
    return {job["task"]: job["stage"] for job in progress["jobs"]}


def calls(lab, role):
    return [task for (task,) in lab.sql("SELECT task FROM calls WHERE role = ? ORDER BY id", role)]


def queue_up(lab, first, *others, executors=None, before=lambda: None, meanwhile=lambda: None, code=0):
    """Run tasks from one base. `first` ships, and then the others meet in the merge queue, in this order."""
    lab.script(executors, executor=[TOUCH], auditor=[gated(lab, APPROVE, "audit")])
    with running(lab, 8) as run:
        at(lab, "audit", first, *others)
        let(lab, "audit", first)
        until(lambda: lab.statuses()[first] == "done")
        lab.git("worktree", "add", "-q", str(lab.folder / "look"), "signoff/work")
        for id in others:
            let(lab, "audit", id)
            until(lambda id=id: any(word in stages(lab)[id] for word in ("merge queue", "shipping waits")))
        before()
        lab.git("worktree", "remove", str(lab.folder / "look"))
        meanwhile()
        output = "".join(run.communicate())
    assert run.returncode == code, output


def batches(lab):
    """The tasks that reached the branch, by each of its moves."""
    tips = lab.git("reflog", "--format=%H", "signoff/work").split()[::-1]
    subjects = (lab.git("log", "--reverse", "--format=%s", f"{a}..{b}") for a, b in itertools.pairwise(tips))
    return ["".join(row.partition(":")[0] for row in rows.splitlines()) for rows in subjects]


@pytest.mark.parametrize("bubblewrap", [True, False])
def test_tasks_run_at_once_and_others_ship_during_a_call(lab, bubblewrap):
    lab.script(executor=[gated(lab, TOUCH, "work")])
    lab.configure(sandbox={"bubblewrap": bubblewrap})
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


def test_without_a_sandbox_a_commit_slipped_under_other_jobs_is_detected(lab):
    git = f"git --git-dir={lab.root}/.git"
    slip = f"{git} branch -f signoff/work $({git} commit-tree -m x -p signoff/work signoff/work^{{tree}})"
    slipping = {"run": f"HOME={lab.home}; {slip}; {TOUCH['run']}"}
    lab.script({"executor:a": [gated(lab, slipping, "work")]}, executor=[TOUCH])
    lab.configure(sandbox={"bubblewrap": False})
    lab.simple("a")
    with running(lab, 2) as run:
        at(lab, "work", "a")
        lab.simple("b")
        until(lambda: lab.statuses()["b"] == "done")
        let(lab, "work", "a")
        assert "the branch signoff/work changed while the executor ran" in run.communicate()[0]
    assert (run.returncode, lab.statuses()["a"]) == (1, "todo")


def test_a_batch_is_proved_on_top_and_ships_at_once(lab):
    # Only the tree with a, c and no d is bad, and the branch never points at it.
    hold = f"until [ ! -e d.txt -o ! -e e.txt ] || ls {lab.shared} | grep -q dropped; do sleep 0.05; done"
    lab.configure(checks={"suite": f"{hold}; test ! -e a.txt -o ! -e c.txt -o -e d.txt"})
    lab.simple("a", "b", "c", "d", "e")

    def drop_one_while_they_are_proved():
        until(lambda: any("4 changes together" in text for text in lab.events("branch")))
        lab("task", "drop", "e")
        (lab.shared / "dropped").touch()

    queue_up(lab, *"abcde", meanwhile=drop_one_while_they_are_proved)
    assert batches(lab) == ["a", "bcd"]
    assert sorted(calls(lab, "auditor")) == list("abcde")
    verdicts = lab("verify")
    assert "4 of 4 commits verified" in verdicts
    assert "suite worse here, but no worse at" in verdicts
    assert "2 of 2 commits verified" in lab("verify", "--since", "signoff/work~2")
    lab.git("branch", "cut", "signoff/work~1")
    assert "2 of 3 commits verified" in lab("verify", "cut", code=1)


@pytest.mark.parametrize("guard", ["suite", "a task in the batch", "a shipped task"])
def test_changes_that_pass_alone_and_fail_together_are_split(lab, guard):
    victim = "a" if guard == "a shipped task" else "b"
    both = f"test ! -e {victim}.txt -o ! -e trap"
    lab.configure(checks={"suite": both if guard == "suite" else "true"})
    for id in "abcd":
        guarded = " && [ -z $(ls | grep ^tra) ]" if id == victim and guard != "suite" else ""
        lab("task", "add", id, "--id", id, "--check", f"grep -q done {id}.txt{guarded}")
    mended = {"run": "rm trap"}
    queue_up(lab, *"abcd", executors={"executor:d": [TOUCH | {"write": {"trap": ""}}, mended]})
    assert batches(lab) == ["a", "b", "c", "d"]
    assert "trap" not in lab.git("log", "--format=", "--name-only", "signoff/work")
    assert sorted(calls(lab, "executor")) == list("abcdd")
    assert "the two fail together" in lab.prompts("executor")[-1]


def never_shipped(lab, path):
    return path not in lab.git("log", "--format=", "--name-only", "signoff/work")


TRAP = [TOUCH | {"write": {"trap": ""}}, {"run": "rm trap"}]


@pytest.mark.parametrize("check", ["sh check.sh", pytest.param("make check", marks=pytest.mark.slow)])
def test_a_change_to_what_judges_another_is_not_batched_with_it(lab, check):
    lab.tool("make", "sh check.sh")
    lab.configure(checks={"suite": "true"})
    lab.commit({"check.sh": "grep -q done b.txt && test ! -e trap\n", "Makefile": "check:\n\tsh check.sh\n"})
    lab.simple("a")
    lab("task", "add", "b", "--id", "b", "--check", check)
    lab.simple("c")
    bend = TOUCH | {"write": {"trap": "", "check.sh": "grep -q done b.txt\n"}}
    mend = {"run": "git checkout -q HEAD~ . && rm -f trap; echo done > c.txt"}
    queue_up(lab, *"abc", executors={"executor:c": [bend, mend]})
    assert never_shipped(lab, "trap")


def test_what_one_task_may_change_is_not_freed_for_the_others(lab):
    lab("task", "add", "a", "--id", "a", "--check", "grep -q done a.txt && [ -z $(ls | grep ^tra) ]")
    lab.simple("b", options=["--may-change", "a"])
    lab.simple("c")
    queue_up(lab, *"abc", executors={"executor:c": TRAP})
    assert never_shipped(lab, "trap")


@pytest.mark.slow
def test_a_suite_that_one_change_mends_guards_against_the_next(lab):
    lab.configure(checks={"suite": "test -e b.txt -a ! -e trap", "failing_suite": True})
    lab.simple("a", "b", "c")
    queue_up(lab, *"abc", executors={"executor:c": TRAP})
    assert never_shipped(lab, "trap")


@pytest.mark.slow
def test_a_lane_that_rises_in_the_merge_queue_is_kept(lab):
    lab.commit({"notes.txt": "".join(f"line {number}\n" for number in range(20)), "vault/keep": ""})
    lab.configure(lanes={"human": ["vault/**"]})
    lab.simple("a", "b", "c")

    def move_the_file_and_raise_a_lane():
        look = lab.folder / "look"
        lab.git("mv", "notes.txt", "vault", cwd=look)
        lab.git("commit", "-qm", "Move", cwd=look)
        lab("task", "edit", "c", "--lane", "human")

    edit = [{"run": f"{TOUCH['run']}; echo more >> notes.txt"}, {}]
    queue_up(lab, *"abc", executors={"executor:b": edit}, before=move_the_file_and_raise_a_lane, code=4)
    assert lab.statuses() == {"a": "done", "b": "waiting", "c": "waiting"}


@pytest.mark.slow
def test_a_change_that_is_no_longer_red_does_not_say_so(lab):
    lab.commit({name: text for name, text in CALC.items() if name != "test_add.py"})
    lab.configure(checks={"suite": "true"})
    lab("task", "add", "a", "--id", "a", "--check", "grep -q 'a + b' calc.py")
    lab("task", "add", "b", "--id", "b", "--check", CHECK)
    tested = {"write": FIX["write"] | {"test_add.py": CALC["test_add.py"]}}
    queue_up(lab, "a", "b", executors={"executor:a": [FIX], "executor:b": [tested]})
    assert sum("red without the change: 0 of 1" in text for text in lab.events("finding")) == 1
    assert "2 of 2 commits verified" in lab("verify")


@pytest.mark.parametrize("first", ["old", "new"])
def test_a_task_that_is_already_done_holds_on_the_branch_as_it_ends(lab, first):
    turns = {"executor:new": TRAP, "executor:old": [{"run": "rm trap"}]}
    lab.script(turns, auditor=[gated(lab, cite("README.md", 1, "x"), "audit")])
    lab.commit({"README.md": "x\n"})
    lab("task", "add", "old", "--id", "old", "--check", "test ! -e trap")
    lab.simple("new")
    with running(lab, 2) as run:
        at(lab, "audit", "old", "new")
        let(lab, "audit", first)
        until(lambda: lab.statuses()[first].endswith("done"))
        let(lab, "audit", "old", "new")
        output = "".join(run.communicate())
    assert run.returncode == 0, output
    assert "trap" not in lab.git("ls-tree", "signoff/work")


def test_a_conflict_goes_back_to_an_executor_and_is_no_stall(lab):
    lab.configure(limits={"stalls": 2})
    lab.simple("a", "b", "c")
    append = [{"run": f'{TOUCH["run"]}; echo "by $SIGNOFF_TASK" >> README.md'}]
    executors = {f"executor:{id}": append for id in "ab"} | {"executor:c": [*append, {}, *append]}
    queue_up(lab, *"abc", executors=executors)
    assert sorted(lab.git("show", "signoff/work:README.md").splitlines()[1:]) == ["by a", "by b", "by c"]
    # Having met in one file, b and c now take turns.
    assert sorted(calls(lab, "executor")) == list("abbccc")
    assert (calls(lab, "manager"), lab.events("stall")) == (["c"], [])
    brief = lab.prompts("executor")[3]
    assert "conflicts in README.md" in brief
    assert "+by " in brief


def test_overlapping_scopes_and_serial_checks_take_turns(lab):
    lab.script(executor=[gated(lab, TOUCH, "work")])
    lab.configure(checks={"serial": True}, sandbox={"bubblewrap": False})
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


@pytest.mark.parametrize("renewed", [True, False])
def test_a_refused_call_waits_for_the_login_that_another_has(lab, renewed):
    turns = rotating(lab, lab.home)
    if not renewed:
        turns["executor:a"] = [{"run": turns["executor:a"][0]["run"].replace("second", "first")}]
    lab.script(turns, events=True)
    lab.simple("a", "b")
    with running(lab, 2) as run:
        until(lambda: (lab.shared / "b").exists() and "renew its login" in stages(lab).get("b", ""))
        (lab.shared / "go").touch()
        assert run.wait() == (0 if renewed else 1)
    assert sorted(calls(lab, "executor")) == (["a", "b", "b"] if renewed else ["a", "b"])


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
@pytest.mark.parametrize("bubblewrap", [True, False])
def test_kills_among_jobs_lose_nothing_and_repeat_nothing(lab, bubblewrap):
    lab.configure(sandbox={"bubblewrap": bubblewrap})
    kill_jobs(lab, tasks=8, kills=7, seed=3)
    assert "8 of 8 commits verified" in lab("verify")


def board(*tasks, busy=(), deciding=False, footprints=None, **facts):
    cards = [Task(id=id, title=id, status="todo", after=after) for id, *after in map(str.split, tasks)]
    jobs = Jobs(frozenset(busy), deciding, lambda task: (footprints or {}).get(task.id, Footprint()))
    return Snapshot(tasks=cards, jobs=jobs, **facts)


def started(snapshot):
    action = next_action(snapshot)
    return action.task.id if isinstance(action, Work) else action


def test_what_may_start_beside_other_jobs():
    assert started(board("wide", "x wide", "y wide", "deep", "d2 deep", "d3 d2")) == "deep"
    assert started(board("a", "b a", busy=["a"])) == Wait()
    assert started(board("a", busy=[BOARD])) == Wait()
    assert started(board("a", "b", busy=["a"], unread=True)) == Manage()
    assert started(board("a", "b", "c", busy=["a"], deciding=True, advice={"b": "manager"})) == "c"
    twice = {"b": Footprint.of([], [["x"], ["y"]])}
    assert started(board("a", "b", "c", busy=["a"], footprints=twice)) == Wait()
    assert started(board("a", "b", busy=["b"], footprints=twice)) == Wait()


def test_a_phase_waits_for_the_one_before_and_a_stop_for_the_tasks_at_hand():
    both = board("a", "b", busy=["a"])
    phased = [both.tasks[0], both.tasks[1]._with(phase=2)]
    assert started(replace(both, tasks=phased)) == Wait()
    assert started(replace(board(), tasks=[phased[0]._with(status="blocked"), phased[1]])) == "b"
    chain = board("a", "b", "c b")
    assert started(replace(chain, jobs=replace(chain.jobs, urgent=frozenset("a")))) == "a"


@pytest.mark.parametrize(
    ("pair", "expected"),
    {
        **dict.fromkeys(["src/** src/a.py", "src src/a/*.py", "*.py src/**", "a.py src/a.py", "** x"], True),
        **dict.fromkeys(["src/*.py src/a*", "docs/ *.md", "src/**/a.py src/b/**", "lib.d lib.d/x"], True),
        **dict.fromkeys(["a.py b.py", "src docs", "src/a/** src/b/**", "*.py *.md", "*.py a.txt"], False),
        **dict.fromkeys(["src/a_*.py src/b_*.py", "src/** README.md", "/a.py b/a.py"], False),
    }.items(),
)
def test_scopes_that_overlap(pair, expected):
    one, other = pair.split()
    assert overlap(one, other) == overlap(other, one) == expected


FOLDERS = st.lists(st.sampled_from(["a", "b", "*", "**"]), max_size=2)
ANCHORED = st.builds(
    lambda folders, last: "/" + "/".join([*folders, last]),
    FOLDERS,
    st.sampled_from(["a", "**", "*", "*.py", "x.py", "x*", "a/"]),
)
PATHS = [
    f"{folder}{name}" for folder in ("", "a/", "b/", "a/b/", "b/a/") for name in ("x.py", "y.py", "x.md")
]


@given(ANCHORED, ANCHORED)
def test_anchored_scopes_that_share_a_file_always_overlap(one, other):
    if any(matches([one], path) and matches([other], path) for path in PATHS):
        assert overlap(one, other)
