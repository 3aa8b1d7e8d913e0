"""A single agent call with no tools, which is not recorded in any journal."""

import time
import uuid
from collections.abc import Mapping
from typing import Any

from signoff._agents.assignments import NamedAgent
from signoff._agents.session import EMPTY_FOLDER, Session
from signoff._host.environment import Environment
from signoff._host.folders import remove
from signoff._host.jobs import Job
from signoff._journal.calls import Call, Reply


def ask_once(
    environment: Environment,
    agent: NamedAgent,
    role: str,
    prompt: str,
    schema: Mapping[str, Any] | None = None,
) -> Reply:
    """Return the agent's reply, without retrying. Stores nothing, and is thread-safe."""
    workspace = environment.workspace(f"{EMPTY_FOLDER}-{uuid.uuid4().hex[:12]}")
    call = Call(
        id=0,
        key="",
        role=role,
        agent=agent.name,
        kind=agent.config.kind,
        model=agent.config.model,
        task=None,
        workspace=workspace.name,
        seal="",
        started=time.time(),
        ended=None,
        reply=None,
    )
    session = Session(environment, call, Job(workspace.folder / "job"))
    try:
        workspace.clear()
        session.start(agent, prompt, "none", schema, turn=1)
        return session.collect_reply()
    finally:
        session.job.stop()
        remove(workspace.folder)
