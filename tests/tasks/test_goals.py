"""From a free-text goal to tasks, and back to the intent."""

import sqlite3

import pytest

from tests.kit import APPROVE, CARRY_ON, TOUCH, act, cite, held, until

SURVEY = {"say": {"notes": "SURVEY-NOTES"}}


def add(id, **fields):
    criteria = [{"text": f"{id}.txt says done", "command": f"grep -q done {id}.txt"}]
    return {"action": "add", "id": id, "title": f"Write {id}.txt", "criteria": criteria, **fields}


def lost(text):
    return {"say": {"verdict": "fail", "requirements": [{"text": text, "verdict": "fail"}]}}


@pytest.mark.slow
def test_the_demo_catches_a_false_claim_and_ends_done(bare):
    account = bare("demo", str(bare.root))
    assert "SCRIPTED" in account
    story = [
        'the executor says: "Fixed the parser. All tests pass."',
        "not accepted: check c1 fails: 2 of 3 tests passed",
        "attempt 2",
        "check c1 fails without the change",
        "audit passed",
        "done, proved",
    ]
    assert sorted(story, key=account.index) == story
    assert "red gate" not in account
    assert "fail: criteria c1: check c1 fails" in bare("log")
    assert "2 of 2 tasks proved" in account
    assert "2 of 2 commits verified" in bare("verify")
    assert "knows only the demo's goal" in bare("run", "Add JSON export", code=4)


@pytest.mark.slow
def test_a_goal_is_surveyed_planned_built_and_audited_once(lab):
    listing = {"run": f"ls -A > {lab.shared}/desk"}
    plan = act(add("b", after=["a"]), add("a")) | listing
    lab.script({"auditor:": [SURVEY, APPROVE]}, manager=[plan], executor=[TOUCH])
    lab("run", "Write  a, then b")
    assert lab.roles() == ["auditor", "manager", *["executor", "auditor"] * 2, "auditor"]
    assert lab.shipped() == ["a: Write a.txt", "b: Write b.txt"]
    assert (lab.shared / "desk").read_text() == ""
    assert "SURVEY-NOTES" in lab.prompts("manager")[0]
    assert all("Write  a, then b" in prompt for prompt in lab.prompts("auditor"))
    lab("run", "Write  a, then b")
    assert len(lab.roles()) == 7
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        lab.sql("UPDATE goals SET intent = 'less'")


def test_a_goal_file_from_windows_is_the_same_goal(lab):
    lab.script({"auditor:": [SURVEY, APPROVE]}, manager=[act(add("a"))], executor=[TOUCH])
    lab.write({"goal.txt": "\ufeffNapiš a.\r\nHned.\r\n"})
    lab("run", "--from", "goal.txt")
    assert lab.sql("SELECT intent FROM goals") == [("Napiš a.\nHned.\n",)]
    (lab.root / "goal.txt").write_text("Napiš", encoding="utf-16")
    assert "save it as UTF-8" in lab("run", "--from", "goal.txt", code=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("actions", "complaint"),
    [
        ([add("a", after=["b"]), add("b", after=["a"])], "dependency cycle: a -> b -> a"),
        ([add("x"), add("y", after=["ghost"])], "y cannot come after ghost, which does not exist"),
        ([{"action": "done", "task": "a"}], "does not match any of the expected tags"),
    ],
)
def test_a_bad_plan_is_asked_for_again_and_leaves_nothing(lab, actions, complaint):
    lab.script({"auditor:": [SURVEY, APPROVE]}, manager=[act(*actions), act(add("a"))], executor=[TOUCH])
    lab("run", "Write a")
    assert complaint in lab.prompts("manager")[1]
    assert lab.statuses() == {"a": "done"}


@pytest.mark.slow
def test_a_manager_that_never_makes_sense_stops_the_run_and_is_asked_again_next_time(lab):
    lab.script(
        {"auditor:": [SURVEY, APPROVE]}, manager=[{"say": "Hm."}] * 3 + [act(add("a"))], executor=[TOUCH]
    )
    assert "no usable reply in 3 tries" in lab("run", "Write a", code=1)
    lab("run", "Write a")
    assert lab.statuses() == {"a": "done"}


def test_the_manager_cannot_finish_by_dropping_tasks(lab):
    drop = act({"action": "drop", "task": "a", "reason": "Too hard"})
    turns = {"auditor:": [SURVEY, {"say": {"verdict": "fail", "notes": "a is missing"}}], "manager:a": [drop]}
    lab.script(turns, manager=[act(add("a")), CARRY_ON])
    assert "a is missing" in lab("run", "Write a", code=5)
    assert lab.statuses() == {"a": "dropped"}


