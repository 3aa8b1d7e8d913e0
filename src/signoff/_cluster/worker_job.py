"""A worker does one job, with the code and the sandbox that would do it on the coordinator."""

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

from signoff._agents import logins
from signoff._agents.assignments import Agent, Roster, problem_with
from signoff._agents.backends import BACKENDS
from signoff._agents.caller import clone_kind, site_for
from signoff._agents.remote import Measurement
from signoff._agents.session import Session
from signoff._cluster import result_archive
from signoff._cluster.lease import Declined, Lease
from signoff._cluster.messages import Answer, CallOrder, Change, Order, commands_in
from signoff._cluster.mirror import Mirror
from signoff._core.config import Config
from signoff._core.desktop import desktop_of
from signoff._core.faults import Fault
from signoff._core.model import explain
from signoff._core.text import digest
from signoff._desktop.launch import desktop_problem
from signoff._host.environment import Site
from signoff._host.folders import write_atomically
from signoff._host.jobs import Job
from signoff._host.measurer import Instrument
from signoff._host.slots import hardware, slot
from signoff._journal.calls import Call, Reply

_INSTALLING = threading.Lock()
_AT_WORK: dict[Session, str] = {}
"""This worker's calls, each with its agent's kind."""


@dataclass(frozen=True)
class Shift:
    name: str
    own: Config
    """The worker's settings. Its sandbox is its operator's to choose, and no job's."""
    mirror_of: Callable[[str], Mirror]
    lease: Lease
    folder: Path
    say: Callable[[str], None]

    def work(self) -> Path:
        """The answer's file. Raises Declined before anything is paid for."""
        with zipfile.ZipFile(self.lease.download("order", [], self.folder / "order")) as file:
            try:
                order = Order.model_validate_json(file.read("order.json"))
                config = _settings_of(order)
            except ValidationError as error:
                raise Declined(f"its signoff cannot read the job: {explain(error)}") from error
            pack = file.read("pack") if "pack" in file.namelist() else None
        if isinstance(order.work, CallOrder):
            agent = self._agent(order.work, config, self.mirror_of(order.source.project).repo.root)
            self._call(self._site(order, config, pack), order.work, agent)
        else:
            self._require_fit(order, order.work)
            self._measure(self._site(order, config, pack), order.work)
        return self.folder / "answer"

    def _site(self, order: Order, config: Config, pack: bytes | None) -> Site:
        lease, mirror = self.lease, self.mirror_of(order.source.project)

        def download(known: list[str], target: Path) -> None:
            lease.activity = "fetching the code"
            self.say(f"fetched {lease.download('history', known, target).stat().st_size:,} bytes of history")

        mirror.update(order.source, download, lease.check)
        sealed = json.loads(
            lease.download("sealed", [socket.gethostname()], self.folder / "sealed").read_text()
        )
        sandbox = self.own.sandbox._with(hide=(*self.own.sandbox.hide, *config.sandbox.hide, *sealed))
        site = Site(mirror.repo, config._with(sandbox=sandbox, cluster=self.own.cluster))
        site.store, site.pool, site.each_beat = mirror.store, mirror.pool, lease.check
        if pack:
            site.store.git("unpack-objects", "-q", stdin=pack)
        return site

    def _agent(self, work: CallOrder, config: Config, root: Path) -> Agent:
        # Which agents may have which servers was settled by the coordinator, which knows them all.
        agent = Roster(config._with(mcp={}), root, work.agent).named(work.agent)
        if problem := problem_with(agent):
            raise Declined(problem)
        if work.tools == "edit" and desktop_of(work.contract) and (problem := desktop_problem()):
            raise Declined(problem)
        return agent

    def _call(self, site: Site, work: CallOrder, agent: Agent) -> None:
        site, job = site_for(site, work.role), Job(self.folder / "call")
        self.say(f"{work.role} ({agent.name})" + (f" for {work.task}" if work.task else ""))
        with site.pool.lend(clone_kind(work.role, work.tools)) as name:
            self.lease.activity = "preparing the clone"
            if work.commit:
                site.prepare(site.workspace(name), work.commit, work.contract)
            else:
                site.workspace(name).clear()
            self.lease.check()
            try:
                reply = self._converse(Session(site, _call_in(name, work, agent), job), work, agent)
                self._answer(site, work, reply, job)
            except Exception as error:
                if not job.began:
                    raise
                # Were it put back in its queue, it could be paid for again and again, uncounted.
                self._answer(
                    site, work, Reply(fault=Fault(kind="lost", message=f"{self.name}: {error}")), job
                )

    def _converse(self, session: Session, work: CallOrder, agent: Agent) -> Reply:
        def each_beat() -> None:
            activity = session.follow()
            # The server stores this line, and an examiner's may hold a hidden test.
            self.lease.activity = "" if work.role == "examiner" else activity
            if self.lease.must_stop:
                session.job.ask_to_stop()

        kind, started = agent.config.kind, time.time()
        _AT_WORK[session] = kind
        try:
            with _ending_with_us(session.job):
                desktop = desktop_of(work.contract)
                session.start(agent, work.prompt, work.tools, work.reply_schema, work.turn, desktop)
                session.job.wait(each_beat)
            reply = session.conclude()
        finally:
            del _AT_WORK[session]
        if reply.fault and reply.fault.kind == "refused" and self._login_is_renewed(kind, started):
            return reply._with(fault=Fault(kind="transient", message="its login was renewed meanwhile"))
        return reply

    def _login_is_renewed(self, kind: str, since: float) -> bool:
        others = {other for other, its_kind in _AT_WORK.copy().items() if its_kind == kind}

        def is_lent() -> bool:
            return not self.lease.must_stop and any(other in _AT_WORK for other in others)

        def each_beat() -> None:
            self.lease.activity = "refused; waiting for another call to renew its login"

        return logins.is_renewed(BACKENDS[kind].logins(), since, is_lent, each_beat)

    def _answer(self, site: Site, work: CallOrder, reply: Reply, job: Job) -> None:
        changes: dict[Change, bytes] = {}
        if work.commit:
            unchanged = site.store.tree(work.commit)
            reply = reply._with(tree=reply.tree or unchanged)
            try:
                changes = result_archive.changes_between(site.store, work.commit, reply.tree or unchanged)
            except ValueError as error:
                reply = reply._with(tree=unchanged, fault=Fault(kind="failed", message=str(error)))
        reply = reply._with(unconfined=not site.sandbox.confines)
        answer = Answer(worker=self.name, reply=reply, changes=tuple(changes))
        result_archive.write(self.folder / "answer", answer, changes.values(), job.folder)

    def _require_fit(self, order: Order, work: Measurement) -> None:
        if order.hardware not in (None, hardware()):
            raise Declined(f"the study is measured on {order.hardware}, and this is {hardware()}")
        root = self.mirror_of(order.source.project).repo.root
        for name in work.data:
            if not (root / os.path.expanduser(name)).exists():
                raise Declined(f"it lacks {name}, which research.data names")

    def _measure(self, site: Site, work: Measurement) -> None:
        assert self.own.cluster
        instrument = Instrument(site, "measure", work.command, work.metric, work.seconds, work.data)
        readings = []
        with slot(list(map(str, self.own.cluster.devices)), self.lease.check) as device:
            self.say(f"measuring {work.metric}" + (f" on device {device}" if device else ""))
            for commit in work.commits:
                readings.append(instrument.read(commit, work.seed, device))
                if readings[-1].value is None:
                    break
        answer = Answer(worker=self.name, readings=tuple(readings), device=device, hardware=hardware())
        result_archive.write(self.folder / "answer", answer)


def _call_in(workspace: str, work: CallOrder, agent: Agent) -> Call:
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


def _settings_of(order: Order) -> Config:
    for command in commands_in(order.settings):
        command[:2] = [str(_installed(w, order.scripts[w])) if w in order.scripts else w for w in command[:2]]
    return Config.model_validate(order.settings)


def _installed(word: str, text: str) -> Path:
    """An agent's script, in a place that the sandbox shows."""
    path = platformdirs.user_data_path("signoff") / "scripts" / digest(text)[:16] / Path(word).name
    path.parent.mkdir(parents=True, exist_ok=True)
    with _INSTALLING:
        if not os.access(path, os.X_OK):
            write_atomically(path, text.encode("latin-1"))
            path.chmod(0o700)
    return path


@contextmanager
def _ending_with_us(job: Job) -> Iterator[None]:
    """Nobody adopts a dead worker's call, so its agent is stopped when our end of this pipe closes."""
    watcher = ["/bin/sh", "-c", 'read -r word || : >"$0"', str(job.folder / "stop")]
    with subprocess.Popen(watcher, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield
        finally:
            job.stop()
            process.communicate(b"ended\n")
