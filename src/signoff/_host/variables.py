"""The environment variables for agents, checks and `setup`. Variables not named here are not passed on."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from signoff._host.folders import make_empty_folder
from signoff._host.workspace import Workspace

_PASSED = re.compile(
    r"LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|SHELL|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE"
    r"|JAVA_HOME|GOROOT|RUSTUP_TOOLCHAIN|PYENV_VERSION|CONDA_PREFIX|LD_LIBRARY_PATH|OPENBLAS_\w+"
)
_PROXIES = re.compile(r"(?i)(https?|all|no)_proxy")
_REGISTRIES = re.compile(
    r"(?i)(pip|uv|npm_config|yarn|poetry|cargo|corepack)_\w+|GO(PROXY|PRIVATE|NOSUMDB|FLAGS)"
)
_TOOLCHAINS = {
    "RUSTUP_HOME": ".rustup",
    "PYENV_ROOT": ".pyenv",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "VOLTA_HOME": ".volta",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
    "PYTHONUSERBASE": ".local",
}
"""Where version managers keep their files. They look under HOME, but each process gets an empty HOME."""
_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "GOCACHE": "go-build",
}
_HOOKS = Path(__file__).with_name("hooks")


def inherited(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _matching(pattern: re.Pattern[str]) -> dict[str, str]:
    return inherited(filter(pattern.fullmatch, os.environ))


def for_network(*, registries: bool = False) -> dict[str, str]:
    return _matching(_PROXIES) | (_matching(_REGISTRIES) if registries else {})


def new_variables(
    workspace: Workspace, granted: Mapping[str, str], tree: Path | None = None
) -> dict[str, str]:
    """Empty the workspace's scratch folder, and return the variables for a process in its clone or `tree`."""
    env = in_scratch(make_empty_folder(workspace.scratch), workspace.cache, tree or workspace.tree, granted)
    return env | {"SIGNOFF_CHECKOUT": str(workspace.store.repo.root)}


def in_scratch(scratch: Path, cache: Path, tree: Path, granted: Mapping[str, str]) -> dict[str, str]:
    """Set up the empty folder `scratch`, and return the variables for a process that uses it."""
    for name in ("home", "tmp", "bin", "reports", "hooks"):
        (scratch / name).mkdir()
    for name, text in _hooks().items():
        (scratch / "hooks" / name).write_bytes(text)
    toolchains = {name: os.environ.get(name, str(Path.home() / path)) for name, path in _TOOLCHAINS.items()}
    own_tools = [str(tree / folder / "bin") for folder in (".venv", "venv")]
    return {
        "LANG": "C.UTF-8",
        **_matching(_PASSED),
        **{name: path for name, path in toolchains.items() if os.path.isdir(path)},
        **granted,
        **{name: str(cache / folder) for name, folder in _CACHES.items()},
        "PATH": os.pathsep.join([str(scratch / "bin"), *own_tools, *os.get_exec_path()]),
        "PYTHONPATH": os.pathsep.join([str(scratch / "hooks"), *_python_path()]),
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "CI": "true",
        "NO_COLOR": "1",
        "TERM": "dumb",
        "SIGNOFF_CLONE": str(tree),
    }


@cache
def _hooks() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in _HOOKS.glob("*.py") if path.name != "__init__.py"}


def _python_path() -> list[str]:
    return [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]


def needed_paths(env: Mapping[str, str], words: Iterable[str]) -> list[Path]:
    """Returns the absolute paths in a process's variables and arguments. The sandbox must keep them."""
    in_variables = (path for value in env.values() for path in value.split(os.pathsep))
    return [Path(path) for path in (*in_variables, *words) if path.startswith("/") and "\0" not in path]
