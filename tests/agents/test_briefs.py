"""Each role knows what it needs."""

import pytest

from tests.agents.test_replies import amend
from tests.kit import APPROVE, CARRY_ON, TOUCH, act, held, until
from tests.plan.dictation import CHECKED, ENGLISH, SALES, TOTAL, blueprint, interview, reading, say
from tests.tasks.test_goals import SURVEY, add


@pytest.mark.slow
def test_house_rules_come_from_the_base_with_nested_ones_where_the_task_works(lab):
    rules = {
        "AGENTS.md": "\ufeffROOT-RULE\r\n",
        "api/claude.md": "API-RULE, and @../docs/style.md",
        "web/AGENTS.md": "WEB-RULE",
    }
    (lab.root / "CLAUDE.md").symlink_to("AGENTS.md")
    lab.commit(rules | {"docs/style.md": "STYLE-RULE"})
    lab.script(
        executor=[{"write": {"api/a.txt": "done", "AGENTS.md": "PLANTED", "api/AGENTS.md": "PLANTED"}}]
    )
    lab("task", "add", "Write a", "--check", "grep -q done api/a.txt")
    lab("run")
    for prompt in (*lab.prompts("executor"), *lab.prompts("auditor")):
        shown = prompt.partition("## House rules")[2].partition("\n## ")[0]
        assert [shown.count(f"{name}-RULE") for name in ("ROOT", "API", "STYLE", "WEB")] == [1, 1, 1, 0]
        assert "PLANTED" not in shown and "web/AGENTS.md" in shown


def test_the_auditor_gets_the_rules_of_the_folders_that_the_diff_touches(lab):
    lab.commit({"web/AGENTS.md": "WEB-RULE"})
    lab.script(executor=[TOUCH | {"write": {"web/page.txt": "x"}}])
    lab.simple("a")
    lab("run")
    assert "WEB-RULE" in lab.prompts("auditor")[0]


@pytest.mark.slow
def test_an_executor_gets_the_request_the_survey_and_every_message_uncut(lab):
    messages = [f"Rule {number}: " + "word " * 300 + f"end {number}" for number in range(4)]
    turns = {"auditor:": [SURVEY, APPROVE], "executor:a": [{"say": {"question": "Which colour?"}}, TOUCH]}
    lab.script(turns, manager=[act(add("a"), add("b", after=["a"])), CARRY_ON], executor=[TOUCH])
    lab("run", "THE-REQUEST", code=4)
    lab("answer", "a", "Teal")
    for message in messages:
        lab("tell", message)
    lab("run")
    *_, for_a, for_b = lab.prompts("executor")
    assert all(
        text in prompt for prompt in (for_a, for_b) for text in ("THE-REQUEST", "SURVEY-NOTES", *messages)
    )
    assert "(asked: Which colour?) Teal" in for_a
    assert "(about task a) Teal" in for_b
    assert not any("Which colour?" in prompt for prompt in lab.prompts("manager"))


def test_a_long_request_comes_as_the_parts_for_the_task_and_a_file_that_does_not_ship(lab):
    filler = [f"Paragraph {number} is about gardening." + " More on soil." * 30 for number in range(100)]
    request = "\n\n".join([*filler[:50], "The zebra file must be striped.", *filler[50:]])
    copy = {"run": f"cp .signoff/request.md {lab.shared}/seen; {TOUCH['run']}"}
    lab.script({"auditor:": [SURVEY, APPROVE]}, manager=[act(add("zebra"))], executor=[copy])
    lab("run", request)
    (prompt,) = lab.prompts("executor")
    assert "must be striped" in prompt and len(prompt) < len(request) / 2
    assert (lab.shared / "seen").read_text() == request
    assert lab.git("diff", "--name-only", "main", "signoff/work") == "zebra.txt"


