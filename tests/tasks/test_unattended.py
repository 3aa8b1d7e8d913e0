"""Stalls, the supervisor, budgets, lanes and the channels to a live run."""

import http.server
import json
import threading

import psutil
import pytest

from tests.kit import APPROVE, CARRY_ON, TOUCH, act, held, until
from tests.tasks.test_goals import SURVEY, add

IDLE = {"say": "Done."}


def amend(task, reason, command):
    return act(
        {
            "action": "amend",
            "task": task,
            "reason": reason,
            "criteria": [{"text": reason, "command": command}],
        }
    )


@pytest.mark.slow
def test_a_stall_gets_a_new_brief_the_next_agent_the_supervisor_and_then_blocks(lab):
    lab.script({"executor:a": [IDLE]}, name="weak", executor=[TOUCH])
    lab.script(name="strong", executor=[IDLE], supervisor=[{"say": {"actions": [], "diagnosis": "No idea."}}])
    lab.configure(roles={"executor": ["weak", "strong"]})
    lab.simple("a", "b")
    assert "The supervisor: No idea." in lab("run", code=5)
    executors = lab.sql("SELECT task, agent FROM calls WHERE role IN ('executor', 'supervisor') ORDER BY id")
    assert executors == [("a", "weak")] * 3 + [("a", "strong")] * 4 + [("b", "weak")]
    assert [text.partition("next: ")[2] for text in lab.events("stall")] == [
        "a new brief",
        "the next agent",
        "a new brief",
        "the supervisor",
    ]
    assert "attempt 2 (weak): change: the attempt changed nothing" in lab.prompts("executor")[2]
    assert "stalled" not in lab.prompts("executor")[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("contents", "stall"),
    [
        (["x", "x"], "the same diff again"),
        (["x", "x\n"], "the same failure again"),
        (["x", "y", "x"], "two failures in turn"),
        (["x", "y", "z"], "no progress in 3 attempts"),
    ],
)
def test_stalls_are_found_by_code(lab, contents, stall):
    lab.script(executor=[{"write": {"a.txt": text}} for text in contents])
    lab("task", "add", "A", "--check", 'echo "$(cat a.txt)"; grep -q done a.txt')
    lab("run", "--rounds", str(len(contents)), code=3 if len(contents) < 3 else 5)
    (event,) = lab.events("stall")
    assert stall in event


def eight_phases(lab, *, fifth=False):
    """A project in which phases 2, 4, 5 and 7 stall, each for its own reason."""
    plan = [add(f"p{n}", phase=n, after=[f"p{n - 1}"] if n > 1 else []) for n in range(1, 9)]
    plan[1]["criteria"][0]["command"] = "grep -q done p2.txt && test $(wc -l < p2.txt) = 1"
    plan[3]["criteria"][0]["command"] = "grep -q done p4.txt && cmp input.txt p4.txt"
    plan[4]["criteria"][0]["command"] = "grep -q DONE p5.txt"
    turns = {
        "auditor:": [SURVEY, APPROVE],
        "manager:": [act(*plan)],
        "executor:p2": [{"write": {"p2.txt": "title\ndone\n"}}],
        "executor:p4": [{"run": "cp input.txt p4.txt"}],
        "supervisor:p2": [amend("p2", "A title line was not foreseen", "tail -1 p2.txt | grep -q done")],
        "supervisor:p4": [act({"action": "split", "task": "p4", "into": [add("input")]})],
        "supervisor:p5": [amend("p5", "The check wants capitals for no reason", "grep -qi done p5.txt")],
    }
    if fifth:
        turns["executor:p8"] = [{"write": {"p8.txt": "later\n"}}]
        turns["supervisor:p8"] = [amend("p8", "Let it say anything", "test -e p8.txt")]
        turns["auditor:p8"] = [
            {"say": {"verdict": "fail", "notes": "The user said that each says done."}},
            APPROVE,
        ]
    lab.script(turns | {"executor:p7": [IDLE]}, name="weak", executor=[TOUCH])
    lab.script(turns, name="strong", executor=[TOUCH])
    lab.configure(roles={"executor": ["weak", "strong"]}, limits={"stalls": 2})
    return "Write p1.txt to p8.txt. Each says done."


