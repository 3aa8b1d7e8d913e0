"""The coordinator's side: sends agent calls and measurements to workers as jobs, and reads the results."""

import asyncio
import contextlib
import json
import re
import secrets
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from functools import partial
from pathlib import Path
from typing import Any

from temporalio.worker import Worker

from signoff._agents import skills
from signoff._agents.assignments import NamedAgent, with_checkout_paths
from signoff._agents.caller import CallRequest
from signoff._agents.remote import Measurement
from signoff._cluster import result_archive
from signoff._cluster.connection import Connection
from signoff._cluster.job_files import JobFiles, read_request
from signoff._cluster.job_handle import ClusterContext, JobHandle
from signoff._cluster.messages import CallJob, JobRequest, Kind, commands_in, queue_for
from signoff._cluster.workflow import JOB_FILES, JobWorkflow
from signoff._core.cost_meter import CostMeter
from signoff._core.errors import Halt
from signoff._core.faults import Fault
from signoff._core.files import DEPENDENCY_FOLDERS
from signoff._core.retry import MAX_RETRIES
from signoff._core.text import digest, one_line
from signoff._host.environment import Environment
from signoff._host.folders import make_empty_folder, read_regular
from signoff._host.measurer import Sample
from signoff._journal import Journal
from signoff._journal.calls import ON_WORKER, Call, Reply
from signoff._journal.monitor import RunMonitor

_MAX_SCRIPT_BYTES = 1 << 20
_TRANSFER_SECONDS = 3600
_MEASUREMENT_PREFIX = "measure-"


@contextlib.contextmanager
def dispatching(environment: Environment, journal: Journal, monitor: RunMonitor) -> Iterator["Dispatcher"]:
    """The caller must hold the run's lock. Calls open on exit continue, and the next run adopts them."""
    assert environment.config.cluster
    if not journal.get_meta("cluster"):
        journal.set_meta("cluster", secrets.token_hex(16))
    # The path is part of the id, so that a copy of the repository counts as another board.
    board = digest(f"{journal.get_meta('cluster')} {environment.repo.state}")
    with Connection(
        environment.config.cluster, environment.repo.root, f"coordinator@{socket.gethostname()}"
    ) as connection:
        cluster = ClusterContext(
            connection, JobFiles(environment), f"{connection.settings.queue}.board-{board[:12]}", set()
        )
        JOB_FILES[cluster.queue] = cluster.job_files
        hosting = connection.begin(_host_workflows(cluster))
        dispatcher = Dispatcher(environment, journal, monitor, cluster, board)
        dispatcher.sweep(spare=_MEASUREMENT_PREFIX)
        try:
            yield dispatcher
        finally:
            dispatcher.sweep()
            wait(cluster.endings.copy(), timeout=5)
            hosting.cancel()
            cluster.job_files.close()


async def _host_workflows(cluster: ClusterContext) -> None:
    while True:
        host = Worker(
            cluster.connection.client,
            task_queue=cluster.queue,
            workflows=[JobWorkflow],
            max_cached_workflows=0,
        )
        with contextlib.suppress(Exception):  # The job handles report server errors.
            await host.run()
        await asyncio.sleep(1)


