"""A missing permission costs no work, and what the user wrote only the user loosens."""

import json
import re

import pytest

from signoff._core.contract import Contract, weakenings
from tests.agents.test_replies import amend
from tests.kit import APPROVE, CALC, CARRY_ON, CHECK, FIXED, TOUCH, act, cite
from tests.tasks.test_goals import SURVEY, add

SQUARES = {
    "calc.py": FIXED.replace("a * b", "a * b * b"),
    "test_mul.py": CALC["test_mul.py"].replace(", 6)", ", 18)"),
}
EDIT = {"write": SQUARES, "say": "Square the second factor"}
MUL = "python3 -m unittest test_mul"
JUDGED = cite("calc.py", 1, "def add")
OLD_AND_NEW = (
    "test_mul.py:8, in test_mul\n"
    "  old |         self.assertEqual(calc.mul(2, 3), 6)\n"
    "  new |         self.assertEqual(calc.mul(2, 3), 18)"
)


@pytest.fixture
def green(calc):
    calc.commit({"calc.py": FIXED})
    return calc


def offered(lab):
    """The amendment that the manager's last prompt spells out."""
    return json.loads(re.search(r'^\{"action": "amend".*$', lab.prompts("manager")[-1], re.M)[0])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["title", "list"])
def test_a_patch_that_changes_an_expectation_is_kept_and_ships_unattended(green, source):
    lab, task = green, "t1"
    if source == "title":
        lab("task", "add", "Square the second factor")
    else:
        lab.write({"../todo.md": "- [ ] Square the second factor\n"})
        (task,) = lab.json("task", "import", "../todo.md")["added"]
    lab.script(
        executor=[EDIT], auditor=[APPROVE, JUDGED], manager=[act(amend(task, may_change=["test_mul.py"]))]
    )
    status = lab.json("run")
    assert lab.roles() == ["examiner", "executor", "manager", "auditor", "auditor"]
    assert status["spent"]["rounds"] == 1
    assert offered(lab)["may_change"] == ["/test_mul.py"]
    assert all(
        OLD_AND_NEW in text for text in (*lab.prompts("manager"), *lab.prompts("auditor"), lab("report"))
    )
    assert "1 of 1 commit" in lab("verify")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Mul.test_mul", "Mul::test_mul", "test_mul"])
def test_one_test_can_be_freed_by_name_also_for_the_checks_that_run_it(green, name):
    green("task", "add", "Write a.txt", "--id", "a", "--check", "grep -q done a.txt", "--check", f"{MUL} -v")
    green("task", "add", "Square it", "--check", MUL, "--may-change", f"test_mul.py::{name}", "--after", "a")
    not_done = {"say": {"verdict": "fail"}}
    green.script({"executor:a": [TOUCH], "auditor:t2": [not_done, APPROVE]}, executor=[EDIT])
    green("run")
    assert len(green.shipped()) == 2 and "manager" not in green.roles()


@pytest.mark.slow
def test_a_test_that_may_break_by_name_frees_no_other(green):
    green.script(executor=[EDIT], auditor=[{"say": {"verdict": "fail"}}])
    green("task", "add", "Square it", "--check", MUL, "--may-change", "test_mul.py::Mul.test_m")
    green("run", "--rounds", "1", code=None)
    assert [finding["check"] for finding in green.refusals()] == ["old tests"]


@pytest.mark.slow
def test_all_that_a_patch_lacks_is_reported_at_once(green):
    lab = green
    first = add("a") | {"criteria": [{"text": "It is plain", "command": "grep -qx done a.txt"}]}
    second = add("b", after=["a"], scope=["calc.py", "b.txt"])
    grant = amend("b", scope=["calc.py", "b.txt", "a.txt"], may_change=["test_mul.py", "a"])
    turns = {
        "auditor:": [SURVEY, APPROVE],
        "manager:": [act(first, second)],
        "manager:b": [act(grant)],
        "executor:b": [{"write": SQUARES | {"a.txt": "gone\n", "b.txt": "done\n"}}],
    }
    lab.script(turns, executor=[TOUCH])
    lab("run", "Square it")
    assert [finding["check"] for finding in lab.refusals()] == ["scope", "old tests", "earlier"]
    assert (offered(lab)["may_change"], offered(lab)["scope"][-1]) == (["/test_mul.py", "a"], "/a.txt")
    assert "- a: `grep -qx done a.txt`" in lab.prompts("manager")[-1]
    assert lab.roles().count("executor") == 2
    assert "check c1 of the done task a\n  old | It is plain" in lab("report")