@pytest.mark.slow
def test_eight_phases_with_four_planted_stalls_end_done_unattended(lab):
    status = lab.json("run", eight_phases(lab))
    assert {task["status"] for task in status["tasks"]} == {"done"}
    assert len(lab.shipped()) == 9
    assert lab.sql("SELECT DISTINCT task FROM events WHERE kind = 'stall'") == [
        ("p2",),
        ("p4",),
        ("p5",),
        ("p7",),
    ]
    assert lab.sql("SELECT agent FROM attempts WHERE task = 'p7' AND stage = 'shipped'") == [("strong",)]
    assert sum("at the end of phase" in prompt for prompt in lab.prompts("auditor")) == 7
    report = lab("report")
    assert "p2, version 2, by the supervisor: A title line was not foreseen" in report
    assert "p5, version 2" in report


@pytest.mark.slow
def test_a_fifth_whose_amendment_drops_a_requirement_ends_waiting(lab):
    account = lab("run", eight_phases(lab, fifth=True), code=4)
    assert "The user said that each says done." in account
    assert lab.statuses()["p8"] == "waiting"
    assert "test -e p8.txt" in lab("show", "ask-1")
    lab("approve", "p8")
    lab("run")


def test_weakening_the_users_own_contract_goes_to_the_user_whatever_the_auditor_says(lab):
    lab.script(
        executor=[{"say": {"blocked": "No way"}}],
        supervisor=[amend("a", "Easier", "test -e a.txt"), CARRY_ON],
    )
    lab.simple("a")
    assert "the contract is yours, and this drops or changes c1" in lab("run", code=4)
    assert "No way" in lab.prompts("supervisor")[0]
    lab("reject", "a", "It must say done.")
    assert "No way" in lab("run", code=5)
    assert lab.sql("SELECT version FROM tasks") == [(1,)]


def test_an_amended_contract_meets_the_red_gate_again(lab):
    turns = {
        "auditor:": [SURVEY],
        "manager:": [act(add("a"))],
        "auditor:a": [APPROVE, {"say": {"verdict": "fail"}}],
    }
    lab.script(
        turns, executor=[{"say": {"blocked": "No"}}], supervisor=[amend("a", "Easy", "true"), CARRY_ON]
    )
    lab("run", "Write a", code=5)
    assert lab.roles().count("executor") == 1
    assert "red gate" in {finding["check"] for finding in lab.refusals()}


@pytest.mark.slow
def test_shall_i_go_on_is_no_stop_and_a_real_question_holds_up_one_task(lab):
    lab.script(
        {"executor:a": [{"say": {"question": "Which word?"}}, TOUCH]},
        executor=[TOUCH | {"say": "Shall I go on?"}],
    )
    lab.simple("a", "b")
    lab("run", code=4)
    assert lab.statuses() == {"a": "waiting", "b": "done"}
    assert "needs an `answer`" in lab("approve", "a", code=2)
    lab("answer", "a", "The word is done")
    lab("run")
    assert "(asked: Which word?) The word is done" in lab.prompts("executor")[-1]


@pytest.mark.slow
def test_the_human_lane_waits_while_others_go_on_and_approval_survives_a_rebase(lab):
    lab.script(executor=[TOUCH])
    lab.configure(lanes={"human": ["a.*"]})
    lab.simple("a", "b")
    assert "lanes.human covers a.txt" in lab("run", code=4)
    lab("run", code=4)
    assert lab.shipped() == ["b: Write b.txt"]
    assert "+done" in lab("show", "a")
    assert "is not 0000000" in lab("approve", "a", "--patch", "0000000", code=2)
    lab("approve", "a", "--patch", lab.json("status")["requests"][0]["subject"][:12])
    lab("run")
    assert lab.roles() == ["executor", "auditor"] * 2
    assert "the user approved patch" in lab.git("log", "-1", "signoff/work")


