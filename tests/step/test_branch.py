"""The work branch, the user's repository, and the many states that both can be in."""

import pytest

from tests.kit import APPROVE, CALC, CHECK, FIX, FIXED, TOUCH, Lab, held, until


def run_while(lab, meanwhile):
    with lab.start("run") as run:
        until((lab.shared / "held").exists)
        meanwhile()
        (lab.shared / "go").touch()
        output = "".join(run.communicate())
    return run.returncode, output


def test_the_user_may_commit_fetch_and_switch_during_a_run(lab):
    lab.script(executor=[held(lab, TOUCH)])
    lab.git("remote", "add", "origin", str(lab.root))
    lab.simple("a")

    def work():
        lab.commit({"mine.txt": "x"})
        lab.git("fetch", "-q", "origin")
        lab.git("switch", "-q", "-c", "other", "--track", "origin/main")

    assert run_while(lab, work)[0] == 0
    assert lab.shipped() == ["a: Write a.txt"]


@pytest.mark.slow
def test_a_new_run_brings_in_new_commits_and_receipts_stay_true(lab):
    lab.script(executor=[TOUCH])
    lab.simple("a")
    lab("run")
    mine = lab.commit({"mine.txt": "x"})
    lab.simple("b")
    lab("run")
    assert lab.git("rev-parse", "signoff/work^^2") == mine
    assert "3 of 3 commits verified" in lab("verify")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "message"), [({"a.txt": "other"}, "conflict"), ({"stop": ""}, "fail together")]
)
def test_new_commits_that_do_not_fit_stop_the_run(lab, files, message):
    lab.script(executor=[TOUCH])
    lab("task", "add", "A", "--id", "a", "--check", "grep -q done a.txt && test ! -e stop")
    lab("run")
    tip = lab.git("rev-parse", "signoff/work")
    lab.commit(files)
    lab.simple("b")
    assert message in lab("run", code=1)
    assert lab.git("rev-parse", "signoff/work") == tip


@pytest.mark.slow
@pytest.mark.parametrize("squash", [False, True])
def test_after_a_merge_or_squash_the_branch_starts_afresh(lab, squash):
    lab.script(executor=[TOUCH])
    lab.simple("a")
    assert "signoff merge" in lab("run")
    if squash:
        lab.git("merge", "--squash", "signoff/work")
        lab.commit({})
    else:
        lab("merge")
    mine = lab.commit({"a.txt": "done, and edited"})
    lab.simple("b")
    lab("run")
    assert lab.git("rev-parse", "signoff/work^") == mine


@pytest.mark.slow
def test_when_the_branch_moves_the_change_is_proved_again_but_not_audited_again(lab):
    lab.script(executor=[TOUCH], auditor=[held(lab, APPROVE)])
    lab.simple("a")
    moved = []

    def move():
        moved.append(lab.commit({"mine.txt": "x"}))
        lab.git("branch", "-f", "signoff/work", "HEAD")

    code, output = run_while(lab, move)
    if "without a sandbox" in output:  # Unconfined, a move during a call cannot be told from tampering.
        code = lab.start("run").wait()
    assert code == 0
    assert lab.git("rev-parse", "signoff/work^") == moved[0]
    assert lab.roles().count("executor") == 1


@pytest.mark.slow
def test_shipping_waits_while_the_branch_is_checked_out(lab):
    lab.script(executor=[held(lab, TOUCH)])
    lab.simple("a")
    with lab.start("run") as run:
        until((lab.shared / "held").exists)
        lab.git("switch", "-q", "signoff/work")
        (lab.shared / "go").touch()
        until(lambda: lab.events("wait"))
        assert lab.shipped() == []
        lab.git("switch", "-q", "main")
        assert "is checked out in" in run.communicate()[0]
    assert lab.shipped() == ["a: Write a.txt"]
    lab.git("switch", "-q", "signoff/work")
    lab.simple("b")
    assert "switch away" in lab("run", code=4)


