"""The coordinator's view of one job, which is queued, running on a worker, answered or lost."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from signoff._cluster.connection import TIMEOUT, Connection, explain_error, is_gone
from signoff._cluster.job_files import JobFiles
from signoff._cluster.messages import BUSY
from signoff._cluster.workflow import LIFETIME, JobWorkflow
from signoff._core.text import one_line
from signoff._host.folders import remove

_STOP_SECONDS = 20
_OVERDUE_SECONDS = 5


@dataclass(frozen=True)
class ClusterContext:
    """The state that all job handles of one run share."""

    connection: Connection
    job_files: JobFiles
    queue: str
    """The task queue on which this run, and no other, runs its workflows."""
    endings: set[Any]
    """Futures of the pending requests that tell Temporal that a job is over."""


class JobHandle:
    def __init__(
        self, cluster: ClusterContext, id: str, on_news: Callable[["JobHandle"], None] = lambda _: None
    ) -> None:
        self.id, self.folder, self._cluster, self._on_news = (
            id,
            cluster.job_files.folder / id,
            cluster,
            on_news,
        )
        self._handle = cluster.connection.client.get_workflow_handle(id)
        self.worker: str | None = None
        self.activity = self.lost = self._declined = self._outage = ""
        self._labels: Sequence[str] = ()
        self._stop_at: float | None = None
        self._waiting_since = self._heard_at = self._taken_at = time.monotonic()
        self._last_heartbeat: object = None
        self._follow_task: Any = None

    def follow(self, queue: str, seconds: float) -> None:
        """Queue the job unless it is queued, and start watching it. A worker may hold it for `seconds`."""
        self._labels = queue.split("+")[1:]
        self._follow_task = self._cluster.connection.begin(self._follow(queue, seconds))

    @property
    def answered(self) -> bool:
        return (self.folder / "answer").exists()

    @property
    def began(self) -> bool:
        return bool(self.worker or self.answered)

    @property
    def delay(self) -> str:
        """What the job is waiting for (the server or a free worker), or "" while a worker runs it."""
        if self._outage:
            return (
                "waiting for the Temporal server at "
                f"{self._cluster.connection.settings.address}: {self._outage}"
            )
        if self.worker:
            return ""
        needs = f" with {', '.join(self._labels)}" if self._labels else ""
        return f"waiting for a worker{needs}" + (f" ({self._declined})" if self._declined else "")

    @property
    def is_overdue(self) -> bool:
        return bool(self.delay) and time.monotonic() - self._waiting_since > _OVERDUE_SECONDS

    def _is_open(self) -> bool:
        if self._follow_task and self._follow_task.done():
            self._follow_task.result()
        return not (self.answered or self.lost)

    def wait(self, on_poll: Callable[[], None]) -> None:
        while self._is_open():
            self._on_news(self)
            on_poll()
            time.sleep(0.1)

    def ask_to_stop(self) -> None:
        self._stop_at = self._stop_at or time.monotonic()

    def stop(self) -> None:
        """Ask the worker to stop, and wait briefly for its partial result."""
        self.ask_to_stop()
        while self._is_open():
            if time.monotonic() - (self._stop_at or 0) > (2 if self._outage else _STOP_SECONDS):
                self.lost = "the call was stopped"
            time.sleep(0.05)

    def discard(self) -> None:
        if self._follow_task:
            self._follow_task.cancel()
        answered = self.answered
        self._cluster.job_files.close_job(self.id)
        ending = self._cluster.connection.begin(self._end(answered))
        self._cluster.endings.add(ending)
        ending.add_done_callback(self._cluster.endings.discard)

    async def _end(self, answered: bool) -> None:
        if answered:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._handle.result(), 3)
                return remove(self.folder)
        while True:
            try:
                await self._handle.terminate(reason=self.lost or "it is over", rpc_timeout=TIMEOUT)
            except RPCError as error:
                if not is_gone(error):
                    await asyncio.sleep(1)
                    continue
            return remove(self.folder)

    async def _follow(self, queue: str, seconds: float) -> None:
        queued = cancelled = False
        while not (self.answered or self.lost):
            try:
                queued = queued or await self._queue(queue)
                if self._stop_at and not cancelled:
                    await self._handle.cancel(rpc_timeout=TIMEOUT)
                    cancelled = True
                await self._poll_status(seconds)
                self._outage = ""
            except RPCError as error:
                if queued and is_gone(error):
                    self.lost = "the Temporal server no longer knows the job"
                # Missed heartbeats count only while the server is reachable.
                self._outage, self._heard_at = explain_error(error), time.monotonic()
            await asyncio.sleep(0.2 if self._stop_at else 1)

    async def _queue(self, queue: str) -> bool:
        with contextlib.suppress(WorkflowAlreadyStartedError):
            await self._cluster.connection.client.start_workflow(
                JobWorkflow.run,
                queue,
                id=self.id,
                task_queue=self._cluster.queue,
                execution_timeout=LIFETIME,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                rpc_timeout=TIMEOUT,
            )
        return True

    async def _poll_status(self, seconds: float) -> None:
        asked = time.monotonic()
        found = await self._handle.describe(rpc_timeout=TIMEOUT)
        # A slow reply may mean an outage, so its duration does not count as the worker's silence.
        self._heard_at += time.monotonic() - asked
        if found.status != WorkflowExecutionStatus.RUNNING:
            self.lost = "the call was stopped" if self._stop_at else "the job ended with no answer"
        for pending in found.raw_description.pending_activities:
            if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
                self.worker, failure = None, pending.last_failure.message
                self._declined = self._declined if failure in ("", BUSY) else one_line(failure, 300)
            else:
                self._record_progress(pending, seconds)

    def _record_progress(self, pending: PendingActivityInfo, seconds: float) -> None:
        now, heartbeat = time.monotonic(), (pending.attempt, pending.last_heartbeat_time.ToNanoseconds())
        if self.worker is None:
            self._taken_at = now
        if heartbeat != self._last_heartbeat:
            self._last_heartbeat, self._heard_at = heartbeat, now
        self.worker, self._waiting_since = one_line(pending.last_worker_identity, 100) or "a worker", now
        details = b"".join(payload.data for payload in pending.heartbeat_details.payloads)
        self.activity = one_line(details.decode(errors="replace"), 120)
        if now - self._heard_at > (limit := self._cluster.connection.settings.heartbeat_seconds):
            self.lost = f"{self.worker} was silent for {limit:g} s, so the job goes to another worker"
        elif now - self._taken_at > seconds:
            self.lost = f"{self.worker} held the job far past its deadline"