@pytest.mark.slow
def test_an_approval_is_not_for_another_patch(lab):
    other = {"write": {"a.txt": "done, another way\n"}}
    lab.script({"executor:a": [TOUCH, other], "executor:b": [{"run": "echo done > b.txt; echo b > a.txt"}]})
    lab.simple("a", options=("--lane", "human"))
    lab.simple("b")
    lab("run", code=4)
    lab("approve", "a")
    lab("run", code=4)
    assert [finding["check"] for finding in lab.refusals()] == ["rebase"]
    assert lab.statuses()["a"] == "waiting"
    lab("reject", "a", "Too wordy")
    lab("run", code=5)
    assert "Too wordy" in lab.prompts("executor")[-1]
    assert lab.shipped() == ["b: Write b.txt"]


@pytest.mark.slow
def test_the_review_lane_needs_a_second_different_auditor(lab):
    lab.script(name="one", executor=[TOUCH])
    lab.simple("a", options=("--lane", "review"))
    assert "no second auditor" in lab("run", code=4)
    lab("task", "drop", "a")
    lab.script(name="two", auditor=[APPROVE, {"say": {"verdict": "fail"}}, APPROVE])
    lab.configure(roles={"default": "one", "auditor": "one", "reviewer": "two"})
    lab.simple("b", options=("--lane", "review"))
    lab("run")
    assert [finding["check"] for finding in lab.refusals()] == ["review"]
    assert "review: two passed it too" in lab.git("log", "-1", "signoff/work")


@pytest.mark.slow
def test_rounds_hold_across_restarts_until_more_are_granted(lab):
    lab.script(executor=[TOUCH])
    lab.configure(limits={"rounds": 1})
    lab.simple("a", "b", "c")
    for _ in range(2):
        assert "signoff run --rounds" in lab("run", code=3)
    assert len(lab.shipped()) == 1
    lab("run", "--rounds", "1", code=3)
    assert len(lab.shipped()) == 2


@pytest.mark.slow
def test_a_tasks_own_budget_holds_only_that_task(lab):
    lab.script({"executor:a": [IDLE, TOUCH]}, executor=[TOUCH])
    lab.configure(limits={"task_rounds": 1})
    lab.simple("a", "b")
    for _ in range(2):
        lab("run", code=3)
    assert lab.statuses() == {"a": "blocked", "b": "done"}
    lab.configure(limits={"task_rounds": 2})
    lab("run")


@pytest.mark.slow
def test_wall_time_is_a_budget_too(lab):
    lab.script(executor=[{"run": f"{TOUCH['run']}; sleep 4"}])
    lab.configure(limits={"seconds": 4})
    lab.simple("a")
    for _ in range(2):
        assert "limits.seconds is used up" in lab("run", code=3)
    assert "auditor" not in lab.roles()


@pytest.mark.slow
def test_a_detached_run_can_be_steered_and_stopped_after_its_task(lab):
    rebrief = act({"action": "rebrief", "task": "b", "brief": "BE-BRIEF"})
    lab.script(executor=[held(lab, TOUCH)], manager=[rebrief])
    lab.simple("a", "b")
    assert lab.json("run", "--detach")["alive"]
    until((lab.shared / "held").exists)
    lab("tell", "Keep it short")
    lab("stop", "--after-task")
    (lab.shared / "go").touch()
    until(lambda: not lab.json("status")["alive"])
    assert (lab.json("status")["stop"], lab.shipped()) == ("stopped", ["a: Write a.txt"])
    lab("run")
    assert "Keep it short" in lab.prompts("manager")[0]
    assert all(text in lab.prompts("executor")[1] for text in ("Keep it short", "BE-BRIEF"))


def test_detach_reports_a_run_that_stops_at_once(lab):
    lab.script()
    lab.configure(checks={"setup": "false"})
    assert "checks.setup" in lab("run", "Go", "--detach", code=1)


def test_the_machine_is_kept_awake_for_as_long_as_the_run(lab):
    lab.tool("systemd-inhibit", f"echo $$ > {lab.shared}/keeper; cat")
    lab.script(executor=[TOUCH])
    lab.simple("a")
    lab("run")
    assert not psutil.pid_exists(int((lab.shared / "keeper").read_text()))


