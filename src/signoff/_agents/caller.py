"""Durable agent calls: each is made once, however often signoff is killed and run again."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from signoff._agents.backend import Tools
from signoff._agents.roster import Agent, Roster
from signoff._agents.session import Session
from signoff._core.budget import run_overdrawn, task_overdrawn
from signoff._core.errors import Halt, TaskChanged, TaskOverBudget
from signoff._host.jobs import Job
from signoff._host.site import Site
from signoff._journal import Journal
from signoff._journal.calls import Call, Reply
from signoff._journal.pulse import Pulse

MAX_RETRIES = 5
_NOT_THE_AGENTS_FAULT = ("limit", "transient", "refused", "lost")
_LONGEST_WAIT_IN_RETRIES = 180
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


class Caller:
    def __init__(self, journal: Journal, site: Site, roster: Roster, pulse: Pulse) -> None:
        self._journal, self._site, self._roster, self._pulse = journal, site, roster, pulse
        self._crashes: Counter[str] = Counter()
        self._limited_until: dict[str, float] = {}
        self._unmetered: set[str] = set()

    def call(self, question: Question) -> Reply:
        """The reply, after any waits and retries that the provider's troubles call for."""
        troubles = {"transient": 0, "lost": 0, "limit": 0}
        last = next(reversed(self._journal.calls.tries(question.key)), None)
        reply = last.reply if last else None
        if last and reply is None:
            reply = self._finish(last)
        while not (reply and _is_final(reply)):
            reply = self._finish(*self._start(question, reply))
            self._recover(reply, troubles)
        return reply

    def _recover(self, reply: Reply, troubles: dict[str, int]) -> None:
        agent, fault = reply.agent, reply.fault
        self._crashes[agent] = self._crashes[agent] + 1 if fault and fault.kind == "failed" else 0
        if fault and self._crashes[agent] > MAX_RETRIES:
            raise Halt("error", f"{MAX_RETRIES + 1} calls of {agent} in a row failed: {fault.message}")
        if fault is None or _is_final(reply):
            return
        if fault.kind == "refused":
            raise Halt("error", f"{agent} was refused: {fault.message}")
        troubles[fault.kind] += 1
        pause = self._site.config.limits.retry_seconds * min(
            2 ** (troubles[fault.kind] - 1), _LONGEST_WAIT_IN_RETRIES
        )
        if fault.kind == "limit":
            stated = fault.retry_at if fault.retry_at and fault.retry_at > time.time() else None
            self._limited_until[agent] = stated or time.time() + pause
        elif troubles[fault.kind] > MAX_RETRIES:
            raise Halt("error", f"{agent} failed {MAX_RETRIES + 1} times in a row: {fault.message}")
        elif fault.kind == "transient":
            self._wait(time.time() + pause, f"{agent} could not reach its model")

    def _wait(self, until: float, why: str) -> None:
        text = f"{why}; waiting until {datetime.fromtimestamp(until):%a %H:%M:%S}"
        self._journal.log("wait", text, until=until)
        self._pulse.stage(text)
        self._pulse.sleep_until(until, lambda: self.check_budget(None))

    def _available(self, agent: Agent) -> Agent:
        """The agent or the first of its fallbacks that is under no usage limit, after waiting if all are."""
        chain = self._roster.with_fallbacks(agent)
        now = time.time()
        free_at = [max(now, self._limited_until.get(link.name, 0)) for link in chain]
        first = chain[free_at.index(min(free_at))]
        if min(free_at) > now:
            self._wait(min(free_at), f"{first.name} is at its usage limit")
        elif first is not agent:
            self._journal.log("fallback", f"{agent.name} is at its usage limit; {first.name} stands in")
        return first

    def check_budget(self, task: str | None) -> None:
        limits, runs = self._site.config.limits, self._journal.runs
        if reason := run_overdrawn(runs.spent(), limits):
            raise Halt("limit", reason)
        if task and (reason := task_overdrawn(runs.spent_on(task), limits)):
            raise TaskOverBudget(reason)

    def _start(self, question: Question, cut_short: Reply | None) -> tuple[Call, Session]:
        self._pulse.publish()
        self.check_budget(question.task)
        agent = self._available(question.agent)
        self.end_open_calls()
        name = {"none": "desk", "inspect": "review", "edit": "work"}[question.tools]
        workspace = self._site.workspace(name)
        partial = self._partial_work(question, cut_short)
        if commit := partial or question.commit:
            self._pulse.stage(f"preparing the {question.role}'s clone")
            self._site.prepare(workspace, commit)
        else:
            workspace.clear()
        prompt = question.prompt() + (_CARRY_ON if partial else "")
        call = self._journal.calls.begin(
            key=question.key,
            role=question.role,
            agent=agent.name,
            task=question.task,
            workspace=name,
            kind=agent.config.kind,
            model=agent.config.model,
            seal=json.dumps(self._seal()),
        )
        session = self._session(call)
        session.start(agent, prompt, question.tools, question.schema, self._journal.calls.turn(call))
        return call, session

    def _partial_work(self, question: Question, cut_short: Reply | None) -> str | None:
        """A commit of what an interrupted call had edited, which was paid for."""
        store, tree = self._site.store, cut_short and not cut_short.breach and cut_short.tree
        if question.tools != "edit" or not (tree and question.commit) or tree == store.tree(question.commit):
            return None
        return (
            None if store.git.ask("cat-file", "-e", tree) is None else store.commit(tree, [question.commit])
        )

    def _session(self, call: Call) -> Session:
        job = Job(self._site.repo.state / "calls" / str(call.id))
        return Session(self._site, call, job)

    def _finish(self, call: Call, session: Session | None = None) -> Reply:
        session = session or self._session(call)
        self._pulse.stage(f"{call.role} ({call.agent})")

        board = self._journal.board
        version = call.task and board.get(call.task).version

        def each_beat() -> None:
            if call.task and ((task := board.get(call.task)).status == "dropped" or task.version != version):
                self.end_open_calls()
                raise TaskChanged
            self._pulse.activity(session.follow())
            self._pulse.beat()

        session.job.wait(each_beat)
        return self._record(call, session)

    def _record(self, call: Call, session: Session) -> Reply:
        reply = session.conclude()
        before, after = json.loads(call.seal), self._seal()
        reply = reply._with(
            breach=", ".join(name for name in before if after.get(name, before[name]) != before[name])
        )
        if session.job.began:
            self._journal.calls.finish(call, reply)
        else:
            self._journal.calls.forget(call)
        self._warn_of_blind_budget(reply)
        if reply.breach:
            self._journal.board.reopen_unfounded()
            raise Halt(
                "error",
                f"{reply.breach} changed while the {call.role} ran without a sandbox. Its work was thrown "
                "away. Look at what changed (`signoff verify` checks the branch) before you run again",
            )
        return reply

    def _warn_of_blind_budget(self, reply: Reply) -> None:
        limits, usage = self._site.config.limits, reply.usage
        money = (limits.usd or limits.task_usd) and usage.usd is None
        tokens = (limits.tokens or limits.task_tokens) and not usage.tokens_out
        if (money or tokens) and not reply.fault and reply.agent not in self._unmetered:
            self._unmetered.add(reply.agent)
            self._journal.log(
                "note",
                f"{reply.agent} reports no {'cost' if money else 'tokens'}, so that budget cannot stop it",
            )

    def _seal(self) -> dict[str, str]:
        if self._site.sandbox.confines:
            return {}
        return self._site.repo.seal() | {"the journal": self._journal.attempts.seal()}

    def end_open_calls(self) -> None:
        """End the calls that nobody will wait for, and record what they cost."""
        for call in self._journal.calls.unfinished():
            session = self._session(call)
            session.job.stop()
            self._record(call, session)


def _is_final(reply: Reply) -> bool:
    return not reply.breach and (reply.fault is None or reply.fault.kind not in _NOT_THE_AGENTS_FAULT)
