"""Sends a conversation to an agent of any kind, and waits or retries after its provider's errors."""

import json
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

from signoff._agents.assignments import NamedAgent
from signoff._agents.budget import exceeded_run_limit
from signoff._agents.once import ask_once
from signoff._agents.retries import MAX_RETRIES
from signoff._core.config import Limits
from signoff._core.errors import Halt
from signoff._core.records import Spent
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
_MAX_BACKOFF_FACTOR = 180
"""The longest back-off, as a multiple of `limits.retry_seconds`."""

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

    def stop(self, halt: Halt) -> None:
        self.halt = self.halt or halt

    def add(self, reply: Reply) -> None:
        with self._lock:
            spent, usage = self.spent, reply.usage
            if self.limits.usd and usage.usd is None and not spent.unpriced:
                self.notes.append("an agent reports no cost, so limits.usd cannot stop it")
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
            if reason := exceeded_run_limit(
                self.spent._with(seconds=time.monotonic() - self._began), self.limits
            ):
                self.stop(Halt("limit", reason))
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
        self._paused_until, self._failures = 0.0, 0

    def ask(self, messages: Sequence[Message], schema: Schema = None) -> Reply:
        """Returns the reply, after waits and retries. A fault in it is the agent's, not the provider's."""
        retries = {"limit": 0, "transient": 0, "lost": 0}
        while True:
            self._meter.wait(self._paused_until)
            reply = self.transport.send(messages, schema)
            self._meter.add(reply)
            if (fault := reply.fault) is None:
                self._failures = 0
                return reply
            self._meter.wait(0)
            if fault.kind == "refused":
                raise Halt("error", f"{self.name} was refused: {fault.message}")
            if fault.kind not in retries:
                self._failures += 1
                if self._failures > MAX_RETRIES:
                    raise Halt(
                        "error", f"{MAX_RETRIES + 1} calls of {self.name} in a row failed: {fault.message}"
                    )
                return reply._with(text="")
            retries[fault.kind] += 1
            if fault.kind != "limit" and retries[fault.kind] > MAX_RETRIES:
                raise Halt("error", f"{self.name} failed {MAX_RETRIES + 1} times in a row: {fault.message}")
            if fault.kind != "lost":
                self._pause(fault.kind, retries[fault.kind], fault.retry_at)

    def _pause(self, kind: str, tries: int, retry_at: float | None) -> None:
        now = time.time()
        pause = self._meter.limits.retry_seconds * min(2 ** (tries - 1), _MAX_BACKOFF_FACTOR)
        until = retry_at if retry_at and retry_at > now else now + pause
        if self._paused_until <= now:
            why = "is at its usage limit" if kind == "limit" else "could not reach its model"
            self._meter.notes.append(
                f"{self.name} {why}; waiting until {datetime.fromtimestamp(until):%a %H:%M:%S}"
            )
        self._paused_until = max(self._paused_until, until)
