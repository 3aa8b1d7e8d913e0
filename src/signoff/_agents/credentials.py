"""What one call needs to reach its model: variables, copies of files, and what the user's helpers print."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from signoff._agents.assignments import NamedAgent
from signoff._backends.clouds import FILE_VARIABLES
from signoff._backends.connection import ConnectionProblem, Helper
from signoff._core.secrets import secret_values
from signoff._core.text import digest, one_line
from signoff._host import locks, login_copy
from signoff._host.folders import write_atomically
from signoff._host.jobs import Job
from signoff._host.repo import cache_root
from signoff._host.variables import inherited

_HELPER_TIMEOUT_SECONDS = 60
_MIN_HELPER_INTERVAL_SECONDS = 1
_RENEWAL_MARGIN_SECONDS = 300
"""Claude Code and Codex renew a token this long before it ends."""
_MAX_LOOK_AHEAD_SECONDS = 1800
_NAMED_VALUE = re.compile(r"""([\w-]+)"?\s*[:=]\s*"?(?:Bearer )?([^\s",]+)""")
"""A name and its value in JSON, in an INI or YAML file, or in a header."""
_SPREADING_SECONDS = 1
"""How long a renewed token may take from the server to the user's file."""


class Credentials:
    def __init__(self, agent: NamedAgent, supplies: Path) -> None:
        """Runs the user's helpers, and puts their output into `supplies`. Raises ConnectionProblem."""
        self.connection, self._supplies, config = agent.connection(), supplies, agent.config
        env = inherited([*config.env, *filter(None, [config.api_key_env])]) | dict(self.connection.env)
        named = {name: (agent.checkout / env[name]).resolve() for name in FILE_VARIABLES if env.get(name)}
        self.env = env | {name: str(path) for name, path in named.items()}
        self.readable = list(filter(Path.is_file, named.values()))
        self._logins = {name: login for name, login in self.connection.logins.items() if login.path.is_file()}
        self._tokens_at_start = self._tokens()
        self._outputs: dict[str, str] = {}
        self._due: dict[str, float] = {}
        for name, helper in self.connection.helpers.items():
            self._run(name, helper)

    def copy_files(self, home: Path) -> None:
        for name, source in self.connection.files.items():
            if source.is_file() and os.access(source, os.R_OK):
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(home / name, source.read_bytes())

    def logins_for(self, home: Path) -> list[tuple[str, str, list[str]]]:
        return [(str(login.path), str(home / name), [*login.keys]) for name, login in self._logins.items()]

    def _tokens(self) -> set[str]:
        files = (login_copy.load(login.path.resolve()) for login in self._logins.values())
        return {token for file in files for token in login_copy.tokens_in(file)}

    def were_renewed(self) -> bool:
        """Whether a login has new tokens, so that the call may have been refused only for its old ones."""
        time.sleep(_SPREADING_SECONDS if self._logins else 0)
        return bool(self._tokens() - self._tokens_at_start)

    def secrets(self) -> set[str]:
        """What to mask in the call's output, besides the variables that are named like secrets."""
        headers = (
            self.env.get(name, "") for name in ("ANTHROPIC_CUSTOM_HEADERS", "GEMINI_CLI_CUSTOM_HEADERS")
        )
        texts = [*headers, json.dumps(self.connection.settings), *self._outputs.values()]
        texts += (path.read_text(errors="replace") for path in self._files_with_secrets())
        named = {f"{name} {value}": value for text in texts for name, value in _NAMED_VALUE.findall(text)}
        whole = {"key " + output: output for output in self._outputs.values()}
        return self._tokens_at_start | secret_values(named | whole)

    def _files_with_secrets(self) -> list[Path]:
        files = (*self.readable, *self.connection.files.values())
        return [path for path in files if path.is_file() and os.access(path, os.R_OK)]

    def run_due_helpers(self) -> None:
        """If one fails now, its last output may still be good."""
        for name, helper in self.connection.helpers.items():
            if time.monotonic() >= self._due[name]:
                with contextlib.suppress(ConnectionProblem):
                    self._run(name, helper)

    def _run(self, name: str, helper: Helper) -> None:
        self._due[name] = time.monotonic() + max(helper.seconds, _MIN_HELPER_INTERVAL_SECONDS)
        try:
            done = subprocess.run(
                helper.argv,
                cwd=helper.cwd,
                env={**os.environ, **self.env},
                input=b"",
                capture_output=True,
                timeout=_HELPER_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ConnectionProblem(f"got no credential from its {name}: {error}") from error
        if done.returncode or not done.stdout.strip():
            complaint = one_line(done.stderr.decode(errors="replace"), 300) or "it printed nothing"
            raise ConnectionProblem(f"got no credential from its {name}: {complaint}")
        self._outputs[name] = done.stdout.decode(errors="replace").strip()
        write_atomically(self._supplies / name, done.stdout)


@contextlib.contextmanager
def turn_to_renew(agent: NamedAgent, job: Job, seconds: float, on_wait: Callable[[], None]) -> Iterator[None]:
    """A context in which to start the job. Calls that may have to renew one login run one at a time.

    Otherwise two would send the same refresh token at once, for which a provider may end the login.
    """
    while login := _due_login(agent, seconds):
        if not os.access(login, os.W_OK):
            raise ConnectionProblem(
                f"would have to renew its login, which would end it: {login} is read-only"
            )
        cache_root().mkdir(parents=True, exist_ok=True)
        turn = cache_root() / f"login-{digest(str(login.resolve()))[:16]}"
        if (lock := locks.acquire(turn)) is not None:
            try:
                if not ((holder := turn.read_bytes()) and Job(Path(os.fsdecode(holder))).alive):
                    turn.write_bytes(os.fsencode(job.folder))
                    yield
                    return
            finally:
                os.close(lock)
        on_wait()
        time.sleep(0.2)
    yield


def _due_login(agent: NamedAgent, seconds: float) -> Path | None:
    horizon = time.time() + min(seconds, _MAX_LOOK_AHEAD_SECONDS) + _RENEWAL_MARGIN_SECONDS
    logins = agent.connection().logins.values()
    return next((login.path for login in logins if login.expires and login.expires < horizon), None)
