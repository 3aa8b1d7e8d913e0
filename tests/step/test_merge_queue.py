"""Changes that passed on an older tip: batches, splits and conflicts."""

import itertools

import pytest

from tests.kit import APPROVE, CALC, CHECK, FIX, TOUCH, cite, until
from tests.step.jobs_kit import at, calls, gated, let, running, stages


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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("guard", ["suite", "a task in the batch", "a shipped task"])
def test_changes_that_pass_alone_and_fail_together_are_split(lab, guard):
    victim = "a" if guard == "a shipped task" else "b"
    both = f"test ! -e {victim}.txt -o ! -e trap"
    lab.configure(checks={"suite": both if guard == "suite" else "true"})
    for id in "abcd":
        guarded = " && [ -z $(ls | grep ^tra) ]" if id == victim and guard != "suite" else ""
        lab("task", "add", id, "--id", id, "--check", f"grep -q done {id}.txt{guarded}")
    fixed = {"run": "rm trap"}
    queue_up(lab, *"abcd", executors={"executor:d": [TOUCH | {"write": {"trap": ""}}, fixed]})
    assert batches(lab) == ["a", "b", "c", "d"]
    assert "trap" not in lab.git("log", "--format=", "--name-only", "signoff/work")
    assert sorted(calls(lab, "executor")) == list("abcdd")
    assert "the two fail together" in lab.prompts("executor")[-1]


def never_shipped(lab, path):
    return path not in lab.git("log", "--format=", "--name-only", "signoff/work")


TRAP = [TOUCH | {"write": {"trap": ""}}, {"run": "rm trap"}]


@pytest.mark.slow
@pytest.mark.parametrize("check", ["sh check.sh", pytest.param("make check", marks=pytest.mark.slow)])
def test_a_change_to_what_judges_another_is_not_batched_with_it(lab, check):
    lab.tool("make", "sh check.sh")
    lab.configure(checks={"suite": "true"})
    lab.commit({"check.sh": "grep -q done b.txt && test ! -e trap\n", "Makefile": "check:\n\tsh check.sh\n"})
    lab.simple("a")
    lab("task", "add", "b", "--id", "b", "--check", check)
    lab.simple("c")
    bend = TOUCH | {"write": {"trap": "", "check.sh": "grep -q done b.txt\n"}}
    fix = {"run": "git checkout -q HEAD~ . && rm -f trap; echo done > c.txt"}
    queue_up(lab, *"abc", executors={"executor:c": [bend, fix]})
    assert never_shipped(lab, "trap")


@pytest.mark.slow
def test_what_one_task_may_change_is_not_freed_for_the_others(lab):
    lab("task", "add", "a", "--id", "a", "--check", "grep -q done a.txt && [ -z $(ls | grep ^tra) ]")
    lab.simple("b", options=["--may-change", "a"])
    lab.simple("c")
    queue_up(lab, *"abc", executors={"executor:c": TRAP})
    assert never_shipped(lab, "trap")


@pytest.mark.slow
def test_a_suite_that_one_change_fixes_guards_against_the_next(lab):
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
    assert sum("fails without the change: 0 of 1" in text for text in lab.events("finding")) == 1
    assert "2 of 2 commits verified" in lab("verify")


@pytest.mark.slow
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


@pytest.mark.slow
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