@pytest.mark.slow
def test_after_a_message_the_manager_sees_and_amends_the_open_contracts(lab):
    turns = {"auditor:": [SURVEY, APPROVE], "executor:b": [{"run": "echo done > c.txt"}]}
    change = amend("b", title="Write c.txt", criteria=[{"text": "c.txt", "command": "grep -q done c.txt"}])
    lab.script(turns, manager=[act(add("a"), add("b", problem="THE-PROBLEM")), act(change)], executor=[TOUCH])
    lab("run", "Write a and b", "--rounds", "1", code=3)
    lab("tell", "Write c in place of b")
    lab("run")
    prompt = lab.prompts("manager")[1]
    assert all(text in prompt for text in ("THE-PROBLEM", "- a: `grep -q done a.txt`", "offline"))
    assert any("drops or changes c1" in prompt for prompt in lab.prompts("auditor"))
    assert lab.shipped() == ["a: Write a.txt", "b: Write c.txt"]


@pytest.mark.slow
def test_the_planner_hears_a_message_that_is_sent_while_it_plans(lab):
    planner = [reading(ENGLISH), interview(ENGLISH), blueprint(TOTAL)]
    lab.script(planner=planner, auditor=[CHECKED], critic=[held(lab, say(gaps=[]))])
    (lab.folder / "sales.csv").write_text(SALES)
    with lab.start("plan", ENGLISH.transcript(300), "--attach", "../sales.csv", "--yes") as planning:
        until((lab.shared / "held").exists)
        lab("tell", "Round to whole crowns")
        (lab.shared / "go").touch()
        assert planning.wait() == 0
    assert "Round to whole crowns" in lab.prompts("planner")[-1]


def test_checks_with_the_network_are_not_said_to_be_offline(lab):
    lab.script(executor=[{"say": {"question": "Well?"}}])
    lab.configure(checks={"network": True})
    lab("task", "add", "Fetch")
    lab("run", code=4)
    assert "offline" not in lab.prompts("examiner")[0] + lab.prompts("executor")[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "audits"),
    [
        ({"verdict": "pass", "requirements": [{"text": "More", "verdict": "later", "task": "b"}]}, 1),
        ({"verdict": "pass", "requirements": [{"text": "Write b.txt", "verdict": "fail"}]}, 1),
        ({"verdict": "fail", "requirements": [{"text": "More", "verdict": "fail", "task": "b"}]}, 2),
    ],
)
def test_a_requirement_of_another_task_does_not_fail_this_one(lab, reply, audits):
    lab.script({"auditor:a": [{"say": reply}, APPROVE]}, executor=[TOUCH])
    lab.simple("a", "b")
    lab("run", "--rounds", "1", code=3)
    assert "- b: Write b.txt" in lab.prompts("auditor")[0]
    assert (lab.shipped(), lab.roles().count("auditor")) == (["a: Write a.txt"], audits)


def test_a_requirement_cannot_be_left_to_a_task_that_does_not_exist(lab):
    later = {"verdict": "pass", "requirements": [{"text": "More", "verdict": "later"}]}
    lab.script(executor=[TOUCH], auditor=[{"say": later}])
    lab.simple("a")
    lab("run", "--rounds", "1", code=3)
    assert lab.shipped() == []


@pytest.mark.slow
def test_a_decision_about_one_task_shows_the_check_that_it_broke_and_only_the_newest_others(lab):
    def wordy(id, command):
        return add(id) | {"criteria": [{"text": f"{id} holds" + " and holds" * 55, "command": command}]}

    done = [wordy(id, f"grep -q done {id}.txt") for id in "abcde"]
    turns = {"auditor:": [SURVEY, APPROVE], "executor:f": [{"write": {"f.txt": "done", "a.txt": ""}}, TOUCH]}
    turns["manager:f"] = [act({"action": "ask", "task": "f", "question": "May it?"})]
    lab.script(turns, manager=[act(*done, add("f", after=list("abcde")))], executor=[TOUCH])
    lab("run", "Write six files", code=4)
    shown = lab.prompts("manager")[-1].partition("## Checks of finished tasks")[2].partition("\n## ")[0]
    assert [id for id in "abcde" if f"- {id}: " in shown] == ["a", "d", "e"]
    assert "2 other checks not shown." in shown
