"""The desktop tools as an MCP server on stdio. In an agent's sandbox it only forwards each call."""

import inspect
import json
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

import anyio
from mcp import types
from mcp.server.mcpserver import MCPServer

from signoff._desktop.tool_schemas import INSTRUCTIONS, SERVER, TOOLS, Input, ToolResult

Use = Callable[[str, dict[str, Any]], ToolResult]


class _Server(MCPServer):
    def __init__(self, use: Use) -> None:
        super().__init__(f"signoff-{SERVER}", instructions=INSTRUCTIONS, log_level="WARNING")
        self._use, self._one_at_a_time = use, anyio.Lock()

    async def list_tools(self) -> list[types.Tool]:
        return [
            types.Tool(
                name=name,
                description=inspect.getdoc(tool),
                input_schema={
                    k: v for k, v in tool.model_json_schema().items() if k not in ("title", "description")
                },
                annotations=types.ToolAnnotations(read_only_hint=not issubclass(tool, Input)),
            )
            for name, tool in TOOLS.items()
        ]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Any = None
    ) -> types.CallToolResult:
        async with self._one_at_a_time:
            answer = await anyio.to_thread.run_sync(self._use, name, arguments, abandon_on_cancel=False)
        content: list[types.ContentBlock] = [types.TextContent(type="text", text=answer.text)]
        if answer.png:
            content.append(types.ImageContent(type="image", data=answer.png, mime_type="image/png"))
        return types.CallToolResult(content=content, is_error=answer.failed)


def serve(use: Use) -> None:
    _Server(use).run()


def main() -> None:
    # A socket's path is limited to about 100 bytes, so connect by a relative name.
    folder, name = os.path.split(sys.argv[1])
    os.chdir(folder)

    def use(tool: str, arguments: dict[str, Any]) -> ToolResult:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(name)
                connection.sendall(json.dumps([tool, arguments]).encode() + b"\n")
                return ToolResult(*json.loads(connection.makefile("rb").readline()))
        except (OSError, ValueError):
            return ToolResult("The desktop has ended.", failed=True)

    serve(use)
