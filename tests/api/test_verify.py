"""Receipts, read back from git and run again."""

import pytest

from signoff._core.receipt import CriterionProof, as_trailers, receipts_in
from tests.kit import CHECK, FIX, TOUCH


@pytest.fixture
def clone(calc):
    """A fresh clone of a finished branch, checked out, with no journal."""
    calc.script({"executor:add": [FIX]}, executor=[TOUCH])
    calc.simple("a")
    calc("task", "add", "Fix add", "--id", "add", "--check", CHECK)
    calc("run")
    calc.git("clone", "-q", "-b", "signoff/work", str(calc.root), str(calc.folder / "clone"))
    calc.root = calc.folder / "clone"
    calc.settings = {"sandbox": {"allow_unconfined": True}}
    calc.configure()
    return calc


def failure(lab):
    (found,) = [commit["detail"] for commit in lab.json("verify", code=1)["commits"] if not commit["ok"]]
    return found


def reword(lab, message):
    lab.git("commit", "-q", "--amend", "--cleanup=verbatim", "-m", message)


@pytest.mark.slow
def test_a_fresh_clone_verifies_and_any_tampering_does_not(clone):
    assert "2 of 2 commits verified" in clone("verify")
    tip, message = clone.git("rev-parse", "HEAD"), clone.git("log", "-1", "--format=%B")

    clone.write({"README.md": "slipped in"})
    clone.git("add", "README.md")
    clone.git("commit", "-q", "--amend", "--no-edit")
    assert "amended" in failure(clone)

    clone.git("reset", "-q", "--hard", tip)
    reword(clone, message.replace("Auditor: scripted", "Auditor: someone"))
    assert "edited" in failure(clone)

    clone.git("reset", "-q", "--hard", tip)
    clone.commit({"more.txt": ""})
    assert "no receipt" in failure(clone)


@pytest.mark.slow
def test_a_forged_receipt_with_a_sound_digest_fails_when_its_checks_are_run(clone):
    (receipt,), _ = receipts_in(clone.git("log", "-1", "--format=%B"))
    for command, why in (
        ("python3 -m unittest test_mul", "pass without the change"),
        ("false", "exit code 1"),
    ):
        forged = receipt._with(criteria=(CriterionProof(id="c1", proof="proved", command=command),))
        reword(clone, f"add: Fix add\n\n{as_trailers(forged)}")
        assert why in failure(clone)


def test_a_repository_without_receipts_does_not_verify(lab):
    lab.configure()
    assert "no receipt" in lab("verify", code=1)
