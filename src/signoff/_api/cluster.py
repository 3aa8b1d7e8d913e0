"""The ways into a cluster: a run's link to its workers, a worker, and what `doctor` and `stop` do there."""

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


def stop_workers(home: ProjectState) -> bool:
    """Stop what a killed run left to workers. The next run finds what they had made by then."""
    if not any(home.repo.state.glob("cluster/*")) or not (config := home.config()).cluster:
        return False
    journal = home.journal()
    with home.lock(), workers_of(Environment(home.repo, config), journal, RunMonitor(journal)) as workers:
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
    """Whether the server answers, and which workers wait for each agent's calls."""
    settings = environment.config.cluster
    assert settings
    try:
        require_extra()
        from signoff._cluster.connection import Connection
        from signoff._cluster.messages import queue_for

        with Connection(settings, environment.repo.root, "doctor") as link:
            found = {
                agent.name: link.pollers(queue_for(settings.queue, "calls", agent.config.labels))
                for agent in agents
            }
    except SignoffError as error:
        yield Diagnosis(subject="cluster", state="problem", detail=str(error))
        return
    detail = f"{settings.address}, queue {settings.queue}, {'with' if settings.encrypted else 'without'} TLS"
    yield Diagnosis(subject="cluster", state="ok", detail=detail)
    for name, workers in found.items():
        detail = f"runs on workers; seen lately: {summarize_list(workers) or 'none that fits. Start `signoff worker`'}"
        yield Diagnosis(subject=f"agent {name}", state="ok" if workers else "warning", detail=detail)


def work(root: Path, given: Mapping[str, object], *, unconfined: bool, say: Callable[[str], None]) -> None:
    """Be a worker until a signal comes. `given` overrides the [cluster] table of the folder's settings."""
    require_extra()
    root, over = root.resolve(), threading.Event()
    own = _own_settings(root, given, unconfined=unconfined)
    assert own.cluster
    with on_interrupt(over.set), _named(own.cluster.name) as (name, home):
        from signoff._cluster.connection import Connection
        from signoff._cluster.worker import Worker

        with Connection(own.cluster, root, name) as link:
            settings = link.settings
            labels = f", with {', '.join(settings.labels)}" if settings.labels else ""
            place = f"queue {settings.queue} at {settings.address}"
            say(f"{name} takes {plural(settings.jobs, 'call')} at a time from {place}{labels}")
            Worker(link, own, root, home, say).serve(over.is_set)
    say(f"{name} has stopped")


def _own_settings(root: Path, given: Mapping[str, object], *, unconfined: bool) -> Config:
    config = read_config(root / FILE_NAME)
    try:
        written = config.cluster.model_dump(exclude_unset=True) if config.cluster else {}
        cluster = ClusterConfig.model_validate(written | dict(given))
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    problem = sandbox_problem(config)
    if problem and not (unconfined or config.sandbox.allow_unconfined):
        raise UsageError(
            f"{problem}, so jobs would run with all your rights. "
            "Install bubblewrap, or agree with --allow-unconfined"
        )
    # The folder may be a checkout of the project, with history that some roles must not see.
    history = Git(tree=root).ask("rev-parse", "--path-format=absolute", "--git-common-dir")
    hide = (*config.sandbox.hide, *filter(None, [history]))
    return Config(cluster=cluster, sandbox=config.sandbox._with(hide=hide))


@contextlib.contextmanager
def _named(wanted: str | None) -> Iterator[tuple[str, Path]]:
    """A name that no other worker of this user has here, and a folder that goes with it."""
    host = re.sub(r"[^\w.-]", "", socket.gethostname())[:90].lstrip(".-") or "worker"
    for name in [wanted] if wanted else (host if n == 1 else f"{host}-{n}" for n in itertools.count(1)):
        cache_root().mkdir(parents=True, exist_ok=True, mode=0o700)
        (home := cache_root() / "workers" / name).mkdir(parents=True, exist_ok=True, mode=0o700)
        if (lock := locks.acquire(home / "lock")) is not None:
            try:
                yield name, home
            finally:
                os.close(lock)
            return
    raise UsageError(f"a worker named {wanted} is running here already")
