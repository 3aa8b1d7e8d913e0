"""One run of an agent's program: starts it in the sandbox, follows its output and builds the reply."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from signoff._agents import logins
from signoff._agents.assignments import NamedAgent, with_checkout_paths
from signoff._agents.desktop import CallDesktop
from signoff._backends import BACKENDS
from signoff._backends.base import LaunchRequest, Tools, Transcript, describe
from signoff._core.config import McpServer
from signoff._core.desktop import Desktop
from signoff._core.faults import Fault
from signoff._core.records import Usage
from signoff._core.repeats import RepeatDetector
from signoff._core.secrets import pattern_for, secret_values
from signoff._core.text import clip, one_line, strip_controls
from signoff._desktop.tool_schemas import SERVER
from signoff._host.environment import Environment
from signoff._host.git import GitError
from signoff._host.jobs import Job, JobEnding, JobSpec
from signoff._host.sandboxes.base import Access
from signoff._host.services import Process, with_services
from signoff._host.variables import inherited
from signoff._journal.calls import Call, Reply

EMPTY_FOLDER = "desk"
"""The stored name of the workspaces that hold no files, for roles without tools."""
_COPIED_LOGINS = "lent"
"""The key of the workspace's note about the login files that were copied into the call's home."""
MAX_REPLY = 1_000_000
_START_SECONDS = 120
_IMAGE_DATA = r'(?<=["\],])[A-Za-z0-9+/]{2000,}(?=[A-Za-z0-9+/]{64})'
"""Matches base64 image data in an event, which would soon fill the size-limited output.

