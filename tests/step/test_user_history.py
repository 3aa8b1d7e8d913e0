"""The user amends, rebases, squashes, deletes branches and prunes. No work is lost, and no change undone."""

import random
import subprocess

import pytest

from tests.kit import TOUCH, held, until

pytestmark = pytest.mark.slow


def prune(lab):
    lab.git("reflog", "expire", "--expire=now", "--all")
    lab.git("gc", "-q", "--prune=now")


def squash(lab, message="Squashed"):
    lab.git("merge", "-q", "--squash", "signoff/work")
    return lab.commit({}, message)


def ever_on(lab, branch):
    return set(lab.git("log", "--format=", "--name-only", branch).split())


def work(lab, *ids, options=(), code=0):
    lab.simple(*ids, options=options)
    return lab("run", code=code)


@pytest.fixture
def lab(lab):
    lab.script(executor=[TOUCH])
    return lab


@pytest.mark.parametrize("pruned", [False, True])
def test_a_commit_that_the_user_removed_does_not_come_back(lab, pruned):
    secret = lab.commit({"secret.txt": "x"})
    lab.commit({"later.txt": "x"})
    work(lab, "a", "b")
    lab.git("rebase", "-q", "--onto", f"{secret}^", secret)
    if pruned:
        prune(lab)
    assert "rewritten or removed" in lab("merge", code=1)
    assert "rewritten or removed" in lab("merge", "--pr", code=1)
    assert "signoff run, to move the work" in lab("status")
    lab("run")
    assert lab.roles() == ["executor", "auditor"] * 2
    assert "2 of 2" in lab("verify")
    lab("merge")
    assert {"a.txt", "b.txt", "later.txt", "secret.txt"} - ever_on(lab, "main") == {"secret.txt"}


def test_work_that_fails_on_the_new_history_is_done_again(lab):
    lab.commit({"needed.txt": "done"})
    lab.script(
        executor=[{"run": "ln -s needed.txt a.txt"}, TOUCH | {"run": "rm -f a.txt; echo done > a.txt"}]
    )
    work(lab, "a")
    lab.git("reset", "-q", "--hard", "HEAD^")
    lab("run")
    assert lab.roles().count("executor") == 2 and "needed.txt" not in ever_on(lab, "signoff/work")


def test_the_users_own_commit_on_the_work_branch_moves_with_it(lab):
    work(lab, "a")
    lab.git("switch", "-q", "signoff/work")
    lab.commit({"a.txt": "done, my way"}, "My addition")
    lab.git("switch", "-q", "main")
    lab.git("commit", "-q", "--amend", "-m", "Reworded")
    lab("run")
    assert lab.git("log", "--format=%s", "signoff/work").splitlines() == [
        "My addition",
        "a: Write a.txt",
        "Reworded",
    ]


def test_a_change_that_the_user_once_dropped_may_be_asked_for_again(lab):
    lab.env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00Z"
    lab.commit({"a.txt": "done\n"})
    del lab.env["GIT_COMMITTER_DATE"]
    lab.git("reset", "-q", "--hard", "HEAD^")
    work(lab, "a")
    assert lab.json("merge") == {"merged": "fast-forward"}


def test_a_merged_commit_that_the_user_dropped_stays_dropped(lab):
    work(lab, "a", "b")
    lab.git("merge", "-q", "signoff/work")
    lab.git("rebase", "-q", "--onto", "HEAD~2", "HEAD~")
    assert "nothing to merge" in lab("merge")
    assert "you have removed its change" in work(lab, "c")
    assert [bool(task["reason"]) for task in lab.json("task", "list")] == [True, False, False]
    lab("merge")
    assert {"a.txt", "b.txt", "c.txt"} - ever_on(lab, "main") == {"a.txt"}


@pytest.mark.parametrize("deleted", [False, True])
def test_after_a_squash_and_a_prune_the_board_goes_on(lab, deleted):
    work(lab, "a", "b")
    lab.commit({"mine.txt": "x"})
    squash(lab)
    lab.commit({"b.txt": "done, and polished"})
    if deleted:
        lab.git("branch", "-D", "signoff/work")
    prune(lab)
    assert "signoff merge" not in lab("status")
    assert "+done" in lab("show", "b")
    work(lab, "c")
    assert set(lab.statuses().values()) == {"done"}
    lab("merge")
    assert (lab.root / "b.txt").read_text() == "done, and polished"


