"""An MCP server that logs what reaches it: `shop_server.py LOG [--port PORT] [--legacy]`."""

import argparse
import asyncio
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from mcp import MCPError, types
from mcp.server.mcpserver import Context, Image, MCPServer

parser = argparse.ArgumentParser()
parser.add_argument("log", type=Path)
parser.add_argument("--port", type=int)
parser.add_argument("--legacy", action="store_true", help="know only the protocol with sessions")
options, _ = parser.parse_known_args()


def note(event, **details):
    with options.log.open("a") as log:
        log.write(json.dumps({"event": event, **details}) + "\n")


async def observe(ctx, call_next):
    note(ctx.method, **({"params": dict(ctx.params)} if ctx.method == "tools/call" else {}))
    if options.legacy and ctx.method == "server/discover":
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    return await call_next(ctx)


server = MCPServer("shop", log_level="CRITICAL", middleware=[observe])


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def sold_out() -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text="Nothing left")], is_error=True)


@server.tool()
def photo():
    blob = types.BlobResourceContents(
        uri="shop://files/label.pdf", mime_type="application/pdf", blob="JVBERg=="
    )
    return ["The shelf", Image(data=b"\x89PNG", format="png"), types.EmbeddedResource(resource=blob)]


@server.tool()
def stock() -> types.CallToolResult:
    return types.CallToolResult(content=[], structured_content={"bolts": 3})


@server.tool()
def report(texts: list[str], data: Any) -> types.CallToolResult:
    content = [types.TextContent(text=text) for text in texts]
    return types.CallToolResult(content=content, structured_content=data)


@server.tool()
def echo(value: list[Any] | dict[str, Any] | float | bool) -> list[Any] | dict[str, Any] | float | bool:
    return value


@server.tool(name="files.read")
def read(path: str) -> str:
    return f"contents of {path}"


@server.tool()
def shell(command: str) -> str:
    return f"would run {command}"


@server.tool(structured_output=False)
def repeat(text: str, times: int = 1) -> str:
    return text * times


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, ctx: Context) -> str:
    return ctx.request_context.request.headers.get(name, "unset")


@server.tool()
async def wait_for(path: str) -> str:
    try:
        while not Path(path).exists():
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        note("cancelled")
        raise
    return "released"


@server.tool()
async def block_until(path: str) -> str:
    """Holds up the event loop, so that the server answers nothing else."""
    note("blocked")
    while not Path(path).exists():
        time.sleep(0.01)
    return "released"


@server.tool()
def crash() -> str:
    os._exit(1)


note("start", pid=os.getpid())
if options.port:
    server.run("streamable-http", host="127.0.0.1", port=options.port)
else:
    if options.legacy:  # The SDK would commit itself to the new protocol on seeing the probe.
        probe = json.loads(sys.stdin.buffer.raw.readline())
        note(probe["method"])
        error = {"code": types.METHOD_NOT_FOUND, "message": "Method not found"}
        print(json.dumps({"jsonrpc": "2.0", "id": probe["id"], "error": error}), flush=True)
    server.run()
