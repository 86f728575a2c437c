"""A supervised worker's end of the line to its supervisor."""

import asyncio
import os
import pickle
import signal
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from temporalio import activity, workflow
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    ExecuteWorkflowInput,
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from helikon_temporal.logs import logger
from helikon_temporal.supervisor.ledger import Began, Ended, Released, Took
from helikon_temporal.supervisor.messages import HEADER, Note, Order, Ready, Rescue, Rescued, framed
from helikon_temporal.supervisor.rescue import rescue
from helikon_temporal.worker import TemporalAgentWorker

_SECONDS_AFTER_GRACE = 15.0


class Lifeline:
    """Make it before the application is loaded. It uses threads of its own, which user code cannot block."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._unsent, self._sending = bytearray(), threading.RLock()
        self._turn: Future[None] = Future()
        self._turn.set_running_or_notify_cancel()
        self._worker: TemporalAgentWorker | None = None
        threading.Thread(target=self._obey, name="helikon-lifeline", daemon=True).start()

    async def report_for_duty(self, worker: TemporalAgentWorker) -> None:
        """Returns when the worker is to serve, which for a spare is when another has died."""
        # What Temporal shows under this name is given up for lost when we die, so nobody may share it.
        worker.identity = f"{worker.identity}/{uuid.uuid4().hex[:12]}"
        worker.add_interceptor(_Bookkeeping(self._send))
        self._worker = worker
        self._send(Ready(worker.identity, self._seconds_to_stop()))
        await asyncio.wrap_future(self._turn)

    def _seconds_to_stop(self) -> float:
        return (self._worker.shutdown_grace.total_seconds() if self._worker else 0) + _SECONDS_AFTER_GRACE

    def _send(self, note: Note) -> None:
        """Once this returns the kernel has the note, unless the supervisor has stopped reading."""
        with self._sending:
            self._unsent += framed(note)
            try:
                del self._unsent[: self._socket.send(bytes(self._unsent), socket.MSG_DONTWAIT)]
            except BlockingIOError:
                pass  # Waiting for a frozen supervisor would silence our heartbeats.
            except OSError:
                self._unsent.clear()

    def _obey(self) -> None:
        for order in self._orders():
            if isinstance(order, Rescue):
                threading.Thread(
                    target=self._rescue, args=[order], name="helikon-rescue", daemon=True
                ).start()
            else:
                self._turn.set_result(None)
        logger.warning("The supervisor is gone. Stopping")
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(self._seconds_to_stop())
        os.kill(os.getpid(), signal.SIGKILL)

    def _orders(self) -> Iterator[Order]:
        with (
            self._socket.makefile("rb") as stream,
            suppress(ConnectionError, EOFError, pickle.UnpicklingError),
        ):
            while len(header := stream.read(HEADER.size)) == HEADER.size:
                yield pickle.loads(stream.read(*HEADER.unpack(header)))

    def _rescue(self, order: Rescue) -> None:
        assert self._worker is not None
        asyncio.run(rescue(self._worker.client, self._worker.task_queue, order))
        self._send(Rescued(order.identity))


class _Bookkeeping(Interceptor):
    def __init__(self, send: Callable[[Note], None]) -> None:
        self._send = send

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Attempts(next, self._send)

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        send = self._send

        class Runs(WorkflowInboundInterceptor):
            async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
                info = workflow.info()
                send(Took(info.run_id, info.workflow_id))
                try:
                    return await self.next.execute_workflow(input)
                finally:
                    send(Released(info.run_id))

        return Runs


class _Attempts(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, send: Callable[[Note], None]) -> None:
        super().__init__(next)
        self._send = send

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info = activity.info()
        if info.is_local:  # It is part of a workflow task, and is lost with that.
            return await self.next.execute_activity(input)
        self._send(Began(replace(info, heartbeat_details=())))
        try:
            return await self.next.execute_activity(input)
        finally:
            self._send(Ended(info.task_token))
