"""The steps of any agent's call, read back from its log."""

from pathlib import Path

from signoff._backends import BACKENDS
from signoff._backends.base import Transcript
from signoff._core.errors import Stop, UsageError
from signoff._core.faults import FaultKind
from signoff._core.trace import Trace, TraceStep
from signoff._host.jobs import Job
from signoff._host.repo import Repo
from signoff._journal.calls import Call
from signoff._react.memory import RUN_ID_PREFIX, Memory
from signoff._step.project_state import ProjectState

CALL = "call-"
_STOPS: dict[FaultKind, Stop] = {"loop": "stuck", "timeout": "limit", "limit": "limit", "lost": "stopped"}


def is_trace_id(id: str) -> bool:
    return any(id.startswith(prefix) and id[len(prefix) :].isdecimal() for prefix in (CALL, RUN_ID_PREFIX))


def memory_file(repo: Repo) -> Path:
    return repo.state_root / "agent.db"


def stored_memory(repo: Repo) -> Memory:
    """The built-in agent's memory. If its file does not exist, returns an empty one and creates no file."""
    return Memory(memory_file(repo) if memory_file(repo).exists() else None)


def trace(project: ProjectState, id: str) -> Trace:
    if id.startswith(RUN_ID_PREFIX):
        return stored_memory(project.repo).stored(id).trace()
    journal = project.journal_if_any()
    key = journal.value("SELECT key FROM calls WHERE ? || id = ?", CALL, id)
    for call in journal.calls.with_key(key or ""):
        if f"{CALL}{call.id}" == id:
            return _of_call(call, Job(project.repo.call_folder(call.id)))
    raise UsageError(f"there is no call {id!r}; `signoff show TASK` lists a task's calls")


def _of_call(call: Call, job: Job) -> Trace:
    transcript, reply = Transcript(), call.reply
    BACKENDS[call.kind].read(job.output(), transcript)
    steps, usage = transcript.steps, reply.usage if reply else transcript.usage
    if reply and reply.text and not (steps and steps[-1].tool is None):
        steps.append(TraceStep(number=len(steps) + 1, thought=reply.text))
    fault = reply.fault if reply else None
    return Trace(
        id=f"{CALL}{call.id}",
        goal=job.output("stdin"),
        stop=None if reply is None else _STOPS.get(fault.kind, "error") if fault else "done",
        reason=fault.message if fault else "" if job.began else "its log was removed",
        answer=reply.text if reply else "",
        steps=steps[-1].number if steps else 0,
        trace=tuple(steps),
        **usage.model_dump(),
    )
