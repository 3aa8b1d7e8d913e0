"""The coordinator's side: agent calls and measurements become jobs, and answers become records."""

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

from signoff._agents.assignments import Agent, anchored
from signoff._agents.caller import Question
from signoff._agents.meter import Meter
from signoff._agents.remote import Measurement
from signoff._agents.retries import MAX_RETRIES
from signoff._cluster import result_archive
from signoff._cluster.connection import Link
from signoff._cluster.job_files import Hatch, read_order
from signoff._cluster.job_handle import Office, Ticket
from signoff._cluster.messages import CallOrder, Kind, Order, commands_in, queue_for
from signoff._cluster.workflow import HATCHES, JobFlow
from signoff._core.errors import Halt
from signoff._core.faults import Fault
from signoff._core.files import DEPENDENCY_FOLDERS
from signoff._core.text import digest, line
from signoff._host.environment import Site
from signoff._host.folders import fresh, read_regular
from signoff._host.measurer import Reading
from signoff._journal import Journal
from signoff._journal.calls import AWAY, Call, Reply
from signoff._journal.monitor import Pulse

_LARGEST_SCRIPT = 1 << 20
_TRANSFER_SECONDS = 3600
_MEASUREMENT = "measure-"


@contextlib.contextmanager
def dispatching(site: Site, journal: Journal, pulse: Pulse) -> Iterator["Dispatcher"]:
    """Needs the run's lock. Calls that are open at its end go on, for the next run to adopt."""
    assert site.config.cluster
    if not journal.recall("cluster"):
        journal.remember("cluster", secrets.token_hex(16))
    # A copy of the repository is another board.
    board = digest(f"{journal.recall('cluster')} {site.repo.state}")
    with Link(site.config.cluster, site.repo.root, f"coordinator@{socket.gethostname()}") as link:
        office = Office(link, Hatch(site), f"{link.settings.queue}.board-{board[:12]}", set())
        HATCHES[office.queue] = office.hatch
        hosting = link.begin(_host_workflows(office))
        dispatcher = Dispatcher(site, journal, pulse, office, board)
        dispatcher.sweep(spare=_MEASUREMENT)
        try:
            yield dispatcher
        finally:
            dispatcher.sweep()
            wait(office.endings.copy(), timeout=5)
            hosting.cancel()
            office.hatch.close()


async def _host_workflows(office: Office) -> None:
    while True:
        host = Worker(
            office.link.client, task_queue=office.queue, workflows=[JobFlow], max_cached_workflows=0
        )
        with contextlib.suppress(Exception):  # The tickets say what is wrong with the server.
            await host.run()
        await asyncio.sleep(1)


