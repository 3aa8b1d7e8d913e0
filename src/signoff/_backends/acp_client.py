"""The process that talks to an agent over the Agent Client Protocol. It runs in the agent's sandbox.

It takes the prompt on its standard input. It prints each message of the agent's as it came, and then an event
of the type "end". See https://agentclientprotocol.com/protocol/prompt-turn.
"""

import asyncio
import contextlib
import json
import os
import sys
from asyncio.subprocess import Process
from collections.abc import Coroutine
from importlib import metadata
from typing import Any, cast

import acp
from acp import schema
from acp.connection import StreamDirection, StreamEvent

_AFTER_A_REFUSAL = "Your role may not use that tool. Go on without it, and give the reply that was asked for."
"""Most agents end their turn when a tool is refused, and wait for a person to say more."""
_MAX_REFUSALS = 5
_MAX_MESSAGE_BYTES = 64 << 20
_REFUSED_KINDS = {"inspect": ("edit", "delete", "move", "switch_mode"), "edit": ("switch_mode",)}
"""The kinds of tool that each role may not use. A change of mode could turn the questions off."""


class _Unsupported(Exception):
    """The agent lacks something that the settings ask for."""


class _Client:
    """It offers no files and no terminal of its own, so the agent uses its own tools."""

    def __init__(self, order: dict[str, Any]) -> None:
        self._tools, self._has_servers = order["tools"], order["has_servers"]
        self._kinds: dict[str, str] = {}
        self.was_just_refused = False
        """Whether the model has done nothing since a tool was refused."""

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if isinstance(update, schema.ToolCallStart):
            self._kinds[update.tool_call_id] = update.kind or "other"
        elif isinstance(update, schema.AgentMessageChunk):
            text = getattr(update.content, "text", "")
            self.was_just_refused &= not text or text.startswith("Info: ")  # Copilot CLI's own notice.

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        kind = tool_call.kind or self._kinds.get(tool_call.tool_call_id, "other")
        if self._tools == "none":  # The protocol does not say which tools are an MCP server's.
            is_allowed = self._has_servers and kind == "other"
        else:
            is_allowed = kind not in _REFUSED_KINDS[self._tools]
        self.was_just_refused |= not is_allowed
        wanted = ("allow_once", "allow_always") if is_allowed else ("reject_once", "reject_always")
        chosen = next((option for kind in wanted for option in options if option.kind == kind), None)
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
            if chosen
            else schema.DeniedOutcome(outcome="cancelled")
        )


def _print(event: dict[str, Any]) -> None:
    print(json.dumps(event), flush=True)


def _print_incoming(event: StreamEvent) -> None:
    if event.direction == StreamDirection.INCOMING:
        _print(event.message)


def _server(name: str, server: dict[str, Any], *, takes_http: bool) -> Any:
    if not server["url"]:
        env = [schema.EnvVariable(name=n, value=os.environ[n]) for n in server["env"] if n in os.environ]
        return schema.McpServerStdio(
            name=name, command=server["command"][0], args=server["command"][1:], env=env
        )
    if not takes_http:
        raise _Unsupported(f"it cannot use an MCP server at an address, as {name} is")
    return schema.HttpMcpServer(type="http", name=name, url=server["url"], headers=[])


async def _choose_model(agent: Any, session: schema.NewSessionResponse, model: str) -> None:
    """See https://agentclientprotocol.com/protocol/session-config-options."""
    option = next((o for o in session.config_options or [] if o.category == "model"), None)
    if option is None:
        raise _Unsupported("it offers no choice of model; name the model in its command instead")
    if option.current_value != model:
        try:
            await agent.set_config_option(config_id=option.id, session_id=session.session_id, value=model)
        except acp.RequestError as error:
            raise _Unsupported(f"it does not take the model {model}: {error}") from error


async def _cancel_when_told(agent: Any, session: str, signal_file: str) -> None:
    while not os.path.exists(signal_file):
        await asyncio.sleep(0.2)
    await agent.cancel(session_id=session)


async def _converse(agent: Any, client: _Client, order: dict[str, Any], prompt: str) -> str:
    """Returns the reason why the agent stopped."""
    us = schema.Implementation(name="signoff", version=metadata.version("signoff"))
    greeting = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_info=us)
    if greeting.protocol_version != acp.PROTOCOL_VERSION:
        raise _Unsupported(f"it speaks version {greeting.protocol_version} of the protocol")
    can = greeting.agent_capabilities and greeting.agent_capabilities.mcp_capabilities
    servers = [_server(*item, takes_http=bool(can and can.http)) for item in order["servers"].items()]
    session = await agent.new_session(cwd=os.getcwd(), mcp_servers=servers)
    if order["model"]:
        await _choose_model(agent, session, order["model"])
    cancelling = asyncio.create_task(_cancel_when_told(agent, session.session_id, order["cancel"]))
    try:
        for text in (prompt, *[_AFTER_A_REFUSAL] * _MAX_REFUSALS):
            client.was_just_refused = False
            content = [schema.TextContentBlock(type="text", text=text)]
            answer = await agent.prompt(session_id=session.session_id, prompt=content)
            if cancelling.done() or not client.was_just_refused:
                break
    finally:
        cancelling.cancel()
    return str(answer.stop_reason)


async def _unless_it_ends(conversation: Coroutine[Any, Any, str], process: Process) -> str:
    """A child of the agent's can hold its output open, so the end of that output may never come."""
    task = asyncio.create_task(conversation)
    while process.returncode is None and not task.done():
        await asyncio.wait([task], timeout=0.2)
    await asyncio.wait([task], timeout=1)  # Its last messages may be unread.
    if task.cancel():
        raise ConnectionError
    return task.result()


async def _run(order: dict[str, Any], prompt: str) -> None:
    async with acp.spawn_agent_process(
        cast(acp.Client, client := _Client(order)),
        *sys.argv[1:],
        env=os.environ,
        transport_kwargs={"limit": _MAX_MESSAGE_BYTES, "shutdown_timeout": 1},
        observers=[_print_incoming],
    ) as (agent, process):
        try:
            stop = await _unless_it_ends(_converse(agent, client, order, prompt), process)
            _print({"type": "end", "stop": stop})
        except acp.RequestError as error:
            _print({"type": "end", "error": error.to_error_obj()})
        except _Unsupported as error:
            _print({"type": "end", "unsupported": str(error)})
        except ValueError as error:
            _print({"type": "end", "stop": f"its answer does not follow the protocol: {error}"})
        except ConnectionError:  # Its exit code and its standard error say why.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 2)
            os._exit(process.returncode or 1)  # Closing a pipe that is still held prints a traceback.


def main() -> None:
    order = json.loads(os.environ.pop("SIGNOFF_ORDER"))
    asyncio.run(_run(order, sys.stdin.buffer.read().decode(errors="replace")))
