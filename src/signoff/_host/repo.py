"""The user's repository, and the branch in it that signoff ships to. Each such branch has its own board."""

import os
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

import platformdirs

from signoff._core.config import FILE_NAME
from signoff._core.errors import UsageError
from signoff._core.text import digest, one_line
from signoff._host.git import IDENTITY, Git, GitError, clear_stale_lock

WORK_BRANCH = "signoff/work"

TOOL_OUTPUT = (
    *("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/"),
    *("*.egg-info/", ".coverage", ".coverage.*", "htmlcov/", ".nyc_output/", ".DS_Store"),
    *(".venv", "/venv", "node_modules"),
)
"""Ignore patterns for tools' output. It is never committed, even if the project does not ignore it."""

_SIGNING_SECONDS = 30
_HAS_BASE = "has-base"
"""A file in the state of each branch that has a `base_ref`."""


def _path_hash(path: Path) -> str:
    return digest(str(path))[:12]


def _private_directory(folder: Path) -> Path:
    return platformdirs.user_data_path("signoff") / "folders" / _path_hash(folder)


def cache_root() -> Path:
    return platformdirs.user_cache_path("signoff").resolve()


@dataclass(frozen=True)
class Repo:
    root: Path
    git_dir: Path
    common_dir: Path
    private: bool = False
    """True if the folder is not a git repository. signoff then keeps a git directory for it elsewhere."""
    branch: str = WORK_BRANCH
    state_elsewhere: Path | None = None
    """If set, this folder holds the branch's state, and the git directory is only read."""
    git_variables: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Added to the environment of `git`, for example to log in to a remote."""

    @classmethod
    def find(cls, start: Path) -> "Repo":
        start = start.resolve()
        if not start.is_dir():
            raise UsageError(f"{start} is not a folder")
        found = Git(tree=start).run_unchecked(
            "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"
        )
        if not found.returncode:
            root, git_dir, common_dir = (Path(line) for line in os.fsdecode(found.stdout).splitlines())
            return cls(root, git_dir, common_dir)
        if b"not a git repository" not in found.stderr:
            raise UsageError(f"git cannot use {start}: {os.fsdecode(found.stderr).strip()}")
        known = (
            f for f in (start, *start.parents) if _private_directory(f).exists() or (f / FILE_NAME).exists()
        )
        root = next(known, start)
        return cls(root, _private_directory(root), _private_directory(root), private=True)

    @cached_property
    def git(self) -> Git:
        return Git(self.git_dir, self.root, env=self.git_variables)

    @property
    def git_command(self) -> str:
        """How the user starts git on this repository."""
        return shlex.join(["git", *([f"--git-dir={self.git_dir}", "--work-tree=."] if self.private else [])])

    def on(self, branch: str) -> "Repo":
        """Returns the same repository with another work branch."""
        if (
            len(quote(branch, safe="")) > 200
            or Git().output_or_none("check-ref-format", f"refs/heads/{branch}") is None
        ):
            raise UsageError(f"{branch!r} cannot be the name of a branch")
        return replace(self, branch=branch)

    def boards(self) -> list["Repo"]:
        """Returns one Repo for each branch that has a journal."""
        others = sorted(unquote(path.parent.name) for path in self.state_root.glob("branches/*/journal.db"))
        found = (replace(self, branch=branch) for branch in (WORK_BRANCH, *others))
        return [repo for repo in found if (repo.state / "journal.db").exists()]

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def state_root(self) -> Path:
        """The folder that holds signoff's state for all branches."""
        return self.common_dir / "signoff"

    @property
    def state(self) -> Path:
        """The folder that holds signoff's state for this branch."""
        if self.state_elsewhere or self.branch == WORK_BRANCH:
            return self.state_elsewhere or self.state_root
        return self.state_root / "branches" / quote(self.branch, safe="")

    def call_folder(self, call: int) -> Path:
        """Where an agent call's prompt and output are kept."""
        return self.state / "calls" / str(call)

    @cached_property
    def cache(self) -> Path:
        """The folder that holds this branch's clones."""
        return cache_root() / _path_hash(self.common_dir if self.branch == WORK_BRANCH else self.state)

    def prepare(self) -> None:
        """Create the state folders and, for a plain folder, the private git directory."""
        if self.private and not (self.git_dir / "info" / "exclude").exists():
            if Path.home().resolve().is_relative_to(self.root):
                raise UsageError(f"{self.root} is not a project; change to the project's folder")
            self.git_dir.mkdir(parents=True, exist_ok=True)
            self.git("init", "--quiet", "--template=", "--initial-branch=main")
            (self.git_dir / "info").mkdir(exist_ok=True)
            (self.git_dir / "info" / "exclude").write_text("\n".join((*TOOL_OUTPUT, ".env", ".env.*", "")))
        (self.state_elsewhere or self.state_root).mkdir(parents=True, exist_ok=True, mode=0o700)
        self.state.mkdir(parents=True, exist_ok=True)

    @property
    def base_ref(self) -> str | None:
        """The ref that this branch's work builds on, if that is not the user's checkout."""
        return f"refs/signoff/base/{self.branch}" if (self.state / _HAS_BASE).exists() else None

    def set_base(self, commit: str) -> None:
        """From now on, the work builds on this commit, and takes no notice of the user's checkout."""
        (self.state / _HAS_BASE).touch()
        self.git("update-ref", "--create-reflog", self.head_ref, commit, env=IDENTITY)

    @property
    def head_ref(self) -> str:
        return self.base_ref or "HEAD"

    def head(self) -> str | None:
        """Returns the commit at `head_ref`. For a plain folder, it first commits the files as they are."""
        if self.private:
            clear_stale_lock(self.git_dir / "index.lock")
            self.git("add", "--all")
            self.git.run_unchecked("commit", "--no-gpg-sign", "--message=The folder as it was", env=IDENTITY)
        return self.git.resolve(self.head_ref)

    def current_branch(self) -> str | None:
        return self.base_ref or self.git.output_or_none("symbolic-ref", "--quiet", "HEAD")

    def tip(self) -> str | None:
        return self.git.resolve(self.ref)

    def move_branch(self, new: str, *, expected: str | None) -> bool:
        """Move the branch to `new` atomically. Returns False if the branch was not at `expected`."""
        clear_stale_lock(self.common_dir / f"{self.ref}.lock")
        try:
            self.git("update-ref", "-m", "signoff", self.ref, new, expected or "", env=IDENTITY)
        except GitError:
            if self.tip() == expected:
                raise
            return False
        return True

    def branch_checked_out_at(self) -> str | None:
        """Returns the folder of the worktree that has the branch checked out, or None."""
        folder, listing = None, ("worktree", "list", "--porcelain", "-z")
        try:
            entries = self.git.fields(*listing)
        except GitError:  # git fails while a worktree is being added or removed.
            time.sleep(1)
            entries = self.git.fields(*listing)
        for entry in entries:
            if entry.startswith("worktree "):
                folder = entry.removeprefix("worktree ")
            elif entry == f"branch {self.ref}":
                return folder
        return None

    def fetch_files_of(self, commit: str) -> None:
        """In a partial clone, fetch a commit's missing trees and files in the way that git itself does."""
        listing = ("rev-list", "--objects", "--no-walk", "--ignore-missing", "--missing=print", commit)
        promisors = self.git.output_or_none(
            "config", "--name-only", "--get-regexp", r"^remote\..*\.promisor$"
        )
        remote = (
            (promisors or "remote.origin.promisor")
            .split()[0]
            .removeprefix("remote.")
            .removesuffix(".promisor")
        )
        flags = (
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
            "--filter=blob:none",
            "--stdin",
        )
        for _ in ("trees", "files"):
            rows = (self.git.output_or_none(*listing) or "").splitlines()
            if not (missing := "".join(f"{row[1:]}\n" for row in rows if row.startswith("?"))):
                return
            fetch = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", *flags, remote)
            if (done := self.git.run_unchecked(*fetch, stdin=missing.encode())).returncode:
                raise GitError(
                    f"this partial clone lacks files of {commit[:10]}, and they cannot be fetched from "
                    f"{remote}: {one_line(os.fsdecode(done.stderr), 400)}"
                )

    def usual_subjects(self) -> list[str]:
        """The subjects of the latest commits that people made on the current branch."""
        flags = (
            "--no-merges",
            "--no-show-signature",
            "--format=%s%x00%(trailers:key=Signoff-Task,separator=)",
        )
        listed = (
            None
            if self.private
            else self.git.output_or_none("log", "--max-count=100", *flags, self.head_ref, "--")
        )
        rows = (row.partition("\0") for row in (listed or "").split("\n"))
        return [subject for subject, _, task in rows if subject and not task][:40]

    def uncommitted(self) -> list[str]:
        listing = ("status", "--porcelain", "-z", "--no-renames")
        entries = [] if self.private or self.base_ref else self.git.fields(*listing)
        return [entry[3:] for entry in entries]

    def files(self) -> list[str]:
        """The checkout's files, except ignored ones."""
        if self.private and not self.git_dir.exists():
            return [
                str(p.relative_to(self.root)) for pattern in ("*", "*/*") for p in self.root.glob(pattern)
            ]
        return self.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")

    @cached_property
    def identity(self) -> dict[str, str]:
        """Environment variables that give commits an author. Empty if the user has a git identity."""
        known = self.git.output_or_none("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")
        return {} if known else IDENTITY

    @cached_property
    def signs_commits(self) -> bool:
        return self.git.output_or_none("config", "--type=bool", "commit.gpgSign") == "true"

    def commit(self, tree: str, parents: list[str], message: str, *, sign: bool) -> str:
        flags = ["-S" if sign else "--no-gpg-sign", *(word for parent in parents for word in ("-p", parent))]
        made = self.git.raw(
            "commit-tree", *flags, tree, stdin=message.encode(), env=self.identity, timeout=_SIGNING_SECONDS
        )
        return made.decode().strip()

    def fingerprints(self) -> dict[str, str]:
        """Fingerprints of the branch, hooks and git config, to detect tampering by an unconfined agent."""
        hooks = sorted(path for path in self.common_dir.glob("hooks/*") if path.is_file())
        settings = self.git.fields("config", "--local", "--list", "-z")
        return {
            f"the branch {self.branch}": self.tip() or "",
            "the repository's hooks": digest(repr([(hook.name, hook.read_bytes()) for hook in hooks])),
            "the repository's git config": digest(repr([s for s in settings if not s.startswith("branch.")])),
        }
