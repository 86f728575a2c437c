"""Temporal's worker on a thread and event loop of its own, which user code never blocks."""

import asyncio
import sys
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar

from temporalio.client import Client
from temporalio.service import ServiceClient
from temporalio.worker import (
    FixedSizeSlotSupplier,
    Interceptor,
    UnsandboxedWorkflowRunner,
    Worker,
    WorkerDeploymentConfig,
    WorkerTuner,
)

from helikon_temporal.durable.activities.dispatch import Activities
from helikon_temporal.durable.activities.work import Services
from helikon_temporal.durable.liveness import watchdog
from helikon_temporal.durable.liveness.attempt import Liveness
from helikon_temporal.durable.workflow.run import WORKFLOWS, ShareCache

if sys.platform == "win32":
    from asyncio import run as run_loop
else:
    # A step wakes this loop from other threads many times, which costs uvloop much less.
    from uvloop import run as run_loop

# How long a dead worker's runs wait for it before another worker may take their workflow tasks.
_STICKY_TIMEOUT = timedelta(seconds=2)
# We time heartbeats ourselves; the SDK's default would hold each back for most of the timeout.
_HEARTBEAT_THROTTLE = timedelta(milliseconds=50)
_AFTER_GRACE = timedelta(seconds=5)
_OTHER_SLOTS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class HostOptions:
    task_queue: str
    interceptors: Sequence[Interceptor]
    identity: str | None
    max_concurrent_steps: int
    shutdown_grace: timedelta
    deployment_config: WorkerDeploymentConfig | None


class Host:
    """Make it on the application's loop. It serves from then on."""

    _connections_in_use: ClassVar[dict[tuple[ServiceClient, str, str], "Host"]] = {}

    def __init__(self, services: Services, options: HostOptions) -> None:
        self._services, self._options = services, options
        self._app_loop, self._app_thread = asyncio.get_running_loop(), threading.get_ident()
        self._stop: Future[None] = Future()
        self._finished: Future[None] = Future()
        self._finished.set_running_or_notify_cancel()
        self.finished = asyncio.wrap_future(self._finished)
        threading.Thread(target=self._main, name=f"helikon-{options.task_queue}", daemon=True).start()

    def stop(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)

    def _main(self) -> None:
        try:
            run_loop(self._connect_and_serve())
        except BaseException as error:
            self._finished.set_exception(error)
        else:
            self._finished.set_result(None)

    async def _connect_and_serve(self) -> None:
        client = self._services.client
        use = (client.service_client, client.namespace, self._options.task_queue)
        if self._connections_in_use.setdefault(use, self) is not self:
            # The SDK allows one worker for a task queue on each connection.
            config = client.config()
            config["service_client"] = await ServiceClient.connect(client.service_client.config)
            return await self._serve(Client(**config))
        try:
            await self._serve(client)
        finally:
            del self._connections_in_use[use]

    async def _serve(self, client: Client) -> None:
        liveness = Liveness(self._services.client)
        slots = watchdog.StepSlots(self._options.max_concurrent_steps)
        worker = self._worker(client, liveness, slots)
        serving = asyncio.create_task(worker.run())
        watching = asyncio.create_task(
            watchdog.watch(self._app_loop, self._app_thread, slots, self._services.redactor)
        )
        await asyncio.wait([serving, asyncio.wrap_future(self._stop)], return_when=asyncio.FIRST_COMPLETED)
        if not serving.done():
            await self._drain(worker, serving, liveness)
        watching.cancel()
        with suppress(asyncio.CancelledError):
            await serving

    async def _drain(self, worker: Worker, serving: asyncio.Task[None], liveness: Liveness) -> None:
        loop, grace = asyncio.get_running_loop(), self._options.shutdown_grace.total_seconds()
        end_of_grace = loop.time() + grace
        loop.call_later(grace, liveness.abandon_all)
        stopping = asyncio.create_task(worker.shutdown())
        await asyncio.wait([serving])
        stopping.cancel()
        await liveness.courier.drain(end_of_grace - loop.time())

    def _worker(self, client: Client, liveness: Liveness, slots: watchdog.StepSlots) -> Worker:
        services, options = self._services, self._options
        return Worker(
            client,
            task_queue=options.task_queue,
            workflows=WORKFLOWS,
            activities=Activities(services, self._app_loop).definitions(),
            workflow_runner=UnsandboxedWorkflowRunner(),
            interceptors=[liveness, ShareCache(services.cache), *options.interceptors],
            identity=options.identity,
            # Without one, the SDK hashes every loaded module, which takes half a second.
            build_id=None if options.deployment_config else f"helikon-{uuid.uuid4().hex[:12]}",
            deployment_config=options.deployment_config,
            tuner=WorkerTuner.create_composite(
                workflow_supplier=FixedSizeSlotSupplier(_OTHER_SLOTS),
                activity_supplier=slots,
                local_activity_supplier=FixedSizeSlotSupplier(_OTHER_SLOTS),
                nexus_supplier=FixedSizeSlotSupplier(1),
            ),
            sticky_queue_schedule_to_start_timeout=_STICKY_TIMEOUT,
            max_heartbeat_throttle_interval=_HEARTBEAT_THROTTLE,
            default_heartbeat_throttle_interval=_HEARTBEAT_THROTTLE,
            # We end attempts ourselves when the grace is up, in a way that does not read as a cancellation.
            graceful_shutdown_timeout=options.shutdown_grace + _AFTER_GRACE,
        )
