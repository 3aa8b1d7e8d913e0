"""Connects to MCP servers and wraps their tools for the built-in agent."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeGuard

from anyio.from_thread import BlockingPortal
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client

from signoff._core.config import McpServer
from signoff._core.errors import Halt
from signoff._core.text import clip, digest, one_line
from signoff._react.tool import IMAGE_TYPES, MAX_IMAGE, MAX_RESULT, Outcome, Tool

_TIMEOUT_SECONDS = 300


@contextmanager
def connected(server: McpServer, portal: BlockingPortal) -> Iterator[list[Tool]]:
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        try:
            client = Client(
                server.url or stdio_client(_program(server), log), read_timeout_seconds=_TIMEOUT_SECONDS
            )
            connection = portal.wrap_async_context_manager(client)
            connection.__enter__()
            # Do not pass the run's exception in: it would come back in an exception group.
            stack.callback(connection.__exit__, None, None, None)
            offered = portal.call(_list_tools, client)
        except Exception as error:  # The SDK raises groups of whatever its transports raise.
            log.seek(0)
            cause = one_line(f"{_innermost(error)} {log.read()[-400:]}", 600)
            name = server.url or " ".join(server.command)
            raise Halt("error", f"the MCP server `{name}` does not answer: {cause}") from error
        yield [
            _tool(client, tool)
            for tool in offered
            if not server.read_only or (tool.annotations and tool.annotations.read_only_hint)
        ]


def _program(server: McpServer) -> StdioServerParameters:
    env = {name: os.environ[name] for name in server.env if name in os.environ}
    return StdioServerParameters(command=server.command[0], args=list(server.command[1:]), env=env)


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _list_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _tool(client: Client, offered: types.Tool) -> Tool:
    async def call(**arguments: Any) -> Outcome:
        result = await client.call_tool(offered.name, arguments)
        text = "\n".join(map(_text, result.content)) or str(result.structured_content or "")
        images = tuple(
            (block.mime_type, block.data) for block in result.content if _is_supported_image(block)
        )
        text = clip(text.strip(), MAX_RESULT) or "The server answered with nothing."
        return Outcome(text, result.is_error, images=images)

    name = re.sub(r"[^A-Za-z0-9_-]", "_", offered.name)[:64]
    tool = Tool._with_schema(call, name, offered.description or name, offered.input_schema)
    hints = offered.annotations
    tool.irreversible = bool(hints and hints.destructive_hint and not hints.read_only_hint)
    return tool


def _is_supported_image(block: types.ContentBlock) -> TypeGuard[types.ImageContent]:
    return (
        isinstance(block, types.ImageContent)
        and block.mime_type in IMAGE_TYPES
        and len(block.data) * 3 // 4 <= MAX_IMAGE
    )


def _text(block: types.ContentBlock) -> str:
    if _is_supported_image(block):
        return f"[image {digest(block.data)[:8]}]"
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    if isinstance(block, types.ResourceLink):
        return str(block.uri)
    return block.text if isinstance(block, types.TextContent) else f"[{block.type}, which cannot be shown]"
