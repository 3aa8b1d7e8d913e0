"""From a dictation to contracts. Every agent is scripted."""

import os
import pty
import signal
import unicodedata
from pathlib import Path

import pytest

import signoff
from signoff._core.contract import Contract, Criterion, with_numbered_criteria
from signoff._core.records import Goal, Task
from signoff._plan.records import Plan, Requirement, Retraction, completeness_problems, quote_problems
from signoff._taskfiles.entries import TaskEntry
from signoff._tasks.editing import build_contract
from signoff._tasks.schedule import AuditGoal, Snapshot, claimable, next_submission, ready
from tests.kit import APPROVE, TOUCH, held, until
from tests.plan.dictation import (
    CHECKED,
    CZECH,
    ENGLISH,
    SALES,
    TOTAL,
    blueprint,
    interview,
    reading,
    say,
    task,
    turns,
)


def dictate(lab, talk, **script):
    lab.script(turns(talk) | {"auditor": [CHECKED, APPROVE], "executor": [TOUCH]} | script)
    (lab.folder / "talk.txt").write_text(talk.transcript(), encoding="utf-8")
    (lab.folder / "sales.csv").write_text(SALES)
    return "--attach", "../sales.csv"


@pytest.mark.slow
def test_czech_dictation_is_killed_interviewed_edited_and_run_phase_by_phase(lab):
    attach, before = dictate(lab, CZECH, auditor=[held(lab, CHECKED), APPROVE]), lab.checkout_state()
    with lab.start("plan", "--from", "../talk.txt", *attach, start_new_session=True) as killed:
        until((lab.shared / "held").exists)
        os.killpg(killed.pid, signal.SIGKILL)
    (lab.shared / "go").touch()
    asked = lab.json("plan", code=4)
    assert lab.roles() == ["planner", "auditor", "planner"], "nothing is paid for twice"
    assert [a["verdict"] for a in asked["plan"]["assumptions"]] == ["refuted", "confirmed", "unknown"]
    assert [q["text"] for q in asked["questions"]] == [CZECH.question, "Daily?", "Colour?"]
    assert "not on the board yet" in lab("run", code=2)

    keyboard, terminal = pty.openpty()
    os.write(keyboard, "částka\n\x04".encode())
    with lab.start("plan", stdin=terminal, stdout=terminal) as left_midway:
        assert left_midway.wait(120) == 4
    os.close(keyboard), os.close(terminal)
    questions = Path(asked["file"])
    assert "Q1" not in questions.read_text()
    answered = questions.read_text().replace("- Answer:", "- answer: jednou týdně", 1)
    questions.write_bytes(b"\xef\xbb\xbf" + answered.replace("\n", "\r\n").encode())
    assert "Assumed: Colour? None" in lab("plan", "--yes")
    assert lab.roles() == ["planner", "auditor", "planner", "planner", "critic", "planner"]
    assert all(words in lab.prompts("planner")[-1] for words in ("částka", "jednou týdně", "sales.csv:1"))

    file = questions.with_name("plan.md")
    plan = file.read_text()
    file.write_text(plan.replace("R3, G1", "R3"))
    assert "G1 (There are no sales yet) maps to no criterion" in lab("plan", code=2)
    (lab.folder / "green.md").write_text(plan.replace("grep -q done rows.txt", "test -f app.py"))
    assert "rows has no check that is red today" in lab("plan", "--from", "../green.md", code=2)
    file.write_text(plan.replace("Build rows", "Count the rows").replace("crowns", "euros"))
    lab("plan")

    assert lab.json("run")["goals"][0]["intent"] == CZECH.transcript()
    assert lab.shipped() == ["total: Build total", "rows: Count the rows"]
    assert lab.events("goal")[1:] == ["goal 1: the branch holds after phase 1", "goal 1: the branch meets it"]
    assert "whole euros" in lab.prompts("executor")[0]
    assert "No answer, so the plan assumes: None" in lab.prompts("auditor")[-1]
    assert lab.checkout_state() == before


@pytest.mark.slow
def test_english_dictation_is_refused_until_the_planner_is_faithful(lab):
    invented = reading(ENGLISH, "it must run on the blockchain")
    mute = say(questions=[])
    omits = blueprint(task("total"))
    green = blueprint(TOTAL | {"criteria": [{"text": "x", "command": "true", "covers": ["R1"]}]})
    planner = [
        *[invented] * 3,
        reading(ENGLISH),
        mute,
        interview(ENGLISH),
        green,
        omits,
        omits,
        blueprint(TOTAL),
    ]
    attach = dictate(lab, ENGLISH, planner=planner, critic=[{"say": "junk"}])
    with (lab.folder / "talk.txt").open() as stdin:
        said = lab("plan", "--yes", *attach, stdin=stdin, code=1)
    assert "refused" in said
    assert "R3 (it must run on the blockchain): its quote is not in the intent" in said
    refused = lab.json("plan", "--yes", code=1)
    assert "R1 (I WANT IT TO ADD UP WHAT WE SOLD) maps to no criterion" in refused["reason"]
    assert f"A1 ({ENGLISH.premise}) is refuted, and has no question" in lab.events("void")[3]
    assert "total has no check that is red today" in lab.events("void")[4]
    assert lab.statuses() == {}
    assert "no critic has reviewed this plan" in lab("plan", "--from", "../talk.txt")
    lab("run")
    assert lab.shipped() == ["total: Build total"]


