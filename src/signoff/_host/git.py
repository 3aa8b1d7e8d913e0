"""Runs git with hooks turned off, and without most of the user's GIT_* variables."""

import os
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from signoff._core.errors import SignoffError

OLDEST_VERSION = (2, 38)
EMPTY_TREES = {
    "sha1": "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
    "sha256": "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
}
IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "signoff"), ("EMAIL", "signoff@localhost"))
}

_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "gc.auto=0")
_FIXED_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
    "GIT_NO_REPLACE_OBJECTS": "1",
}
_INHERITED_PREFIXES = (
    "GIT_CONFIG",
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_EXEC_PATH",
    "GIT_SSH",
    "GIT_SSL",
    "GIT_CEILING",
)


class GitError(SignoffError):
    pass


@dataclass(frozen=True)
class Git:
    """Runs git on one git directory, optionally with a separate work tree and index."""

    directory: Path | None = None
    tree: Path | None = None
    index: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()

    def _argv(self, args: tuple[str, ...]) -> list[str]:
        return ["git", *(word for setting in _SETTINGS + self.settings for word in ("-c", setting)), *args]

    def _variables(self) -> dict[str, str]:
        inherited = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith("GIT_") or k.startswith(_INHERITED_PREFIXES)
        }
        places = {"GIT_DIR": self.directory, "GIT_INDEX_FILE": self.index}
        if self.directory:
            places["GIT_WORK_TREE"] = self.tree
        own = {name: str(path) for name, path in places.items() if path}
        return {**inherited, **own, **_FIXED_VARIABLES, **self.env}

    def start(self, *args: str) -> subprocess.Popen[bytes]:
        """Start a long-running git process with pipes for its input and output."""
        return subprocess.Popen(
            self._argv(args),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self.tree or self.directory,
            env=self._variables(),
            start_new_session=True,
        )

    def run_unchecked(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git and return the finished process, whatever its exit code."""
        try:
            # A separate session keeps Ctrl-C from ending git halfway through a write.
            return subprocess.run(
                self._argv(args),
                input=stdin,
                capture_output=True,
                cwd=self.tree or self.directory,
                env={**self._variables(), **(env or {})},
                start_new_session=True,
                timeout=timeout,
            )
        except FileNotFoundError as error:
            raise GitError(f"cannot run git: {error.filename} was not found") from error
        except subprocess.TimeoutExpired as error:
            raise GitError(f"git {args[0]} did not end within {timeout:g} s") from error

    def raw(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> bytes:
        """Run git and return its output as bytes. Raises GitError if it fails."""
        done = self.run_unchecked(*args, stdin=stdin, env=env, timeout=timeout)
        if done.returncode:
            raise GitError(f"git {args[0]} failed: {os.fsdecode(done.stderr or done.stdout).strip()}")
        return done.stdout

    def __call__(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin, env=env)).removesuffix("\n")

    def output_or_none(self, *args: str) -> str | None:
        """Returns the output, or None if git's exit code is not zero."""
        done = self.run_unchecked(*args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def fields(self, *args: str) -> list[str]:
        """Returns the NUL-separated fields of a command that was given `-z`."""
        return os.fsdecode(self.raw(*args)).split("\0")[:-1]

    def resolve(self, revision: str) -> str | None:
        return self.output_or_none(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        )

    def contains(self, descendant: str, ancestor: str) -> bool:
        return self.output_or_none("merge-base", "--is-ancestor", ancestor, descendant) is not None


def clear_stale_lock(path: Path) -> None:
    """Remove a lock file that a killed git left behind. Waits first, in case a running git holds it."""
    deadline = time.monotonic() + 3
    while path.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    path.unlink(missing_ok=True)
