"""Running user code anywhere but on the loop that sends heartbeats.

Async code goes to the application's loop, where its clients and pools were made. Sync code gets a thread
of its own, which is a daemon, so that a call that never returns cannot keep the process alive.
"""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from helikon_temporal.errors import describe

_SECONDS_TO_BEGIN = 2.0
_SECONDS_TO_CLEAN_UP = 2.0


class Busy(BaseException):
    """The application's loop did not get to the call, and never will. No handler of user errors sees it."""


class Overdue(Exception):
    """The call outlasted its timeout. Unlike `TimeoutError`, user code does not raise it."""


class UserCode:
    """Makes the calls of one attempt."""

    def __init__(self, app_loop: asyncio.AbstractEventLoop, timeout: timedelta, name: str) -> None:
        self.cancel_event = threading.Event()
        self.timeout = timeout
        self.name = name
        self._app_loop = app_loop
        self._may_decline = True

    async def __call__(self, function: Callable[..., Any], *args: Any) -> Any:
        """The result of `function(*args)`, awaited if need be. Raises `Busy`, `Overdue` or what it raised."""
        call = partial(function, *args)
        if inspect.iscoroutinefunction(function):
            return await self._on_app_loop(call)
        job = _Job()
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(job.run, call), name=self.name, daemon=True).start()
        result = await self._wait(job)
        return await self._on_app_loop(lambda: result) if inspect.isawaitable(result) else result

    async def commit(self, function: Callable[..., Any], *args: Any) -> Any:
        """Make the call that the step is for. Once that has begun, the step can no longer be declined."""
        self._may_decline = inspect.iscoroutinefunction(function)
        try:
            return await self(function, *args)
        finally:
            self._may_decline = False

    async def _on_app_loop(self, call: Callable[[], Any]) -> Any:
        job = _Job()
        self._app_loop.call_soon_threadsafe(job.start_task, call, self.name)
        return await self._wait(job)

    async def _wait(self, job: "_Job") -> Any:
        seconds = self.timeout.total_seconds()
        try:
            await asyncio.wait([job.ended], timeout=min(seconds, _SECONDS_TO_BEGIN))
            if self._may_decline and job.withdraw():
                raise Busy
            if not job.ended.done():
                await asyncio.wait([job.ended], timeout=max(0, seconds - _SECONDS_TO_BEGIN))
        except asyncio.CancelledError:
            if self._stop(job):
                await asyncio.wait([job.ended], timeout=_SECONDS_TO_CLEAN_UP)
            raise
        if not job.ended.done():
            self._stop(job)
            raise Overdue(f"no result after {seconds:g} s")
        return job.result()

    def _stop(self, job: "_Job") -> bool:
        """Whether the job had begun."""
        self.cancel_event.set()
        if job.withdraw():
            return False
        if job.task:
            with suppress(RuntimeError):  # The application's loop is closed.
                self._app_loop.call_soon_threadsafe(job.task.cancel)
        return True


class _Job:
    """One call on another thread. Either it begins or it is withdrawn, never both."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self.task: asyncio.Task[None] | None = None
        self._claim = threading.Lock()
        self._value: Any = None
        self._error: BaseException | None = None

    def withdraw(self) -> bool:
        return self._claim.acquire(blocking=False)

    def run(self, call: Callable[[], Any]) -> None:
        if self._claim.acquire(blocking=False):
            try:
                self._value = call()
            except BaseException as error:
                self._error = error
            self._end()

    def start_task(self, call: Callable[[], Any], name: str) -> None:
        self.task = asyncio.create_task(self._run_async(call), name=name)

    async def _run_async(self, call: Callable[[], Any]) -> None:
        if self._claim.acquire(blocking=False):
            try:
                self._value = await call()
            except BaseException as error:
                self._error = error
            self._end()

    def _end(self) -> None:
        with suppress(RuntimeError):  # The worker has stopped without waiting for this call.
            self._loop.call_soon_threadsafe(self.ended.set_result, None)

    def result(self) -> Any:
        if self._error is None:
            return self._value
        if isinstance(self._error, Exception):
            raise self._error
        # `sys.exit()` or a stray `CancelledError` in user code must not pass for the worker's own.
        raise RuntimeError(describe(self._error)) from self._error
