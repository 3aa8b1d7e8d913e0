"""A receipt is found again after each kind of rewrite, and never covers other content."""

import shutil

import pytest

from tests.kit import TOUCH, Lab

pytestmark = pytest.mark.slow

LINES = "".join(f"line {number}\n" for number in range(30))


@pytest.fixture(scope="module", params=["clean", "receipt"])
def shipped(request, tmp_path_factory):
    """Two tasks on signoff/work, and a later commit on main that changes the same file."""
    lab = Lab(tmp_path_factory.mktemp(request.param))
    lab.commit({"list.txt": LINES, "app.py": ""})
    edit = {"run": 'echo done > $SIGNOFF_TASK.txt; sed -i "s/^line 2$/line 2 $SIGNOFF_TASK/" list.txt'}
    lab.script(executor=[edit])
    lab.configure(commits={"style": request.param})
    lab.simple("a", "b")
    lab("run")
    lab.commit({"list.txt": "a first line\n" + LINES}, "Later work")
    lab.git("tag", "later")
    return lab


@pytest.fixture
def lab(shipped, tmp_path):
    lab = Lab(tmp_path)
    shutil.copytree(shipped.root, lab.root, dirs_exist_ok=True)
    return lab


def reword(lab):
    lab.git("switch", "-qC", "main", "signoff/work")
    lab.git("commit", "-q", "--amend", "-m", "Other words, and no trailer")


def rebase(lab):
    lab.git("switch", "-qC", "main", "signoff/work")
    lab.git("rebase", "-q", "later")


def cherry_pick(lab):
    lab.git("cherry-pick", "-x", "signoff/work^")


def squash_by_signoff(lab):
    lab("merge", "--squash")


def squash_by_git(lab):
    lab.git("merge", "--squash", "signoff/work")
    lab.git("commit", "-q", "--no-edit")


def squash_by_a_forge(lab):
    lab.git("merge", "--squash", "signoff/work")
    lab.git("commit", "-q", "-m", "The pull request's title (#7)")


@pytest.mark.parametrize(
    "rewrite", [reword, rebase, cherry_pick, squash_by_signoff, squash_by_git, squash_by_a_forge]
)
def test_a_rewrite_verifies_and_not_with_one_line_altered(lab, rewrite):
    lab.git("init", "-q", "--bare", "-b", "main", remote := str(lab.folder / "remote.git"))
    lab.git("remote", "add", "origin", remote)
    lab.tool("gh", "echo https://example.invalid/pull/1")
    lab("merge", "--pr")
    lab.git("push", "-q", "origin", ":signoff/work")
    rewrite(lab)
    assert "FAIL" not in lab("verify", "HEAD")
    lab.git("push", "-q", "origin", "main")
    lab.git("clone", "-q", "--no-local", remote, str(lab.folder / "clone"))
    lab.root = lab.folder / "clone"  # It has neither the journal nor the first commits.
    assert [commit["ok"] for commit in lab.json("verify")["commits"]] in ([True], [True, True])
    lab.write({"list.txt": (lab.root / "list.txt").read_text().replace("line 20", "line  20")})
    lab.git("commit", "-qa", "--amend", "--no-edit")
    assert not lab.json("verify", "HEAD", "--since", "HEAD^", code=1)["commits"][0]["ok"]


def test_the_checks_run_on_the_real_parent(lab):
    lab.commit({"a.txt": "done\n"})
    lab.git("cherry-pick", "signoff/work^")
    assert not lab.json("verify", "HEAD", "--since", "HEAD^", code=1)["commits"][0]["ok"]


def test_the_same_edit_at_another_place_is_not_covered(lab):
    lab.commit({"list.txt": LINES + "line 1\nline 2\nline 3\n"})
    lab.write({"a.txt": "done\n", "list.txt": LINES + "line 1\nline 2 a\nline 3\n"})
    lab.git("add", "a.txt", "list.txt")
    lab.git("commit", "-q", "-C", "signoff/work^")
    assert not lab.json("verify", "HEAD", "--since", "HEAD^", code=1)["commits"][0]["ok"]


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_squash_of_work_that_merged_the_users_commits(bare, is_moved):
    twice = "one\nx = 1\ntwo\n" * 2
    bare.commit({"app.py": "", "list.txt": twice})
    bare.script({"executor:a": [{"run": f"{TOUCH['run']}; sed -i '2s/1/2/' list.txt"}]}, executor=[TOUCH])
    bare.simple("a")
    bare("run")
    bare.commit({"mine.txt": ""})
    bare.simple("b")
    bare("run")
    bare("merge", "--squash")
    if is_moved:
        bare.write({"list.txt": "one\nx = 1\ntwo\none\nx = 2\ntwo\n"})
        bare.git("commit", "-qa", "--amend", "--no-edit")
    assert f"{int(not is_moved)} of 1 commit" in bare("verify", "HEAD", code=int(is_moved))


def test_a_later_permission_for_another_file_excuses_no_check_in_a_squash(bare):
    bare.commit({"app.py": "", "flag.txt": "on"})
    bare.script(executor=[TOUCH])
    bare("task", "add", "A", "--id", "a", "--check", "grep -q done a.txt && grep -q on flag.txt")
    bare.simple("b", options=("--may-change", "README.md"))
    bare("run")
    bare.commit({"flag.txt": "off"})
    bare("merge", "--squash")
    bare("verify", "HEAD", code=1)
