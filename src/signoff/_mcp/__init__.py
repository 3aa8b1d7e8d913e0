"""signoff over the Model Context Protocol (MCP). Each set of tools is a module, run by `server.serve`."""
