"""Durable agent calls: each is made once, however often signoff is killed and run again."""

import contextlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from signoff._agents import tampering
from signoff._agents.assignments import AgentAssignments, NamedAgent
from signoff._agents.backends.base import Tools
from signoff._agents.meter import CostMeter
from signoff._agents.remote import RemoteSession, Workers
from signoff._agents.retries import Retries, is_final
from signoff._agents.session import Session
from signoff._core.contract import Contract
from signoff._core.desktop import desktop_of
from signoff._core.errors import Halt, TaskChanged, TaskOverBudget
from signoff._core.records import CLOSED
from signoff._host.environment import Environment
from signoff._host.jobs import Job
from signoff._host.without_history import without_history
from signoff._journal import Journal
from signoff._journal.calls import ON_WORKER, Call, Reply
from signoff._journal.monitor import RunMonitor

_SHARED_CLONES = {"none": "desk", "inspect": "review", "edit": "work"}
_OWN_CLONE = ("red", "green", "refactor")
"""Roles that share no clone, and so no cache or installed file, with any other."""
_NO_HISTORY = ("green", "refactor")
_CARRY_ON = "\nAn earlier call was cut short. Its unfinished work is your clone's last commit.\n"


@dataclass(frozen=True)
class CallRequest:
    key: str
    """Names the call in the journal. Asking again under the same key gives the stored reply."""
    role: str
    agent: NamedAgent
    prompt: Callable[[], str]
    tools: Tools
    commit: str | None
    """What the workspace holds; None for an empty folder."""
    schema: Mapping[str, Any] | None = None
    task: str | None = None
    optional: bool = False
    """The run can do without an answer, so an agent that crashes on it does not stop the run."""
    contract: Contract | None = None
    """The terms of the task that the call is about."""


def _prompt(request: CallRequest, partial: str | None) -> str:
    return request.prompt() + (_CARRY_ON if partial else "")


def clone_kind(role: str, tools: Tools) -> str:
    return role if role in _OWN_CLONE else _SHARED_CLONES[tools]


def environment_for(environment: Environment, role: str) -> Environment:
    return without_history(environment) if role in _NO_HISTORY else environment


