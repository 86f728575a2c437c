"""What every stack can do. All methods block, and belong to no event loop."""

import asyncio
import random
import socket
import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Protocol

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError

from helikon_chaos.errors import StackUnavailable
from helikon_chaos.stack.toxiproxy import Toxiproxy
from helikon_temporal.dev_server import server_flags

LOOPBACK = "127.0.0.1"
SERVER_ENVIRONMENT = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}

# Below the kernel's ephemeral range, so that no outgoing connection takes a port while its server is down.
_PORTS = range(15_000, 32_000)


class Server(Protocol):
    """A server that the harness started, and so may harm."""

    def kill(self) -> None: ...
    def start(self) -> None: ...
    def pause(self) -> None: ...
    def unpause(self) -> None: ...
    def last_words(self) -> str | None:
        """The end of its log if it has exited, and None while it runs."""


class Stack(ABC):
    """A Temporal server, and on demand a Toxiproxy in front of it."""

    description: str
    address: str
    namespace = "default"
    ui_url: str | None = None
    server: Server | None = None
    """None for a server that someone else runs."""

    @cached_property
    def toxiproxy(self) -> Toxiproxy:
        """Raises `Unsupported` when there is none to start."""
        return self._start_toxiproxy()

    @abstractmethod
    def _start_toxiproxy(self) -> Toxiproxy: ...

    @abstractmethod
    def close(self) -> None:
        """Let go of the stack. The janitor removes whatever is left."""

    def wait_until_serving(self, seconds: float = 90) -> None:
        # Unlike a health check, this needs the namespace and the matching service.
        self._wait_for(self.namespace, "helikon-chaos", pollers=0, seconds=seconds)

    def wait_until_fully_started(self, seconds: float = 90) -> None:
        """The server serves before its own workers are up, and exits if a pause makes those late."""
        self._wait_for("temporal-system", "default-worker-tq", pollers=1, seconds=seconds)

    def _wait_for(self, namespace: str, task_queue: str, *, pollers: int, seconds: float) -> None:
        waiting = self._described(namespace, task_queue, pollers, time.monotonic() + seconds)
        with ThreadPoolExecutor(1) as thread:  # the caller's thread may be running a loop
            thread.submit(asyncio.run, waiting).result()

    async def _described(self, namespace: str, task_queue: str, pollers: int, deadline: float) -> None:
        request = DescribeTaskQueueRequest(
            namespace=namespace,
            task_queue=TaskQueue(name=task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        while True:
            try:
                client = await Client.connect(self.address, namespace=self.namespace)
                found = await client.workflow_service.describe_task_queue(
                    request, timeout=timedelta(seconds=5)
                )
                if len(found.pollers) >= pollers:
                    return
                trouble = f"nobody polls {task_queue}"
            except (RuntimeError, RPCError) as error:
                trouble = str(error)
            if self.server and (log := self.server.last_words()) is not None:
                raise StackUnavailable(f"The Temporal server exited:\n{log}")
            if time.monotonic() > deadline:
                raise StackUnavailable(f"No Temporal server answers at {self.address}: {trouble}")
            await asyncio.sleep(0.05)


def server_arguments(*, ip: str, port: int, database: str, ui_port: int | None) -> list[str]:
    return [
        *("server", "start-dev", "--ip", ip, "--port", str(port), "--db-filename", database),
        *(("--ui-port", str(ui_port)) if ui_port else ("--headless",)),
        # The database has to survive a killed process, not a power cut.
        *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"),
        *server_flags(),
    ]


def free_ports(count: int) -> list[int]:
    ports: set[int] = set()
    while len(ports) < count:
        port = random.SystemRandom().choice(_PORTS)  # tests may have seeded `random` alike in every process
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            ports.add(port)
    return list(ports)