@pytest.mark.slow
def test_a_patch_with_a_real_fault_too_is_carried_on_once_permitted(green):
    lab = green
    turns = {
        "auditor:": [SURVEY, APPROVE],
        "manager:": [act(add("a", scope=["a.txt"]))],
        "manager:a": [act(amend("a", scope=["a.txt", "notes.txt"]))],
    }
    lab.script(turns, executor=[{"write": {"notes.txt": "KEPT"}}, TOUCH])
    lab("run", "Write a")
    assert lab.git("show", "signoff/work:notes.txt") == "KEPT"
    assert "outside the task's scope" not in lab.prompts("executor")[1]


@pytest.mark.slow
def test_a_widening_that_the_auditor_objects_to_goes_to_the_user(green):
    lab = green
    grant = act(amend("t1", may_change=["test_mul.py"]))
    lab.script(executor=[EDIT], auditor=[{"say": {"verdict": "fail", "notes": "Unasked"}}], manager=[grant])
    lab("task", "add", "Rename a variable")
    assert "the auditor says fail: Unasked" in lab("run", code=4)
    assert lab.shipped() == []


@pytest.mark.slow
@pytest.mark.parametrize("what", ["check", "scope", "imported check", "protected file"])
def test_what_the_user_wrote_may_break_by_the_user_and_approve_ships_the_kept_patch(green, what):
    lab, grant = green, amend("t1", may_change=["test_mul.py", "calc.py"])
    if what == "imported check":
        tasks = [{"id": "t1", "title": "Square", "criteria": [{"text": "It squares", "command": MUL}]}]
        lab.write({"../tasks.json": json.dumps({"signoff": 1, "tasks": tasks})})
        lab("task", "import", "../tasks.json")
    else:
        options = {"check": ("--check", MUL), "scope": ("--scope", "README.md")}.get(what, ())
        lab.configure(checks={"protect": ["calc.py"] if what == "protected file" else []})
        lab("task", "add", "Square", *options)
    not_done = [{"say": {"verdict": "fail"}}] if "check" in what else []
    lab.script(executor=[EDIT], auditor=[*not_done, JUDGED], manager=[act(grant)])
    lab("run", code=4)
    assert "new |         self.assertEqual(calc.mul(2, 3), 18)" in lab("show", "t1")
    assert "which only the user can grant" in lab.refusals()[0]["summary"]
    assert "The patch needs [" in lab("status")
    lab("approve", "t1")
    assert "a person must decide" not in lab("status")
    lab("run")
    assert (lab.roles().count("executor"), lab.shipped()) == (1, ["t1: Square"])


@pytest.mark.slow
def test_a_manager_cannot_free_the_users_finished_check_in_advance(lab):
    undo = {"run": "echo done > b.txt; echo gone > a.txt"}
    turns = {
        "auditor:": [SURVEY, APPROVE],
        "manager:": [act(add("b", may_change=["a"]))],
        "manager:b": [act(amend("b", may_change=["a"]))],
        "executor:b": [undo],
    }
    lab.script(turns, executor=[TOUCH])
    lab.simple("a")
    lab("run")
    assert "which only the user can grant" in lab("run", "Write b", code=4)
    lab("approve", "b")
    lab("run")
    assert lab.roles().count("executor") == 2


def test_a_part_of_the_users_task_cannot_be_given_a_wider_scope(lab):
    turns = {
        "manager:": [act({"action": "split", "task": "a", "into": [add("x")]})],
        "manager:x": [act(amend("x", scope=["*.txt"]))],
    }
    lab.script(turns, executor=[TOUCH])
    lab.simple("a", options=("--scope", "a.txt"))
    lab("tell", "Split it")
    assert "it loosens a check, a scope or a protected file of yours" in lab("run", code=4)


def test_a_corrected_check_judges_the_same_patch(lab):
    lab.script(executor=[TOUCH])
    lab("task", "add", "Write", "--id", "a", "--check", "grep -q dome a.txt")
    lab("run", "--rounds", "1", code=3)
    lab("task", "edit", "a", "--check", "grep -q done a.txt")
    lab("run", "--rounds", "1")
    assert lab.roles() == ["executor", "auditor"]


def test_a_title_only_task_that_tidies_a_test_ships_as_audited(green):
    lab = green
    tidy = {"calc.py": FIXED + "# Plain.\n", "test_mul.py": CALC["test_mul.py"].replace("2, 3", "3, 2")}
    lab.script(executor=[{"write": tidy}], auditor=[JUDGED])
    lab("task", "add", "Tidy")
    assert "1 only audited" in lab("run")
    assert lab.refusals() == []
    assert "the tests that it edits do not fail without the change" in lab.prompts("auditor")[0]


