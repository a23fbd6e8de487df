"""Tools that the server runs: the code interpreter, and those of MCP servers."""