class Dispatcher:
    def __init__(
        self,
        environment: Environment,
        journal: Journal,
        monitor: RunMonitor,
        cluster: ClusterContext,
        board: str,
    ) -> None:
        self._environment, self._journal, self._monitor = environment, journal, monitor
        self._cluster, self._board = cluster, board
        self._handles: dict[str, JobHandle] = {}

    def _prefix(self, key: str) -> str:
        return f"signoff-{self._board[:12]}-{key}-"

    def _find_job(self, key: str) -> str | None:
        """Returns the id of the open job with this key, if there is one."""
        request_files = self._cluster.job_files.folder.glob(f"{self._prefix(key)}*/order")
        return next((path.parent.name for path in request_files), None)

    def _create_job(
        self, key: str, job_request: JobRequest, commits: Sequence[str], labels: Sequence[str]
    ) -> str:
        id, queue = self._prefix(key) + secrets.token_hex(4), self._cluster.connection.settings.queue
        kind: Kind = "calls" if isinstance(job_request.work, CallJob) else "measurements"
        self._cluster.job_files.put(id, job_request._with(queue=queue_for(queue, kind, labels)), commits)
        return id

    def _job_handle(self, id: str, what: str, task: str | None) -> JobHandle:
        handle = JobHandle(self._cluster, id, self._status_reporter(what, task))
        if not (handle.folder / "order").exists():
            handle.lost = "the call was cut off"
            return handle
        job_request, limits = read_request(handle.folder), self._environment.config.limits
        work_seconds = (
            2 * job_request.work.seconds
            if isinstance(job_request.work, Measurement)
            else limits.attempt_seconds
        )
        handle.follow(job_request.queue, work_seconds + 2 * limits.check_seconds + _TRANSFER_SECONDS)
        return handle

    def _status_reporter(self, what: str, task: str | None) -> Callable[[JobHandle], None]:
        """Returns a callback that shows a job's status, and logs each cause of a long wait once."""
        logged: set[str] = set()

        def report(handle: JobHandle) -> None:
            status = f"{what} is {handle.delay}" if handle.delay else f"{what} on {handle.worker}"
            if handle.is_overdue and (cause := status.partition(": ")[0]) not in logged:
                logged.add(cause)
                self._journal.log("wait", status, task)
            self._monitor.stage(status)

        return report

    def _job_request(self, work: CallJob | Measurement, tables: Mapping[str, object]) -> JobRequest:
        needed: dict[str, Any] = {
            "checks": {"setup", "suite", "parts", "env", "copy_", "network"},
            "services": True,
            "limits": {"attempt_seconds", "check_seconds", "idle_seconds", "retry_seconds"},
            "sandbox": {"hide"},
            **tables,
        }
        settings = self._environment.config.model_dump(
            mode="json", by_alias=True, exclude_unset=True, include=needed
        )
        scripts = dict(_scripts(self._environment.repo.root, commands_in(settings)))
        return JobRequest(
            source=self._cluster.job_files.source(self._board), settings=settings, scripts=scripts, work=work
        )

    def start(
        self, call: Call, request: CallRequest, agent: NamedAgent, prompt: str, commit: str | None
    ) -> "RemoteCall":
        environment, contract = self._environment, request.contract
        prompt = re.sub(environment.secrets, "[masked]", prompt).encode(errors="replace").decode()
        (make_empty_folder(environment.repo.call_folder(call.id)) / "stdin").write_text(
            prompt, encoding="utf-8"
        )
        visible = contract and tuple(c._with(files={}) for c in contract.criteria if not c.hidden)
        name = agent.name if agent.name in environment.config.agents else agent.name.partition(":")[0]
        work = CallJob(
            role=call.role,
            task=call.task,
            turn=self._journal.calls.turn(call),
            agent=agent.name,
            prompt=prompt,
            tools=request.tools,
            reply_schema=json.loads(json.dumps(request.schema)),
            commit=commit,
            contract=contract and contract._with(criteria=visible),
            skills=skills.of_the_base(environment.store, agent.config),
        )
        servers = {key for key, server in environment.config.mcp.items() if call.role in server.roles}
        job_request = self._job_request(work, {"agents": {name}, "mcp": servers})
        labels = (*agent.config.labels, *(contract.labels if contract and commit else ()))
        commits = list(filter(None, [commit, work.skills]))
        return self._session(call, self._create_job(f"call-{call.id}", job_request, commits, labels))

    def session(self, call: Call) -> "RemoteCall":
        key = f"call-{call.id}"
        return self._session(call, self._find_job(key) or self._prefix(key))

    def _session(self, call: Call, id: str) -> "RemoteCall":
        for other in [name for name, handle in self._handles.copy().items() if not handle.folder.exists()]:
            self._handles.pop(other, None)
        handle = self._handles.get(id) or self._job_handle(id, f"{call.role} ({call.agent})", call.task)
        self._handles[id] = handle
        return RemoteCall(self._environment, call, handle)

    def measure(
        self, key: str, what: str, measurement: Measurement, labels: tuple[str, ...]
    ) -> tuple[list[Sample], str]:
        """Measure on a worker. Returns the samples, and the name of the worker and its device.

        The values of a research run are compared with each other, so all come from the same kind of hardware.
        """
        key = _MEASUREMENT_PREFIX + digest(f"{key} {measurement}")[:16]
        hardware_key = f"hardware {labels}"
        for _ in range(MAX_RETRIES + 1):
            job_request = self._job_request(measurement, {})._with(
                hardware=self._journal.get_meta(hardware_key)
            )
            id = self._find_job(key) or self._create_job(key, job_request, measurement.commits, labels)
            handle = self._job_handle(id, what, None)
            try:
                handle.wait(partial(self._check_while_queued, handle))
                if handle.answered:
                    with result_archive.opened(handle.folder / "answer") as (answer, _):
                        readings = result_archive.validated_samples(answer, len(measurement.commits))
                    self._journal.set_meta(hardware_key, answer.hardware)
                    return readings, one_line(" ".join(filter(None, (answer.worker, answer.device))))
            except result_archive.BadResult as error:
                handle.lost = f"a worker's answer was refused: {error}"
            finally:
                handle.discard()
            self._journal.log("fault", f"{what}: {handle.lost}", fault="lost")
        raise Halt("error", f"{what} was lost {MAX_RETRIES + 1} times in a row: {handle.lost}")

    def _check_while_queued(self, handle: JobHandle) -> None:
        if not handle.began:
            CostMeter(self._environment.config.limits, self._journal.runs.spent).check()

    def sweep(self, spare: str | None = None) -> None:
        """End the jobs that no unfinished call waits for, except those whose key starts with `spare`."""
        calls = (
            f"call-{call.id}" for call in self._journal.calls.unfinished() if call.workspace == ON_WORKER
        )
        wanted = tuple(self._prefix(key).removesuffix("--") for key in (*calls, *filter(None, [spare])))
        for folder in self._cluster.job_files.folder.glob("*"):
            is_open = (folder / "order").exists()
            if not (is_open and folder.name.startswith(wanted)) and (is_open or spare):
                JobHandle(self._cluster, folder.name).discard()


