"""A worker's process. It serves a module's `worker`, and answers `Worker.ask` until its input closes."""

import asyncio
import importlib
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeAlias

from temporalio.client import Client, Interceptor, OutboundInterceptor, StartWorkflowInput, WorkflowHandle

Connect: TypeAlias = Callable[..., Awaitable[Client]]
"""`Client.connect`, with the address filled in."""


class _EagerStart(Interceptor):
    class Outbound(OutboundInterceptor):
        async def start_workflow(self, input: StartWorkflowInput) -> WorkflowHandle[Any, Any]:
            input.request_eager_start = True
            return await super().start_workflow(input)

    def intercept_client(self, next: OutboundInterceptor) -> OutboundInterceptor:
        return self.Outbound(next)


async def serve(module: str, address: str, queue: str, eager_start: bool = False, **options: Any) -> None:
    # Temporal's SDK logs to standard output, where it would pass for a reply.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    served = importlib.import_module(module)
    connect = partial(Client.connect, address, interceptors=[_EagerStart()] if eager_start else [])
    worker = await served.worker(connect, queue, **options)
    async with worker:
        print(json.dumps("ready"), file=replies, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            match json.loads(line):
                case ["cpu"]:
                    reply = time.process_time()
                case ["run", run_id, prompt]:
                    reply = await served.run(worker.client, queue, run_id, prompt)
                case [function]:
                    reply = getattr(served, function)()
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    asyncio.run(serve(**json.loads(sys.argv[1])))
