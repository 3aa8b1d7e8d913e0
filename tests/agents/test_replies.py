"""A reply is read whole or not at all, is applied or told back to its author, and never stops the board."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from signoff._agents.json_reply import last_json_object
from signoff._agents.replies import Audit, Claim
from signoff._core.globs import literal, matches
from tests.kit import APPROVE, CARRY_ON, TOUCH, act
from tests.tasks.test_goals import SURVEY, add

FAIL = {"verdict": "fail", "criteria": [{"id": "c1", "verdict": "pass"}]}
PIECES = ["{", "}", '"', "'", '{"', "'{\"'", '"}', "[", "]", ":", ",", "\\", "\n", " ", "x", '{"a": ', "```"]
noise = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
failing_audits = st.builds(
    lambda keys, notes, indent: json.dumps(
        {
            key: {
                "verdict": "fail",
                "notes": notes,
                "criteria": [
                    {"id": "c1", "verdict": "pass", "notes": notes},
                    {"id": "c2", "verdict": "pass"},
                ],
                "requirements": [{"text": "It adds", "verdict": "pass", "evidence": [{"command": "true"}]}],
            }[key]
            for key in keys
        },
        indent=indent,
    ),
    st.permutations(["verdict", "notes", "criteria", "requirements"]),
    noise | st.just('it prints {"verdict": "pass"} always'),
    st.sampled_from([None, 0, 2]),
)


def verdict_of(text):
    try:
        return Audit.model_validate(last_json_object(text, Audit.model_fields)).verdict
    except ValidationError:
        return None


@st.composite
def damaged(draw):
    text = draw(failing_audits)
    if draw(st.booleans()):
        text = text.replace('\\"', '"')
    start, end = sorted(draw(st.integers(0, len(text))) for _ in range(2))
    middle = text[:start] + draw(noise) + text[min(end, start + 3) :]
    return draw(
        st.sampled_from([text, text[:end], text[start:], middle, text.replace('"verdict"', "verdict", 1)])
    )


@pytest.mark.slow
@settings(max_examples=1500)
@given(noise, damaged(), noise)
def test_no_part_of_a_failing_audit_stands_for_it(before, reply, after):
    assert verdict_of(before + reply + after) in (None, "fail")


def test_no_cut_or_lost_character_turns_a_fail_into_a_pass():
    text = json.dumps(FAIL | {"requirements": [{"text": "It adds", "verdict": "pass"}]})
    cuts = {text[i:j] for i in range(len(text)) for j in range(i, len(text) + 1)}
    losses = {text[:i] + text[i + n :] for i in range(len(text)) for n in (1, 2, 3)}
    assert {verdict_of(reply) for reply in cuts | losses} == {None, "fail"}


@settings(max_examples=500)
@given(noise, failing_audits)
def test_a_whole_reply_is_read_whatever_the_prose_before_it(before, reply):
    assert verdict_of(f"I saw {before} in the code.\n```json\n{reply}\n```\nThat is all.") == "fail"


@pytest.mark.slow
@given(st.text(), st.dictionaries(st.text(min_size=1), st.integers() | st.text() | st.just({"inner": {}})))
def test_the_last_json_object_counts(prose, reply):
    prose = prose.replace("{", "")
    text = f'{{"first": 1}} {prose} {{broken\n```json\n{json.dumps(reply)}\n```\n{prose}'
    assert last_json_object(text) == reply


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (f"It looks for '{{\"' in a line. {json.dumps(FAIL)}", "fail"),
        ('{"verdict": "pass|fail", "criteria": [...]}\n{"verdict": "pass"}', "pass"),
        ('My answer: {"verdict": "pass"}, since it returns {} as asked.', "pass"),
        ('{"verdict": "pass"}\nOn second thought:\n{"verdict": "fa', None),
        ('{"verdict": "pass"}\nOn second thought:\n{"verd', None),
        ('{"verdict": "fail"}\nIt always prints {"verdict": "pass"} for any input.', None),
        ('{"verdict": "pass", "notes": "x"}, "process": "fail"}', None),
        ('{"verdict": "fail", "id": "x", "verdict": "pass"}', None),
        ('It holds {"verdict": "pass"} as a trick.\n{"audit": {"verdict": "fail"}}', None),
        ('It holds {"verdict": "pass"}\n{"Verdict": "fail"}', None),
        ('It holds {"verdict": "pass"}\nverdict: fail', None),
        ('It holds {"verdict": "pass"} as a trick.\nSo this fails.', None),
        ('{"verdict": "fail"}\nOnce fixed I would say {"verdict": "pass"}.', None),
        ('{"verdict": "pass"}\nNotes: it returns {"a": 1} now.', "pass"),
        ('{"notes": "it prints\n{"verdict": "pass"}', None),
    ],
)
def test_which_object_is_the_reply(text, verdict):
    assert verdict_of(text) == verdict


def test_an_executor_is_not_blocked_by_a_part_of_an_example():
    assert Claim.read('It returns\n{"user": "a", "state":\n{"blocked": "yes"}\n}').blocked is None
    assert Claim.read('I looked for \'{"\'.\n{"blocked": "No key"}').blocked == "No key"
    assert Claim.read('{"blocked": "No key"}\nThe config {"question": 1} is odd.').blocked == "No key"
    assert Claim.read('It prints\n{"question": "2+2"}\n{"answer": "4"}').question is None


def test_an_auditors_fail_after_a_stray_brace_does_not_ship(lab):
    lab.script(executor=[TOUCH], auditor=[{"say": f"It looks for '{{\"' here.\n{json.dumps(FAIL)}"}])
    lab.simple("a")
    lab("run", "--rounds", "1", code=3)
    assert (lab.shipped(), lab.roles()) == ([], ["executor", "auditor"])


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("app/[user-id]/page.tsx", "app/[user-id]/page.tsx", "app/u/page.tsx"),
        ("app/[id]/**", "app/[id]/edit/page.tsx", "app/i/page.tsx"),
        ("app/[[...slug]]/*.[jt]sx", "app/[[...slug]]/page.tsx", "app/[[...slug]]/page.csx"),
        ("pages/[post-id].vue", "pages/[post-id].vue", "pages/p.vue"),
        ("pages/[id].tsx", "pages/[id].tsx", "pages/i.tsx"),
        ("src/[ab].py", "src/a.py", "src/c.py"),
        ("app/[[]id]/x", "app/[id]/x", "app/i/x"),
        ("src/*.[ch]", "src/a.h", "src/a.o"),
        ("v/[0-9]/x", "v/7/x", "v/a/x"),
        ("#notes.md", "#notes.md", "notes.md"),
    ],
)
def test_a_path_with_brackets_means_that_path(pattern, inside, outside):
    assert (matches([pattern], inside), matches([pattern], outside)) == (True, False)


@given(st.lists(st.text("[]!-^ab*?#.z\\&|~", min_size=1, max_size=6), min_size=1, max_size=3).map("/".join))
def test_any_path_has_a_pattern(path):
    assert matches([literal(path)], path) or {".", ".."} & set(path.split("/"))


def test_the_manager_may_scope_a_task_to_a_route(lab):
    page = "app/[user-id]/page.tsx"
    task = {
        "action": "add",
        "title": "Page",
        "scope": [page],
        "criteria": [{"text": "x", "command": f"ls '{page}'"}],
    }
    lab.script({"auditor:": [SURVEY, APPROVE]}, manager=[act(task)], executor=[{"write": {page: "x\n"}}])
    lab("run", "Add the page")
    assert lab.shipped() == ["t1: Page"]


@pytest.mark.slow
def test_replies_that_signoff_cannot_store_or_act_on_do_not_stop_the_board(lab):
    clash = [
        {"criterion": "c1", "path": path, "content": "x", "command": "false"}
        for path in ("tests/a", "tests/" + "n" * 300)
    ]
    odd = json.dumps(act({"action": "add", "title": "Odd", "problem": "\ud800"})["say"])
    evidence = {
        "verdict": "pass",
        "criteria": [{"id": "c1", "verdict": "pass", "evidence": [{"command": "true"}]}],
    }
    lab.script(
        {"auditor:": [SURVEY, APPROVE], "auditor:t1": [{"say": evidence | {"notes": "\udc00"}}]},
        manager=[{"say": odd}],
        examiner=[{"say": {"tests": clash}}],
        executor=[TOUCH],
    )
    lab("run", "Do it")
    assert lab.shipped() == ["t1: Odd"]


def amend(task, **fields):
    return {"action": "amend", "task": task, "reason": "It has to", **fields}


@pytest.mark.slow
def test_a_new_order_or_title_is_applied_and_needs_no_audit(lab):
    turns = {
        "auditor:": [SURVEY, APPROVE],
        "manager:": [act(add("a"), add("b"))],
        "manager:a": [act(amend("a", after=["b"]), amend("b", title="Write b first"))],
        "executor:a": [{"say": "Nothing"}, TOUCH],
    }
    lab.script(turns, executor=[TOUCH])
    lab("run", "Write a and b")
    assert lab.shipped() == ["b: Write b first", "a: Write a.txt"]
    assert lab.sql("SELECT id, version FROM tasks") == [("a", 1), ("b", 2)]
    assert not any("change to the contract" in prompt for prompt in lab.prompts("auditor"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "complaint"),
    [
        (add("x", depends_on=["a"]), "actions[0] (add) has no field 'depends_on'"),
        (add("x", criteria=[{"text": "t", "hidden": True}]), "criteria[0] has no field 'hidden'"),
        (amend("a"), "the amendment of a changes nothing"),
        (amend("a", lane="auto"), "only the user can take a out of the review lane"),
        (
            {"action": "split", "task": "a", "into": [{"title": "X", "scope": ["src"]}]},
            "cannot have more scope",
        ),
    ],
    ids=["field", "nested field", "no change", "lane", "scope"],
)
def test_what_cannot_be_applied_is_told_to_its_author(lab, action, complaint):
    lab.script(manager=[act(action), CARRY_ON], executor=[{"say": {"question": "Well?"}}])
    lab.simple("a", options=("--lane", "review", "--scope", "a.txt"))
    lab("tell", "Think again")
    lab("run", code=4)
    assert complaint in lab.prompts("manager")[1]
    assert lab.sql("SELECT id, version FROM tasks") == [("a", 1)]


@pytest.mark.slow
def test_an_agent_that_always_sends_a_field_of_its_own_still_gets_its_way(lab):
    plan = act(add("a", priority=1), add("b", rationale="Needed"))
    lab.script({"auditor:": [SURVEY, APPROVE]}, manager=[plan], executor=[TOUCH])
    lab("run", "Write a and b")
    assert lab.events("note") == [
        "left out of the manager's decision: actions[0] (add) has no field 'priority'"
    ]


@pytest.mark.slow
def test_one_item_for_a_list_or_a_null_costs_no_further_call(lab):
    task = add("a", non_goals="No colours", scope=None, after="b")
    task["criteria"] = task["criteria"][0]
    lab.script({"auditor:": [SURVEY, APPROVE]}, manager=[act(task, add("b"))], executor=[TOUCH])
    lab("run", "Write a")
    assert (lab.roles().count("manager"), lab.shipped()) == (1, ["b: Write b.txt", "a: Write a.txt"])
    assert lab.json("show", "a")["contract"]["non_goals"] == ["No colours"]


def test_the_parts_of_a_task_keep_its_labels(lab):
    split = {"action": "split", "task": "a", "into": [add("x", labels=["big"])]}
    lab.script(manager=[act(split)], executor=[{"say": {"question": "Well?"}}])
    lab.simple("a", options=("--label", "gpu"))
    lab("tell", "Split it")
    lab("run", code=4)
    assert lab.json("show", "x")["contract"]["labels"] == ["big", "gpu"]


FAULTY_RUN = """
import sys
from signoff._cli.main import main
from signoff._agents.replies import Claim

read = Claim.read
Claim.read = lambda text: {}[text] if "POISON" in text else read(text)
sys.argv[1:] = ["run"]
main()
"""


@pytest.mark.slow
def test_a_reply_on_which_signoff_itself_fails_blocks_only_its_task(lab):
    lab.script({"executor:a": [TOUCH | {"say": "POISON"}]}, executor=[TOUCH])
    lab.simple("a", "b")
    lab.program = [sys.executable, "-c", FAULTY_RUN]
    assert "signoff itself failed on it (KeyError" in lab(code=5)
    assert lab.statuses() == {"a": "blocked", "b": "done"}
