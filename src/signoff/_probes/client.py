"""Sends a conversation to an agent of any kind, and waits or retries after its provider's errors."""

import json
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from signoff._agents.assignments import NamedAgent
from signoff._agents.once import ask_once
from signoff._core.config import Limits
from signoff._core.cost_meter import CostMeter
from signoff._core.errors import Halt
from signoff._core.records import Spent
from signoff._core.retry import RETRIED_FAULTS, CrashCounter, RetryPolicy, waiting_message
from signoff._core.text import digest
from signoff._host.environment import Environment
from signoff._host.folders import remove
from signoff._host.jobs import Job
from signoff._journal.calls import Reply
from signoff._probes.records import Message

HEAD = "Below is a conversation. Write the assistant's next message, in plain text."
TAIL = "[assistant, your message goes here]"
_NO_REPLY_FAULT = "it ended without a reply"
"""The message of the fault that is treated as an empty reply, and not as a failure."""

Schema = Mapping[str, Any] | None


def rendered(messages: Sequence[Message]) -> str:
    """Returns the conversation as a single prompt."""
    return "\n\n".join([HEAD, *(f"[{message.role}]\n{message.text}" for message in messages), TAIL]) + "\n"


def identity_of(agent: NamedAgent) -> str:
    """Returns a hash of the settings that determine which model answers."""
    config = agent.config
    return digest(json.dumps([config.kind, config.model, config.command, config.args, config.base_url]))[:12]


class Transport(Protocol):
    def send(self, messages: Sequence[Message], schema: Schema) -> Reply: ...

    def cancel(self) -> None:
        """Cancels the calls in flight."""

    def close(self) -> None: ...


class ProgramTransport:
    """Calls an agent that runs as a program. No other run may share the environment's cache folder."""

    def __init__(self, environment: Environment, agent: NamedAgent, role: str) -> None:
        self._environment, self._agent, self._role = environment, agent, role

    def send(self, messages: Sequence[Message], schema: Schema) -> Reply:
        prompt = messages[0].text if schema else rendered(messages)
        reply = ask_once(self._environment, self._agent, self._role, prompt, schema)
        return reply._with(fault=None) if reply.fault and reply.fault.message == _NO_REPLY_FAULT else reply

    def cancel(self) -> None:
        for folder in self._environment.repo.cache.glob("*/job"):
            try:
                Job(folder).stop()
            except FileNotFoundError:
                continue  # It ended by itself meanwhile.

    def close(self) -> None:
        remove(self._environment.repo.cache)


class ProbeMeter:
    """The state that all threads of a run share: what it has spent, and why it must stop."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.spent = limits, Spent()
        self.notes: deque[str] = deque()
        self.halt: Halt | None = None
        self._lock, self._began = threading.Lock(), time.monotonic()
        self._meter = CostMeter(
            limits, lambda: self.spent._with(seconds=time.monotonic() - self._began), self.notes.append
        )

    def stop(self, halt: Halt) -> None:
        self.halt = self.halt or halt

    def add(self, reply: Reply) -> None:
        with self._lock:
            spent, usage = self.spent, reply.usage
            if not reply.fault:
                self._meter.warn_if_unreported(reply.agent, usage.usd, usage.tokens_out)
            self.spent = Spent(
                calls=spent.calls + 1,
                unpriced=spent.unpriced + (usage.usd is None),
                tokens=spent.tokens + usage.tokens_in + usage.tokens_out,
                usd=spent.usd + (usage.usd or 0),
                seconds=time.monotonic() - self._began,
            )

    def wait(self, until: float) -> None:
        """Sleeps until the Unix time `until`. Raises `Halt` if the run is stopped or reaches a limit."""
        while True:
            try:
                self._meter.check()
            except Halt as halt:
                self.stop(halt)
            if self.halt:
                raise Halt(self.halt.stop, self.halt.reason)
            if time.time() >= until:
                return
            time.sleep(0.05)


class ProbeClient:
    """Calls one agent. It never uses a fallback: another model's replies would spoil the results."""

    def __init__(self, agent: NamedAgent, line: Transport, meter: ProbeMeter) -> None:
        self.name, self.transport, self._meter = agent.name, line, meter
        self.identity = identity_of(agent)
        self._policy, self._crashes = RetryPolicy(meter.limits.retry_seconds), CrashCounter()
        self._paused_until = 0.0

    def ask(self, messages: Sequence[Message], schema: Schema = None) -> Reply:
        """Returns the reply, after waits and retries. A fault in it is the agent's, not the provider's."""
        fault_counts: Counter[str] = Counter()
        while True:
            self._meter.wait(self._paused_until)
            reply = self.transport.send(messages, schema)
            self._meter.add(reply)
            if (fault := reply.fault) is None:
                self._crashes.count(self.name, None)
                return reply
            self._meter.wait(0)
            if fault.kind == "refused":
                raise Halt("error", f"{self.name} was refused: {fault.message}")
            if fault.kind not in RETRIED_FAULTS:
                self._crashes.count(self.name, fault)
                return reply._with(text="")
            fault_counts[fault.kind] += 1
            until = self._policy.retry_at_or_halt(self.name, fault, fault_counts[fault.kind])
            if self._paused_until <= time.time() and fault.kind != "lost":
                self._meter.notes.append(
                    waiting_message(self.name, at_limit=fault.kind == "limit", until=until)
                )
            self._paused_until = max(self._paused_until, until)