def test_a_cherry_picked_task_is_not_merged_twice_and_the_others_are_not_lost(lab):
    work(lab, "a", "b")
    lab.git("cherry-pick", "signoff/work")
    lab.write({"b.txt": "done, my way"})
    lab.git("commit", "-qa", "--amend", "--no-edit")
    lab("run")
    lab("merge")
    assert [(lab.root / name).read_text() for name in ("a.txt", "b.txt")] == ["done\n", "done, my way"]


def test_a_patch_that_awaits_approval_outlives_its_base(lab):
    lab.commit({"secret.txt": "x"})
    work(lab, "a", options=["--lane", "human"], code=4)
    lab.git("reset", "-q", "--hard", "HEAD^")
    lab.git("branch", "-D", "signoff/work")
    prune(lab)
    assert "+done" in lab("show", "a")
    lab("approve", "a")
    lab("run")
    assert lab.roles() == ["executor", "auditor"] and "secret.txt" not in ever_on(lab, "signoff/work")


def test_work_of_a_deleted_branch_comes_back_without_an_executor(lab):
    work(lab, "a")
    lab.git("branch", "-D", "signoff/work")
    prune(lab)
    lab("run", code=5)
    lab("task", "edit", "a")
    lab("run")
    assert lab.roles().count("executor") == 1 and lab.shipped() == ["a: Write a.txt"]


def test_work_begun_on_a_branch_does_not_take_that_branch_along(lab):
    lab.git("switch", "-q", "-c", "feat")
    lab.commit({"feat.txt": "x"}, "Half a feature")
    work(lab, "a")
    lab.git("switch", "-q", "main")
    refusal = lab("merge", code=1)
    assert "begun on feat" in refusal and "Half a feature" in refusal and "a.txt" not in ever_on(lab, "main")
    lab.git("merge", "-q", "feat")
    lab("merge")


def test_removed_work_does_not_get_into_another_branch_either(lab):
    work(lab, "a")
    lab("merge")
    work(lab, "b")
    lab.git("reset", "-q", "--hard", "HEAD^")
    lab.git("switch", "-q", "-c", "release")
    assert "rewritten or removed" in lab("merge", code=1)


def test_merged_work_may_be_merged_into_another_branch_too(lab):
    lab.git("branch", "release")
    work(lab, "a")
    lab("merge")
    lab.git("switch", "-q", "release")
    assert lab.json("merge") == {"merged": "fast-forward"}


def test_a_run_remembers_what_was_merged_for_longer_than_the_reflog(lab):
    work(lab, "a")
    lab.git("merge", "-q", "signoff/work")
    work(lab, "b")
    lab.git("reset", "-q", "--hard", "HEAD^")
    prune(lab)
    lab("run")
    lab("merge")
    assert {"a.txt", "b.txt"} - ever_on(lab, "main") == {"a.txt"}


def test_a_task_that_only_a_deleted_branch_had_is_not_done(lab):
    work(lab, "a")
    lab.git("switch", "-q", "-c", "try", "signoff/work")
    lab.commit({"try.txt": "x"})
    work(lab, "b")
    lab.git("switch", "-q", "main")
    lab.git("branch", "-D", "try")
    assert "was only on try" in lab("run", code=5)
    assert lab.statuses() == {"a": "blocked", "b": "done"}


def test_a_removed_line_is_not_shown_to_the_executor_of_a_conflict(lab):
    lab.commit({"a.txt": "password\n"})
    lab.script(executor=[{"run": "echo done >> a.txt"}])
    work(lab, "a")
    lab.write({"a.txt": "harmless\n"})
    lab.git("commit", "-qa", "--amend", "--no-edit")
    lab("run")
    assert "+done" in (prompt := lab.prompts("executor")[1]) and "password" not in prompt