class Caller:
    """Any number of threads may call at once, each under keys of its own."""

    def __init__(
        self, journal: Journal, environment: Environment, assignments: AgentAssignments, monitor: RunMonitor
    ) -> None:
        self._journal, self._environment, self._monitor = journal, environment, monitor
        self.workers: Workers | None = None
        """In a cluster, they make every call."""
        self._asked: set[str] = set()
        """The keys of the calls that a thread waits for."""
        self._tidying = threading.Lock()
        limits = environment.config.limits
        self._meter = CostMeter(journal, limits)
        self._retries = Retries(journal, assignments, monitor, limits, on_poll=self._meter.check)

    def call(self, request: CallRequest) -> Reply:
        """The reply, after any waits and retries that the provider's troubles call for."""
        with self._tidying:
            self._asked.add(request.key)
        try:
            return self._call(request)
        finally:
            self._asked.remove(request.key)

    def _call(self, request: CallRequest) -> Reply:
        troubles: Counter[str] = Counter()
        last = next(reversed(self._journal.calls.tries(request.key)), None)
        reply = last.reply if last else None
        if last and reply is None:
            reply = self._finish(last)
        while not (reply and is_final(reply)):
            call, session = self._start(request, reply)
            reply = self._finish(call, session)
            if not request.optional:
                self._retries.count_crash(reply)
            self._retries.recover(call, reply, troubles)
        return reply

    def check_budget(self, task: str | None) -> None:
        self._meter.check(task)

    def _start(self, request: CallRequest, cut_short: Reply | None) -> tuple[Call, Session | RemoteSession]:
        self._monitor.publish()
        self.check_budget(request.task)
        agent = self._retries.available(request.agent)
        self._end_orphans(request.task)
        partial = self._partial_work(request, cut_short)
        if self.workers:
            prompt = _prompt(request, partial)
            call = self._begin(request, agent, ON_WORKER, seal={})
            return call, self.workers.start(call, request, agent, prompt, partial or request.commit)
        # Once the call is in the journal, that keeps its clone from others, also in a later run.
        with self._environment.pool.lend(clone_kind(request.role, request.tools), self._occupied) as name:
            return self._start_in(name, request, agent, partial)

    def _occupied(self) -> list[str]:
        return [call.workspace for call in self._journal.calls.unfinished()]

    def _start_in(
        self, name: str, request: CallRequest, agent: NamedAgent, partial: str | None
    ) -> tuple[Call, Session]:
        environment = environment_for(self._environment, request.role)
        workspace = environment.workspace(name)
        if commit := partial or request.commit:
            self._monitor.stage(f"preparing the {request.role}'s clone")
            environment.prepare(workspace, commit, request.contract)
        else:
            workspace.clear()
        prompt = _prompt(request, partial)
        call = self._begin(request, agent, name, tampering.fingerprints(self._environment, self._journal))
        session, turn = self._session_here(call), self._journal.calls.turn(call)
        session.start(agent, prompt, request.tools, request.schema, turn, desktop_of(request.contract))
        return call, session

    def _begin(self, request: CallRequest, agent: NamedAgent, workspace: str, seal: dict[str, str]) -> Call:
        return self._journal.calls.begin(
            key=request.key,
            role=request.role,
            agent=agent.name,
            task=request.task,
            workspace=workspace,
            kind=agent.config.kind,
            model=agent.config.model,
            seal=json.dumps(seal),
        )

    def _partial_work(self, request: CallRequest, cut_short: Reply | None) -> str | None:
        """A commit of what an interrupted call had edited, which was paid for."""
        store, tree = self._environment.store, cut_short and not cut_short.breach and cut_short.tree
        if request.tools != "edit" or not (tree and request.commit) or tree == store.tree(request.commit):
            return None
        return None if store.git.ask("cat-file", "-e", tree) is None else store.commit(tree, [request.commit])

    def _session_here(self, call: Call) -> Session:
        return Session(
            environment_for(self._environment, call.role),
            call,
            Job(self._environment.repo.call_folder(call.id)),
        )

    def _session(self, call: Call) -> Session | RemoteSession:
        away = self.workers if call.workspace == ON_WORKER else None
        return away.session(call) if away else self._session_here(call)

    def _finish(self, call: Call, session: Session | RemoteSession | None = None) -> Reply:
        session = session or self._session(call)
        self._monitor.stage(f"{call.role} ({call.agent})")

        board = self._journal.board
        version = call.task and board.get(call.task).version

        def on_poll() -> None:
            if call.task and ((task := board.get(call.task)).status == "dropped" or task.version != version):
                self._end(call, session)
                raise TaskChanged
            if call.workspace == ON_WORKER and not session.job.began:
                self._check_while_queued(call, session)
            self._monitor.activity(session.follow())
            self._monitor.poll()

        session.job.wait(on_poll)
        return self._record(call, session)

    def _check_while_queued(self, call: Call, session: Session | RemoteSession) -> None:
        """A budget that runs out while a call waits for a worker keeps it from starting."""
        try:
            self.check_budget(call.task)
        except (Halt, TaskOverBudget):
            self._end(call, session)
            raise

    def _record(self, call: Call, session: Session | RemoteSession) -> Reply:
        reply = session.conclude()
        if call.workspace != ON_WORKER:
            reply = reply._with(breach=tampering.breach_during(call, self._environment, self._journal))
        if session.job.began:
            self._journal.calls.finish(call, reply)
        else:
            self._journal.calls.forget(call)
        if not isinstance(session, Session):
            session.job.discard()
        self._meter.warn_if_blind(reply)
        if reply.breach:
            tampering.stop_for(reply.breach, call, self._journal)
        return reply

    def _end(self, call: Call, session: Session | RemoteSession | None = None) -> None:
        session = session or self._session(call)
        session.job.stop()
        self._record(call, session)

    def _end_orphans(self, task: str | None) -> None:
        """End what an earlier run left in flight, if its task is closed or has moved on to another call."""
        with self._tidying:
            for call in self._journal.calls.unfinished():
                closed = call.task and self._journal.board.get(call.task).status in CLOSED
                if call.key not in self._asked and (call.task == task or closed):
                    self._end(call)

    def await_open_calls(self) -> None:
        """Let the calls that an earlier run left in flight end, and store their replies."""
        for call in self._journal.calls.unfinished():
            with contextlib.suppress(TaskChanged):
                self._finish(call)

    def end_open_calls(self) -> None:
        """End every call, and record what it cost. No thread may be waiting for one."""
        calls = self._journal.calls.unfinished()
        for call in calls:
            self._session(call).job.ask_to_stop()
        for call in calls:
            self._end(call)
