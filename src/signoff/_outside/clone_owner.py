"""The way back from a claimed clone to the project that lent it."""

import os
from pathlib import Path

from signoff._host.repo import Repo

_MARK = "project"


def mark(folder: Path, repo: Repo) -> None:
    (folder / _MARK).write_bytes(os.fsencode(repo.root))


def behind(repo: Repo) -> tuple[Repo, str | None]:
    """The project and the lease if this is such a clone, and else the repository itself."""
    folder = repo.root.parent.parent
    if folder.name.startswith("lease-") and (folder / _MARK).is_file():
        return Repo.find(Path(os.fsdecode((folder / _MARK).read_bytes()))), folder.name
    return repo, None
