"""While the application's loop is blocked: say what blocks it, and take no new steps."""

import asyncio
import logging
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)

logger = logging.getLogger("helikon_temporal")

_BLOCKED_AFTER_SECONDS = 1.0
_CHECK_EVERY_SECONDS = 0.25
_FRAMES_SHOWN = 6


class StepSlots(CustomSlotSupplier):
    """The SDK polls for a step only while it holds one of these. Make it on the worker's loop."""

    def __init__(self, count: int) -> None:
        self.open = asyncio.Event()
        self.open.set()
        self._free = threading.Semaphore(count)
        self._freed = asyncio.Event()
        self._waiting = 0
        self._loop = asyncio.get_running_loop()

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        self._waiting += 1
        try:
            while True:
                await self.open.wait()
                self._freed.clear()
                if permit := self.try_reserve_slot(ctx):
                    return permit
                await self._freed.wait()
        finally:
            self._waiting -= 1

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        return SlotPermit() if self.open.is_set() and self._free.acquire(blocking=False) else None

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        self._free.release()
        if self._waiting:
            with suppress(RuntimeError):  # The last slots come back after the loop has closed.
                self._loop.call_soon_threadsafe(self._freed.set)


async def watch(
    app_loop: asyncio.AbstractEventLoop, app_thread: int, slots: StepSlots, redact: Callable[[str], str]
) -> None:
    loop = asyncio.get_running_loop()
    while not app_loop.is_closed():
        answered = asyncio.Event()
        app_loop.call_soon_threadsafe(_answer, loop, answered)
        try:
            await asyncio.wait_for(answered.wait(), _BLOCKED_AFTER_SECONDS)
        except TimeoutError:
            slots.open.clear()
            logger.warning(
                "The application's event loop is blocked, and this worker takes no new steps until it is "
                "free. Blocking work belongs in a `def` tool. %s",
                redact(_culprit(app_loop, app_thread)),
            )
            await answered.wait()
            slots.open.set()
        await asyncio.sleep(_CHECK_EVERY_SECONDS)


def _answer(loop: asyncio.AbstractEventLoop, answered: asyncio.Event) -> None:
    with suppress(RuntimeError):  # The worker has stopped meanwhile.
        loop.call_soon_threadsafe(answered.set)


def _culprit(app_loop: asyncio.AbstractEventLoop, app_thread: int) -> str:
    task = asyncio.current_task(app_loop)
    frame = sys._current_frames().get(app_thread)
    stack = "".join(traceback.format_stack(frame, _FRAMES_SHOWN)) if frame else ""
    return f"It is in {task.get_name() if task else 'a callback'}:\n{stack}"
