"""`merge` does all or nothing, and overwrites no local file."""

import signal

import pytest

from tests.kit import CALC, FIX, held, until


@pytest.fixture
def shipped(lab):
    lab.script(
        executor=[
            {"write": {"a.txt": "done", "app.py": "NEW = 1\n", "new/z.dat": "data"}, "run": "rm README.md"}
        ]
    )
    lab.simple("a")
    lab("run")
    return lab


def refused(lab, words):
    before, head = lab.checkout_state(), lab.git("rev-parse", "HEAD")
    assert words in lab("merge", code=1)
    assert (lab.checkout_state(), lab.git("rev-parse", "HEAD")) == (before, head)


@pytest.mark.parametrize("path", ["a.txt", "a.txt/inside", "new", "app.py", "README.md"])
def test_no_local_file_is_overwritten_even_if_git_would_not_notice_it(shipped, path):
    (shipped.root / ".git/info/exclude").write_text("a.txt\nnew\n")
    shipped.git("update-index", "--assume-unchanged", "app.py")
    shipped.git("update-index", "--skip-worktree", "README.md")
    shipped.write({path: "mine"})
    refused(shipped, f"your local {path} would be overwritten")


def test_a_merge_that_fails_half_way_is_undone(shipped):
    (shipped.root / ".git/info/attributes").write_text("*.dat filter=failing\n")
    for key, value in {"smudge": "false", "clean": "cat", "required": "true"}.items():
        shipped.git("config", f"filter.failing.{key}", value)
    refused(shipped, "Nothing was changed")
    assert not (shipped.root / "new").exists()


def test_a_merge_waits_for_the_users_own(shipped):
    (shipped.root / ".git/MERGE_HEAD").write_text(shipped.git("rev-parse", "HEAD"))
    refused(shipped, "a git merge is in progress")


def test_an_uncommitted_test_a_later_commit_and_staged_work(calc):
    calc.write({"test_mine.py": CALC["test_add.py"]})
    calc.script(executor=[FIX])
    calc("task", "add", "Fix add", "--check", "python3 -m unittest test_mine")
    calc("run")
    calc.write({"later.txt": "x", "staged.txt": "x"})
    calc.git("add", "later.txt")
    calc.git("commit", "-qm", "Later")
    calc.git("add", "staged.txt")
    assert calc.json("merge") == {"merged": "merge commit"}
    assert calc.git("status", "--short").splitlines() == ["A  staged.txt", "?? signoff.toml"]


def test_a_version_that_is_only_staged_is_not_lost(shipped):
    shipped.write({"a.txt": "mine"})
    shipped.git("add", "a.txt")
    shipped.write({"a.txt": "done"})
    refused(shipped, "your local a.txt would be overwritten")


def test_ctrl_c_leaves_no_half_of_a_merge(shipped):
    (shipped.root / ".git/info/attributes").write_text("*.dat filter=slow\n")
    shipped.git("config", "filter.slow.smudge", held(shipped, {})["run"] + "; cat")
    with shipped.start("merge") as merge:
        until((shipped.shared / "held").exists)
        merge.send_signal(signal.SIGINT)
        (shipped.shared / "go").touch()
        merge.communicate()
    assert merge.returncode == 0 and shipped.git("status", "--short") == "?? signoff.toml"
