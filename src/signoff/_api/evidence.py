"""Reading evidence: an attempt's diff, a file as it was in a commit, an agent's log."""

import re
from typing import Literal

from signoff._api.views import diff_of
from signoff._core.errors import UsageError
from signoff._core.text import one_line
from signoff._host.jobs import Job
from signoff._host.store import Store
from signoff._step.project_state import ProjectState

Stream = Literal["stdin", "stdout", "stderr"]
LARGEST_FILE = 2_000_000
"""In bytes."""


def diff(project: ProjectState, id: str, number: int | None) -> str:
    journal = project.journal_if_any()
    task, attempts = journal.board.get(id), journal.attempts.of(id)
    number = len(attempts) if number is None else number
    if not 1 <= number <= len(attempts):
        raise UsageError(f"{id} has no attempt {number or 'yet'}")
    return diff_of(project, task, attempts[number - 1])


def file(project: ProjectState, commit: str, path: str) -> str:
    store = Store(project.repo)
    git, name = store.git if store.directory.exists() else project.repo.git, f"{commit}:{path}"
    is_full_id = re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit)
    if (
        not is_full_id
        or "\0" in path
        or path.startswith(("./", "../"))
        or git.output_or_none("cat-file", "-t", name) != "blob"
    ):
        raise UsageError(
            f"there is no file {one_line(path)!r} in commit {one_line(commit, 12)}, or `gc` removed that"
        )
    if int(git("cat-file", "-s", name)) > LARGEST_FILE:
        raise UsageError(f"{one_line(path)} has more than {LARGEST_FILE:,} bytes")
    return git.raw("cat-file", "blob", name).decode("utf-8-sig", errors="replace")


def call_log(project: ProjectState, id: str, stream: Stream) -> str:
    number = re.fullmatch(r"call-([0-9]{1,18})", id)
    job = number and Job(project.repo.call_folder(int(number[1])))
    if not (job and job.began and stream in ("stdin", "stdout", "stderr")):
        raise UsageError(f"there is no log {one_line(f'{id}/{stream}')!r}, or `gc` removed it")
    return job.output(stream)
