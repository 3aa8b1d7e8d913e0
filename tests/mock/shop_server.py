"""An MCP server with one tool that looks and one that destroys."""

import sys
from pathlib import Path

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


server.run()
