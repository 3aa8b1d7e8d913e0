"""A worker: it takes jobs from every queue that its labels fit, as long as it has a free seat."""

import asyncio
import itertools
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollActivityTaskQueueRequest
from temporalio.service import RPCError, RPCStatusCode

from signoff._cluster.connection import Connection, trouble_in
from signoff._cluster.lease import Declined, JobLease, Unanswered
from signoff._cluster.messages import BUSY, Kind, queue_for
from signoff._cluster.mirror import Mirror
from signoff._cluster.worker_job import WorkerJob
from signoff._core.config import Config
from signoff._core.text import one_line
from signoff._host.folders import fresh

_LONG_POLL = timedelta(seconds=70)
_GREETING = timedelta(seconds=2)


class Worker:
    def __init__(
        self, connection: Connection, own: Config, root: Path, home: Path, say: Callable[[str], None]
    ) -> None:
        """`root` is the operator's folder, and `home` is where this worker keeps its files."""
        self._connection, self._own, self._root, self._home, self._say = connection, own, root, home, say
        settings = connection.settings
        self._slots: dict[Kind, threading.Semaphore] = {
            "calls": threading.Semaphore(settings.jobs),
            "measurements": threading.Semaphore(len(set(map(str, settings.devices))) or 1),
        }
        self._mirrors: dict[str, Mirror] = {}
        self._held: dict[JobLease, threading.Thread] = {}
        self._jobs, self._away = fresh(home / "jobs"), False
        self._last_said = ""

    def serve(self, is_over: Callable[[], bool]) -> None:
        settings = self._connection.settings
        sizes = range(len(settings.labels) + 1)
        polls = [
            self._connection.begin(self._poll(kind, queue_for(settings.queue, kind, labels)))
            for kind in self._slots
            for size in sizes
            for labels in itertools.combinations(settings.labels, size)
        ]
        while not (is_over() or any(poll.done() for poll in polls)):
            time.sleep(0.1)
        failed = [poll for poll in polls if not poll.cancel()]
        while held := self._held.copy():
            for lease in held:
                lease.leave()
            time.sleep(0.05)
        for poll in failed:
            poll.result()

    async def _poll(self, kind: Kind, queue: str) -> None:
        """The SDK's own worker cannot share seats between queues, so this asks for one job at a time."""
        connection, slots = self._connection, self._slots[kind]
        request = PollActivityTaskQueueRequest(
            namespace=connection.settings.namespace,
            task_queue=TaskQueue(name=queue),
            identity=connection.identity,
        )
        while True:
            while not slots.acquire(blocking=False):
                await asyncio.sleep(0.05)
            slots.release()
            try:
                task = await connection.client.workflow_service.poll_activity_task_queue(
                    request, timeout=_LONG_POLL
                )
            except RPCError as error:
                if not self._away and error.status != RPCStatusCode.DEADLINE_EXCEEDED:
                    self._away = True
                    self._say(f"lost the server, and keeps trying: {trouble_in(error)}")
                await asyncio.sleep(1)
                continue
            if self._away:
                self._away = False
                self._say("the server is back")
            if not task.task_token:
                continue
            lease = JobLease(connection, task)
            if slots.acquire(blocking=False):
                self._held[lease] = threading.Thread(target=self._do, args=(lease, slots))
                self._held[lease].start()
            else:
                await lease.end(BUSY, seconds=0.5)

    def _mirror_of(self, project: str) -> Mirror:
        return self._mirrors.setdefault(project, Mirror(self._home / f"{project[:16]}.git", self._root))

    def _do(self, lease: JobLease, slots: threading.Semaphore) -> None:
        heart, name, declined = self._connection.begin(lease.keep()), self._connection.identity, None
        try:
            with tempfile.TemporaryDirectory(dir=self._jobs) as folder:
                with _holding_slot(lease, slots):
                    answer = WorkerJob(
                        name, self._own, self._mirror_of, lease, Path(folder), self._say
                    ).work()
                lease.activity = "handing in its answer"
                lease.hand_in(answer)
        except Exception as error:  # One job's trouble must not end the worker.
            reason = one_line(str(error) if isinstance(error, Declined) else f"it failed: {error}", 250)
            declined = f"{name} declined: {reason}"
            news = "dropped a job that is no longer ours" if lease.gone else f"gave a job back: {reason}"
            if lease.gone or news != self._last_said:
                self._last_said = news
                self._say(news)
        finally:
            heart.cancel()
            self._connection.call(lease.end(declined, seconds=1 if lease.must_stop else 5))
            del self._held[lease]


@contextmanager
def _holding_slot(lease: JobLease, slots: threading.Semaphore) -> Iterator[None]:
    """Takes over a held seat. A killed run's jobs stay queued, and must not keep it from other runs."""
    held = True
    try:
        try:
            lease.greet(patience=0, timeout=_GREETING)
        except Unanswered:
            held = False
            slots.release()
            lease.greet()
            if not (held := slots.acquire(blocking=False)):
                raise Declined("it is busy") from None
        yield
    finally:
        if held:
            slots.release()
