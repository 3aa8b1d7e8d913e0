"""The user's repository, and the one branch in it that is signoff's."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import platformdirs

from signoff._core.config import FILE_NAME
from signoff._core.errors import UsageError
from signoff._core.text import digest
from signoff._host.git import IDENTITY, Git, GitError, clear_stale_lock

BRANCH = "signoff/work"
BRANCH_REF = f"refs/heads/{BRANCH}"

LITTER = (
    *("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/"),
    *("*.egg-info/", ".coverage", ".coverage.*", "htmlcov/", ".nyc_output/", ".DS_Store"),
    *(".venv", "/venv", "node_modules"),
)
"""What tools leave behind. It is never committed, even where the project does not ignore it."""

_SIGNING_SECONDS = 30


def _key(path: Path) -> str:
    return digest(str(path))[:12]


def _private_directory(folder: Path) -> Path:
    return platformdirs.user_data_path("signoff") / "folders" / _key(folder)


def cache_root() -> Path:
    return platformdirs.user_cache_path("signoff").resolve()


@dataclass(frozen=True)
class Repo:
    root: Path
    git_dir: Path
    common_dir: Path
    private: bool = False
    """The folder is no git repository, so its git directory is signoff's and lies elsewhere."""

    @classmethod
    def find(cls, start: Path) -> "Repo":
        start = start.resolve()
        if not start.is_dir():
            raise UsageError(f"{start} is not a folder")
        found = Git(tree=start).attempt(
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
        return Git(self.git_dir, self.root)

    @property
    def state(self) -> Path:
        return self.common_dir / "signoff"

    @property
    def cache(self) -> Path:
        return cache_root() / _key(self.common_dir)

    def prepare(self) -> None:
        """Create what is needed before anything is stored."""
        if self.private and not (self.git_dir / "info" / "exclude").exists():
            if Path.home().resolve().is_relative_to(self.root):
                raise UsageError(f"{self.root} is not a project; change to the project's folder")
            self.git_dir.mkdir(parents=True, exist_ok=True)
            self.git("init", "--quiet", "--template=", "--initial-branch=main")
            (self.git_dir / "info").mkdir(exist_ok=True)
            (self.git_dir / "info" / "exclude").write_text("\n".join((*LITTER, ".env", ".env.*", "")))
        self.state.mkdir(exist_ok=True, mode=0o700)

    def head(self) -> str | None:
        """The user's commit. For a plain folder, that is a snapshot of the files as they are now."""
        if self.private:
            clear_stale_lock(self.git_dir / "index.lock")
            self.git("add", "--all")
            self.git.attempt("commit", "--no-gpg-sign", "--message=The folder as it was", env=IDENTITY)
        return self.git.resolve("HEAD")

    def current_branch(self) -> str | None:
        return self.git.ask("symbolic-ref", "--quiet", "HEAD")

    def tip(self) -> str | None:
        return self.git.resolve(BRANCH_REF)

    def move_branch(self, new: str, *, expected: str | None) -> bool:
        """Compare and swap. False if the branch was not at `expected`."""
        clear_stale_lock(self.common_dir / f"{BRANCH_REF}.lock")
        try:
            self.git("update-ref", "-m", "signoff", BRANCH_REF, new, expected or "", env=IDENTITY)
        except GitError:
            if self.tip() == expected:
                raise
            return False
        return True

    def branch_checked_out_at(self) -> str | None:
        folder = None
        for entry in self.git.fields("worktree", "list", "--porcelain", "-z"):
            if entry.startswith("worktree "):
                folder = entry.removeprefix("worktree ")
            elif entry == f"branch {BRANCH_REF}":
                return folder
        return None

    def uncommitted(self) -> list[str]:
        entries = [] if self.private else self.git.fields("status", "--porcelain", "-z", "--no-renames")
        return [entry[3:] for entry in entries]

    def files(self) -> list[str]:
        """The checkout's files, but for ignored ones."""
        if self.private and not self.git_dir.exists():
            return [
                str(p.relative_to(self.root)) for pattern in ("*", "*/*") for p in self.root.glob(pattern)
            ]
        return self.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")

    @cached_property
    def identity(self) -> dict[str, str]:
        """Variables that give commits an author where the user has none."""
        known = self.git.ask("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")
        return {} if known else IDENTITY

    @cached_property
    def signs_commits(self) -> bool:
        return self.git.ask("config", "--type=bool", "commit.gpgSign") == "true"

    def commit(self, tree: str, parents: list[str], message: str, *, sign: bool) -> str:
        flags = ["-S" if sign else "--no-gpg-sign", *(word for parent in parents for word in ("-p", parent))]
        made = self.git.raw(
            "commit-tree", *flags, tree, stdin=message.encode(), env=self.identity, timeout=_SIGNING_SECONDS
        )
        return made.decode().strip()

    def seal(self) -> dict[str, str]:
        """Fingerprints of what an agent could use to get past signoff, were it not confined."""
        hooks = sorted(path for path in self.common_dir.glob("hooks/*") if path.is_file())
        settings = self.git.fields("config", "--local", "--list", "-z")
        return {
            f"the branch {BRANCH}": self.tip() or "",
            "the repository's hooks": digest(repr([(hook.name, hook.read_bytes()) for hook in hooks])),
            "the repository's git config": digest(repr([s for s in settings if not s.startswith("branch.")])),
        }
