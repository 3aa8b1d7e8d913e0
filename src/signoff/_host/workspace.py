"""A reusable private clone.

Its `.git` is a gift to whatever runs there, rebuilt at every checkout. signoff itself works through
the store and an index kept outside, so nothing written to that `.git` ever runs on the host.
"""

import json
import os
import shutil
from pathlib import Path

from signoff._core.contract import Contract
from signoff._core.text import digest
from signoff._host.folders import fresh, is_direct, make_writable, read_regular, remove
from signoff._host.git import Git, GitError, clear_stale_lock
from signoff._host.store import SUBMODULE, Store

_CONFIG = """[core]
\trepositoryformatversion = 1
[extensions]
\tobjectformat = {object_format}
[user]
\tname = agent
\temail = agent@localhost
"""
_MAX_REF_FILE = 1 << 20
_BUILD_OUTPUT = ("build", "dist", "target", "coverage", "coverage.xml")


class Workspace:
    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self.folder = store.repo.cache / name
        self.tree = self.folder / "tree" / (store.repo.root.name or "project")
        self.scratch = self.folder / "scratch"
        """The throwaway home and temporary files of one process."""
        self.cache = self.folder / "cache"
        """Package caches, which outlive a checkout."""
        self.writable = [self.tree, self.scratch, self.cache]
        self._excludes = self.folder / "excludes"
        settings = (f"core.excludesFile={self._excludes}",)
        self._git = Git(store.directory, self.tree, self.folder / "index", settings=settings)
        self._notes = self.folder / "notes.json"

    def note(self, key: str) -> list[str]:
        notes: dict[str, list[str]] = json.loads(self._notes.read_text()) if self._notes.exists() else {}
        return notes.get(key, [])

    def set_note(self, key: str, value: list[str]) -> None:
        notes = json.loads(self._notes.read_text()) if self._notes.exists() else {}
        temporary = self._notes.with_suffix(".new")
        temporary.write_text(json.dumps(notes | {key: value}))
        temporary.replace(self._notes)

    def clear(self) -> None:
        """Leave an empty folder, for a role that gets no files."""
        fresh(self.tree)
        fresh(self.cache)

    def ignore_output(self, commit: str, contract: Contract | None) -> bytes:
        """Leave out of snapshots the build output that the commit does not track, nor the contract name."""
        tracked = self.store.git.fields("ls-tree", "-z", "--name-only", commit)
        visible = contract and contract._with(criteria=tuple(c for c in contract.criteria if not c.hidden))
        wanted = visible.model_dump_json(exclude={"criteria": {"__all__": {"files"}}}) if visible else ""
        output = [f"/{name}\n" for name in _BUILD_OUTPUT if name not in tracked and f"{name}/" not in wanted]
        patterns = "".join(output).encode()
        self._excludes.write_bytes(self.store.users_excludes + b"\n" + patterns)
        return patterns

    def check_out(self, commit: str, contract: Contract | None = None) -> None:
        """Make the files exactly those of `commit`, but for the installed dependencies."""
        try:
            self._check_out(commit, contract)
        except (GitError, OSError):
            # Whatever was left in here may defeat git; a new clone costs only time.
            remove(self.folder)
            self._check_out(commit, contract)

    def _check_out(self, commit: str, contract: Contract | None) -> None:
        self.store.repo.cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.tree.mkdir(parents=True, exist_ok=True)
        self.cache.mkdir(exist_ok=True)
        remove(self.tree / ".git")
        self._drop_nested_repositories()
        spared = [word for path in self.note("kept") for word in ("-e", f"/{_escaped(path)}")]
        _materialise(self._git, commit, spared)
        entries = self.store.entries(commit)
        self.set_note("submodules", [path for path, entry in entries.items() if entry.mode == SUBMODULE])
        self._write_git_directory(commit, self.ignore_output(commit, contract))
        self.set_note("refs", [self._refs()])

    def restore_tracked(self, commit: str) -> None:
        """Undo what an installer did to tracked files, such as rewriting a lock file."""
        self._drop_nested_repositories()
        self._git("read-tree", "-u", "--reset", "--no-recurse-submodules", commit)

    def _drop_nested_repositories(self) -> None:
        # git would run in a submodule's folder, under whatever config was planted there.
        for path in self.note("submodules"):
            if is_direct(self.tree, self.tree / path / ".git"):
                remove(self.tree / path / ".git")

    def fill_submodules(self, commit: str) -> None:
        """Copy in the submodules that the user has checked out. They are not part of any snapshot."""
        for path in self.note("submodules"):
            self._fill(self.store.repo.root / path, self.tree / path, self.store.entries(commit)[path].blob)

    def _fill(self, source: Path, target: Path, commit: str) -> None:
        directory = (source / ".git").exists() and Git(tree=source).ask("rev-parse", "--absolute-git-dir")
        if not directory or not Git(Path(directory)).resolve(commit):
            return
        git = Git(Path(directory), fresh(target), self.folder / "submodule-index")
        remove(self.folder / "submodule-index")
        _materialise(git, commit, [])
        for row in git.fields("ls-tree", "-r", "-d", "-z", commit):
            meta, _, path = row.partition("\t")
            if meta.startswith(SUBMODULE):
                self._fill(source / path, target / path, meta.rpartition(" ")[2])

    def _write_git_directory(self, commit: str, excludes: bytes) -> None:
        directory = self.tree / ".git"
        for folder in ("objects/info", "objects/pack", "refs/heads", "info"):
            (directory / folder).mkdir(parents=True)
        (directory / "config").write_text(_CONFIG.format(object_format=self.store.object_format))
        (directory / "HEAD").write_text("ref: refs/heads/work\n")
        (directory / "info/exclude").write_bytes(
            excludes + (self.store.directory / "info/exclude").read_bytes()
        )
        shutil.copy2(self.folder / "index", directory)
        if self.store.lends_history:
            shutil.copy(self.store.directory / "objects/info/alternates", directory / "objects/info")
            self.store.share_history(directory)
            pack = self.store.own_objects(commit)
        else:
            commit = self.store.commit(self.store.tree(commit), [])
            pack = self.store.all_objects(commit)
        for name, data in pack.items():
            (directory / "objects/pack" / name).write_bytes(data)
        (directory / "refs/heads/work").write_text(f"{commit}\n")

    def untracked(self) -> list[str]:
        """Files and whole folders that are not in the commit, ignored ones too."""
        listed = self._git.fields("ls-files", "-z", "--others", "--directory")
        return [path.rstrip("/") for path in listed]

    def snapshot(self) -> str:
        """The files as a tree in the store, but for ignored ones."""
        clear_stale_lock(self.folder / "index.lock")
        self.tree.mkdir(parents=True, exist_ok=True)
        self._drop_nested_repositories()
        # A new nested repository would be added as a bare pointer; its files are what was meant.
        for path in self._git.fields("ls-files", "-z", "--others", "--exclude-standard"):
            if path.endswith("/"):
                remove(self.tree / path / ".git")
        if self._git.attempt("add", "--all", "--ignore-errors").returncode:
            make_writable(self.tree)
            added = self._git.attempt("add", "--all", "--ignore-errors")
            # A file that git refuses is the agent's affair. A failure to write must lose nothing.
            if added.returncode == 128 or b"No space left" in added.stderr:
                raise GitError(f"git add failed: {os.fsdecode(added.stderr).strip()}")
        return self._git("write-tree")

    def refs_moved(self) -> bool:
        return self.note("refs") != [self._refs()]

    def _refs(self) -> str:
        directory = self.tree / ".git"
        files = [directory / "HEAD", directory / "packed-refs", *sorted(directory.glob("refs/**/*"))]
        contents = {str(file): read_regular(file, _MAX_REF_FILE) for file in files}
        return digest(repr({name: content for name, content in contents.items() if content is not None}))


def _materialise(git: Git, commit: str, spared: list[str]) -> None:
    """Reset a work tree to a commit."""
    clear_stale_lock(Path(f"{git.index}.lock"))
    git("read-tree", "-u", "--reset", "--no-recurse-submodules", commit)
    git("clean", "-ffdxq", *spared)


def _escaped(path: str) -> str:
    return "".join(f"\\{character}" if character in "*?[\\ " else character for character in path)