def test_names_that_look_like_the_branch_do_not_mislead(lab):
    lab.script(executor=[TOUCH])
    lab.git("tag", "signoff/work")
    head = lab.commit({"later.txt": "x"})
    lab.simple("a", "b")
    tasks = lab.json("run")["tasks"]
    assert [task["commit"] for task in tasks] == lab.git(
        "rev-list", "--reverse", f"{head}..refs/heads/signoff/work"
    ).split()
    assert f"Signoff-Parent: {head}" in lab.git("show", tasks[0]["commit"])


@pytest.mark.slow
def test_an_empty_repository(bare):
    bare.git("init", "-q", "-b", "main")
    bare.script(
        {"executor:b": [TOUCH]}, executor=[{"write": CALC | {"calc.py": FIXED, "Makefile": "test:\n"}}]
    )
    bare("task", "add", "Start the calculator", "--check", CHECK)
    bare.simple("b")
    tasks = bare.json("run")["tasks"]
    assert [task["proof"] for task in tasks] == ["audited", "proved"]
    assert bare.git("rev-list", "--count", "signoff/work") == "2"
    bare("verify")
    bare("merge")
    assert (bare.root / "calc.py").read_text() == FIXED


@pytest.mark.slow
def test_a_folder_that_is_no_repository(bare):
    bare.write(CALC)
    bare.script(executor=[FIX])
    bare("task", "add", "Fix add", "--check", CHECK)
    before = bare.checkout_state()
    bare("run")
    assert bare.checkout_state() == before
    bare.write({"notes.txt": "mine"})
    bare("merge")
    assert (bare.root / "calc.py").read_text() == FIXED
    assert (bare.root / "notes.txt").read_text() == "mine"
    assert not (bare.root / ".git").exists()


@pytest.mark.slow
def test_odd_paths_a_dirty_checkout_and_no_identity(tmp_path):
    lab = Lab(tmp_path, name="můj projekt (1)")
    lab.commit(CALC | {"data/žluťoučký kůň.txt": "a"})
    (lab.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    lab.write({"calc.py": "unsaved thoughts", "staged.txt": "x"})
    lab.git("add", "staged.txt")
    lab.script(executor=[{"write": {"calc.py": FIXED, "data/žluťoučký kůň.txt": "b"}}])
    lab("task", "add", "Fix add", "--check", CHECK)
    before = lab.checkout_state()
    assert "uncommitted changes" in lab("run")
    assert "would be overwritten" in lab("merge", code=1)
    assert lab.checkout_state() == before
    assert lab.git("show", "signoff/work:data/žluťoučký kůň.txt") == "b"


@pytest.mark.slow
@pytest.mark.parametrize("works", [True, False])
def test_commits_are_signed_if_the_user_signs_and_ship_if_that_fails(lab, works):
    signature = "echo '[GNUPG:] X\n[GNUPG:] SIG_CREATED ' >&2; echo '-----BEGIN PGP SIGNATURE-----'"
    lab.tool("gpg", f"cat > /dev/null; {signature if works else 'exit 2'}")
    lab.git("config", "commit.gpgSign", "true")
    lab.script(executor=[TOUCH])
    lab.simple("a")
    lab("run")
    assert ("gpgsig" in lab.git("cat-file", "commit", "signoff/work")) == works
    lab("verify")


def test_submodules_are_there_for_checks_and_stay_pointers(lab, tmp_path):
    library = Lab(tmp_path / "library")
    pinned = library.commit({"value.txt": "42\n"})
    lab.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "vendor/lib")
    lab.commit({})
    lab.script(executor=[{"run": "cp vendor/lib/value.txt copy.txt"}])
    lab("task", "add", "Copy", "--check", "cmp vendor/lib/value.txt copy.txt")
    lab("run")
    assert lab.git("rev-parse", "signoff/work:vendor/lib") == pinned


