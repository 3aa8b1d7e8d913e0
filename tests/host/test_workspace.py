"""Clones that are used again: each checkout is exactly its commit, and each snapshot exactly the files."""

import os
import random
import shutil
import subprocess
import sys

import psutil
import pytest

from signoff._checks.earlier import _runs_nothing
from signoff._core.config import Config
from signoff._core.contract import Contract
from signoff._core.files import is_manifest
from signoff._host import jobs
from signoff._host.environment import Environment
from signoff._host.git import Git
from signoff._host.repo import Repo
from signoff._host.staging import Staging
from signoff._host.store import Store
from signoff._host.watch import watch_of
from signoff._host.workspace import Workspace
from tests.kit import TOUCH


@pytest.fixture
def open_environment(lab, monkeypatch):
    monkeypatch.setattr(os, "environ", lab.env)

    def open_environment():
        repo = Repo.find(lab.root)
        repo.prepare()
        environment = Environment(repo, Config())
        environment.store.prepare()
        return environment

    return open_environment


def test_each_clone_keeps_its_own_idea_of_build_output_across_a_restart(lab, open_environment):
    (lab.home / ".config/git").mkdir(parents=True)
    (lab.home / ".config/git/ignore").write_text("*.swp")
    environment, head = open_environment(), lab.git("rev-parse", "HEAD")
    for name, title in (("work", "Write dist/out.js"), ("work-2", "Write build/out.js")):
        clone = environment.workspace(name)
        environment.prepare(clone, head, Contract(title=title))
        for path in ("dist/out.js", "build/out.js", "notes.swp"):
            (clone.tree / path).parent.mkdir(exist_ok=True)
            (clone.tree / path).write_text("made")
    later = open_environment()
    for name, path in (("work", "dist/out.js"), ("work-2", "build/out.js")):
        assert [edit.path for edit in later.store.edits(head, later.workspace(name).snapshot())] == [path]


SAME_SIZE_AND_TIME = "cp -p a/b/one.py $T; echo 2 > {name}; touch -r $T {name}"
MESSES = {
    "nothing": "true",
    "an edit in place": SAME_SIZE_AND_TIME.format(name="a/b/one.py"),
    "an edit in a folder that the last commit brought": "echo 3 > late/deep/two.py",
    "a new file": "echo new > a/new.py",
    "an ignored file": "echo x > a/x.log",
    "a new folder": "mkdir -p a/c/d; echo new > a/c/d/new.py",
    "an empty folder": "mkdir a/c",
    "a removal": "rm a/b/one.py",
    "a moved folder": "mv a/b a/c",
    "a mode": "chmod +x a/b/one.py",
    "a link": "ln -s b/one.py a/link",
    "a hard link that stays": f"ln a/b/one.py alias; {SAME_SIZE_AND_TIME.format(name='alias')}",
    "a hard link that goes": "ln a/b/one.py alias; echo 2 > alias; rm alias",
    "a hard link that becomes a file": "ln a/b/one.py alias; echo 2 > alias; rm alias; echo 3 > alias",
    "a hard link in .git": "ln a/b/one.py .git/refs/alias; echo 2 > .git/refs/alias",
    "a hard link in what is installed": "ln a/b/one.py .venv/lib/x; echo 2 > .venv/lib/x; rm .venv/lib/x",
    "a pipe": """python3 -c 'import os; os.mkfifo("a/pipe")'""",
    "a .git in a tracked folder": "mkdir a/b/.git",
    "a .git in a folder that was swapped": "cp -pr a z; mkdir z/b/.git; mv a y; mv z a",
    "a folder that became a loop": "rm -r a; ln -s a a",
    "a folder that is locked": "chmod 555 a/b",
    "a file that is locked": "chmod 444 late/deep/two.py",
    "attributes": "echo '* eol=crlf' > a/.gitattributes; rm a/b/one.py",
    "git's settings": "echo '[core]\nfsmonitor = touch ran' >> .git/config",
    "more files than are remembered": "for n in $(seq 120); do echo $n > a/$n; done",
}


