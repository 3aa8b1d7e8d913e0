"""Any program as an agent: the prompt on its standard input, the reply on its standard output."""

import os
from pathlib import Path

from signoff._backends.base import Backend, Launch, LaunchRequest, Transcript, servers_as_json
from signoff._backends.connection import Connection
from signoff._core.config import AgentConfig
from signoff._core.faults import FaultKind


class Command(Backend):
    instruction_names = ("AGENTS.md", ".cursor", ".cursorrules")  # What other well-known programs obey.
    streams_events = False
    takes_servers = needs_command = True

    def private_paths(self, checkout: Path) -> list[Path]:
        return []

    def connection(self, agent: AgentConfig, checkout: Path) -> Connection:
        return Connection(model=agent.model)

    def fault_for_exit(self, code: int, errors: str) -> FaultKind:
        kinds: dict[int, FaultKind] = {
            os.EX_TEMPFAIL: "limit",
            os.EX_UNAVAILABLE: "transient",
            os.EX_NOPERM: "refused",
        }
        return kinds.get(code, "failed")

    def program(self, agent: AgentConfig) -> str:
        return agent.command[0]

    def launch(self, request: LaunchRequest) -> Launch:
        agent = request.agent
        env = {
            "SIGNOFF_MODEL": agent.model,
            "SIGNOFF_MCP": request.servers and servers_as_json(request.servers),
        }
        return Launch(
            [*agent.command[1:], *agent.args], {name: str(value) for name, value in env.items() if value}
        )

    def read(self, output: str, transcript: Transcript) -> None:
        transcript.text += output
        transcript.activity = output.rstrip().rpartition("\n")[2] or transcript.activity
        transcript.finished = True