def _scripts(root: Path, commands: Iterable[list[str]]) -> Iterator[tuple[str, str]]:
    """Yields each script in the user's checkout that a command runs: the word that names it, and its text."""
    for command in commands:
        for word, path in zip(command[:2], map(Path, with_checkout_paths(command, root)), strict=False):
            if path.is_relative_to(root) and set(DEPENDENCY_FOLDERS).isdisjoint(path.relative_to(root).parts):
                text = read_regular(path, _MAX_SCRIPT_BYTES)
                if text and len(text) < _MAX_SCRIPT_BYTES and b"\0" not in text:
                    yield word, text.decode("latin-1")


class RemoteCall:
    def __init__(self, environment: Environment, call: Call, job: JobHandle) -> None:
        self._environment, self._call, self.job = environment, call, job

    def follow(self) -> str:
        return self.job.activity

    def collect_reply(self) -> Reply:
        job, call = self.job, self._call
        if job.answered:
            try:
                return self._read()
            except result_archive.BadResult as error:
                job.lost = f"a worker's answer was refused: {error}"
        return Reply(agent=call.agent, fault=Fault(kind="lost", message=job.lost), worker=job.worker or "")

    def _read(self) -> Reply:
        work, environment = read_request(self.job.folder).work, self._environment
        assert isinstance(work, CallJob)
        with result_archive.opened(self.job.folder / "answer") as (answer, file):
            tree = work.commit and result_archive.rebuilt_tree(environment.store, work.commit, answer, file)
            reply = result_archive.validated_reply(answer, self._call.agent, tree)
            result_archive.keep_logs(file, environment.repo.call_folder(self._call.id))
        return reply
