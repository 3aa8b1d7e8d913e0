"""Jira's CSV, Kiro's marks, and lists that only look alike."""

import csv
import io

import pytest

from signoff._taskfiles.formats import read_task_file

BLOCKED_BY, BLOCKS = "Inward issue link (Blocks)", "Outward issue link (Blocks)"
COLUMNS = [
    "Summary",
    "Issue key",
    "Issue id",
    "Status",
    "Status Category",
    "Resolution",
    "Priority",
    "Parent",
]
COLUMNS += [
    "Description",
    "Custom field (Acceptance Criteria)",
    BLOCKED_BY,
    BLOCKED_BY,
    BLOCKS,
    "Comment",
    "Votes",
]
ISSUES = [
    "Shop|S-1|101|Ready|To Do||Highest|||||||| 3",
    'Cart, with "totals"|S-2|102|QA|In Progress||Low|101|Two\nlines; é|* adds\n* removes|103|X-9||'
    "1/Jan/26;ann;See; this|",
    "Prices|S-3|103|Shipped|Done|Fixed|Medium|101|||||S-5||",
    "Coupons|S-4|104|Closed|Done|Won't Do|Medium|101|||||||",
    "Tax|S-5|105|To Do|To Do|Unresolved|High|77|||||||",
]
KIRO = """# Implementation Plan

- [-] 1. Store the cart
  - [x] 1.1 Model
  - [ ]* 1.2 Property tests
    - _Requirements: 1.1_
- [ ]\\* 2. Load tests
- [x]* 3. Docs
- [ ] *4. Slanted* words
"""


def as_csv(separator=",", columns=COLUMNS):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([columns, *(issue.split("|") for issue in ISSUES)])
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        as_csv(),
        "\ufeffMy issues;;\r\n\r\n" + as_csv(";") + ";;;\r\n",
        as_csv("\t", [name.upper().replace("ISSUE", "Work item") for name in COLUMNS]),
    ],
)
def test_jira(lab, text):
    lab.write({"Jira.csv": text})
    notes = " ".join(lab.json("task", "import", "Jira.csv")["notes"])
    assert "S-2 -> X-9" in notes and "S-5 -> 77" in notes and "votes" in notes
    assert [(task["id"], task["status"], sorted(task["after"])) for task in lab.json("task", "list")] == [
        ("S-1", "todo", ["S-2", "S-3"]),
        ("S-5", "todo", ["S-3"]),
        ("S-3", "unverified", []),
        ("S-4", "dropped", []),
        ("S-2", "todo", ["S-3"]),
    ]
    cart = lab.json("show", "S-2")["contract"]
    assert (cart["title"], cart["problem"]) == ('Cart, with "totals"', "Two\nlines; é\n\nComment: See; this")
    assert [criterion["text"] for criterion in cart["criteria"]] == ["adds", "removes"]


@pytest.mark.parametrize(
    ("rows", "said"),
    [("", "no issue"), ("A, b,S-1\n", "line 2 has 3 fields"), ('"A,S-1\nB,S-2\n', "line 3 has no issue key")],
)
def test_a_damaged_export_is_refused_whole(lab, rows, said):
    lab.write({"Jira.csv": f"Summary,Issue key\n{rows}"})
    assert said in lab("task", "import", "Jira.csv", code=2)


def test_a_checklist_that_mentions_jiras_columns_is_a_checklist():
    assert read_task_file("- [ ] Export id, summary, issue key\n").format == "checklist"


def test_kiro():
    entries = read_task_file(KIRO).entries
    assert [(entry.contract.title, entry.status) for entry in entries] == [
        ("1. Store the cart", "todo"),
        ("2. Load tests", "blocked"),
        ("3. Docs", "unverified"),
        ("*4. Slanted* words", "todo"),
    ]
    assert entries[0].contract.steps[1].startswith("(optional) 1.2 Property tests")
    assert read_task_file("- [-] 1. Skipped elsewhere").entries[0].status == "blocked"


def test_short_lists_that_share_a_title_stay_apart_and_a_moved_one_is_known(lab):
    def plan(*titles):
        return "# Tasks\n" + "".join(f"### Task {n}: {t}\n- [ ] do it\n" for n, t in enumerate(titles, 1))

    lab.write({"a.md": plan("Set up", "Test", "Cart"), "b.md": plan("Set up", "Test", "Login")})
    assert [len(lab.json("task", "import", name)["added"]) for name in ("a.md", "b.md")] == [3, 3]
    (lab.root / "b.md").unlink()
    lab.write({"c.md": plan("Set up", "Test", "Login", "Logout")})
    assert len(lab.json("task", "import", "c.md")["added"]) == 1
