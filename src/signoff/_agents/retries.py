"""Handles provider errors by waiting, falling back to another agent, or stopping the run."""

import time
from collections import Counter
from collections.abc import Callable

from signoff._agents.assignments import AgentAssignments, NamedAgent
from signoff._core.config import Limits
from signoff._core.errors import Halt
from signoff._core.faults import COUNTED_FAULTS
from signoff._core.retry import CrashCounter, RetryPolicy, waiting_message
from signoff._journal import Journal
from signoff._journal.calls import Reply
from signoff._journal.monitor import RunMonitor

_SECONDS_UNTIL_TRIED_AGAIN = 3600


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
        self._on_poll = on_poll
        self._policy, self._crashes = RetryPolicy(limits.retry_seconds), CrashCounter()
        self._limited_until: dict[str, float] = {}
        self._given_up: dict[str, tuple[float, str]] = {}
        """For each agent that was refused or cannot reach its model: until when it is not tried, and why."""

    def count_crash(self, reply: Reply) -> None:
        """Count the agent's consecutive crashes, and stop the run after too many."""
        self._crashes.count(
            reply.agent, reply.fault if reply.fault and reply.fault.kind == "failed" else None
        )

    def recover(self, wanted: NamedAgent, reply: Reply, fault_counts: Counter[tuple[str, str]]) -> None:
        """Prepare for a retry, or stop the run. `fault_counts` counts this request's faults."""
        agent, fault = reply.agent, reply.fault
        if fault is None or is_final(reply):
            return
        fault_counts[agent, fault.kind] += 1
        count = fault_counts[agent, fault.kind]
        if fault.kind == "refused":
            where = f" on {reply.worker}" if reply.worker else ""
            self._give_up(wanted, agent, f"{agent} was refused{where}: {fault.message}")
        elif (until := self._policy.retry_at(fault, count)) is None:
            self._give_up(wanted, agent, f"{agent} failed {count} times in a row: {fault.message}")
        elif fault.kind == "limit":
            self._limited_until[agent] = max(until, self._limited_until.get(agent, 0))
        elif fault.kind == "transient":
            self._wait(until, agent, at_limit=False)

    def _give_up(self, wanted: NamedAgent, agent: str, reason: str) -> None:
        self._given_up[agent] = (time.time() + _SECONDS_UNTIL_TRIED_AGAIN, reason)
        self._usable(wanted)
        self._journal.log("note", reason)

    def _usable(self, agent: NamedAgent) -> list[NamedAgent]:
        """The agent and its fallbacks, without those that were given up. Stops the run if none is left."""
        chain, now = self._assignments.with_fallbacks(agent), time.time()
        reasons = {name: reason for name, (until, reason) in self._given_up.copy().items() if until > now}
        if usable := [member for member in chain if member.name not in reasons]:
            return usable
        raise Halt("error", "; ".join(reasons[member.name] for member in chain))

    def available(self, agent: NamedAgent) -> NamedAgent:
        """Return the agent, or its first fallback, that can be used. Waits if all are at a usage limit."""
        while True:
            chain, now = self._usable(agent), time.time()
            free_at = [max(now, self._limited_until.get(member.name, 0)) for member in chain]
            first = chain[free_at.index(min(free_at))]
            if min(free_at) == now:
                break
            # Check again after the wait: another job may have hit the limit meanwhile.
            self._wait(min(free_at), first.name, at_limit=True)
        if first is not agent:
            why = "is at its usage limit" if agent in chain else "cannot be used"
            self._journal.log("fallback", f"{agent.name} {why}; {first.name} is used instead")
        return first

    def _wait(self, until: float, agent: str, *, at_limit: bool) -> None:
        text = waiting_message(agent, at_limit=at_limit, until=until)
        self._journal.log("wait", text, until=until)
        self._monitor.stage(text)
        self._monitor.sleep_until(until, self._on_poll)
