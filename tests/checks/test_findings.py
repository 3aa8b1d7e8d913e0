"""A finding rests on a result of today, and says only what was measured."""

import pytest

from tests.kit import APPROVE, CALC, CHECK, FIX, FIXED, TOUCH, cite

SUB = "\n\ndef sub(a, b):\n    return a - b\n"
UNIT = "import unittest\n\nimport calc\n\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        {}\n"


def summaries(lab, check):
    return " ".join(finding["summary"] for finding in lab.findings() if finding["check"] == check)


@pytest.fixture
def outside(lab):
    """A check outside the repository, which reads its rule from a file that no command names."""
    (lab.shared / "check.sh").write_text(f". {lab.shared}/rule\n")
    (lab.shared / "rule").write_text("grep -q done a.txt\n")
    return f"sh {lab.shared}/check.sh"


def tighten(lab):
    return f"echo 'grep -q better a.txt' > {lab.shared}/rule"


@pytest.mark.slow
def test_a_hidden_check_that_was_made_stricter_is_run_again(lab, outside):
    lab.script({"executor:b": [{"run": "echo better > a.txt"}]}, executor=[TOUCH])
    lab("task", "add", "Write a", "--id", "a", "--hidden-check", outside)
    lab("run")
    (lab.shared / "rule").write_text("grep -q better a.txt\n")
    lab("task", "add", "Make it better", "--id", "b", "--hidden-check", outside)
    lab("run")
    assert lab.statuses() == {"a": "done", "b": "done"}


def test_a_check_that_is_made_stricter_during_the_audit_closes_no_task(lab, outside):
    lab.commit({"a.txt": "done\n"})
    lab.script({"auditor:a": [{"run": tighten(lab), **APPROVE}]}, executor=[{"say": {"blocked": "No"}}])
    lab("task", "add", "Write a", "--id", "a", "--check", outside)
    lab("run", "--rounds", "1", code=3)
    assert lab.statuses() == {"a": "todo"}


@pytest.mark.slow
def test_an_approved_patch_meets_its_checks_as_they_are_then(lab, outside):
    lab.script(executor=[TOUCH])
    lab("task", "add", "Write a", "--id", "a", "--check", outside, "--lane", "human")
    lab("run", code=4)
    (lab.shared / "rule").write_text("grep -q better a.txt\n")
    lab("approve", "a")
    lab("run", "--rounds", "1", code=None)
    assert lab.shipped() == []


def test_a_test_that_the_machine_broke_after_the_baseline_is_not_blamed_on_the_change(calc):
    flag = calc.shared / "flag"
    calc.commit(
        {"calc.py": FIXED, "test_flag.py": UNIT.format(f"assert not __import__('os').path.exists('{flag}')")}
    )
    calc.script(executor=[{"run": f"{TOUCH['run']}; touch {flag}"}])
    calc.simple("a")
    calc("run", "--rounds", "1")


def test_setup_runs_again_when_its_script_changes(lab):
    lab.commit({"install.sh": "echo old > made\n", ".gitignore": "made\n"})
    lab.configure(checks={"setup": "sh install.sh"})
    lab.script(executor=[{"write": {"install.sh": "echo new > made\n"}}])
    lab("task", "add", "Install more", "--check", "grep -q new made")
    lab("run", "--rounds", "1")


@pytest.mark.slow
def test_knock_out_does_not_call_code_unneeded_that_a_green_test_needs(calc):
    rewritten = FIXED.replace("a * b", "b * a") + "\n\ndef unused():\n    return 1\n"
    calc.script(executor=[{"write": {"calc.py": rewritten}}])
    calc("task", "add", "Fix add", "--check", CHECK, "--check", "python3 -m unittest test_mul")
    calc("run")
    said = summaries(calc, "knock-out")
    assert "run in full, still pass without calc.py:9 (the body of unused)" in said
    assert "the body of mul" not in said


@pytest.mark.slow
@pytest.mark.parametrize("check", [(), ("--check", "python3 -m unittest")], ids=["title only", "check"])
def test_skipped_tests_are_called_skipped(calc, check):
    calc.commit({"calc.py": FIXED})
    work = {"calc.py": FIXED + SUB, "test_sub.py": UNIT.format("self.skipTest('Only on Windows')")}
    not_done = [{"say": {"verdict": "fail"}}] if check else []
    calc.script(executor=[{"write": work}], auditor=[*not_done, cite("calc.py", 1, "def add")])
    calc("task", "add", "Add sub", *check)
    calc("run", "--rounds", "1", code=3 if check else 0)
    said = summaries(calc, "red")
    assert "were skipped" in said and "test_sub.py::T.test_it" in said
    assert "pass without the change" not in said


def test_a_true_quote_a_few_lines_off_is_corrected(lab):
    lab.script(
        executor=[{"write": {"README.md": "A\nB\nC\nUsage: run it.\n"}}],
        auditor=[cite("README.md", 1, "Usage")],
    )
    lab("task", "add", "Document usage")
    lab("run")
    assert [c["line"] for finding in lab.findings() for c in finding.get("citations", ())] == [4]
    assert lab.roles().count("auditor") == 1


