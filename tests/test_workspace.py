"""Clones that are used again: each checkout is exactly its commit, and each snapshot exactly the files."""

import os

import pytest

from signoff._core.config import Config
from signoff._core.contract import Contract
from signoff._host.repo import Repo
from signoff._host.site import Site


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
