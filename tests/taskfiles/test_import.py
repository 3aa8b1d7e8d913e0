"""Task lists in and out."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import signoff
from signoff._core.contract import Contract, Criterion, with_numbered_criteria
from signoff._taskfiles.entries import TaskEntry, TaskFile
from signoff._taskfiles.formats import native, read_task_file
from tests.kit import APPROVE, cite

CHECKLIST = """# Chores
- [x] Buy paint
- [ ] Paint the shed,
  both coats
    - [x] sand it
    - [ ] prime it
<!--
- [x] a ticked box in a comment
-->
```
- [ ] a box in code
```
- [x](https://example.invalid) is a link
"""
RALPHEX = """# Shed
## Validation Commands
- `make test`
### Task 1: Buy paint
- [x] choose
  - [x] a colour
- [ ] write `- [ ]` in the notes
### Task 2.5: Paint
Use a roller.
- [x] sand it
- [ ] prime it
## Afterwards
- [ ] admire it
"""
SPECKIT = """# Tasks
- [P] marks what is parallel
## Phase 1: Setup
- [X] T001 Buy paint
- [x] **T002** [P] Buy brushes
- [~] T002a [P] [US1] Buy a ladder
## Phase 2: Work
- [ ] T003 [US1] Paint (depends
  on T001\u2013T002a)
- [ ] T004 Tidy up
## Dependencies
- T004 depends on T003
"""
RALPH = {
    "branchName": "shed",
    "userStories": [
        {"id": "US-2", "title": "Paint", "priority": 1, "passes": False, "dependsOn": ["US-1"], "mood": "ok"},
        {"id": "US-1", "title": "Buy paint", "acceptanceCriteria": ["Red"], "priority": 0, "passes": True},
    ],
}
SUBTASKS = [
    {"id": 1, "title": "Sand", "status": "done"},
    {"id": 2, "title": "Prime", "dependencies": [1, "3.1"], "details": "long " * 3000},
]
TASKMASTER = {
    "master": {
        "tasks": [
            {"id": 1, "title": "Buy paint", "status": "done"},
            {"id": "2", "title": "Paint", "dependencies": [1, 4, 9], "subtasks": SUBTASKS},
            {"id": 3, "title": "Fix", "status": "deferred"},
            {"id": 4, "title": "Gild", "status": "cancelled"},
        ]
    },
    "v2": {"tasks": [{"id": 1, "title": "Varnish"}]},
}


def bead(id, *edges, **fields):
    links = [{"issue_id": id, "depends_on_id": target, "type": kind} for kind, target in edges]
    return json.dumps({"id": id, "title": f"Do {id}", "priority": 2, "dependencies": links} | fields) + "\n"


BEADS = (
    bead("epic", ("blocks", "a-1"), issue_type="epic")
    + bead("a-1", ("related", "epic"), priority=0)
    + bead("epic.1", ("parent-child", "epic"))
    + bead("old", status="closed", priority=4)
    + bead("gone", status="tombstone")
)
FEATURES = [{"description": "It opens", "steps": ["Open it"], "passes": True}, {"description": "It shuts"}]

CASES = {
    "checklist": (
        CHECKLIST,
        ["Buy paint/unverified/", "Paint the shed, both coats/todo/"],
        "line 8, line 11",
    ),
    "ralphex-plan": (RALPHEX, ["Buy paint/unverified/", "Paint/todo/"], "line 13"),
    "spec-kit": (
        SPECKIT,
        "Buy paint/unverified/;Buy brushes/unverified/;Buy a ladder/blocked/;"
        "Paint (depends on T001\u2013T002a)/todo/T001 T002 T002a;Tidy up/todo/T003".split(";"),
        "",
    ),
    "ralph-prd": (json.dumps(RALPH, indent=1), ["Buy paint/unverified/", "Paint/todo/US-1"], "mood"),
    "taskmaster": (
        json.dumps(TASKMASTER, indent=1),
        ["Buy paint/unverified/", "Paint/todo/1 3", "Fix/blocked/", "Gild/dropped/", "Varnish/todo/"],
        "2 -> 9",
    ),
    "beads": (
        BEADS,
        ["Do a-1/todo/", "Do epic.1/todo/a-1", "Do epic/todo/a-1", "Do old/unverified/"],
        "gone",
    ),
    "feature-list": (json.dumps(FEATURES, indent=1), ["It opens/unverified/", "It shuts/todo/"], ""),
}


@pytest.fixture
def project(lab):
    with signoff.Project(lab.root) as project:
        yield project


def load(project, text, name="list"):
    (project.root / name).write_bytes(text.encode())
    return project.import_tasks(project.root / name)


@pytest.mark.parametrize("format", CASES)
def test_each_format_is_known_by_content_and_never_duplicated(project, format):
    text, expected, noted = CASES[format]
    first = load(project, text)
    assert [f"{t.title}/{t.status}/{' '.join(t.after)}" for t in project.tasks()] == expected
    assert (first.format, noted in " ".join(first.notes)) == (format, True)
    again = load(project, "\ufeff\n" + text.replace("\n", "\r\n"), "saved on Windows")
    assert (again.tasks, again.added, again.updated) == (len(expected), (), ())


def test_subtasks_become_steps_and_long_text_becomes_a_doc():
    assert read_task_file(CHECKLIST).entries[1].contract.steps == ("(marked done) sand it", "prime it")
    assert read_task_file(RALPHEX).commands == ("make test",)
    sheet = read_task_file(json.dumps(TASKMASTER))
    contract = sheet.entries[1].contract
    assert contract.steps == ("(marked done) 2.1 Sand", "2.2 Prime (after 1, 3.1)")
    assert sheet.docs[contract.docs[0]].count("long") == 3000


def test_importing_again_applies_only_what_the_file_changed(project):
    load(project, SPECKIT)
    check = Criterion(text="It is red", command="grep -q red shed")
    project.edit_task("T004", project.show("T004").contract._with(criteria=(check,)), lane="human")
    edited = SPECKIT.replace("Tidy up", "Sweep up").replace("[ ] T003", "[x] T003").replace("[X]", "[ ]")
    again = load(project, edited.replace("- [x] **T002** [P] Buy brushes\n", "- [ ] T005 Rest\n"))
    assert (again.added, again.updated) == (("T005",), ("T001", "T003", "T004"))
    assert "`signoff task drop ID` (1): T002 (Buy brushes)" in again.notes[-1]
    tasks = {task.id: task for task in project.tasks()}
    assert (tasks["T001"].status, tasks["T003"].status, tasks["T004"].lane) == ("todo", "unverified", "human")
    assert [c.command or c.text for c in project.show("T004").contract.criteria] == [
        check.command,
        "Sweep up",
    ]
    other = load(project, "- [ ] T001 Dig a pond\n- [ ] T002 Fill it (depends on T001)\n", "pond.md")
    assert (other.added, project.tasks()[-1].after) == (("pond-T001", "pond-T002"), ("pond-T001",))


def test_a_reworded_task_keeps_its_own_criteria_and_stays_skipped(project):
    load(project, SPECKIT)
    contract = project.show("T004").contract
    project.edit_task("T004", contract._with(criteria=(*contract.criteria, Criterion(text="No drips"))))
    again = load(project, SPECKIT.replace("Tidy up", "Sweep up").replace("a ladder", "two ladders"))
    assert [c.text for c in project.show("T004").contract.criteria] == ["No drips", "Sweep up"]
    assert project.show("T002a").task.status == "blocked"
    assert "T004 (was: Tidy up)" in again.notes[0]


def test_plans_from_one_template_are_kept_apart(project):
    def plan(name):
        return f"# {name}\n### Task 1: Build the {name}\n### Task 2: Verify\n### Task 3: Update the docs\n"

    load(project, plan("shed"), "shed.md")
    (project.root / "completed").mkdir()
    pond = load(project, plan("pond"), "completed/pond.md")
    assert (len(pond.added), pond.updated, "in completed/" in pond.notes[-1]) == (3, (), True)


def test_odd_boxes_and_links_are_named_and_make_no_false_cycle():
    assert "line 2, line 3, line 4" in read_task_file("- [ ] a\n- [?] b\n> - [ ] c\n[ ] d\n- [P] e").notes[0]
    tasks = [
        {"id": 1, "title": "A", "dependencies": ["2.1", "7.1"], "priority": "--1"},
        {"id": 2, "title": "B", "dependencies": [1]},
    ]
    sheet = read_task_file(json.dumps({"tasks": tasks}))
    assert [card.after for card in sheet.entries] == [(), ("1",)]
    assert ("1 -> 7" in sheet.notes[0], "form a cycle" in sheet.notes[1]) == (True, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("Just prose.\n", "no task in a known format"),
        ("// A comment\n" + bead("a"), "stands before its JSON"),
        ("[1, 2]", "no task in a known format"),
        (bead("a") + "{broken\n", "line 2 is not valid JSON"),
        (bead("a", ("blocks", "b")) + bead("b", ("blocks", "a")), "dependency cycle: a -> b -> a"),
        ('{"userStories": [{"id": "a", "title": "A", "passes": "maybe"}]}', "must be true or false"),
        ('{"tasks": [{"id": 1, "title": "A"}, {"id": 2}]}', "task 2 has no title"),
        ('{"signoff": 2, "tasks": []}', "upgrade signoff"),
        ("<!-- signoff tasks 1 -->\n## Task a: A\n- Critrion: x\n", "line 3.*criterion"),
    ],
)
def test_a_bad_file_is_refused_whole(project, text, message):
    with pytest.raises(signoff.UsageError, match=message):
        load(project, text)
    assert project.tasks() == []


@pytest.mark.slow
def test_what_came_as_finished_is_confirmed_or_goes_back_to_work(lab):
    stories = [
        {"id": "real", "title": "The app has a name", "passes": True},
        {"id": "false", "title": "There is a licence", "passes": True},
        {"id": "red", "title": "There are notes", "passes": True, "dependsOn": ["real"]},
    ]
    lab.write({"prd.json": json.dumps({"userStories": stories})})
    turns = {
        "auditor:real": [cite("app.py", 1, "NAME")],
        "auditor:false": [APPROVE, APPROVE, APPROVE, cite("LICENCE", 1, "Free")],
        "executor:false": [{"write": {"LICENCE": "Free\n"}}],
        "executor:red": [{"write": {"notes.txt": "done\n"}}],
    }
    turns["auditor:red"] = [cite("app.py", 1, "NAME")]
    lab.script(turns)
    assert "3 marked finished" in lab("task", "import", "prd.json")
    lab("task", "edit", "red", "--hidden-check", "grep -q done notes.txt")
    assert set(lab.statuses().values()) == {"unverified"}
    lab("run", "--rounds", "3", code=3)
    assert lab.statuses() == {"real": "already_done", "false": "todo", "red": "todo"}
    assert lab.json("task", "import", "prd.json")["updated"] == [], "a stale tick is not believed again"
    lab("run")
    assert lab.statuses() == {"real": "already_done", "false": "done", "red": "done"}


@pytest.mark.parametrize("name", ["tasks.md", "tasks.json"])
def test_an_export_imports_without_loss_and_its_commands_are_shown(lab, project, tmp_path, name):
    load(project, json.dumps(TASKMASTER))
    criteria = (
        Criterion(text="Two\nlines", command="echo `date`\rtrue", files={"test_a.py": "x = 1 \r\n\n"}),
        Criterion(text="Secret", command="grep -q 42 answer", hidden=True),
    )
    contract = Contract(
        title="Žluťoučký", problem="## Task x: y\n\n- a", criteria=criteria, scope=("src/**",)
    )
    project.add_task(contract, id="own", after=["2"], lane="human")
    assert "holds hidden checks" in lab("task", "export", str(tmp_path / name))
    same = project.import_tasks(tmp_path / name)
    assert (same.added, same.updated) == ((), ())
    lab.git("init", "-q", str(tmp_path / "other"))
    shown = lab("task", "import", str(tmp_path / name), cwd=tmp_path / "other")
    assert '"echo `date`\\rtrue"' in shown
    assert "grep -q 42 answer" in shown
    assert "checks will run (1): test_a.py" in shown
    with signoff.Project(tmp_path / "other") as other:
        assert other.export_tasks("json") == project.export_tasks("json")
        assert other.show("own").contract == project.show("own").contract
    project.edit_task("own", contract._with(problem="Another"))
    (tmp_path / name).write_text(project.export_tasks("json" if "json" in name else "markdown"))
    assert (project.import_tasks(tmp_path / name).updated, project.show("own").task.version) == ((), 2)
    assert "left alone" in lab("task", "export", "list", code=2)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace("42", "43"))
    with project._state.lock(), pytest.raises(signoff.UsageError, match="before you had seen them"):
        project.import_tasks(tmp_path / name)


TEXT = st.lists(st.sampled_from([*'a é\n\r\t>`"#:*\\\x1b\u2028\xa0', "- Step: ", "<!--", "## "])).map("".join)


@settings(max_examples=200)
@given(TEXT, TEXT)
def test_any_text_survives_markdown(one, two):
    criterion = Criterion(text=f"{one}a", command=f"{two}a{one}", files={"a b": two})
    contract = with_numbered_criteria(
        Contract(title=f"a{two}"[:200], problem=one, steps=(f"a{two}",), criteria=(criterion,))
    )
    sheet = TaskFile(
        format="signoff", entries=(TaskEntry(id="a", contract=contract, reason=two),), docs={"d.md": one}
    )
    assert read_task_file(native.to_markdown(sheet)) == sheet
