"""Durable agent calls: each is made once, however often signoff is killed and run again."""

import contextlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from signoff._agents import tampering
from signoff._agents.assignments import Agent, Roster
from signoff._agents.backends.base import Tools
from signoff._agents.meter import Meter
from signoff._agents.remote import RemoteSession, Workers
from signoff._agents.retries import Retries, is_final
from signoff._agents.session import Session
from signoff._core.contract import Contract
from signoff._core.desktop import desktop_of
from signoff._core.errors import Halt, TaskChanged, TaskOverBudget
from signoff._core.records import CLOSED
from signoff._host.environment import Site
from signoff._host.jobs import Job
from signoff._host.without_history import without_history
from signoff._journal import Journal
from signoff._journal.calls import AWAY, Call, Reply
from signoff._journal.monitor import Pulse

_SHARED_CLONES = {"none": "desk", "inspect": "review", "edit": "work"}
_OWN_CLONE = ("red", "green", "refactor")
"""Roles that share no clone, and so no cache or installed file, with any other."""
_NO_HISTORY = ("green", "refactor")
_CARRY_ON = "\nAn earlier call was cut short. Its unfinished work is your clone's last commit.\n"


@dataclass(frozen=True)
class Question:
    key: str
    """Names the call in the journal. Asking again under the same key gives the stored reply."""
    role: str
    agent: Agent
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


def _prompt(question: Question, partial: str | None) -> str:
    return question.prompt() + (_CARRY_ON if partial else "")


def clone_kind(role: str, tools: Tools) -> str:
    return role if role in _OWN_CLONE else _SHARED_CLONES[tools]


def site_for(site: Site, role: str) -> Site:
    return without_history(site) if role in _NO_HISTORY else site


class Caller:
    """Any number of threads may call at once, each under keys of its own."""

    def __init__(self, journal: Journal, site: Site, roster: Roster, pulse: Pulse) -> None:
        self._journal, self._site, self._pulse = journal, site, pulse
        self.workers: Workers | None = None
        """In a cluster, they make every call."""
        self._asked: set[str] = set()
        """The keys of the calls that a thread waits for."""
        self._tidying = threading.Lock()
        limits = site.config.limits
        self._meter = Meter(journal, limits)
        self._retries = Retries(journal, roster, pulse, limits, each_beat=self._meter.check)

    def call(self, question: Question) -> Reply:
        """The reply, after any waits and retries that the provider's troubles call for."""
        with self._tidying:
            self._asked.add(question.key)
        try:
            return self._call(question)
        finally:
            self._asked.remove(question.key)

    def _call(self, question: Question) -> Reply:
        troubles: Counter[str] = Counter()
        last = next(reversed(self._journal.calls.tries(question.key)), None)
        reply = last.reply if last else None
        if last and reply is None:
            reply = self._finish(last)
        while not (reply and is_final(reply)):
            call, session = self._start(question, reply)
            reply = self._finish(call, session)
            if not question.optional:
                self._retries.count_crash(reply)
            self._retries.recover(call, reply, troubles)
        return reply

    def check_budget(self, task: str | None) -> None:
        self._meter.check(task)

    def _start(self, question: Question, cut_short: Reply | None) -> tuple[Call, Session | RemoteSession]:
        self._pulse.publish()
        self.check_budget(question.task)
        agent = self._retries.available(question.agent)
        self._end_orphans(question.task)
        partial = self._partial_work(question, cut_short)
        if self.workers:
            prompt = _prompt(question, partial)
            call = self._begin(question, agent, AWAY, seal={})
            return call, self.workers.start(call, question, agent, prompt, partial or question.commit)
        # Once the call is in the journal, that keeps its clone from others, also in a later run.
        with self._site.pool.lend(clone_kind(question.role, question.tools), self._occupied) as name:
            return self._start_in(name, question, agent, partial)

    def _occupied(self) -> list[str]:
        return [call.workspace for call in self._journal.calls.unfinished()]

    def _start_in(
        self, name: str, question: Question, agent: Agent, partial: str | None
    ) -> tuple[Call, Session]:
        site = site_for(self._site, question.role)
        workspace = site.workspace(name)
        if commit := partial or question.commit:
            self._pulse.stage(f"preparing the {question.role}'s clone")
            site.prepare(workspace, commit, question.contract)
        else:
            workspace.clear()
        prompt = _prompt(question, partial)
        call = self._begin(question, agent, name, tampering.seal(self._site, self._journal))
        session, turn = self._session_here(call), self._journal.calls.turn(call)
        session.start(agent, prompt, question.tools, question.schema, turn, desktop_of(question.contract))
        return call, session

    def _begin(self, question: Question, agent: Agent, workspace: str, seal: dict[str, str]) -> Call:
        return self._journal.calls.begin(
            key=question.key,
            role=question.role,
            agent=agent.name,
            task=question.task,
            workspace=workspace,
            kind=agent.config.kind,
            model=agent.config.model,
            seal=json.dumps(seal),
        )

    def _partial_work(self, question: Question, cut_short: Reply | None) -> str | None:
        """A commit of what an interrupted call had edited, which was paid for."""
        store, tree = self._site.store, cut_short and not cut_short.breach and cut_short.tree
        if question.tools != "edit" or not (tree and question.commit) or tree == store.tree(question.commit):
            return None
        return (
            None if store.git.ask("cat-file", "-e", tree) is None else store.commit(tree, [question.commit])
        )

    def _session_here(self, call: Call) -> Session:
        return Session(site_for(self._site, call.role), call, Job(self._site.repo.call_folder(call.id)))

    def _session(self, call: Call) -> Session | RemoteSession:
        away = self.workers if call.workspace == AWAY else None
        return away.session(call) if away else self._session_here(call)

    def _finish(self, call: Call, session: Session | RemoteSession | None = None) -> Reply:
        session = session or self._session(call)
        self._pulse.stage(f"{call.role} ({call.agent})")

        board = self._journal.board
        version = call.task and board.get(call.task).version

        def each_beat() -> None:
            if call.task and ((task := board.get(call.task)).status == "dropped" or task.version != version):
                self._end(call, session)
                raise TaskChanged
            if call.workspace == AWAY and not session.job.began:
                self._check_while_queued(call, session)
            self._pulse.activity(session.follow())
            self._pulse.beat()

        session.job.wait(each_beat)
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
        if call.workspace != AWAY:
            reply = reply._with(breach=tampering.breach_during(call, self._site, self._journal))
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