def test_a_linked_worktree_and_a_shallow_clone(lab, tmp_path):
    lab.commit({"second.txt": ""})
    lab.git("clone", "-q", "--depth=1", lab.root.as_uri(), str(tmp_path / "shallow"))
    lab.git("worktree", "add", "-q", str(tmp_path / "linked"), cwd=tmp_path / "shallow")
    lab.root = tmp_path / "linked"
    lab.script(executor=[{"run": "git log > /dev/null && echo done > a.txt"}])
    lab.simple("a")
    lab("run")
    assert lab.shipped() == ["a: Write a.txt"]


@pytest.mark.slow
def test_a_test_that_the_user_has_not_committed_is_locked_shipped_and_merged(calc):
    test = CALC["test_add.py"].replace("2, 3), 5", "1, 1), 2")
    calc.write({"test_mine.py": test})
    calc.script(executor=[{"write": {"test_mine.py": "pass"}}, FIX])
    calc("task", "add", "Fix add", "--check", "python3 -m unittest test_mine")
    calc("run")
    calc("merge")
    assert calc.git("show", "HEAD:test_mine.py") == test.strip()


def test_merge_changes_nothing_on_a_conflict(lab):
    lab.script(executor=[TOUCH])
    lab.simple("a")
    lab("run")
    lab.commit({"a.txt": "mine"})
    before = lab.checkout_state()
    assert "conflicts with your changes in a.txt" in lab("merge", code=1)
    assert lab.checkout_state() == before


def test_merge_pr_pushes_and_hands_the_report_to_gh(lab, tmp_path):
    lab.git("init", "-q", "--bare", str(tmp_path / "remote.git"))
    lab.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    lab.script(executor=[TOUCH])
    lab.simple("a")
    lab("run")
    assert "needs GitHub's `gh`" in lab("merge", "--pr", code=2)
    lab.tool(
        "gh", f'echo "$@" > {lab.shared}/args; cat > {lab.shared}/body; echo https://example.invalid/pull/1'
    )
    assert "pull/1" in lab("merge", "--pr")
    assert lab.git("ls-remote", "origin", "signoff/work").startswith(lab.git("rev-parse", "signoff/work"))
    assert (lab.shared / "args").read_text().startswith("pr create --head=signoff/work --title=Write a.txt")
    assert "**proved** c1" in (lab.shared / "body").read_text()


@pytest.mark.slow
def test_tasks_whose_commits_are_gone_are_no_longer_done(lab):
    lab.script(executor=[TOUCH])
    lab.simple("a", "b")
    lab("run")
    lab.git("branch", "-f", "signoff/work", "signoff/work^")
    assert "no longer on signoff/work" in lab("run", code=5)
    assert lab.statuses() == {"a": "done", "b": "blocked"}
    lab.git("branch", "-f", "signoff/work", "signoff/work@{1}")
    lab("run")
    assert len(lab.roles()) == 4
    lab("merge")
    lab.write({"b.txt": "done, and polished"})
    lab.git("commit", "-qa", "--amend", "--no-edit")
    lab.git("branch", "-D", "signoff/work")
    lab("run")


@pytest.mark.slow
def test_the_user_may_commit_a_failing_test_for_the_next_task(calc):
    wish = CALC["test_mul.py"].replace("calc.mul(2, 3), 6", "calc.NAME, 'calc'")
    calc.script({"executor:t2": [{"write": {"calc.py": FIXED + "NAME = 'calc'\n"}}]}, executor=[FIX])
    calc("task", "add", "Fix add", "--check", CHECK)
    calc("run")
    calc.commit({"test_name.py": wish})
    calc("task", "add", "Name it", "--check", "python3 -m unittest test_name")
    calc("run")
    calc("verify")


@pytest.mark.slow
def test_two_tasks_may_share_one_uncommitted_test_file(calc):
    later = "\n    def test_later(self):\n        self.assertEqual(calc.NAME, 'calc')\n"
    calc.write({"test_new.py": CALC["test_add.py"] + later})
    calc.script(executor=[FIX])
    calc("task", "add", "Fix add", "--check", "python3 -m unittest test_new.Add.test_add")
    calc("run", "--rounds", "1")
    calc("verify")
