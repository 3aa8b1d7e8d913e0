"""A job in a worker's hands: its heartbeat, and its line to the coordinator."""

import asyncio
import contextlib
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api
from temporalio.client import WorkflowQueryFailedError
from temporalio.service import RPCError

from signoff._cluster.connection import TIMEOUT, Connection, is_gone, trouble_in
from signoff._cluster.messages import PIECE, VERSION
from signoff._core.text import one_line

_PATIENCE = 30
_LAST_WORDS = 10


class Declined(Exception):
    """This worker does not do the job, which goes back to its queue."""


class Unanswered(Declined):
    """The job's coordinator is away."""


class JobLease:
    def __init__(self, connection: Connection, task: api.PollActivityTaskQueueResponse) -> None:
        self._connection, self.id = connection, task.workflow_execution.workflow_id
        self._service, self._handle = (
            connection.client.workflow_service,
            connection.client.get_workflow_handle(self.id),
        )
        self._about: dict[str, Any] = {
            "task_token": task.task_token,
            "identity": connection.identity,
            "namespace": connection.settings.namespace,
        }
        self.activity = ""
        self.cancelled = self.gone = False
        self._leave_at: float | None = None

    @property
    def must_stop(self) -> bool:
        return self.cancelled or self.gone or self._leave_at is not None

    def leave(self) -> None:
        """The worker is ending."""
        self._leave_at = self._leave_at or time.monotonic() + _LAST_WORDS

    def check(self) -> None:
        if self.must_stop:
            raise Declined("it was told to stop")

    async def keep(self) -> None:
        """Silence from the server ends nothing: it may be the server that is away."""
        while not self.gone:
            said = Payload(metadata={"encoding": b"binary/plain"}, data=one_line(self.activity, 120).encode())
            request = api.RecordActivityTaskHeartbeatRequest(details=Payloads(payloads=[said]), **self._about)
            try:
                beat = await self._service.record_activity_task_heartbeat(request, timeout=TIMEOUT / 2)
                self.cancelled |= beat.cancel_requested
            except RPCError as error:
                self.gone = is_gone(error)
            await asyncio.sleep(1)

    def _ask(self, query: str, *args: object, patience: float, timeout: timedelta = TIMEOUT) -> Any:
        since = time.monotonic()
        while True:
            asking = self._connection.begin(self._handle.query(query, args=args, rpc_timeout=timeout))
            try:
                while not self._is_given_up():
                    with contextlib.suppress(TimeoutError):
                        return asking.result(0.2)
                asking.cancel()
                raise Declined("it was told to stop")
            except (RPCError, WorkflowQueryFailedError) as error:
                if time.monotonic() - since > patience:
                    raise Unanswered(f"it got no answer from the coordinator: {trouble_in(error)}") from error
            time.sleep(0.5)

    def _is_given_up(self) -> bool:
        return self.gone or bool(self._leave_at and time.monotonic() > self._leave_at)

    def greet(self, patience: float = _PATIENCE, timeout: timedelta = TIMEOUT) -> None:
        theirs = self._ask("fetch", "version", [], 0, patience=patience, timeout=timeout)
        if theirs != VERSION.encode():
            raise Declined(f"it has signoff {VERSION}, and the run has {theirs.decode(errors='replace')}")

    def download(self, name: str, known: list[str], target: Path) -> Path:
        with target.open("wb") as file:
            while True:
                self.check()
                piece = self._ask("fetch", name, known, file.tell(), patience=_PATIENCE)
                if piece is not None and file.write(piece) < PIECE:
                    return target

    def hand_in(self, answer: Path) -> None:
        """However long the coordinator is away: the work is paid for."""
        with answer.open("rb") as file:
            for offset in range(0, answer.stat().st_size + 1, PIECE):
                self._ask("hand_in", offset, file.read(PIECE), patience=float("inf"))

    async def end(self, declined: str | None = None, *, seconds: float = 5) -> None:
        """Tell Temporal. A declined job is offered again after so many seconds."""
        service = self._service
        # If the server is not told, the coordinator finds the job answered, or its worker silent.
        with contextlib.suppress(RPCError):
            if declined is None:
                done = api.RespondActivityTaskCompletedRequest(**self._about)
                await service.respond_activity_task_completed(done, retry=True, timeout=TIMEOUT / 2)
            elif self.cancelled:
                stopped = api.RespondActivityTaskCanceledRequest(**self._about)
                await service.respond_activity_task_canceled(stopped, retry=True, timeout=TIMEOUT / 2)
            else:
                failure = Failure(message=declined)
                failure.application_failure_info.next_retry_delay.FromTimedelta(timedelta(seconds=seconds))
                failed = api.RespondActivityTaskFailedRequest(failure=failure, **self._about)
                await service.respond_activity_task_failed(failed, retry=True, timeout=TIMEOUT / 2)
