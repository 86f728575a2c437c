"""Workers in processes of their own, and what they consume."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from temporalio.client import Client

from benchmarks.rig import ROOT

ENVIRONMENT = os.environ | {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}
_LONGEST_REPLY = 2**26
_SAMPLE_MEMORY_EVERY_SECONDS = 0.2


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process, self._usage = process, psutil.Process(process.pid)
        self._peak_bytes = 0
        self.pid = process.pid

    async def ask(self, *question: str) -> Any:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(question).encode() + b"\n")
        return await self.reply()

    async def reply(self) -> Any:
        assert self._process.stdout
        if not (line := await self._process.stdout.readline()):
            raise RuntimeError(f"The worker exited with status {await self._process.wait()}")
        return json.loads(line)

    async def cpu_seconds(self) -> float:
        return await self.ask("cpu")

    def peak_megabytes(self) -> float:
        """The most resident memory that has been seen so far."""
        self._peak_bytes = max(self._peak_bytes, self._usage.memory_info().rss)
        return self._peak_bytes / 1e6

    async def watch_memory(self) -> None:
        while True:
            self.peak_megabytes()
            await asyncio.sleep(_SAMPLE_MEMORY_EVERY_SECONDS)


@asynccontextmanager
async def worker_process(
    module: str, client: Client, queue: str, *, python: str | Path = sys.executable, **options: Any
) -> AsyncIterator[Worker]:
    """Serves `module.worker(connect, queue, **options)`. Leaving the block kills it with SIGKILL."""
    address = client.service_client.config.target_host
    process = await asyncio.create_subprocess_exec(
        python,
        "-m",
        "benchmarks.rig.host",
        json.dumps({"module": module, "address": address, "queue": queue, **options}),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        cwd=ROOT,
        env=ENVIRONMENT,
        limit=_LONGEST_REPLY,
    )
    worker = Worker(process)
    watching = asyncio.create_task(worker.watch_memory())
    try:
        await worker.reply()
        yield worker
    finally:
        watching.cancel()
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
