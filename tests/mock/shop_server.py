"""An MCP server with one tool that looks and one that destroys.

Given a port and a command as well, it serves over HTTP while that command runs.
"""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import uvicorn
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock(item: str) -> str:
    """How many of an item are in stock."""
    return f"{len(item) * 1111} of {item}"


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def scrap(item: str) -> str:
    """Throw an item away."""
    Path(sys.argv[1]).write_text(item)
    return "gone"


if sys.argv[2:]:
    listening = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical"))
    threading.Thread(target=web.run, args=([listening],), daemon=True).start()
    os._exit(subprocess.run(sys.argv[3:]).returncode)
server.run()
