"""The entry point for the side that runs agents."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any, ClassVar, Self

from temporalio.client import Client
from temporalio.worker import Interceptor, WorkerDeploymentConfig

from helikon_temporal import limits, payloads
from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.config import require_count, require_duration
from helikon_temporal.agents.tools import RetryPolicy
from helikon_temporal.durable import wire
from helikon_temporal.durable.activities.work import Services
from helikon_temporal.durable.cache import ConversationCache
from helikon_temporal.durable.host import Host, HostOptions
from helikon_temporal.durable.names import DEFAULT_TASK_QUEUE
from helikon_temporal.errors import RegistrationError
from helikon_temporal.payloads.state import Policy, Settings
from helikon_temporal.posture import Gate, Redactor, WorkerPosture
from helikon_temporal.registry import Registry, with_overrides

_SHORTEST_HEARTBEAT_INTERVAL = timedelta(seconds=1)
_SMALLEST_RESULT_LIMIT = 2_000


class TemporalAgentWorker:
    """Serves agents on a task queue: `await worker.run()`, or `async with worker:`.

    Args:
        agents: These, and all that they can call or hand off to.
        ctx_factory: Makes `ctx.user_ctx` of a run's seed, or of `None`, for every step. Raising rejects it.
        durable_approvals: Whether an "ask" of the posture waits for `handle.approve`.
        heartbeat_interval: A dead worker's steps move on after twice this. `None` leaves it to the timeouts.
        model_retry_policy: How model calls that were lost are repeated. Errors never are.
        tool_retry_policy: The same for tools that do not have their own.
        model_timeout: For one model call; 10 minutes by default.
        tool_timeout: For one tool call, or one hook; 5 minutes by default.
        shutdown_grace: How long running steps may go on once the worker is told to stop.
        max_result_bytes: Lowers the limit on a tool's result or a model's reply.
        cache_bytes: The room for conversations, which are otherwise read from history.
        deployment_config: Turns on Temporal's Worker Versioning.

    Raises:
        RegistrationError: An agent or a setting is bad.
    """

    _running: ClassVar[set["TemporalAgentWorker"]] = set()

    def __init__(
        self,
        client: Client,
        *,
        agents: Sequence[LlmAgent],
        task_queue: str = DEFAULT_TASK_QUEUE,
        ctx_factory: Callable[[Any], Any] | None = None,
        posture: WorkerPosture | None = None,
        durable_approvals: bool = False,
        heartbeat_interval: timedelta | None = timedelta(seconds=5),
        model_retry_policy: RetryPolicy | None = None,
        tool_retry_policy: RetryPolicy | None = None,
        model_timeout: timedelta | None = None,
        tool_timeout: timedelta | None = None,
        shutdown_grace: timedelta = timedelta(seconds=25),
        max_concurrent_steps: int = 200,
        max_result_bytes: int | None = None,
        cache_bytes: int = 96_000_000,
        interceptors: Sequence[Interceptor] = (),
        identity: str | None = None,
        deployment_config: WorkerDeploymentConfig | None = None,
    ) -> None:
        try:
            _check_basics(client, task_queue, ctx_factory, posture, shutdown_grace)
            _check_versioning(deployment_config)
            require_count("max_concurrent_steps", max_concurrent_steps)
            require_count("cache_bytes", cache_bytes)
            model_policy = Policy(timeout=timedelta(minutes=10))
            settings = Settings(
                model=with_overrides(model_policy, "model_", model_timeout, model_retry_policy),
                tool=with_overrides(Policy(), "tool_", tool_timeout, tool_retry_policy),
                heartbeat_interval=_floored(heartbeat_interval),
                offloads=wire.offloads(client.data_converter),
            )
            result_limit = _result_limit(max_result_bytes, settings)
        except ValueError as error:
            raise RegistrationError(str(error)) from None
        posture = posture or WorkerPosture()
        self._services = Services(
            client=client,
            registry=Registry(agents),
            settings=settings,
            ctx_factory=ctx_factory,
            gate=Gate(posture, durable_approvals=durable_approvals),
            redactor=Redactor(posture),
            cache=ConversationCache(cache_bytes),
            max_result_bytes=result_limit,
        )
        self._options = HostOptions(
            task_queue=task_queue,
            interceptors=tuple(interceptors),
            identity=identity,
            max_concurrent_steps=max_concurrent_steps,
            shutdown_grace=shutdown_grace,
            deployment_config=deployment_config,
        )
        self._host: Host | None = None
        self._body: asyncio.Task[Any] | None = None
        payloads.warm_up()

    @property
    def task_queue(self) -> str:
        return self._options.task_queue

    @property
    def client(self) -> Client:
        return self._services.client

    @property
    def identity(self) -> str:
        """The name under which Temporal shows this worker."""
        return self._options.identity or self.client.identity

    @identity.setter
    def identity(self, identity: str) -> None:
        self._options = replace(self._options, identity=identity)

    @property
    def shutdown_grace(self) -> timedelta:
        return self._options.shutdown_grace

    def stop(self) -> None:
        """Begin `shutdown()` and do not wait for it. Safe in a signal handler."""
        if self._host:
            self._host.stop()

    def add_interceptor(self, interceptor: Interceptor) -> None:
        """Put an interceptor outside those that the worker was given, before the worker runs."""
        self._options = replace(self._options, interceptors=(interceptor, *self._options.interceptors))

    async def run(self) -> None:
        """Serve until SIGTERM, `shutdown()` or cancellation, and then let running steps finish."""
        host = self._start()
        with self._stopping_on_sigterm():
            try:
                await asyncio.wait([host.finished])
            finally:
                await self._finish(host)

    async def shutdown(self) -> None:
        """Take no new work, and return once running steps have finished or the grace is up."""
        if self._host:
            self._host.stop()
            await asyncio.wait([self._host.finished])

    async def __aenter__(self) -> Self:
        self._body = asyncio.current_task()
        self._start().finished.add_done_callback(self._interrupt_body)
        return self

    async def __aexit__(self, *exception: object) -> None:
        assert self._host is not None
        self._host.finished.remove_done_callback(self._interrupt_body)
        await self._finish(self._host)

    def _interrupt_body(self, finished: asyncio.Future[None]) -> None:
        """The block would otherwise wait for ever for runs that nobody serves."""
        if finished.exception() and self._body:
            self._body.cancel()

    def _start(self) -> Host:
        if self._host:
            raise RuntimeError("This worker is already running")
        self._host = Host(self._services, self._options)
        return self._host

    async def _finish(self, host: Host) -> None:
        host.stop()
        try:
            await asyncio.shield(host.finished)
        finally:
            self._host = None
            for toolset in self._services.registry.toolsets:
                await toolset.aclose()

    @contextmanager
    def _stopping_on_sigterm(self) -> Iterator[None]:
        """Unless the application handles the signal itself, as web servers do."""
        running = self._running
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not on_main_thread or signal.getsignal(signal.SIGTERM) not in (signal.SIG_DFL, _stop_all):
            yield
            return
        running.add(self)
        # Not `loop.add_signal_handler`, whose handler would wait while a tool blocks the loop.
        signal.signal(signal.SIGTERM, _stop_all)
        try:
            yield
        finally:
            running.discard(self)
            if not running:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _stop_all(*_: object) -> None:
    for worker in TemporalAgentWorker._running:
        if worker._host:
            worker._host.stop()


def _check_basics(
    client: object, task_queue: object, ctx_factory: object, posture: object, grace: object
) -> None:
    if not isinstance(client, Client):
        raise ValueError(f"client must be a connected temporalio Client, not {type(client).__name__}")
    if not isinstance(task_queue, str) or not task_queue.strip():
        raise ValueError(f"task_queue must be a name, not {task_queue!r}")
    if ctx_factory is not None and not callable(ctx_factory):
        raise ValueError(f"ctx_factory must be a function of the seed, not {type(ctx_factory).__name__}")
    if not isinstance(posture, WorkerPosture | None):
        raise ValueError(f"posture must be a WorkerPosture, not {type(posture).__name__}")
    if grace != timedelta(0):
        require_duration("shutdown_grace", grace)


def _check_versioning(config: WorkerDeploymentConfig | None) -> None:
    if config and config.use_worker_versioning and not config.default_versioning_behavior:
        raise ValueError("deployment_config needs a default_versioning_behavior: PINNED or AUTO_UPGRADE")


def _floored(heartbeat_interval: timedelta | None) -> timedelta | None:
    if heartbeat_interval is None:
        return None
    require_duration("heartbeat_interval", heartbeat_interval)
    return max(heartbeat_interval, _SHORTEST_HEARTBEAT_INTERVAL)


def _result_limit(wanted: int | None, settings: Settings) -> int:
    most = limits.result(offloads=settings.offloads)
    if wanted is None:
        return most
    require_count("max_result_bytes", wanted)
    if not _SMALLEST_RESULT_LIMIT <= wanted <= most:
        raise ValueError(
            f"max_result_bytes must be from {_SMALLEST_RESULT_LIMIT:,} to {most:,}, not {wanted:,}"
        )
    return wanted
