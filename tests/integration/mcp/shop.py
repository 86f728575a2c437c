"""Runs `shop_server.py` as a real process, and reads its log."""

import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from helikon_temporal.agents.context import RunContext
from helikon_temporal.mcp import McpServer


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def use(server, tool, /, **arguments):
    tools = {tool.name: tool for tool in await server.list_tools()}
    return await tools[tool].bind(RunContext(user_ctx=None, idempotency_key="key-1"), arguments)()


class Shop:
    def __init__(self, log, *, http, legacy):
        self._log = log
        self._log.touch()
        self._args = [str(Path(__file__).with_name("shop_server.py")), str(log), *["--legacy"] * legacy]
        self._process = None
        self._toolsets = []
        self.port = None
        if http:
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.port = free.getsockname()[1]

    def toolset(self, *args, **options):
        if self.port:
            self._toolsets.append(McpServer.http(f"http://127.0.0.1:{self.port}/mcp", **options))
        else:
            self._toolsets.append(McpServer.stdio(sys.executable, [*self._args, *args], **options))
        return self._toolsets[-1]

    def events(self, name):
        entries = map(json.loads, self._log.read_text().split("\n")[:-1])
        return [entry for entry in entries if entry["event"] == name]

    def calls(self):
        return [entry["params"]["name"] for entry in self.events("tools/call")]

    @property
    def pid(self):
        return self.events("start")[-1]["pid"]

    async def start(self):
        """Over stdio, that is the toolset's job."""
        if self.port:
            self._process = subprocess.Popen([sys.executable, *self._args, "--port", str(self.port)])
            await until(self._is_listening)

    def kill(self):
        if self.port:
            self._process.kill()
            self._process.wait()
        else:
            psutil.Process(self.pid).kill()

    async def close(self):
        for toolset in self._toolsets:
            await toolset.aclose()
        if self._process:
            self.kill()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
