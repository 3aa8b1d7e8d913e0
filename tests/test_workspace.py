"""Clones that are used again: each checkout is exactly its commit, and each snapshot exactly the files."""

import json
import os
import random
import shutil
import subprocess

import pytest

from signoff._core.config import Config
from signoff._core.contract import Contract
from signoff._core.files import is_manifest
from signoff._host.git import Git
from signoff._host.repo import Repo
from signoff._host.site import Site
from signoff._host.workspace import Workspace
from tests.kit import TOUCH


@pytest.fixture
def open_site(lab, monkeypatch):
    monkeypatch.setattr(os, "environ", lab.env)

    def open_site():
        repo = Repo.find(lab.root)
        repo.prepare()
        site = Site(repo, Config())
        site.store.prepare()
        return site

    return open_site


def test_each_clone_keeps_its_own_idea_of_build_output_across_a_restart(lab, open_site):
    (lab.home / ".config/git").mkdir(parents=True)
    (lab.home / ".config/git/ignore").write_text("*.swp")
    site, head = open_site(), lab.git("rev-parse", "HEAD")
    for name, title in (("work", "Write dist/out.js"), ("work-2", "Write build/out.js")):
        clone = site.workspace(name)
        site.prepare(clone, head, Contract(title=title))
        for path in ("dist/out.js", "build/out.js", "notes.swp"):
            (clone.tree / path).parent.mkdir(exist_ok=True)
            (clone.tree / path).write_text("made")
    later = open_site()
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
    "git's settings": "echo '[core]\nfsmonitor = touch ran' >> .git/config",
    "more files than are remembered": "for n in $(seq 120); do echo $n > a/$n; done",
}


def contents(clone):
    paths = (path for path in clone.tree.rglob("*") if "objects" not in path.parts and path.name != "index")
    return {
        str(path.relative_to(clone.tree)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in paths
    }


def test_a_clone_that_is_used_again_is_like_a_new_one_whatever_was_done_in_it(lab, open_site):
    first = lab.commit({"a/b/one.py": "1\n", ".gitignore": "*.log\n", "gone/file": ""})
    lab.git("rm", "-q", "gone/file")
    second = lab.commit({"late/deep/two.py": "2\n"})
    lab.write({".venv/lib/module.py": ""})
    site = open_site()
    store, clone, new = site.store, site.workspace("work"), site.workspace("new")
    site.prepare(new, second)
    for name, mess in MESSES.items():
        for snapshot in (False, True):
            for commit in (first, second):
                site.prepare(clone, commit)
            subprocess.run(
                ["sh", "-ec", mess], cwd=clone.tree, env=lab.env | {"T": f"{lab.shared}/t"}, check=True
            )
            if snapshot:
                plain = Git(store.directory, clone.tree, lab.shared / f"index-{name}")
                plain("add", "--all")
                assert clone.snapshot() == plain("write-tree"), name
            site.prepare(clone, second)
            assert contents(clone) == contents(new), name
    assert lab.git("status", "--porcelain", cwd=clone.tree) == ""


def test_a_clone_that_was_left_alone_is_not_walked(lab, open_site, monkeypatch):
    first, second = lab.commit({"one": "1"}), lab.commit({"two": "2"})
    site = open_site()
    if not site.sandbox.confines:
        pytest.skip(site.sandbox.problem)
    clone = site.workspace("work")
    for _ in range(2):
        site.prepare(clone, first)
    for walk in ("_reset", "_add_all", "untracked"):
        monkeypatch.delattr(Workspace, walk)
    site.prepare(clone, second)
    assert clone.new_files() == []
    assert lab.git("show", "HEAD:two", cwd=clone.tree) == (clone.tree / "two").read_text()
    (clone.tree / "one").write_text("changed")
    assert [edit.path for edit in site.store.edits(second, clone.snapshot())] == ["one"]
    site.prepare(clone, first)
    assert (clone.tree / "one").read_text() == "1"


def test_a_clone_moves_between_any_two_commits(lab, open_site):
    site, chance = open_site(), random.Random(2)
    store, clone, commit = site.store, site.workspace("work"), lab.git("rev-parse", "HEAD")
    names = ("a", "a/b", "a/b/c", "d/e/f", "d/*", "d/x.pyc", ":g")
    for turn in range(25):
        entries = [None, *(store.write(str(turn % 3), mode) for mode in ("100644", "100755", "120000"))]
        commit = store.vary(commit, {chance.choice(names): chance.choice(entries) for _ in range(2)})
        site.prepare(clone, commit)
        files = store.entries(commit)
        assert {"", *(path for path in contents(clone) if not path.startswith(".git"))} == {
            *files,
            *files.folders(),
        }
        assert lab.git("diff-index", "HEAD", cwd=clone.tree) == ""


def test_listings_and_variations_agree_with_git(lab, open_site):
    names = ("a", "a.b", "a-b/c", "d/e/f", "d/e/go.mod", "d/g", "é/\n x", "setup.py")
    commit, store, chance = lab.commit(dict.fromkeys(names, "0")), open_site().store, random.Random(1)
    for turn in range(40):
        changes = {name: chance.choice([None, store.write(str(turn))]) for name in chance.sample(names, 2)}
        expected = store._through_an_index(commit, changes)
        commit = store.vary(commit, changes)
        assert store.tree(commit) == expected
        rows = [row.split("\t") for row in store.git.fields("ls-tree", "-r", "-z", commit)]
        entries = store.entries(commit)
        assert [(path, entry.blob) for path, entry in entries.items()] == [(p, m.split()[2]) for m, p in rows]
        assert len(entries) == len(rows)
        assert entries.where(is_manifest) == [path for _, path in rows if is_manifest(path)]
        assert entries.has(is_manifest) == bool(entries.where(is_manifest))
    assert store.git("fsck", "--strict", "--no-dangling", commit) == ""


def test_done_tasks_that_only_look_share_a_sandbox_and_the_broken_one_is_named(lab):
    (lab.bin / "grep").unlink()
    lab.tool("grep", f'echo "$@" >> "$TMPDIR/seen"; wc -l < "$TMPDIR/seen"; exec {shutil.which("grep")} "$@"')
    lab.script({"executor": [TOUCH], "executor:d": [{"write": {"d.txt": "done", "b.txt": "lost"}}]})
    lab.simple("a", "b", "c", "d")
    lab("run", "--rounds", "4", code=3)
    assert [(found["check"], found["criterion"]) for found in lab.refusals()] == [("earlier", "b/c1")]
    assert "1\n2\n" in [json.loads(result)["output"] for (result,) in lab.sql("SELECT result FROM results")]
