"""Connects a run to its workers. This module can be imported without the `cluster` extra."""

import contextlib
import importlib.util

from signoff._agents.remote import Workers
from signoff._host.environment import Environment
from signoff._host.extras import missing_extra
from signoff._journal import Journal
from signoff._journal.monitor import RunMonitor


def require_extra() -> None:
    if importlib.util.find_spec("temporalio") is None:
        raise missing_extra("a cluster", "temporalio", "cluster")


def workers_of(
    environment: Environment, journal: Journal, monitor: RunMonitor
) -> contextlib.AbstractContextManager[Workers | None]:
    if environment.config.cluster is None:
        return contextlib.nullcontext()
    require_extra()
    from signoff._cluster.dispatch import dispatching

    return dispatching(environment, journal, monitor)