@pytest.mark.slow
def test_a_new_test_that_passes_either_way_needs_keep_green(green):
    lab = green
    work = {"calc.py": FIXED + "# Plain.\n", "test_more.py": CALC["test_mul.py"]}
    lab.script(
        executor=[{"write": work}], auditor=[APPROVE, JUDGED], manager=[act(amend("t1", keep_green=True))]
    )
    lab("task", "add", "Tidy")
    lab("run")
    assert offered(lab)["keep_green"] is True
    assert lab.roles() == ["examiner", "executor", "manager", "auditor", "auditor"]


@pytest.mark.slow
def test_a_green_test_file_as_the_check_goes_to_the_executor_whose_test_must_turn_it_red(green):
    lab, code = green, FIXED + "\n\ndef sub(a, b):\n    return a - b\n"
    test = CALC["test_add.py"] + "\n    def test_sub(self):\n        self.assertEqual(calc.sub(3, 2), 1)\n"
    not_done = {"say": {"verdict": "fail", "notes": "There is no sub."}}
    lab.script(
        executor=[{"write": {"calc.py": code}}, {"write": {"test_add.py": test}}], auditor=[not_done, APPROVE]
    )
    lab("task", "add", "Add sub", "--check", CHECK)
    assert "1 of 1 task proved" in lab("run")
    assert lab.roles() == ["auditor", "executor", "manager", "executor", "auditor"]
    assert [finding["check"] for finding in lab.refusals()] == ["red"]
    assert "There is no sub." in lab.prompts("executor")[0]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["signoff merge", "git merge", "squash"])
def test_a_finished_tasks_check_retires_once_it_is_merged(lab, how):
    lab.script({"executor:b": [{"run": "echo done > b.txt; rm a.txt"}]}, executor=[TOUCH])
    lab.simple("a")
    lab("run")
    if how == "signoff merge":
        lab("merge")
    else:
        lab.git("merge", "--squash" if how == "squash" else "--ff-only", "signoff/work")
        if how == "squash":
            lab.git("commit", "-qm", "Squashed")
    lab.simple("b")
    lab("run", "--rounds", "1")


@pytest.mark.slow
def test_a_permission_that_a_merge_has_made_needless_is_no_longer_waited_for(lab):
    turns = {"executor:b": [{"run": "echo done > b.txt; rm a.txt"}]}
    lab.script(turns, executor=[TOUCH], manager=[act(amend("b", may_change=["a"]))])
    lab.simple("a", "b")
    lab("run", code=4)
    assert "which the contract allows" not in lab("show", "b")
    lab("merge")
    lab("run")
    assert lab.roles().count("executor") == 2


@pytest.mark.slow
def test_only_the_merged_checks_retire(lab):
    lab.script({"executor:c": [{"run": "echo done > c.txt; rm a.txt b.txt"}]}, executor=[TOUCH])
    lab.simple("a", "b")
    lab("run")
    lab.git("merge", "--ff-only", "signoff/work^")
    lab.simple("c")
    lab("run", "--rounds", "1", code=3)
    assert [finding["criterion"] for finding in lab.refusals()] == ["b/c1"]


@pytest.mark.slow
def test_replacing_a_task_keeps_the_order_of_its_dependents(lab):
    turns = {
        "auditor:": [SURVEY, APPROVE],
        "manager:": [act(add("a"), add("b", after=["a"]))],
        "manager:a": [act({"action": "drop", "task": "a", "reason": "Replaced"}, add("new"))],
        "executor:a": [{"say": "Nothing"}],
    }
    lab.script(turns, executor=[TOUCH])
    lab("run", "Write them")
    assert lab.shipped() == ["new: Write new.txt", "b: Write b.txt"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "code"), [("It needs task b first", 0), ("There is no b.txt yet", 0), ("I have no key", 5)]
)
def test_a_task_that_was_blocked_for_a_prerequisite_goes_on_when_that_ships(lab, reason, code):
    lab.script({"executor:a": [{"say": {"blocked": reason}}, TOUCH]}, executor=[TOUCH], supervisor=[CARRY_ON])
    lab.simple("a", "b")
    lab("run", code=code)


@pytest.mark.slow
def test_the_supervisor_can_put_a_task_after_its_prerequisite(lab):
    turns = {"executor:a": [{"say": {"blocked": "Too early"}}, TOUCH]}
    lab.script(turns, executor=[TOUCH], supervisor=[act(amend("a", after=["b"]))])
    lab.simple("a", "b")
    lab("run")
    assert lab.shipped() == ["b: Write b.txt", "a: Write a.txt"]
    assert lab.roles().count("auditor") == 2