def contents(clone):
    paths = (path for path in clone.tree.rglob("*") if "objects" not in path.parts and path.name != "index")
    return {
        str(path.relative_to(clone.tree)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in paths
    }


@pytest.mark.slow
def test_a_clone_that_is_used_again_is_like_a_new_one_whatever_was_done_in_it(lab, open_environment):
    first = lab.commit({"a/b/one.py": "1\n", ".gitignore": "*.log\n", "gone/file": ""})
    lab.git("rm", "-q", "gone/file")
    second = lab.commit({"late/deep/two.py": "2\n"})
    lab.write({".venv/lib/module.py": ""})
    environment = open_environment()
    store, clone, new = environment.store, environment.workspace("work"), environment.workspace("new")
    environment.prepare(new, second)
    for name, mess in MESSES.items():
        # A snapshot accepts the agent's files as they are, also in what git does not record.
        for snapshot in (False,) if name == "a file that is locked" else (False, True):
            for commit in (first, second):
                environment.prepare(clone, commit)
            subprocess.run(
                ["sh", "-ec", mess], cwd=clone.tree, env=lab.env | {"T": f"{lab.shared}/t"}, check=True
            )
            if snapshot:
                plain = Git(store.directory, clone.tree, lab.shared / f"index-{name}")
                plain("add", "--all")
                assert clone.snapshot() == plain("write-tree"), name
            environment.prepare(clone, second)
            assert contents(clone) == contents(new), name
    assert lab.git("status", "--porcelain", cwd=clone.tree) == ""


def test_a_clone_that_was_left_alone_is_not_walked(lab, open_environment, monkeypatch):
    first, second = lab.commit({"one": "1"}), lab.commit({"two": "2"})
    environment = open_environment()
    if not environment.sandbox.is_on:
        pytest.skip(environment.sandbox.problem)
    clone = environment.workspace("work")
    for _ in range(2):
        environment.prepare(clone, first)
    monkeypatch.delattr(Staging, "add_all")
    for walk in ("_reset", "untracked"):
        monkeypatch.delattr(Workspace, walk)
    environment.prepare(clone, second)
    assert clone.new_files() == []
    assert lab.git("show", "HEAD:two", cwd=clone.tree) == (clone.tree / "two").read_text()
    (clone.tree / "one").write_text("changed")
    assert [edit.path for edit in environment.store.edits(second, clone.snapshot())] == ["one"]
    environment.prepare(clone, first)
    assert (clone.tree / "one").read_text() == "1"


def test_a_flood_in_one_clone_hides_no_edit_in_another(lab, open_environment):
    commit, environment = lab.commit({"one": "1", "two": "2"}), open_environment()
    if not environment.sandbox.is_on:
        pytest.skip(environment.sandbox.problem)
    noisy, quiet = environment.workspace("work"), environment.workspace("work-2")
    for clone in (noisy, quiet) * 2:
        environment.prepare(clone, commit)
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for number in range(min(int(limit.read()), 100_000) + 1):
            os.chmod(f"{noisy.tree}/{('one', 'two')[number % 2]}", 0o644)
    (quiet.tree / "one").write_text("changed")
    assert [edit.path for edit in environment.store.edits(commit, quiet.snapshot())] == ["one"]


def test_a_clone_that_was_moved_away_is_made_again(lab, open_environment):
    commit, environment = lab.commit({"one": "1"}), open_environment()
    clone = environment.workspace("work")
    for _ in range(2):
        environment.prepare(clone, commit)
    before = contents(clone)
    environment.repo.cache.rename(lab.shared / "trash")
    environment.prepare(clone, commit)
    assert contents(clone) == before


def test_a_clone_that_another_process_used_is_brought_back(lab, open_environment):
    first, second, environment = lab.commit({"one": "1"}), lab.commit({"one": "2"}), open_environment()
    clone = environment.workspace("work")
    for _ in range(2):
        environment.prepare(clone, first)
    Git(environment.store.directory, clone.tree, clone.folder / "index")("read-tree", "-u", "--reset", second)
    environment.prepare(clone, first)
    assert (clone.tree / "one").read_text() == "1"


def test_files_follow_the_attributes_of_the_commit_that_is_checked_out(lab, open_environment):
    plain, environment = lab.commit({"a/one.txt": "1\n"}), open_environment()
    crlf = environment.store.with_files(plain, {"a/.gitattributes": "*.txt eol=crlf\n"})
    clone = environment.workspace("proof")
    for commit, content in ((plain, b"1\n"), (crlf, b"1\r\n"), (plain, b"1\n")):
        environment.prepare(clone, commit)
        os.utime(clone.tree / "a/one.txt", (1, 1))  # as if long ago, so that git trusts its index
        Git(environment.store.directory, clone.tree, clone.folder / "index").run_unchecked(
            "update-index", "--refresh"
        )
        assert (clone.tree / "a/one.txt").read_bytes() == content


def test_odd_names_in_an_empty_sha256_repository(lab, open_environment):
    shutil.rmtree(lab.root / ".git")
    lab.git("init", "-q", "--object-format=sha256")
    environment = open_environment()
    store, clone, void = environment.store, environment.workspace("work"), environment.store.tip()
    names = ["-n", ":(top)*", "a\nb", *([os.fsdecode(b"caf\xe9")] if sys.platform == "linux" else [])]
    for _ in range(2):
        environment.prepare(clone, void)
    for name in names:
        (clone.tree / name).write_text("1")
    made = store.commit(clone.snapshot(), [void])
    assert list(store.entries(made)) == names
    environment.prepare(clone, less := store.with_changes(made, dict.fromkeys(names[1:])))
    assert sorted(os.listdir(clone.tree)) == ["-n", ".git"]
    assert store.git("fsck", "--strict", "--no-dangling", less) == ""


def test_the_users_git_settings_cannot_hide_an_edit(lab, open_environment):
    commit = lab.commit({"one": "1"})
    lab.git("config", "--global", "core.ignoreStat", "true")
    environment = open_environment()
    environment.prepare(clone := environment.workspace("work"), commit)
    (clone.tree / "one").write_text("changed")
    assert [edit.path for edit in environment.store.edits(commit, clone.snapshot())] == ["one"]


def test_listings_outlast_a_commit_that_the_user_has_pruned(lab, open_environment):
    dropped, store = lab.commit({"one": "1"}), open_environment().store
    assert "one" in store.entries(dropped)
    lab.git("reset", "-q", "--hard", "HEAD^")
    kept = lab.commit({"two": "2"})
    lab.git("reflog", "expire", "--expire=now", "--all")
    lab.git("prune", "--expire=now")
    assert "two" in store.entries(kept)


def test_a_server_that_opens_many_stores_keeps_few_gits(lab, open_environment):
    first, head = open_environment().store, lab.git("rev-parse", "HEAD")
    stores, before = [first, *(Store(first.repo) for _ in range(20))], set(psutil.Process().children())
    assert len({store.tree(head) for store in stores}) == 1
    assert len(set(psutil.Process().children()) - before) <= 8
    assert first.read(first.write("still answers").blob) == b"still answers"


def test_a_check_outlives_the_process_that_forks_runners(lab, open_environment):
    environment = open_environment()
    environment.prepare(clone := environment.workspace("proof"), lab.git("rev-parse", "HEAD"))

    def end_the_forker():
        if (clone.tree / "began").exists() and not (clone.tree / "go").exists():
            jobs._FORKER._link[1].kill()
            jobs._FORKER._link[1].wait()
            (clone.tree / "go").touch()

    environment.on_poll = end_the_forker
    for command in ("touch began; until [ -e go ]; do sleep 0.05; done; sleep 0.3", "true"):
        env = environment.check_environment(clone)
        assert environment.run_check(clone, command, env, seconds=60, may_read_hidden=False).passed


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_of_the_process_takes_no_news_from_it(lab, open_environment):
    commit, environment = lab.commit({"one": "1"}), open_environment()
    clone = environment.workspace("work")
    for _ in range(2):
        environment.prepare(clone, commit)
    (clone.tree / "one").write_text("changed")
    if not (child := os.fork()):
        try:
            watch_of(lab.shared).restart([""])
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert [edit.path for edit in environment.store.edits(commit, clone.snapshot())] == ["one"]


def test_only_commands_that_run_nothing_share_a_sandbox():
    for command in ("grep -q '#include' a.c", "grep -q 'end$' a  # it's there", "! test -e a#b"):
        assert _runs_nothing(command), command
    for command in ("grep -q a#b f && rm f", "grep a\\ #b f; rm f", "grep $'\\'' f;rm f", "test `rm f`"):
        assert not _runs_nothing(command), command


def test_a_clone_moves_between_any_two_commits(lab, open_environment):
    environment, chance = open_environment(), random.Random(2)
    store, clone, commit = environment.store, environment.workspace("work"), lab.git("rev-parse", "HEAD")
    names = ("a", "a/b", "a/b/c", "d/e/f", "d/*", "d/x.pyc", ":g")
    for turn in range(25):
        entries = [None, *(store.write(str(turn % 3), mode) for mode in ("100644", "100755", "120000"))]
        commit = store.with_changes(commit, {chance.choice(names): chance.choice(entries) for _ in range(2)})
        environment.prepare(clone, commit)
        files = store.entries(commit)
        assert {"", *(path for path in contents(clone) if not path.startswith(".git"))} == {
            *files,
            *files.folders,
        }
        assert lab.git("diff-index", "HEAD", cwd=clone.tree) == ""


def test_listings_and_variations_agree_with_git(lab, open_environment):
    names = ("a", "a.b", "a-b/c", "d/e/f", "d/e/go.mod", "d/g", "é/\n x", "setup.py")
    commit, store, chance = lab.commit(dict.fromkeys(names, "0")), open_environment().store, random.Random(1)
    for turn in range(40):
        changes = {name: chance.choice([None, store.write(str(turn))]) for name in chance.sample(names, 2)}
        expected = store._through_an_index(commit, changes)
        commit = store.with_changes(commit, changes)
        assert store.tree(commit) == expected
        rows = [row.split("\t") for row in store.git.fields("ls-tree", "-r", "-z", commit)]
        entries = store.entries(commit)
        assert [(path, entry.blob) for path, entry in entries.items()] == [(p, m.split()[2]) for m, p in rows]
        assert len(entries) == len(rows)
        assert entries.where(is_manifest) == [path for _, path in rows if is_manifest(path)]
        assert entries.has(is_manifest) == bool(entries.where(is_manifest))
    assert store.git("fsck", "--strict", "--no-dangling", commit) == ""


@pytest.mark.slow
def test_done_tasks_that_only_look_share_a_sandbox_and_the_broken_one_is_named(lab):
    (lab.bin / "grep").unlink()
    real = f'exec {shutil.which("grep")} "$@"'
    # Once c.txt exists, b's check passes only in a sandbox in which a's has run.
    alone = '[ "$3" = b.txt ] && [ -e c.txt ] && [ ! -e "$TMPDIR/a.txt" ]'
    lab.tool("grep", f'touch "$TMPDIR/$3"; {alone} && exit 1; {real}')
    lab.script({"executor": [TOUCH], "executor:d": [{"write": {"d.txt": "done", "b.txt": "lost"}}]})
    lab.simple("a", "b", "c")
    lab("run", "--rounds", "3")
    lab.tool("grep", real)
    lab.simple("d")
    lab("run", "--rounds", "1", code=3)
    assert [(found["check"], found["criterion"]) for found in lab.refusals()] == [("earlier", "b/c1")]
