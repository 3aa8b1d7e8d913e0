"""The paths that no sandboxed process may see: secrets, signoff's state, and sockets that lead outside."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from signoff._backends import BACKENDS, clouds
from signoff._backends.connection import ConnectionProblem
from signoff._core.config import Config
from signoff._host.registries import files_with_credentials
from signoff._host.repo import Repo, cache_root

_SECRETS_IN_HOME = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .npmrc .pgpass .password-store
    .vault-token .cargo/credentials.toml .gradle/gradle.properties
    .config/gh .config/gcloud .config/git/credentials .config/op
    .local/share/keyrings .mozilla .config/google-chrome .config/chromium .bash_history .zsh_history
    Library/Keychains Library/Cookies
""".split()
_SECRETS_IN_HOME += [f"Library/Application Support/{name}" for name in ("Google/Chrome", "Firefox")]
_VARIABLES_THAT_NAME_SECRETS = ("SSH_AUTH_SOCK", "GH_CONFIG_DIR", "GNUPGHOME", "DOCKER_CONFIG", "WSL_INTEROP")
_WAYS_TO_WINDOWS = ("/run/WSL", "/mnt/wslg", "/mnt/wsl/docker-desktop")
"""WSL starts Windows programs through a socket in /run/WSL: https://wsl.dev/technical-documentation/interop/"""


def hidden_paths(repo: Repo, config: Config, more: Iterable[Path]) -> list[Path]:
    """Each path is resolved and exists, and none is inside another."""
    home, cluster = Path.home(), config.cluster
    xauthority_files = [f"{home}/.Xauthority", os.environ.get("XAUTHORITY", "")]
    paths: list[Path | str] = [
        *(repo.state_root, cache_root(), *_session_folders(), *docker_sockets()),
        *_WAYS_TO_WINDOWS,
        *files_with_credentials(repo.root),
        *(f"{home}/{name}" for name in _SECRETS_IN_HOME),
        *(os.environ.get(name, "") for name in _VARIABLES_THAT_NAME_SECRETS),
        *(
            repo.root / os.path.expanduser(variables[name])
            for variables in _variables_of_agents(repo.root)
            for name in clouds.FILE_VARIABLES
            if variables.get(name) and name not in config.checks.env
        ),
        *clouds.private_folders(),
        *_paths_of_agents(repo, config),
        *(() if "DISPLAY" in config.checks.env else filter(os.path.isfile, xauthority_files)),
        *(path for path in (*repo.root.glob(".env*"), home / ".env") if path.is_file()),
        *(repo.root / Path(name).expanduser() for name in config.sandbox.hide),
        *([repo.root / Path(cluster.key).expanduser()] if cluster and cluster.key else []),
        *more,
    ]
    found = {Path(os.path.realpath(path)) for path in paths if os.path.exists(path)}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _paths_of_agents(repo: Repo, config: Config) -> list[Path]:
    named = (name for agent in config.agents.values() for name in (*agent.home_files, *agent.logins))
    usual = (path for backend in BACKENDS.values() for path in backend.private_paths(repo.root))
    return [*usual, *(Path.home() / name for name in named)]


def folders_with_logins(repo: Repo, config: Config) -> set[Path]:
    """The folders of the agents' private files, which their programs replace while a job runs."""
    folders = {path.resolve().parent for path in _paths_of_agents(repo, config) if os.path.isfile(path)}
    large = (Path.home().resolve(), repo.root.resolve(), Path("/tmp"))
    return {folder for folder in folders if not any(path.is_relative_to(folder) for path in large)}


def _variables_of_agents(checkout: Path) -> Iterator[Mapping[str, str]]:
    yield os.environ
    for backend in BACKENDS.values():
        with contextlib.suppress(ConnectionProblem):  # That agent is refused, if it is used.
            yield backend.own_variables(checkout)


def _session_folders() -> list[Path]:
    """The folders with the sockets of the user's login session, such as those of keyrings."""
    own = os.environ.get("XDG_RUNTIME_DIR", "")
    # Some containers set it to a folder that holds everything else too.
    is_separate = own.startswith("/") and own.rstrip("/") != "/tmp" and not cache_root().is_relative_to(own)
    return [Path(f"/run/user/{os.getuid()}"), *([Path(own)] if is_separate else [])]


def docker_sockets() -> list[Path]:
    """The socket that Docker's client uses, then the usual one."""
    host = os.environ.get("DOCKER_HOST", "")
    named = [host.removeprefix("unix://")] if host.startswith("unix://") else []
    return [Path(os.path.realpath(path)) for path in (*named, "/run/docker.sock")]


@cache
def programs_of_the_session(path: str) -> list[Path]:
    """The folders on this PATH that lie in a session's folder, such as fnm's Node."""
    folders = map(Path, path.split(os.pathsep))
    return [f for f in folders if not set(f.parents).isdisjoint(_session_folders()) and f.is_dir()]
