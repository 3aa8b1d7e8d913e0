"""The environment variables for agents, checks and `setup`. Variables not named here are not passed on."""

import os
import re
import shlex
import shutil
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
_DOCKER = re.compile(r"DOCKER_(HOST|API_VERSION|DEFAULT_PLATFORM)|TESTCONTAINERS_\w+")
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
    "PNPM_HOME": "pnpm",
    "COREPACK_HOME": "corepack",
    "YARN_GLOBAL_FOLDER": "yarn",
}
_VENVS = (".venv", "venv")
_FROM_NEAREST_VENV = """#!/bin/sh
name=${{0##*/}} folder=$PWD
while [ "${{folder#"$SIGNOFF_CLONE"/}}" != "$folder" ]; do
  for venv in .venv venv; do
    [ -x "$folder/$venv/bin/$name" ] && exec "$folder/$venv/bin/$name" "$@"
  done
  folder=${{folder%/*}}
done
exec "$(PATH={fallback} command -v "$name")" "$@"
"""
"""Runs a program from the virtual environment of the part that holds the current folder."""
_HOOKS = Path(__file__).with_name("hooks")


def inherited(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _matching(pattern: re.Pattern[str]) -> dict[str, str]:
    return inherited(filter(pattern.fullmatch, os.environ))


def for_network() -> dict[str, str]:
    return _matching(_PROXIES)


def for_docker() -> dict[str, str]:
    return _matching(_DOCKER)


def new_variables(
    workspace: Workspace, granted: Mapping[str, str], tree: Path | None = None
) -> dict[str, str]:
    """Empty the workspace's scratch folder, and return the variables for a process in its clone or `tree`."""
    env = in_scratch(make_empty_folder(workspace.scratch), workspace.cache, tree or workspace.tree, granted)
    venvs = [
        path for path in workspace.dependencies() if path.name in _VENVS and path.parent != workspace.tree
    ]
    if venvs:
        env["PATH"] = _with_venvs_of_parts(env["PATH"], venvs, workspace.scratch / "venvs")
    return env | {"SIGNOFF_CHECKOUT": str(workspace.store.repo.root)}


def _with_venvs_of_parts(path: str, venvs: list[Path], folder: Path) -> str:
    """Returns a PATH on which a program's name leads to the virtual environment of the current folder."""
    shims, rest = path.split(os.pathsep, 1)
    fallback = os.pathsep.join([rest, *(str(venv / "bin") for venv in venvs)])
    folder.mkdir()
    (script := folder / ".from-nearest-venv").write_text(
        _FROM_NEAREST_VENV.format(fallback=shlex.quote(fallback))
    )
    script.chmod(0o755)
    programs = (file for venv in venvs for file in venv.glob("bin/[!.]*") if os.access(file, os.X_OK))
    for name in {program.name for program in programs}:
        (folder / name).symlink_to(script.name)
    return os.pathsep.join([shims, str(folder), rest])


def in_scratch(scratch: Path, cache: Path, tree: Path, granted: Mapping[str, str]) -> dict[str, str]:
    """Set up the empty folder `scratch`, and return the variables for a process that uses it."""
    for name in ("home", "tmp", "bin", "reports", "hooks"):
        (scratch / name).mkdir()
    for name, text in _hooks().items():
        (scratch / "hooks" / name).write_bytes(text)
    for name in _managers_from_corepack(os.environ.get("PATH", "")):
        (scratch / "managers").mkdir(exist_ok=True)
        (scratch / "managers" / name).write_text(f'#!/bin/sh\nexec corepack {name} "$@"\n')
        (scratch / "managers" / name).chmod(0o755)
    toolchains = {name: os.environ.get(name, str(Path.home() / path)) for name, path in _TOOLCHAINS.items()}
    own_tools = [str(tree / folder / "bin") for folder in _VENVS]
    return {
        "LANG": "C.UTF-8",
        **_matching(_PASSED),
        **{name: path for name, path in toolchains.items() if os.path.isdir(path)},
        **granted,
        **{name: str(cache / folder) for name, folder in _CACHES.items()},
        "PATH": os.pathsep.join(
            [str(scratch / "bin"), *own_tools, *os.get_exec_path(), str(scratch / "managers")]
        ),
        "PYTHONPATH": os.pathsep.join([str(scratch / "hooks"), *_python_path()]),
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "CI": "true",
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",  # There, checks cannot write to it.
        "COREPACK_ENABLE_AUTO_PIN": "0",  # Otherwise it edits package.json.
        "NO_COLOR": "1",
        "TERM": "dumb",
        "SIGNOFF_CLONE": str(tree),
    }


@cache
def _managers_from_corepack(path: str) -> list[str]:
    """The package managers that are not on this PATH, but that Node's Corepack can supply."""
    lacking = [name for name in ("pnpm", "yarn") if not shutil.which(name, path=path)]
    return lacking if shutil.which("corepack", path=path) else []


def is_available(program: str) -> bool:
    """Whether checks will find a program, before any dependencies are installed."""
    return bool(shutil.which(program)) or program in _managers_from_corepack(os.environ.get("PATH", ""))


@cache
def _hooks() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in _HOOKS.glob("*.py") if path.name != "__init__.py"}


def _python_path() -> list[str]:
    return [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]


def needed_paths(env: Mapping[str, str], words: Iterable[str]) -> list[Path]:
    """Returns the absolute paths in a process's variables and arguments. The sandbox must keep them."""
    in_variables = (path for value in env.values() for path in value.split(os.pathsep))
    return [Path(path) for path in (*in_variables, *words) if path.startswith("/") and "\0" not in path]
