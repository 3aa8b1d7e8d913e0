"""Cluster entry points: running a worker, and the cluster parts of `doctor` and `stop`."""

import contextlib
import itertools
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from signoff._agents.assignments import NamedAgent
from signoff._api.diagnosis import Diagnosis
from signoff._cluster.entry import require_extra, workers_of
from signoff._core.cluster_config import ClusterConfig
from signoff._core.config import FILE_NAME, Config
from signoff._core.errors import SignoffError, UsageError
from signoff._core.model import explain
from signoff._core.text import plural, summarize_list
from signoff._host import locks
from signoff._host.environment import Environment
from signoff._host.git import Git
from signoff._host.repo import cache_root
from signoff._host.sandbox import sandbox_problem
from signoff._host.signals import on_interrupt
from signoff._journal.calls import ON_WORKER
from signoff._journal.monitor import RunMonitor
from signoff._step.project_state import ProjectState, read_config


def stop_workers(project: ProjectState) -> bool:
    """Stop the calls that a killed run left on workers. The next run picks up their work so far."""
    if not any(project.repo.state.glob("cluster/*")) or not (config := project.config()).cluster:
        return False
    journal = project.journal()
    with (
        project.lock(),
        workers_of(Environment(project.repo, config), journal, RunMonitor(journal)) as workers,
    ):
        assert workers
        jobs = [
            workers.session(call).job for call in journal.calls.unfinished() if call.workspace == ON_WORKER
        ]
        for job in jobs:
            job.ask_to_stop()
        for job in jobs:
            job.stop()
    return True


def diagnose(environment: Environment, agents: Sequence[NamedAgent]) -> Iterator[Diagnosis]:
    """Report whether the server answers, and which workers can take each agent's calls."""
    settings = environment.config.cluster
    assert settings
    try:
        require_extra()
        from signoff._cluster.connection import Connection
        from signoff._cluster.messages import queue_for

        with Connection(settings, environment.repo.root, "doctor") as connection:
            found = {
                agent.name: connection.pollers(queue_for(settings.queue, "calls", agent.config.labels))
                for agent in agents
            }
    except SignoffError as error:
        yield Diagnosis(subject="cluster", state="problem", detail=str(error))
        return
    detail = f"{settings.address}, queue {settings.queue}, {'with' if settings.encrypted else 'without'} TLS"
    yield Diagnosis(subject="cluster", state="ok", detail=detail)
    for name, workers in found.items():
        detail = (
            "runs on workers; seen lately: "
            f"{summarize_list(workers) or 'none that fits. Start `signoff worker`'}"
        )
        yield Diagnosis(subject=f"agent {name}", state="ok" if workers else "warning", detail=detail)


def run_worker(
    root: Path, given: Mapping[str, object], *, unconfined: bool, say: Callable[[str], None]
) -> None:
    """Run a worker until a signal arrives. `given` overrides the [cluster] table of the folder's settings."""
    require_extra()
    root, stopping = root.resolve(), threading.Event()
    config = _worker_config(root, given, unconfined=unconfined)
    assert config.cluster
    with on_interrupt(stopping.set), _reserve_name(config.cluster.name) as (name, folder):
        from signoff._cluster.connection import Connection
        from signoff._cluster.worker import Worker

        with Connection(config.cluster, root, name) as connection:
            settings = connection.settings
            labels = f", with {', '.join(settings.labels)}" if settings.labels else ""
            place = f"queue {settings.queue} at {settings.address}"
            say(f"{name} takes {plural(settings.jobs, 'call')} at a time from {place}{labels}")
            Worker(connection, config, root, folder, say).serve(stopping.is_set)
    say(f"{name} has stopped")


def _worker_config(root: Path, given: Mapping[str, object], *, unconfined: bool) -> Config:
    config = read_config(root / FILE_NAME)
    try:
        written = config.cluster.model_dump(exclude_unset=True) if config.cluster else {}
        cluster = ClusterConfig.model_validate(written | dict(given))
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    problem = sandbox_problem(config)
    if problem and not (unconfined or config.sandbox.allow_unconfined):
        raise UsageError(
            f"there is no sandbox, so jobs would run with all your rights: {problem}. "
            "Fix that, or agree with --allow-unconfined"
        )
    # The folder may be a checkout of the project, with history that some roles must not see.
    git_dir = Git(tree=root).output_or_none("rev-parse", "--path-format=absolute", "--git-common-dir")
    hide = (*config.sandbox.hide, *filter(None, [git_dir]))
    return Config(cluster=cluster, sandbox=config.sandbox._with(hide=hide))


@contextlib.contextmanager
def _reserve_name(wanted: str | None) -> Iterator[tuple[str, Path]]:
    """Lock and yield a worker name that is unique for this user on this machine, and the worker's folder."""
    host = re.sub(r"[^\w.-]", "", socket.gethostname())[:90].lstrip(".-") or "worker"
    for name in [wanted] if wanted else (host if n == 1 else f"{host}-{n}" for n in itertools.count(1)):
        cache_root().mkdir(parents=True, exist_ok=True, mode=0o700)
        (folder := cache_root() / "workers" / name).mkdir(parents=True, exist_ok=True, mode=0o700)
        if (lock := locks.acquire(folder / "lock")) is not None:
            try:
                yield name, folder
            finally:
                os.close(lock)
            return
    raise UsageError(f"a worker named {wanted} is running here already")
