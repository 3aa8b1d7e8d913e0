"""A worker's lease on one job: sends heartbeats, and exchanges files with the coordinator."""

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

from signoff._cluster.connection import TIMEOUT, Connection, explain_error, is_gone
from signoff._cluster.messages import PIECE_BYTES, VERSION
from signoff._core.text import one_line

_RETRY_SECONDS = 30
_SHUTDOWN_SECONDS = 10


class Declined(Exception):
    """This worker will not do the job, so the job goes back to its queue."""


class Unanswered(Declined):
    """The job's coordinator did not answer."""


class JobLease:
    def __init__(self, connection: Connection, task: api.PollActivityTaskQueueResponse) -> None:
        self._connection, self.id = connection, task.workflow_execution.workflow_id
        self._service, self._handle = (
            connection.client.workflow_service,
            connection.client.get_workflow_handle(self.id),
        )
        self._request_fields: dict[str, Any] = {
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

    def begin_shutdown(self) -> None:
        """Note that the worker is shutting down. The job has _SHUTDOWN_SECONDS left to upload its result."""
        self._leave_at = self._leave_at or time.monotonic() + _SHUTDOWN_SECONDS

    def check(self) -> None:
        if self.must_stop:
            raise Declined("it was told to stop")

    async def send_heartbeats(self) -> None:
        """Send a heartbeat every second until the job is gone. An unreachable server does not end the job."""
        while not self.gone:
            payload = Payload(
                metadata={"encoding": b"binary/plain"}, data=one_line(self.activity, 120).encode()
            )
            request = api.RecordActivityTaskHeartbeatRequest(
                details=Payloads(payloads=[payload]), **self._request_fields
            )
            try:
                response = await self._service.record_activity_task_heartbeat(request, timeout=TIMEOUT / 2)
                self.cancelled |= response.cancel_requested
            except RPCError as error:
                self.gone = is_gone(error)
            await asyncio.sleep(1)

    def _query(self, query: str, *args: object, patience: float, timeout: timedelta = TIMEOUT) -> Any:
        since = time.monotonic()
        while True:
            future = self._connection.begin(self._handle.query(query, args=args, rpc_timeout=timeout))
            try:
                while not self._is_given_up():
                    with contextlib.suppress(TimeoutError):
                        return future.result(0.2)
                future.cancel()
                raise Declined("it was told to stop")
            except (RPCError, WorkflowQueryFailedError) as error:
                if time.monotonic() - since > patience:
                    raise Unanswered(
                        f"it got no answer from the coordinator: {explain_error(error)}"
                    ) from error
            time.sleep(0.5)

    def _is_given_up(self) -> bool:
        return self.gone or bool(self._leave_at and time.monotonic() > self._leave_at)

    def check_version(self, patience: float = _RETRY_SECONDS, timeout: timedelta = TIMEOUT) -> None:
        """Check that the coordinator answers, and has the same version. Retries for `patience` seconds."""
        theirs = self._query("fetch", "version", [], 0, patience=patience, timeout=timeout)
        if theirs != VERSION.encode():
            raise Declined(f"it has signoff {VERSION}, and the run has {theirs.decode(errors='replace')}")

    def download(self, name: str, known: list[str], target: Path) -> Path:
        with target.open("wb") as file:
            while True:
                self.check()
                piece = self._query("fetch", name, known, file.tell(), patience=_RETRY_SECONDS)
                if piece is not None and file.write(piece) < PIECE_BYTES:
                    return target

    def upload_result(self, answer: Path) -> None:
        """Upload the result. Retries for as long as the coordinator is unreachable: the work is paid for."""
        with answer.open("rb") as file:
            for offset in range(0, answer.stat().st_size + 1, PIECE_BYTES):
                self._query("hand_in", offset, file.read(PIECE_BYTES), patience=float("inf"))

    async def end(self, declined: str | None = None, *, seconds: float = 5) -> None:
        """Tell Temporal how the job ended. A declined job is offered again after `seconds`."""
        service = self._service
        # If this fails, the coordinator still sees the result, or that the heartbeats have stopped.
        with contextlib.suppress(RPCError):
            if declined is None:
                done = api.RespondActivityTaskCompletedRequest(**self._request_fields)
                await service.respond_activity_task_completed(done, retry=True, timeout=TIMEOUT / 2)
            elif self.cancelled:
                stopped = api.RespondActivityTaskCanceledRequest(**self._request_fields)
                await service.respond_activity_task_canceled(stopped, retry=True, timeout=TIMEOUT / 2)
            else:
                failure = Failure(message=declined)
                failure.application_failure_info.next_retry_delay.FromTimedelta(timedelta(seconds=seconds))
                failed = api.RespondActivityTaskFailedRequest(failure=failure, **self._request_fields)
                await service.respond_activity_task_failed(failed, retry=True, timeout=TIMEOUT / 2)