def test_a_repository_that_moves_during_a_run(lab, tmp_path):
    lab.script(executor=[held(lab, TOUCH)])
    lab.simple("a")
    with lab.start("run") as run:
        until((lab.shared / "held").exists)
        old, lab.root = lab.root, lab.root.rename(tmp_path / "moved")
        output = "".join(run.communicate())
    assert run.returncode == 1 and "was moved" in output and not old.exists()
    (lab.shared / "go").touch()
    lab("run")
    assert lab.shipped() == ["a: Write a.txt"]


def test_a_repository_that_moved_between_runs_can_be_read_and_merged(lab, tmp_path):
    work(lab, "a")
    lab.root = lab.root.rename(tmp_path / 'mov:ed "here"')
    lab.commit({"mine.txt": "x"})
    assert "+done" in lab("show", "a")
    assert lab.json("merge") == {"merged": "merge commit"}


def test_an_empty_journal_is_no_empty_board(lab):
    work(lab, "a")
    (lab.root / ".git/signoff/journal.db").write_bytes(b"")
    for command in (["status"], ["run"], ["task", "add", "B"]):
        assert "is damaged" in lab(*command, code=1)


class User:
    """Does random things to a repository, and knows which files it must have in the end, and which not."""

    def __init__(self, lab, seed):
        self.lab, self.random, self.count = lab, random.Random(seed), 0
        self.wanted, self.removed, self.edited = set(), set(), set()

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def task(self):
        work(self.lab, id := self.name("t"))
        self.wanted.add(f"{id}.txt")

    def commit(self):
        self.lab.commit({(name := self.name("u")): name})
        self.wanted.add(name)

    def amend(self):
        self.lab.write({(name := self.name("u")): name})
        self.lab.git("add", name)
        self.lab.git("commit", "-q", "--amend", "--no-edit")
        self.wanted.add(name)

    def drop(self):
        """Rebase one commit out of the last few, if those are in a line."""
        commits = self.lab.git("rev-list", "--first-parent", "--max-count=4", "HEAD").split()[:-1]
        commit = self.random.choice(commits or ["HEAD"])
        if commits and not self.lab.git("rev-list", "--merges", f"{commit}^..HEAD"):
            files = set(self.lab.git("diff", "--name-only", f"{commit}^", commit).split())
            if not files & self.edited:
                self.lab.git("rebase", "-q", "--onto", f"{commit}^", commit)
                self.wanted, self.removed = self.wanted - files, self.removed | files

    def edit(self):
        if shipped := sorted(path.name for path in self.lab.root.glob("t*.txt")):
            self.lab.commit({(name := self.random.choice(shipped)): f"done, {self.name('edit')}"})
            self.edited.add(name)

    def merge(self):
        if "rewritten or removed" in self.lab("merge", code=None):
            self.lab("run")
            self.lab("merge")
        assert self.lab.code == 0 or "there is no branch" in self.lab.err, self.lab.err

    def squash(self):
        self.lab("run")
        if self.lab.json("status")["unmerged"]:
            squash(self.lab)

    def delete_branch(self):
        if not self.lab.json("status")["unmerged"]:
            subprocess.run(["git", "branch", "-qD", "signoff/work"], cwd=self.lab.root, env=self.lab.env)

    def prune(self):
        if self.removed:  # Once the reflog is gone, work that was merged and dropped looks like new work.
            self.lab("run")
        prune(self.lab)


@pytest.mark.parametrize("seed", range(4))
def test_random_sequences(lab, seed):
    user, done = User(lab, seed), []
    actions = [user.task, user.commit, user.amend, user.drop, user.edit, user.merge, user.squash, user.prune]
    for action in [
        user.task,
        *user.random.choices([*actions, user.task, user.delete_branch], k=16),
        user.task,
    ]:
        done.append(action.__name__)
        action()
    user.merge()
    present = set(lab.git("ls-files").split())
    assert user.wanted <= present and not user.removed & ever_on(lab, "main"), done
    assert all("edit" in (lab.root / name).read_text() for name in user.edited), done
    assert set(lab.statuses().values()) == {"done"} and lab.roles().count("executor") == len(
        lab.statuses()
    ), done