The last 64 characters are not matched, so that two images still look different.
"""


class Session:
    def __init__(self, environment: Environment, call: Call, job: Job) -> None:
        self._environment, self._call, self.job = environment, call, job
        self._backend, self._workspace = BACKENDS[call.kind], environment.workspace(call.workspace)
        self._transcript, self._read_offset = Transcript(), 0
        self._repeats, self._judged_steps = RepeatDetector(can_warn=False), 0
        self._desktop = CallDesktop(environment, self._workspace, job.folder)

    def start(
        self,
        agent: NamedAgent,
        prompt: str,
        tools: Tools,
        schema: Mapping[str, Any] | None,
        turn: int,
        desktop: Desktop | None = None,
    ) -> None:
        environment, workspace, backend, config = (
            self._environment,
            self._workspace,
            self._backend,
            agent.config,
        )
        desktop = desktop if tools == "edit" else None
        tree = self._desktop.prepare(desktop)
        tools = "none" if desktop and desktop.only else tools
        servers = self._servers(tools, desktop)
        server_variables = [name for server in servers.values() for name in server.env]
        keys = inherited(
            [*backend.variables(config), *config.env, *server_variables, *filter(None, [config.api_key_env])]
        )
        env = environment.variables(workspace, network=True, tree=tree, keys=keys)
        home = Path(env["HOME"])
        workspace.set_note(_COPIED_LOGINS, logins.copy_into(backend.logins(), home))
        granted = [
            path
            for name in config.writable
            if (path := environment.repo.root / Path(name).expanduser()).exists()
        ]
        request = LaunchRequest(
            config,
            tools,
            schema,
            home,
            environment.sandbox.is_on,
            [*granted, workspace.cache],
            environment.config.limits,
            servers,
        )
        launch = backend.launch(request)
        call_variables = {
            "ROLE": self._call.role,
            "TASK": self._call.task,
            "TURN": turn,
            "SCHEMA": schema and json.dumps(schema),
            "DESKTOP": desktop and self._desktop.program,
        }
        env |= launch.env | {f"SIGNOFF_{name}": str(value) for name, value in call_variables.items() if value}
        argv = [agent.program or backend.program(config), *launch.args]
        access = Access([*granted, tree, workspace.scratch, workspace.cache], network=True)
        needs = [*launch.needs, *(word for server in servers.values() for word in server.command)]
        needs += self._desktop.needs if desktop else []
        secrets = (
            f"{pattern_for(secret_values(keys) | logins.tokens_in(backend.logins()))}|{environment.secrets}"
        )
        process = with_services(
            Process(argv, env, access, needs),
            {} if tools == "none" else environment.config.services,
            workspace,
            sandbox=environment.sandbox.kind,
            required=False,  # The agent may be the one who has to repair them.
            withheld=keys.keys() - environment.granted,
        )
        limits = environment.config.limits
        spec = JobSpec(
            environment.sandboxed_argv(process, tree),
            str(tree),
            process.env,
            limits.attempt_seconds,
            secrets,
            environment.sandbox.ends_all_processes,
            detached=True,
            idle_seconds=limits.idle_seconds,
            start_seconds=_START_SECONDS if backend.streams_events and launch.speaks_first else None,
            final=launch.final,
        )
        spec = self._desktop.wrap(spec, desktop) if desktop else spec
        if servers and backend.streams_events:
            spec = replace(spec, secrets=f"{secrets}|{_IMAGE_DATA}")
        self.job.start(spec, stdin=launch.escape(re.sub(secrets, "[masked]", prompt)))

    def _servers(self, tools: Tools, desktop: Desktop | None) -> dict[str, McpServer]:
        """Return the call's MCP servers. An agent without tools gets none of the configured servers."""
        desktop_server = {SERVER: McpServer(command=(str(self._desktop.program),))} if desktop else {}
        return desktop_server | {
            name: server._with(command=with_checkout_paths(server.command, self._environment.repo.root))
            for name, server in self._environment.config.mcp.items()
            if self._call.role in server.roles and tools != "none"
        }

    def follow(self) -> str:
        """Read new output, stop the call if it repeats itself, and return what the agent is doing."""
        self._read(whole_lines=True)
        for step in self._transcript.steps[self._judged_steps :]:
            self._judged_steps += 1
            if self._repeats.judge(step) == "stuck":
                action = describe(step.tool or "", step.arguments)
                self.job.stop(f"it repeated the same tool call with the same result: {action}")
                break
        return self._transcript.activity

    def _read(self, *, whole_lines: bool) -> None:
        if not self.job.began:
            return
        with (self.job.folder / "stdout").open("rb") as file:
            file.seek(self._read_offset)
            data = file.read()
        data = data[: data.rfind(b"\n") + 1] if whole_lines else data
        self._read_offset += len(data)
        self._backend.read(data.decode(errors="replace"), self._transcript)

    def collect_reply(self) -> Reply:
        """Wait for the program to end, and return its reply with the files that it left in the clone."""
        ending, workspace = self.job.wait(), self._workspace
        self._read(whole_lines=False)
        logins.copy_back(self._backend.logins(), workspace.scratch / "home", workspace.note(_COPIED_LOGINS))
        fault = self._fault(ending)
        has_files = not self._call.workspace.startswith(EMPTY_FOLDER) and self.job.began
        if has_files and not (workspace.folder / "index").exists():
            fault, has_files = Fault(kind="lost", message="its clone was deleted"), False
        try:
            tree, desktop = self._desktop.collect_work(workspace.snapshot()) if has_files else (None, None)
        except GitError as error:
            if "invalid object" not in str(error):
                raise
            lost = Fault(kind="lost", message="git has pruned the commit that its clone was made from")
            fault, has_files, tree, desktop = lost, False, None, None
        if desktop and desktop.problem and not (fault and fault.kind == "loop"):
            fault = Fault(kind="failed", message=desktop.problem)
        return Reply(
            agent=self._call.agent,
            text=strip_controls(clip(self._transcript.text, MAX_REPLY)).strip(),
            fault=fault,
            usage=usage_with_cost(self._transcript, self._transcript.model or self._call.model),
            tree=tree,
            desktop=desktop,
            moved_refs=has_files and workspace.refs_moved(),
            left_out=tuple(workspace.left_out()) if has_files else (),
        )

    def _fault(self, ending: JobEnding | None) -> Fault | None:
        transcript, limits = self._transcript, self._environment.config.limits
        if ending is None:
            return Fault(kind="lost", message="the call was cut off")
        if ending.why == "stopped":
            loop = self.job.output("stop")
            return (
                Fault(kind="loop", message=loop)
                if loop
                else Fault(kind="lost", message="the call was stopped")
            )
        if ending.why == "unstartable":
            return Fault(kind="refused", message=f"it could not start: {ending.detail}")
        sandbox = self._environment.sandbox.kind
        if ending.exit and sandbox and (stderr := self.job.output("stderr")).startswith(sandbox.error_prefix):
            return Fault(kind="refused", message=f"it could not start: {one_line(stderr, 400)}")
        if transcript.fault and transcript.fault.kind == "failed":
            return transcript.fault._with(kind=self._backend.fault_for_exit(ending.exit))
        if transcript.fault:
            return transcript.fault
        if timeout_message := {
            "deadline": f"it ran past limits.attempt_seconds ({limits.attempt_seconds:g} s)",
            "idle": f"it was silent and idle for {limits.idle_seconds:g} s",
            "silent": f"it printed nothing in its first {_START_SECONDS} s",
        }.get(ending.why):
            answered = self._backend.streams_events and transcript.finished
            return None if answered else Fault(kind="timeout", message=timeout_message)
        if ending.why == "exit" and ending.exit:
            stderr = one_line(self.job.output("stderr")[-600:], 400)
            return Fault(
                kind=self._backend.fault_for_exit(ending.exit),
                message=f"it exited with code {ending.exit}. {stderr}".strip(),
            )
        if not transcript.finished or not transcript.text.strip():
            return Fault(kind="failed", message="it ended without a reply")
        return None


def usage_with_cost(transcript: Transcript, model: str | None) -> Usage:
    """Return the usage, priced from the model's list price if the agent reported no cost.

    An unknown cost is None, never zero.
    """
    usage = transcript.usage
    if usage.usd or not (usage.tokens_in or usage.tokens_out):
        return usage
    if model is None:
        return usage._with(usd=None)
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.tokens_in,
        cache_read_tokens=transcript.cached_tokens,
        output_tokens=usage.tokens_out,
    )
    try:
        return usage._with(usd=float(genai_prices.calc_price(tokens, model).total_price))
    except (LookupError, ValueError):
        return usage._with(usd=None)