class Dispatcher:
    def __init__(self, site: Site, journal: Journal, pulse: Pulse, office: Office, board: str) -> None:
        self._site, self._journal, self._pulse = site, journal, pulse
        self._office, self._board = office, board
        self._tickets: dict[str, Ticket] = {}

    def _prefix(self, key: str) -> str:
        return f"signoff-{self._board[:12]}-{key}-"

    def _laid_out(self, key: str) -> str | None:
        orders = self._office.hatch.folder.glob(f"{self._prefix(key)}*/order")
        return next((order.parent.name for order in orders), None)

    def _lay_out(self, key: str, order: Order, commits: Sequence[str], labels: Sequence[str]) -> str:
        id, queue = self._prefix(key) + secrets.token_hex(4), self._office.link.settings.queue
        kind: Kind = "calls" if isinstance(order.work, CallOrder) else "measurements"
        self._office.hatch.put(id, order._with(queue=queue_for(queue, kind, labels)), commits)
        return id

    def _ticket(self, id: str, what: str, task: str | None) -> Ticket:
        ticket = Ticket(self._office, id, self._herald(what, task))
        if not (ticket.folder / "order").exists():
            ticket.lost = "the call was cut off"
            return ticket
        order, limits = read_order(ticket.folder), self._site.config.limits
        work = 2 * order.work.seconds if isinstance(order.work, Measurement) else limits.attempt_seconds
        ticket.follow(order.queue, work + 2 * limits.check_seconds + _TRANSFER_SECONDS)
        return ticket

    def _herald(self, what: str, task: str | None) -> Callable[[Ticket], None]:
        told: set[str] = set()

        def tell(ticket: Ticket) -> None:
            stage = f"{what} is {ticket.delay}" if ticket.delay else f"{what} on {ticket.worker}"
            if ticket.is_overdue and (cause := stage.partition(": ")[0]) not in told:
                told.add(cause)
                self._journal.log("wait", stage, task)
            self._pulse.stage(stage)

        return tell

    def _order(self, work: CallOrder | Measurement, tables: Mapping[str, object]) -> Order:
        needed: dict[str, Any] = {
            "checks": {"setup", "env", "copy_", "network"},
            "limits": {"attempt_seconds", "check_seconds", "idle_seconds", "retry_seconds"},
            "sandbox": {"hide"},
            **tables,
        }
        settings = self._site.config.model_dump(
            mode="json", by_alias=True, exclude_unset=True, include=needed
        )
        scripts = dict(_scripts(self._site.repo.root, commands_in(settings)))
        return Order(
            source=self._office.hatch.source(self._board), settings=settings, scripts=scripts, work=work
        )

    def start(
        self, call: Call, question: Question, agent: Agent, prompt: str, commit: str | None
    ) -> "RemoteCall":
        site, contract = self._site, question.contract
        prompt = re.sub(site.secrets, "[masked]", prompt).encode(errors="replace").decode()
        (fresh(site.repo.call_folder(call.id)) / "stdin").write_text(prompt, encoding="utf-8")
        visible = contract and tuple(c._with(files={}) for c in contract.criteria if not c.hidden)
        name = agent.name if agent.name in site.config.agents else agent.name.partition(":")[0]
        work = CallOrder(
            role=call.role,
            task=call.task,
            turn=self._journal.calls.turn(call),
            agent=agent.name,
            prompt=prompt,
            tools=question.tools,
            reply_schema=json.loads(json.dumps(question.schema)),
            commit=commit,
            contract=contract and contract._with(criteria=visible),
        )
        servers = {key for key, server in site.config.mcp.items() if call.role in server.roles}
        order = self._order(work, {"agents": {name}, "mcp": servers})
        labels = (*agent.config.labels, *(contract.labels if contract and commit else ()))
        return self._session(
            call, self._lay_out(f"call-{call.id}", order, [commit] if commit else [], labels)
        )

    def session(self, call: Call) -> "RemoteCall":
        key = f"call-{call.id}"
        return self._session(call, self._laid_out(key) or self._prefix(key))

    def _session(self, call: Call, id: str) -> "RemoteCall":
        for other in [name for name, ticket in self._tickets.copy().items() if not ticket.folder.exists()]:
            self._tickets.pop(other, None)
        ticket = self._tickets.get(id) or self._ticket(id, f"{call.role} ({call.agent})", call.task)
        self._tickets[id] = ticket
        return RemoteCall(self._site, call, ticket)

    def measure(
        self, key: str, what: str, measurement: Measurement, labels: tuple[str, ...]
    ) -> tuple[list[Reading], str]:
        """A study's values are compared with one another, so all come from machines of one make."""
        key = _MEASUREMENT + digest(f"{key} {measurement}")[:16]
        make = f"hardware {labels}"
        for _ in range(MAX_RETRIES + 1):
            order = self._order(measurement, {})._with(hardware=self._journal.recall(make))
            id = self._laid_out(key) or self._lay_out(key, order, measurement.commits, labels)
            ticket = self._ticket(id, what, None)
            try:
                ticket.wait(partial(self._check_while_queued, ticket))
                if ticket.answered:
                    with result_archive.opened(ticket.folder / "answer") as (answer, _):
                        readings = result_archive.sound_readings(answer, len(measurement.commits))
                    self._journal.remember(make, answer.hardware)
                    return readings, line(" ".join(filter(None, (answer.worker, answer.device))))
            except result_archive.BadAnswer as error:
                ticket.lost = f"a worker's answer was refused: {error}"
            finally:
                ticket.discard()
            self._journal.log("fault", f"{what}: {ticket.lost}", fault="lost")
        raise Halt("error", f"{what} was lost {MAX_RETRIES + 1} times in a row: {ticket.lost}")

    def _check_while_queued(self, ticket: Ticket) -> None:
        if not ticket.began:
            Meter(self._journal, self._site.config.limits).check()

    def sweep(self, spare: str | None = None) -> None:
        """End the jobs that the journal does not wait for."""
        calls = (f"call-{call.id}" for call in self._journal.calls.unfinished() if call.workspace == AWAY)
        wanted = tuple(self._prefix(key).removesuffix("--") for key in (*calls, *filter(None, [spare])))
        for folder in self._office.hatch.folder.glob("*"):
            is_open = (folder / "order").exists()
            if not (is_open and folder.name.startswith(wanted)) and (is_open or spare):
                Ticket(self._office, folder.name).discard()


def _scripts(root: Path, commands: Iterable[list[str]]) -> Iterator[tuple[str, str]]:
    """The words with which a command names its script in the user's checkout, each with the text."""
    for command in commands:
        for word, path in zip(command[:2], map(Path, anchored(command, root)), strict=False):
            if path.is_relative_to(root) and set(DEPENDENCY_FOLDERS).isdisjoint(path.relative_to(root).parts):
                text = read_regular(path, _LARGEST_SCRIPT)
                if text and len(text) < _LARGEST_SCRIPT and b"\0" not in text:
                    yield word, text.decode("latin-1")


class RemoteCall:
    def __init__(self, site: Site, call: Call, job: Ticket) -> None:
        self._site, self._call, self.job = site, call, job

    def follow(self) -> str:
        return self.job.activity

    def conclude(self) -> Reply:
        job, call = self.job, self._call
        if job.answered:
            try:
                return self._read()
            except result_archive.BadAnswer as error:
                job.lost = f"a worker's answer was refused: {error}"
        return Reply(agent=call.agent, fault=Fault(kind="lost", message=job.lost), worker=job.worker or "")

    def _read(self) -> Reply:
        work, site = read_order(self.job.folder).work, self._site
        assert isinstance(work, CallOrder)
        with result_archive.opened(self.job.folder / "answer") as (answer, file):
            tree = work.commit and result_archive.rebuilt_tree(site.store, work.commit, answer, file)
            reply = result_archive.sound_reply(answer, self._call.agent, tree)
            result_archive.keep_logs(file, site.repo.call_folder(self._call.id))
        return reply
