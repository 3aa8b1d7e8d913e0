"""Runs a measure command in a clean checkout, with its data and devices, and no state from earlier runs."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from signoff._core.commands import paths_named
from signoff._core.files import is_code
from signoff._host import dependencies
from signoff._host.environment import Environment
from signoff._host.folders import is_inside_without_links
from signoff._host.jobs import JobEnding
from signoff._host.variables import inherited
from signoff._host.workspace import Workspace

_COMPUTE_VARIABLES = re.compile(r"(CUDA|NVIDIA|NCCL|HIP|ROCR|ROCM|HSA|PYTORCH|XLA|JAX|OMP|MKL)_\w+")
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")


def run_measure(
    environment: Environment,
    workspace: Workspace,
    command: str,
    variables: Mapping[str, str],
    *,
    seconds: float,
    data: Sequence[str],
    may_read_hidden: bool,
) -> tuple[JobEnding, str]:
    """Run in a prepared workspace. Caches are empty or read-only, so no run can leave work for the next."""
    env = environment.check_environment(workspace)
    home, offline = (
        Path(env["HOME"]),
        {} if environment.config.checks.has_network else {"HF_HUB_OFFLINE": "1"},
    )
    caches = {"XDG_CACHE_HOME": "", "UV_CACHE_DIR": "uv", "GOCACHE": "go-build", "npm_config_cache": "npm"}
    env |= {name: str(home / ".cache" / folder) for name, folder in caches.items()}
    env |= inherited(n for n in os.environ if _COMPUTE_VARIABLES.fullmatch(n) and not _SECRET.search(n))
    env |= {"SIGNOFF_DATA": os.pathsep.join(_provide_data(data, workspace, home)), **offline, **variables}
    access = environment.check_access(workspace, may_read_hidden=may_read_hidden)
    access = replace(
        access,
        writable=[path for path in access.writable if path != workspace.cache],
        read_only=[*access.read_only, workspace.cache, *_named_files(workspace, command)],
        accelerators=True,
    )
    # With contained=False the runner adopts orphans, which it needs to learn the sandbox's peak memory.
    process = environment.check_process(workspace, command, env, access)
    spec = replace(environment.sandboxed_spec(workspace, process, seconds), contained=False)
    with environment.sandbox.enforcing(access):
        return environment.run_job(workspace, command, spec)


def _provide_data(data: Sequence[str], workspace: Workspace, home: Path) -> list[str]:
    """Link or copy data to where the job expects it, in its HOME or its clone. Returns the real paths."""
    paths = {name: workspace.store.repo.root / os.path.expanduser(name) for name in data}
    for name, path in sorted(paths.items(), key=lambda item: item[1]):
        if not name.startswith(("~", "/")):
            dependencies.copy_in(workspace, [name])
        elif Path.home() in path.parents and path.exists():
            link = home / path.relative_to(Path.home())
            if is_inside_without_links(home, link) and not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
    return [str(path) for path in paths.values()]


def _named_files(workspace: Workspace, command: str) -> list[Path]:
    """Returns the tracked code files that the command names."""
    tracked = workspace.git.fields("ls-files", "-z")
    named = (workspace.tree / path for path in sorted(paths_named(command).intersection(tracked)))
    return [path for path in named if is_code(path.name) and path.is_file() and not path.is_symlink()]


def rewritten(workspace: Workspace) -> list[str]:
    """The tracked files that differ from the commit that was checked out."""
    return workspace.git.fields(
        "diff", "-z", "--name-only", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all"
    )
