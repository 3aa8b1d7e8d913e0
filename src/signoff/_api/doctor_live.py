"""`doctor --live`: makes one small call to each agent, and checks its program's version."""

import re
import subprocess
import tempfile
from collections.abc import Iterator

from signoff._agents.assignments import NamedAgent
from signoff._agents.once import ask_once
from signoff._api.diagnosis import Diagnosis
from signoff._core.text import one_line, plural
from signoff._host.environment import Environment
from signoff._host.variables import inherited

_PROMPT = "This is a test of the connection. Reply with the one word: ready\n"
_TIMEOUT_SECONDS = 120


def diagnose_live(environment: Environment, agent: NamedAgent) -> Iterator[Diagnosis]:
    if tested := agent.backend.tested:
        version = _version(agent)
        untested = f"{version or 'unknown'}, which was not tested; {tested} was"
        yield Diagnosis(
            subject=f"version of {agent.name}",
            state="ok" if version == tested else "warning",
            detail=tested if version == tested else untested,
        )
    limits = environment.config.limits._with(
        attempt_seconds=min(environment.config.limits.attempt_seconds, _TIMEOUT_SECONDS)
    )
    reply = ask_once(
        Environment(environment.repo, environment.config._with(limits=limits)), agent, "doctor", _PROMPT
    )
    subject, usage = f"call to {agent.name}", reply.usage
    if fault := reply.fault:
        state = "warning" if fault.kind == "limit" else "problem"
        yield Diagnosis(subject=subject, state=state, detail=fault.message)
        return
    tokens = usage.tokens_in + usage.tokens_out
    facts = [plural(tokens, "token")] if tokens else []
    facts.append("cost unknown" if usage.usd is None else f"${usage.usd:.4f}")
    yield Diagnosis(subject=subject, state="ok", detail=f'"{one_line(reply.text, 60)}" ({", ".join(facts)})')


def _version(agent: NamedAgent) -> str | None:
    with tempfile.TemporaryDirectory() as home:
        try:
            done = subprocess.run(
                [agent.program or "", *agent.config.command[1:], "--version"],
                cwd=home,
                env=inherited(["PATH"]) | {"HOME": home},
                input=b"",
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
    found = re.search(rb"\d+\.\d+\.\d+", done.stdout)
    return found[0].decode() if found else None
