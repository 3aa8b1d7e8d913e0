"""Does one job on a worker, with the same code and sandbox as on the coordinator."""

import json
import os
import socket
import subprocess
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from pydantic import ValidationError

from signoff._agents.assignments import AgentAssignments, NamedAgent, problem_with
from signoff._agents.caller import clone_kind, environment_for
from signoff._agents.remote import Measurement
from signoff._agents.session import Session
from signoff._cluster import result_archive
from signoff._cluster.lease import Declined, JobLease
from signoff._cluster.messages import CallJob, FileChange, JobRequest, JobResult, commands_in
from signoff._cluster.mirror import Mirror
from signoff._core.config import Config
from signoff._core.desktop import desktop_of
from signoff._core.faults import Fault
from signoff._core.model import explain
from signoff._core.text import digest
from signoff._desktop.launch import desktop_problem
from signoff._host.environment import Environment
from signoff._host.folders import write_atomically
from signoff._host.jobs import Job
from signoff._host.measurer import Measurer
from signoff._host.slots import hardware, slot
from signoff._journal.calls import Call, Reply

_INSTALLING = threading.Lock()


@dataclass(frozen=True)
class WorkerJob:
    name: str
    own: Config
    """The worker's settings. The worker's operator chooses the sandbox, and a job cannot."""
    mirror_of: Callable[[str], Mirror]
    lease: JobLease
    folder: Path
    say: Callable[[str], None]

    def work(self) -> Path:
        """Do the job, and return its result's path. Raises Declined only before anything is paid for."""
        with zipfile.ZipFile(self.lease.download("order", [], self.folder / "order")) as file:
            try:
                request = JobRequest.model_validate_json(file.read("order.json"))
                config = _settings_of(request)
            except ValidationError as error:
                raise Declined(f"its signoff cannot read the job: {explain(error)}") from error
            pack = file.read("pack") if "pack" in file.namelist() else None
        if isinstance(request.work, CallJob):
            agent = self._agent(request.work, config, self.mirror_of(request.source.project).repo.root)
            self._call(self._environment(request, config, pack), request.work, agent)
        else:
            self._require_hardware_and_data(request, request.work)
            self._measure(self._environment(request, config, pack), request.work)
        return self.folder / "answer"

    def _environment(self, request: JobRequest, config: Config, pack: bytes | None) -> Environment:
        lease, mirror = self.lease, self.mirror_of(request.source.project)

        def download(known: list[str], target: Path) -> None:
            lease.activity = "fetching the code"
            self.say(f"fetched {lease.download('history', known, target).stat().st_size:,} bytes of history")

        mirror.update(request.source, download, lease.check)
        paths_to_hide = json.loads(
            lease.download("sealed", [socket.gethostname()], self.folder / "sealed").read_text()
        )
        sandbox = self.own.sandbox._with(hide=(*self.own.sandbox.hide, *config.sandbox.hide, *paths_to_hide))
        environment = Environment(
            mirror.repo,
            config._with(sandbox=sandbox, cluster=self.own.cluster),
            store=mirror.store,
            pool=mirror.pool,
            on_poll=lease.check,
        )
        if pack:
            environment.store.git("unpack-objects", "-q", stdin=pack)
        return environment

    def _agent(self, work: CallJob, config: Config, root: Path) -> NamedAgent:
        # The coordinator, which knows all agents, has already checked which may use which MCP servers.
        agent = AgentAssignments(config._with(mcp={}), root, work.agent).named(work.agent)
        if problem := problem_with(agent):
            raise Declined(problem)
        if work.tools == "edit" and desktop_of(work.contract) and (problem := desktop_problem()):
            raise Declined(problem)
        return agent

    def _call(self, environment: Environment, work: CallJob, agent: NamedAgent) -> None:
        environment, job = environment_for(environment, work.role), Job(self.folder / "call")
        self.say(f"{work.role} ({agent.name})" + (f" for {work.task}" if work.task else ""))
        with environment.pool.reserve(clone_kind(work.role, work.tools)) as name:
            self.lease.activity = "preparing the clone"
            if work.commit:
                environment.prepare(environment.workspace(name), work.commit, work.contract)
            else:
                environment.workspace(name).clear()
            self.lease.check()
            try:
                reply = self._run_session(Session(environment, _call_in(name, work, agent), job), work, agent)
                self._write_result(environment, work, reply, job)
            except Exception as error:
                if not job.began:
                    raise
                # Report a fault. Back in its queue, the job could be paid for repeatedly without being
                # counted.
                self._write_result(
                    environment, work, Reply(fault=Fault(kind="lost", message=f"{self.name}: {error}")), job
                )

    def _run_session(self, session: Session, work: CallJob, agent: NamedAgent) -> Reply:
        def on_poll() -> None:
            activity = session.follow()
            # Temporal stores this line, and an examiner's activity may contain a hidden test.
            self.lease.activity = "" if work.role == "examiner" else activity
            if self.lease.must_stop:
                session.job.ask_to_stop()

        def on_wait(text: str) -> None:
            self.lease.activity = text

        with _stop_if_worker_dies(session.job):
            session.start(
                agent,
                work.prompt,
                work.tools,
                work.reply_schema,
                work.turn,
                desktop_of(work.contract),
                project_skills=work.skills,
                on_wait=on_wait,
            )
            session.job.wait(on_poll)
        return session.collect_reply()

    def _write_result(self, environment: Environment, work: CallJob, reply: Reply, job: Job) -> None:
        changes: dict[FileChange, bytes] = {}
        if work.commit:
            unchanged = environment.store.tree(work.commit)
            reply = reply._with(tree=reply.tree or unchanged)
            try:
                changes = result_archive.changes_between(
                    environment.store, work.commit, reply.tree or unchanged
                )
            except ValueError as error:
                reply = reply._with(tree=unchanged, fault=Fault(kind="failed", message=str(error)))
        reply = reply._with(unconfined=not environment.sandbox.is_on)
        answer = JobResult(worker=self.name, reply=reply, changes=tuple(changes))
        result_archive.write(self.folder / "answer", answer, changes.values(), job.folder)

    def _require_hardware_and_data(self, request: JobRequest, work: Measurement) -> None:
        if request.hardware not in (None, hardware()):
            raise Declined(f"the experiments are measured on {request.hardware}, and this is {hardware()}")
        root = self.mirror_of(request.source.project).repo.root
        for name in work.data:
            if not (root / os.path.expanduser(name)).exists():
                raise Declined(f"it lacks {name}, which research.data names")

    def _measure(self, environment: Environment, work: Measurement) -> None:
        assert self.own.cluster
        measurer = Measurer(environment, "measure", work.command, work.metric, work.seconds, work.data)
        readings = []
        with slot(list(map(str, self.own.cluster.devices)), self.lease.check) as device:
            self.say(f"measuring {work.metric}" + (f" on device {device}" if device else ""))
            for commit in work.commits:
                readings.append(measurer.measure(commit, work.seed, device))
                if readings[-1].value is None:
                    break
        answer = JobResult(worker=self.name, readings=tuple(readings), device=device, hardware=hardware())
        result_archive.write(self.folder / "answer", answer)