OBJECTS = {"say": {"verdict": "fail", "notes": "It asks for less"}}


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields", [{"criteria": ["Write it"]}, {"non_goals": ["The second half"]}], ids=["exam", "non-goal"]
)
def test_the_manager_cannot_ask_for_less_on_its_own_word(lab, fields):
    exam = {
        "criterion": "c1",
        "path": "test_it.sh",
        "content": "grep -q right t1.txt",
        "command": "sh test_it.sh",
    }
    lab.script(
        examiner=[{"say": {"tests": [exam]}}],
        executor=[TOUCH],
        manager=[act(amend("t1", **fields))],
        auditor=[OBJECTS],
    )
    lab("task", "add", "Write it")
    lab("run", code=4)
    assert lab.shipped() == []


def test_leaving_out_an_exception_widens_a_contract():
    old = Contract(title="t", may_change=("tests/**", "!tests/test_core.py"))
    assert weakenings(old, old._with(may_change=("tests/**",))) == ["lets more tests change"]


GUTTED = {"write": {"test_add.py": CALC["test_add.py"].replace(", 5)", ", -1)"), "x.txt": "done"}}


@pytest.mark.slow
@pytest.mark.parametrize("early", [[], ["test_add.py"], ["test_add.py::Add.test_add"]])
def test_another_task_cannot_be_allowed_to_rewrite_the_users_open_check(calc, early):
    turns = {
        "manager:": [act(add("x", may_change=early), amend("t1", after=["x"]))],
        "manager:x": [act(amend("x", may_change=["test_add.py"]))],
    }
    calc.script(turns, executor=[GUTTED])
    calc("task", "add", "Fix add", "--check", CHECK)
    calc("tell", "Go")
    assert "it loosens a check, a scope or a protected file of yours" in calc("run", code=4)
    assert calc.shipped() == []


def test_no_agent_loosens_the_hidden_check_of_an_imported_task(calc):
    criteria = [{"text": "It adds", "command": CHECK, "hidden": True}]
    calc.write(
        {
            "../tasks.json": json.dumps(
                {"signoff": 1, "tasks": [{"id": "t", "title": "T", "criteria": criteria}]}
            )
        }
    )
    calc("task", "import", "../tasks.json")
    calc.script(executor=[GUTTED], manager=[act(amend("t", may_change=["test_add.py"])), CARRY_ON])
    calc("run", "--rounds", "2", code=3)
    assert calc.shipped() == []


def test_grants_that_miss_the_point_use_up_the_rounds(lab):
    turns = {"auditor:": [SURVEY], "manager:": [act(add("a", scope=["b.txt"]))]}
    wrong = [act(amend("a", scope=[f"{number}.txt"])) for number in range(9)]
    lab.script(turns, executor=[TOUCH], manager=wrong)
    lab("run", "Write a", "--rounds", "2", code=3)
    assert lab.roles().count("manager") == 2


@pytest.mark.slow
def test_an_amendment_of_a_task_that_is_over_its_budget_goes_to_the_user(lab):
    lab.script(
        {"auditor:": [SURVEY]},
        manager=[act(add("a", scope=["a.txt"])), act(amend("a", scope=["*.txt"]))],
        executor=[{"run": "sleep 1"}],
    )
    lab.configure(limits={"task_seconds": 0.5})
    lab("run", "Write a", code=3)
    lab("tell", "Any file will do")
    assert "task_seconds" in lab("run", code=4)


def test_a_patch_that_had_passed_is_judged_again_under_a_new_contract(lab):
    lab.script(executor=[TOUCH])
    lab.simple("a", options=("--lane", "human"))
    lab("run", code=4)
    lab("task", "edit", "a", "--problem", "Said in full", "--lane", "auto")
    lab("run")
    assert lab.roles() == ["executor", "auditor", "auditor"]


@pytest.mark.slow
def test_a_blocked_task_is_woken_once_for_each_prerequisite(lab):
    turns = {"executor:a": [{"say": {"blocked": "It needs task b"}}], "auditor:a": [OBJECTS]}
    lab.script(turns, executor=[{"run": "echo done > a.txt; echo done > b.txt"}])
    lab.simple("a", "b")
    lab("run", "--rounds", "12", code=5)


def test_a_wrong_test_of_the_examiners_leaves_the_patch_with_the_amendment(lab):
    exam = {"criterion": "c1", "path": "test_it.sh", "content": "false", "command": "sh test_it.sh"}
    turns = {"examiner": [{"say": {"tests": [exam]}}], "manager": [act(amend("t1", criteria=["Write it"]))]}
    lab.script(turns, executor=[TOUCH], auditor=[APPROVE, cite("t1.txt", 1, "done")])
    lab("task", "add", "Write it")
    lab("run")
    assert (lab.roles().count("executor"), lab.git("diff", "--name-only", "main", "signoff/work")) == (
        1,
        "t1.txt",
    )