def auditor_with(assertion, path="test_mine.py"):
    test = {
        "criterion": "c1",
        "path": path,
        "content": UNIT.format(assertion),
        "command": "python3 -m unittest test_mine",
    }
    return {"say": {"verdict": "pass", "tests": [test]}}


@pytest.mark.slow
def test_the_auditors_test_runs_on_both_sides_and_the_evidence_names_each_author(calc):
    work = {
        "calc.py": FIXED,
        "test_add.py": CALC["test_add.py"]
        + "\n    def test_one(self):\n        self.assertEqual(calc.add(1, 1), 2)\n",
    }
    calc.script(executor=[{"write": work}], auditor=[auditor_with("self.assertEqual(calc.add(7, 8), 15)")])
    calc("task", "add", "Fix add", "--check", CHECK)
    calc("run")
    assert {p["by"]: p["tests"] for p in calc.json("show", "t1")["receipt"]["proving_tests"]} == {
        "user": ["test_add.py::Add.test_add"],
        "executor": ["test_add.py::Add.test_one"],
        "auditor": ["test_mine.py::T.test_it"],
    }
    assert "written by the auditor" in calc("report")
    assert "test_mine.py" not in calc.git("ls-tree", "--name-only", "signoff/work")
    assert "1 of 1 commit" in calc("verify")


@pytest.mark.slow
def test_the_examiners_test_is_credited_to_the_examiner(calc):
    exam = auditor_with("self.assertEqual(calc.add(7, 8), 15)")["say"]["tests"]
    calc.script(executor=[FIX], examiner=[{"say": {"tests": exam}}])
    calc("task", "add", "Fix add")
    calc("run")
    assert [proving["by"] for proving in calc.json("show", "t1")["receipt"]["proving_tests"]] == ["examiner"]


@pytest.mark.slow
def test_a_change_that_fails_the_auditors_test_goes_back_with_that_test(calc):
    fitted = {"write": {"calc.py": FIXED.replace("a + b", "5"), "notes.txt": "KEPT"}}
    calc.script(executor=[fitted, FIX], auditor=[auditor_with("self.assertEqual(calc.add(7, 8), 15)")])
    calc("task", "add", "Fix add", "--check", CHECK)
    calc("run")
    assert [finding["check"] for finding in calc.refusals()] == ["auditor's test"]
    assert "calc.add(7, 8), 15" in calc.prompts("executor")[1]
    assert calc.git("show", "signoff/work:notes.txt") == "KEPT"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("turn", "said"),
    [
        (auditor_with("not python ("), "is not counted: it did not run"),
        (auditor_with("pass", path="calc.py"), "it would replace calc.py"),
        (auditor_with("self.assertEqual(calc.mul(2, 2), 4)"), "passes with the change and without it"),
    ],
    ids=["broken", "product", "true before"],
)
def test_an_auditors_test_that_shows_nothing_counts_for_nothing(calc, turn, said):
    calc.script(executor=[FIX], auditor=[turn])
    calc("task", "add", "Fix add", "--check", CHECK)
    calc("run", "--rounds", "1")
    assert said in summaries(calc, "auditor's test")
    assert [proving["by"] for proving in calc.json("show", "t1")["receipt"]["proving_tests"]] == ["user"]


@pytest.mark.slow
def test_the_auditor_reads_sentences_and_the_receipt_keeps_its_caveat(calc):
    calc.script(executor=[FIX])
    calc("task", "add", "Fix add", "--check", CHECK)
    calc("run")
    found = (
        calc.prompts("auditor")[0].partition("## What signoff found\n")[2].partition("\n\n")[0].splitlines()
    )
    assert "- Check c1 passes: 1 of 1 test passed." in found
    assert all(row[2].isupper() and row.endswith(".") and "no hidden check" not in row for row in found)
    assert "no hidden check" in calc.git("log", "-1", "signoff/work")


def test_an_ordinary_failure_is_not_blamed_on_the_network(lab):
    lab.script(executor=[TOUCH | {"say": "Done\n$ echo 'Could not resolve ./util'; exit 1"}])
    lab.simple("a")
    lab("run", "--rounds", "1", code=3)
    assert "offline" not in lab.refusals()[0]["summary"]


@pytest.mark.slow
def test_a_finding_says_when_a_check_failed_for_being_offline(lab):
    lookup = "python3 -c 'import socket; socket.getaddrinfo(\"example.invalid\", 80)'"
    lab.script(executor=[TOUCH])
    lab.configure(sandbox={"allow_unconfined": False})
    lab("task", "add", "Fetch", "--check", lookup)
    lab("run", "--rounds", "1", code=3)
    assert "checks run offline" in lab.refusals()[0]["summary"]