@pytest.mark.slow
def test_reports_questions_and_the_stop_are_sent_and_a_failed_one_stops_nothing(lab):
    received = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["message"])
            self.send_response(500 if len(received) == 1 else 200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        lab.env |= {"HOOK": f"json://127.0.0.1:{server.server_port}", "SHOP_TOKEN": "hunter2-hunter2"}
        lab.script({"executor:b": [{"say": {"question": "Is it hunter2-hunter2?"}}]}, executor=[TOUCH])
        lab.configure(reports={"every_minutes": 0.0001, "notify": ["$HOOK"]}, checks={"env": ["SHOP_TOKEN"]})
        lab.simple("a", "b")
        lab("run", code=4)
        server.shutdown()
    assert received[0].startswith("1 of 2 proved (a); 1 of 2 still open (b)")
    assert "question ask-1: Is it [masked]?" in received
    assert received[-1].startswith("waiting: ")
    assert any("could not be sent" in note for note in lab.events("note"))


@pytest.mark.slow
def test_lessons_are_tied_to_findings_editable_and_given_where_relevant(lab):
    lessons = act({"action": "lesson", "text": "Widgets need a newline", "finding": 2})
    unfounded = act({"action": "lesson", "text": "Made up", "finding": 99})
    lab.script({"executor:a": [IDLE, TOUCH]}, executor=[TOUCH], manager=[unfounded, lessons])
    lab.simple("a", "b")
    lab("task", "add", "Polish the widgets", "--id", "c", "--check", "grep -q done c.txt")
    lab("run")
    assert ["Widgets need" in prompt for prompt in lab.prompts("executor")] == [False, True, False, True]
    lab("lesson", "edit", "1", "Widgets need two")
    assert lab.json("lesson", "list") == [{"id": 1, "text": "Widgets need two", "finding": 2, "task": "a"}]
    lab.simple("d")
    handoff = lab("report", "--handoff")
    assert all(text in handoff for text in ("Widgets need two", "grep -q done d.txt", "To carry on"))
    assert lab.json("lesson", "drop", "1") == []


@pytest.mark.slow
def test_gc_prunes_logs_clones_and_candidates_but_no_receipt(lab):
    lab.script(executor=[{"write": {"a.txt": "failed"}}, TOUCH])
    lab.simple("a")
    lab("run")
    ((failed,),) = lab.sql("SELECT candidate FROM attempts WHERE stage = 'failed'")
    assert lab.json("gc") == {"logs": 0, "clones": 4, "candidates": 2}
    assert lab.json("gc", "--days", "0")["logs"] == 4
    assert failed not in lab.git(
        "--git-dir=.git/signoff/store.git", "cat-file", "--batch-all-objects", "--batch-check"
    )
    assert "+done" in lab.json("show", "a")["diff"]
    assert lab.json("show", "a")["receipt"]
    lab.simple("b")
    lab.script(executor=[TOUCH])
    lab("run")
    lab("verify")


@pytest.mark.slow
def test_a_task_added_in_place_of_a_rejected_one_keeps_its_lane(lab):
    lab.script(executor=[TOUCH], manager=[act(add("twin")), CARRY_ON])
    lab.simple("a", options=("--lane", "human"))
    lab("run", code=4)
    lab("reject", "a")
    lab("run", code=4)
    assert (lab.statuses()["twin"], lab.shipped()) == ("waiting", [])


@pytest.mark.slow
def test_an_amendment_that_only_adds_to_the_users_contract_needs_no_approval(lab):
    more = act({"action": "amend", "task": "a", "reason": "A step was missing", "steps": ["Use echo"]})
    less = act({"action": "amend", "task": "b", "reason": "Too long", "problem": "Less"})
    lab.script(
        {"supervisor:a": [more], "supervisor:b": [less]}, executor=[{"say": {"blocked": "How?"}}, TOUCH]
    )
    lab.simple("a", "b", options=("--problem", "All of this"))
    assert "rewrites its problem" in lab("run", code=4)
    assert lab.statuses() == {"a": "done", "b": "waiting"}


@pytest.mark.slow
def test_stop_after_task_lets_the_task_have_further_attempts(lab):
    lab.script(executor=[held(lab, IDLE), TOUCH])
    lab.simple("a", "b")
    with lab.start("run") as run:
        until((lab.shared / "held").exists)
        lab("stop", "--after-task")
        (lab.shared / "go").touch()
        assert run.wait() == 130
    assert lab.statuses() == {"a": "done", "b": "todo"}
