"""A real MCP server. As a program, it speaks stdio."""

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations


def make(calls):
    server = MCPServer("harbour", log_level="ERROR")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def tide(port: str) -> str:
        """The tide at a port."""
        calls.append(port)
        if port == "Atlantis":
            raise ToolError("no such port")
        return f"High water at {port}: 14:05"

    @server.tool()
    def whoami(context: Context) -> str:
        return context.headers["authorization"]

    return server


if __name__ == "__main__":
    make([]).run()