@pytest.mark.parametrize(
    ("quote", "problem"),
    [
        (unicodedata.normalize("NFD", f"„{CZECH.wish.capitalize()}.“"), ""),
        (CZECH.retraction, ""),
        (CZECH.wish.replace("č", "c"), "not in the intent"),
        ("prostě", "too short"),
        (CZECH.withdrawn[2:], "took back"),
    ],
)
def test_quotes(quote, problem):
    plan = Plan(
        requirements=(Requirement(id="R1", text="x", quote=quote),),
        retractions=(Retraction(text=CZECH.withdrawn, by=CZECH.retraction),),
    )
    found = " ".join(quote_problems(plan, CZECH.transcript(600)))
    assert problem in found
    assert bool(found) == bool(problem)


def test_the_graph_is_checked():
    def card(id, *after, **more):
        return TaskEntry(id=id, contract=Contract(title=id), after=after, **more)

    tasks = (card("a", "b"), card("b", "a"), card("c", "d", "e", covers={"c1": ("R9",)}), card("d", phase=2))
    assert list(completeness_problems(Plan(tasks=tasks))) == [
        "R9 is said to be covered, but is no requirement or gap",
        "c comes after d, which is in a later phase",
        "c comes after e, which is not in the plan",
        "dependency cycle: a -> b -> a",
    ]


@pytest.mark.parametrize(("planned", "ids"), [(True, []), (False, ["b"])])
def test_a_planned_phase_waits_for_a_blocked_one(planned, ids):
    tasks = [
        Task(id="a", title="a", status="blocked", goal=1),
        Task(id="b", title="b", status="todo", goal=1, phase=2),
    ]
    board = Snapshot(tasks=tasks, goals=[Goal(id=1, intent="x", status="open", planned=planned)])
    assert [task.id for task in ready(board)] == ids


def test_nothing_of_a_phase_is_claimed_before_the_audit_of_the_last():
    tasks = [Task(id="b", title="b", status="todo", goal=1, phase=2)]
    goal = Goal(id=1, intent="x", status="open", planned=True)
    board = Snapshot(tasks=tasks, goals=[goal])
    assert (claimable(board), next_submission(board)) == ([], AuditGoal(goal, 1, final=False))
    assert claimable(Snapshot(tasks=tasks, goals=[goal._with(audited_phase=1)])) == tasks


@pytest.mark.slow
def test_a_plan_that_was_put_aside_goes_on_and_one_call_starts_it(lab, monkeypatch):
    read = say(language="English", requirements=[{"text": "Add up", "quote": ENGLISH.wish}])
    lab.script(planner=[read, say(questions=[{"text": "Colour?", "suggestion": "None"}])])
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in lab.env.items():
        monkeypatch.setenv(name, value)
    words = ENGLISH.transcript(300)
    asked = lab.json("plan", words, code=4)
    lab.script(planner=[{"say": "junk"}])
    assert "plan 1 is put aside" in lab.json("plan", "No, leave it out", code=1)["plan"]["notes"][0]
    calls = len(lab.roles())
    with signoff.Project(lab.root) as project:
        again = project.start_plan(words)
        assert (again.stop, again.working, len(lab.roles())) == ("waiting", False, calls)
        assert [question.model_dump() for question in again.questions] == asked["questions"]
        lab.script(planner=[held(lab, {"say": "junk"})])
        started = project.start_plan(yes=True)
        assert (started.stop, started.working, started.questions) == (None, True, ())
        (lab.shared / "go").touch()
        ended = project.planned(wait=300)
        assert (ended.stop, ended.working, ended.plan.stage) == ("error", False, "drafting")


def test_a_criterion_that_is_given_again_stays_as_it_is():
    examined = Criterion(text="It adds", command="pytest a", examined=True, files={"test_a.py": "x"})
    twin = examined._with(text="c1 also holds for other inputs", hidden=True)
    old = with_numbered_criteria(
        Contract(title="Add", criteria=(examined, Criterion(text="Fast", command="bench"), twin))
    )
    more = build_contract(old, checks=["lint", "bench"], criteria=["It adds"])
    assert (more.criteria[:3], more.criteria[3].command) == (old.criteria, "lint")
    assert [c.text for c in build_contract(old, criteria=["It sums"]).criteria] == ["Fast", "It sums"]