def test_the_manager_cannot_drop_the_users_own_task(lab):
    lab.script(manager=[act({"action": "drop", "task": "a", "reason": "Too hard"})])
    lab.simple("a")
    lab("run", "--rounds", "2", code=3)
    assert lab.statuses() == {"a": "todo"}
    assert "only the user can drop it" in lab.prompts("manager")[1]


def test_a_goal_with_no_work_needs_evidence_to_be_done(lab):
    lab.script(auditor=[SURVEY, APPROVE])
    assert "a pass needs evidence" in lab("run", "Write a", code=1)


@pytest.mark.slow
def test_an_item_lost_by_the_end_of_a_phase_becomes_a_task(lab):
    turns = {
        "auditor:": [SURVEY, lost("The README names the licence"), APPROVE],
        "executor:t3": [{"write": {"README.md": "MIT\n"}}],
        "auditor:t3": [cite("README.md", 1, "MIT")],
    }
    lab.script(turns, manager=[act(add("a"), add("b", phase=2))], executor=[TOUCH])
    lab("run", "Write a and b, and name the licence")
    assert lab.shipped() == ["a: Write a.txt", "t3: The README names the licence", "b: Write b.txt"]
    assert sum("at the end of phase 1" in prompt for prompt in lab.prompts("auditor")) == 2


@pytest.mark.slow
def test_a_split_task_keeps_its_criteria(lab):
    parts = [add("x"), add("y", after=["x"])]
    lab.script(
        {
            "executor:a": [{"say": "Too much"}, TOUCH],
            "manager:a": [act({"action": "split", "task": "a", "into": parts})],
        },
        executor=[TOUCH],
    )
    lab.simple("a", options=("--lane", "auto"))
    lab("run")
    assert lab.shipped() == ["x: Write x.txt", "y: Write y.txt", "a: Write a.txt"]


@pytest.mark.slow
def test_the_managers_question_waits_for_an_answer_that_joins_the_intent(lab):
    ask = act({"action": "ask", "question": "Which letter?"})
    lab.script({"auditor:": [SURVEY, APPROVE]}, manager=[ask, act(add("a"))], executor=[TOUCH])
    assert 'signoff answer ask-1 "..."' in lab("run", "Write a letter", code=4)
    lab("run", code=4)
    lab("answer", "ask-1", "The first one")
    lab("run")
    assert "The first one" in lab.prompts("manager")[1]
    assert "The first one" in lab.prompts("auditor")[-1]


def test_the_manager_cannot_free_protected_files(lab):
    lab.commit({"golden.txt": "right"})
    plan = act(add("a", may_change=["*"]))
    lab.script(
        {"auditor:": [SURVEY], "manager:": [plan]}, executor=[TOUCH | {"write": {"golden.txt": "wrong"}}]
    )
    lab.configure(checks={"protect": ["golden.txt"]})
    lab("run", "Write a", "--rounds", "1", code=3)
    assert [finding["check"] for finding in lab.refusals()] == ["scope"]


@pytest.mark.slow
def test_what_the_user_says_during_the_last_audit_is_audited_too(lab):
    turns = {"auditor:": [SURVEY, held(lab, APPROVE)], "manager:": [act(add("a")), CARRY_ON]}
    lab.script(turns, executor=[TOUCH])
    with lab.start("run", "Write a") as run:
        until((lab.shared / "held").exists)
        lab("tell", "And be polite")
        (lab.shared / "go").touch()
        assert run.wait() == 0
    assert "And be polite" in lab.prompts("auditor")[-1]


@pytest.mark.slow
def test_an_unsure_phase_audit_does_not_end_the_goal(lab):
    turns = {"auditor:": [SURVEY, {"say": {"verdict": "unsure"}}, APPROVE]}
    lab.script(turns, manager=[act(add("a"), add("b", phase=2)), CARRY_ON], executor=[TOUCH])
    assert lab.json("run", "Write a and b")["goals"][0]["status"] == "done"


def test_a_split_task_without_a_command_can_be_already_done(lab):
    turns = {
        "manager:t1": [act({"action": "split", "task": "t1", "into": [add("x")]})],
        "executor:t1": [{"say": "Too much"}],
        "auditor:t1": [cite("x.txt", 1, "done")],
    }
    lab.script(turns, executor=[TOUCH])
    lab("task", "add", "Write something")
    lab("run")
    assert lab.statuses() == {"t1": "already_done", "x": "done"}


def test_a_goal_can_be_given_up(lab):
    lab.script({"auditor:": [SURVEY], "manager:": [act(add("a"))]})
    lab("run", "Write a", "--rounds", "1", code=3)
    lab("goal", "drop", "1")
    assert "Goal 1, dropped" in lab("run")
    assert lab.statuses() == {"a": "dropped"}
