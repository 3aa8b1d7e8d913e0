"""Outside executors: leases, and submissions through the verified step."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

import signoff
from tests.kit import APPROVE, CALC, CHECK, FIXED, TOUCH, held, until


@pytest.mark.slow
def test_a_submission_meets_every_check_and_may_be_fixed(calc):
    calc.script()
    secret = "python3 -c 'import calc; assert calc.add(40, 2) == 42'"
    calc("task", "add", "Fix add", "--id", "fix", "--check", CHECK, "--hidden-check", secret)
    calc("task", "add", "Later", "--id", "later", "--after", "fix")
    before = calc.checkout_state()
    claimed = calc.json("task", "claim", "--as", "me")
    assert (claimed["id"], CHECK in claimed["contract"], "40, 2" in calc.out) == ("fix", True, False)
    assert calc.json("task", "claim", code=5) is None
    assert "claimed by me" in calc("task", "claim", "fix", code=2)
    assert "an outside executor holds fix" in calc("run", code=4)
    assert calc.statuses()["fix"] == "in_progress"

    clone = Path(claimed["clone"])
    with signoff.Project(clone) as project:
        assert project.root == calc.root
        with pytest.raises(signoff.UsageError, match="it comes after fix"):
            project.claim("later")
    (clone / "calc.py").write_text(FIXED.replace("a + b", "5"))
    refused = calc.json("task", "submit", "fix", "-m", "All tests pass", code=1)
    assert [finding["check"] for finding in refused["findings"]] == ["hidden"]
    assert refused["lease"] == claimed["lease"]
    assert "40, 2" not in calc.out
    assert calc.roles() == []

    (clone / "calc.py").write_text(FIXED)
    assert "Accepted: fix is done" in calc("task", "submit", "-m", "Fix add", cwd=clone)
    assert (calc.roles(), calc.shipped()) == (["auditor"], ["fix: Fix add"])
    receipt = calc.json("show", "fix")["receipt"]
    assert receipt["executor"] == "outside:me"
    assert any("outside signoff's sandbox" in caveat for caveat in receipt["caveats"])
    assert calc.statuses() == {"fix": "done", "later": "todo"}
    assert "has ended" in calc("task", "submit", "fix", code=2)
    assert calc.checkout_state() == before


@pytest.mark.slow
def test_the_examiners_tests_reach_the_clone_and_a_killed_submission_goes_on(calc):
    test = {"criterion": "c1", "path": "test_exam.py", "content": CALC["test_add.py"]}
    exam = {"say": {"tests": [test | {"command": "python3 -m unittest test_exam"}]}}
    calc.script(examiner=[exam], auditor=[held(calc, APPROVE)])
    with signoff.Project(calc.root) as project:
        project.add_task(signoff.Contract(title="Fix add"), id="fix")
    claimed = calc.json("task", "claim")
    clone = Path(claimed["clone"])
    (clone / "calc.py").write_text(FIXED.replace("a + b", "0"))
    calc("task", "submit", "fix", code=1)
    assert (clone / "test_exam.py").read_text() == CALC["test_add.py"]
    calc("task", "see-through", claimed["lease"])
    assert calc.sql("SELECT state, submissions FROM leases") == [("held", 1)], "a late helper submits nothing"

    (clone / "calc.py").write_text(FIXED)
    with calc.start("task", "submit", "fix", start_new_session=True) as submit:
        until((calc.shared / "held").exists)
        os.killpg(submit.pid, signal.SIGKILL)
    assert calc.statuses() == {"fix": "in_progress"}
    (calc.shared / "go").touch()
    assert calc.json("task", "submit", "fix")["verdict"] == "accepted"
    assert (calc.roles(), calc.shipped()) == (["examiner", "auditor"], ["fix: Fix add"])
    assert calc.sql("SELECT stage FROM attempts") == [("failed",), ("shipped",)]


@pytest.mark.parametrize(
    ("check", "by_agent", "taken"),
    [
        ("pytest tests", False, ["tests/test_open.py"]),
        ("pytest tests/test_secret.py", True, []),
        ("pytest tests/test_secret.py", False, ["tests/test_secret.py"]),
    ],
)
def test_only_the_user_can_put_a_hidden_checks_file_into_a_clone(lab, check, by_agent, taken):
    lab.write({"tests/test_secret.py": "assert 4711", "tests/test_open.py": "assert 1"})
    hidden = signoff.Criterion(text="Secret", command="pytest tests/test_secret.py", hidden=True)
    visible = signoff.Criterion(text="Open", command=check)
    with signoff.Project(lab.root) as project:
        project.add_task(signoff.Contract(title="First", criteria=(hidden,)))
        project.add_task(signoff.Contract(title="Next", criteria=(visible,)), by_agent=by_agent)
        assert list(project.show("t2").contract.criteria[0].files) == taken
        (lab.root / "board.json").write_text(project.export_tasks("json"))
        for name in ("tests/test_secret.py", "board.json", ".git/signoff/journal.db"):
            with pytest.raises(signoff.UsageError, match="may hold hidden checks"):
                project.plan(lab.root / name)


@pytest.mark.slow
def test_a_live_run_leaves_a_claimed_task_alone_and_verifies_its_submission(lab):
    lab.script(executor=[held(lab, TOUCH)])
    lab.simple("mine", options=("--lane", "human"))
    lab.simple("runs")
    claimed = lab.json("task", "claim")
    (Path(claimed["clone"]) / "mine.txt").write_text("done\n")
    with lab.start("run") as run:
        until((lab.shared / "held").exists)
        with lab.start("task", "submit", claimed["lease"], "--json") as submit:
            until(lambda: lab.sql("SELECT 1 FROM leases WHERE state = 'submitted'"))
            (lab.shared / "go").touch()
            assert json.loads(submit.communicate()[0])["verdict"] == "waiting"
        run.communicate()
    assert (submit.returncode, run.returncode, lab.sql("SELECT count(*) FROM runs")) == (4, 4, [(1,)])
    lab("approve", "mine")
    assert "cannot be claimed" in lab("task", "claim", "mine", code=2)
    lab("run")
    assert lab.shipped() == ["runs: Write runs.txt", "mine: Write mine.txt"]
    assert lab.roles() == ["executor", "auditor", "auditor"]


@pytest.mark.slow
def test_eight_clients_never_share_a_task_and_a_dead_one_loses_its_own(lab):
    lab.script(executor=[TOUCH])
    lab.write({"list.md": "".join(f"- [ ] Task {number}\n" for number in range(7))})
    lab("task", "import", "list.md")
    clients = [lab.start("task", "claim", "--json", "--as", f"client {n}") for n in range(8)]
    answers = [json.loads(client.communicate()[0]) for client in clients]
    claims = [answer for answer in answers if answer]
    assert sorted(client.returncode for client in clients) == [0] * 7 + [5]
    assert len({claim["id"] for claim in claims}) == len({claim["clone"] for claim in claims}) == 7

    id = claims[0]["id"]
    lab("task", "release", claims[0]["lease"])
    dead = lab.json("task", "claim", "--seconds", "0.2", "--as", "dead")
    time.sleep(max(0, dead["expires"] - time.time()))
    assert dead["id"] == lab.json("task", "claim", "--as", "heir")["id"] == id
    assert "the lease of dead ran out" in lab.events("lease")
    assert "has run out" in lab("task", "submit", dead["lease"], code=2)
    assert "more than one holder" in lab("task", "submit", id, code=2)
    with signoff.Project(lab.root) as project:
        assert not project._state.journal_if_any().board.claim(id, run=99), "a run took a leased task"
        with pytest.raises(signoff.UsageError, match="nothing was submitted"):
            project.submission(id)
