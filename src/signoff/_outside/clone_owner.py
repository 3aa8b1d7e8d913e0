"""Finds the project that a claimed clone belongs to."""

import os
from pathlib import Path

from signoff._host.repo import Repo

_OWNER_FILE = "project"


def mark(folder: Path, repo: Repo) -> None:
    """Record the project's path in the folder of a claimed clone."""
    (folder / _OWNER_FILE).write_bytes(os.fsencode(repo.root))


def project_and_lease(repo: Repo) -> tuple[Repo, str | None]:
    """For a claimed clone, return its project and the lease's id. Otherwise return `repo` and None."""
    folder = repo.root.parent.parent
    if folder.name.startswith("lease-") and (folder / _OWNER_FILE).is_file():
        return Repo.find(Path(os.fsdecode((folder / _OWNER_FILE).read_bytes()))), folder.name
    return repo, None