def _call_in(workspace: str, work: CallJob, agent: NamedAgent) -> Call:
    return Call(
        id=0,
        key="",
        role=work.role,
        agent=agent.name,
        kind=agent.config.kind,
        model=agent.config.model,
        task=work.task,
        workspace=workspace,
        seal="",
        started=time.time(),
        ended=None,
        reply=None,
    )


def _settings_of(request: JobRequest) -> Config:
    for command in commands_in(request.settings):
        command[:2] = [
            str(_installed(w, request.scripts[w])) if w in request.scripts else w for w in command[:2]
        ]
    return Config.model_validate(request.settings)


def _installed(word: str, text: str) -> Path:
    """Write an agent's script to a folder that is visible in the sandbox, and return its path."""
    path = platformdirs.user_data_path("signoff") / "scripts" / digest(text)[:16] / Path(word).name
    path.parent.mkdir(parents=True, exist_ok=True)
    with _INSTALLING:
        if not os.access(path, os.X_OK):
            write_atomically(path, text.encode("latin-1"))
            path.chmod(0o700)
    return path


@contextmanager
def _stop_if_worker_dies(job: Job) -> Iterator[None]:
    """Stop the agent if this process dies, since nobody adopts a dead worker's call.

    A shell reads from a pipe that we hold, and creates the job's stop file if the pipe closes early.
    """
    watcher = ["/bin/sh", "-c", 'read -r word || : >"$0"', str(job.folder / "stop")]
    with subprocess.Popen(watcher, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield
        finally:
            job.stop()
            process.communicate(b"ended\n")
