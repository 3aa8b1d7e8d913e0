"""A provider's troubles: waiting, falling back to another agent, and giving up."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from signoff._agents import logins
from signoff._agents.assignments import AgentAssignments, NamedAgent
from signoff._agents.backends import BACKENDS
from signoff._core.config import Limits
from signoff._core.errors import Halt
from signoff._journal import Journal
from signoff._journal.calls import ON_WORKER, Call, Reply
from signoff._journal.monitor import RunMonitor

MAX_RETRIES = 5
_NOT_THE_AGENTS_FAULT = ("limit", "transient", "refused", "lost")
_LONGEST_WAIT_IN_RETRIES = 180


def is_final(reply: Reply) -> bool:
    return not reply.breach and (reply.fault is None or reply.fault.kind not in _NOT_THE_AGENTS_FAULT)


class Retries:
    def __init__(
        self,
        journal: Journal,
        assignments: AgentAssignments,
        monitor: RunMonitor,
        limits: Limits,
        *,
        on_poll: Callable[[], None],
    ) -> None:
        """`each_beat` may end a wait by raising."""
        self._journal, self._assignments, self._monitor = journal, assignments, monitor
        self._limits, self._on_poll = limits, on_poll
        self._crashes: Counter[str] = Counter()
        self._limited_until: dict[str, float] = {}

    def count_crash(self, reply: Reply) -> None:
        """Stop the run if this agent does nothing but crash."""
        agent, fault = reply.agent, reply.fault
        self._crashes[agent] = self._crashes[agent] + 1 if fault and fault.kind == "failed" else 0
        if fault and self._crashes[agent] > MAX_RETRIES:
            raise Halt("error", f"{MAX_RETRIES + 1} calls of {agent} in a row failed: {fault.message}")

    def recover(self, call: Call, reply: Reply, troubles: Counter[str]) -> None:
        """Get ready for another try. `troubles` counts the faults that this question has met."""
        agent, fault = reply.agent, reply.fault
        if fault is None or is_final(reply):
            return
        if fault.kind == "refused" and not self._login_is_renewed(call):
            where = f" on {reply.worker}" if reply.worker else ""
            raise Halt("error", f"{agent} was refused{where}: {fault.message}")
        troubles[fault.kind] += 1
        pause = self._limits.retry_seconds * min(2 ** (troubles[fault.kind] - 1), _LONGEST_WAIT_IN_RETRIES)
        if fault.kind == "limit":
            stated = fault.retry_at if fault.retry_at and fault.retry_at > time.time() else None
            self._limited_until[agent] = max(stated or time.time() + pause, self._limited_until.get(agent, 0))
        elif troubles[fault.kind] > MAX_RETRIES:
            raise Halt("error", f"{agent} failed {MAX_RETRIES + 1} times in a row: {fault.message}")
        elif fault.kind == "transient":
            self._wait(time.time() + pause, f"{agent} could not reach its model")

    def _login_is_renewed(self, call: Call) -> bool:
        """A call beside this one may have used up the login's refresh token, and has the next."""
        calls, deadline = self._journal.calls, time.monotonic() + self._limits.attempt_seconds
        if call.workspace == ON_WORKER or not (others := set(calls.beside(call))):
            return False

        def is_lent() -> bool:
            return time.monotonic() < deadline and any(other.id in others for other in calls.unfinished())

        def on_poll() -> None:
            self._monitor.stage(f"{call.agent} was refused; waiting for another call to renew its login")
            self._on_poll()

        return logins.is_renewed(BACKENDS[call.kind].logins(), call.started, is_lent, on_poll)

    def available(self, agent: NamedAgent) -> NamedAgent:
        """The agent or the first of its fallbacks that is under no usage limit, after waiting if all are."""
        chain = self._assignments.with_fallbacks(agent)
        while True:
            now = time.time()
            free_at = [max(now, self._limited_until.get(link.name, 0)) for link in chain]
            first = chain[free_at.index(min(free_at))]
            if min(free_at) == now:
                break
            # Another job may meet the limit again meanwhile.
            self._wait(min(free_at), f"{first.name} is at its usage limit")
        if first is not agent:
            self._journal.log("fallback", f"{agent.name} is at its usage limit; {first.name} stands in")
        return first

    def _wait(self, until: float, why: str) -> None:
        text = f"{why}; waiting until {datetime.fromtimestamp(until):%a %H:%M:%S}"
        self._journal.log("wait", text, until=until)
        self._monitor.stage(text)
        self._monitor.sleep_until(until, self._on_poll)
