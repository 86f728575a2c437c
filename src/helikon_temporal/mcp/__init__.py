"""An MCP server's tools as an agent's tools."""

from helikon_temporal.errors import needs_extra

with needs_extra("mcp"):
    from helikon_temporal.mcp.connection import McpUnavailable
    from helikon_temporal.mcp.server import McpServer, McpToolOptions
    from helikon_temporal.mcp.tools import IDEMPOTENCY_KEY, McpTool

__all__ = ["IDEMPOTENCY_KEY", "McpServer", "McpTool", "McpToolOptions", "McpUnavailable"]
