"""Runs of `signoff agent` that wait for a person. They are on no board."""

import sqlite3
from pathlib import Path

from signoff._api.traces import stored_memory
from signoff._core.errors import SignoffError
from signoff._host.repo import Repo
from signoff._react.memory import RUN_ID_PREFIX


def waiting_agents(folder: Path) -> dict[str, str]:
    """Map each waiting run's id to its goal.

    The result is empty if the agent's memory cannot be read; `signoff agent` reports that error.
    """
    try:
        rows = stored_memory(Repo.find(folder)).rows("SELECT id, goal FROM agent_runs WHERE stop = 'waiting'")
    except (SignoffError, sqlite3.DatabaseError):
        return {}
    return {f"{RUN_ID_PREFIX}{row['id']}": row["goal"] for row in rows}
