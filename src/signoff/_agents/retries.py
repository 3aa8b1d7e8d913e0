"""Handles provider errors by waiting, falling back to another agent, or stopping the run."""

import time
from collections import Counter
from collections.abc import Callable

from signoff._agents import logins
from signoff._agents.assignments import AgentAssignments, NamedAgent
from signoff._backends import BACKENDS
from signoff._core.config import Limits
from signoff._core.errors import Halt
from signoff._core.faults import COUNTED_FAULTS
from signoff._core.retry import CrashCounter, RetryPolicy, waiting_message
from signoff._journal import Journal
from signoff._journal.calls import ON_WORKER, Call, Reply
from signoff._journal.monitor import RunMonitor


def is_final(reply: Reply) -> bool:
    """Whether the reply is the call's result, so that the call is not retried."""
    return not reply.breach and (reply.fault is None or reply.fault.kind in COUNTED_FAULTS)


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
        """`on_poll` is called during a wait, and may end it by raising."""
        self._journal, self._assignments, self._monitor = journal, assignments, monitor
        self._limits, self._on_poll = limits, on_poll
        self._policy, self._crashes = RetryPolicy(limits.retry_seconds), CrashCounter()
        self._limited_until: dict[str, float] = {}

    def count_crash(self, reply: Reply) -> None:
        """Count the agent's consecutive crashes, and stop the run after too many."""
        self._crashes.count(
            reply.agent, reply.fault if reply.fault and reply.fault.kind == "failed" else None
        )

    def recover(self, call: Call, reply: Reply, fault_counts: Counter[str]) -> None:
        """Prepare for a retry, or stop the run. `fault_counts` counts this request's faults by kind."""
        agent, fault = reply.agent, reply.fault
        if fault is None or is_final(reply):
            return
        if fault.kind == "refused" and not self._login_is_renewed(call):
            where = f" on {reply.worker}" if reply.worker else ""
            raise Halt("error", f"{agent} was refused{where}: {fault.message}")
        fault_counts[fault.kind] += 1
        until = self._policy.retry_at_or_halt(agent, fault, fault_counts[fault.kind])
        if fault.kind == "limit":
            self._limited_until[agent] = max(until, self._limited_until.get(agent, 0))
        elif fault.kind == "transient":
            self._wait(until, agent, at_limit=False)

    def _login_is_renewed(self, call: Call) -> bool:
        """Whether a concurrent call renewed the login, which may have invalidated this call's token."""
        calls, deadline = self._journal.calls, time.monotonic() + self._limits.attempt_seconds
        if call.workspace == ON_WORKER or not (others := set(calls.overlapping(call))):
            return False

        def is_in_use() -> bool:
            return time.monotonic() < deadline and any(other.id in others for other in calls.unfinished())

        def on_poll() -> None:
            self._monitor.stage(f"{call.agent} was refused; waiting for another call to renew its login")
            self._on_poll()

        return logins.is_renewed(BACKENDS[call.kind].logins(), call.started, is_in_use, on_poll)

    def available(self, agent: NamedAgent) -> NamedAgent:
        """Return the agent, or its first fallback, that is not at a usage limit. Waits if all are."""
        chain = self._assignments.with_fallbacks(agent)
        while True:
            now = time.time()
            free_at = [max(now, self._limited_until.get(member.name, 0)) for member in chain]
            first = chain[free_at.index(min(free_at))]
            if min(free_at) == now:
                break
            # Check again after the wait: another job may have hit the limit meanwhile.
            self._wait(min(free_at), first.name, at_limit=True)
        if first is not agent:
            self._journal.log("fallback", f"{agent.name} is at its usage limit; {first.name} is used instead")
        return first

    def _wait(self, until: float, agent: str, *, at_limit: bool) -> None:
        text = waiting_message(agent, at_limit=at_limit, until=until)
        self._journal.log("wait", text, until=until)
        self._monitor.stage(text)
        self._monitor.sleep_until(until, self._on_poll)
