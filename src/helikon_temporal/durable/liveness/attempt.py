"""One attempt of a step: its heartbeats, and the ways in which it is told to stop."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import (
    ActivityInboundInterceptor,
    ActivityOutboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
)

from helikon_temporal.durable.liveness.claim import Claim, Standing
from helikon_temporal.durable.liveness.courier import Courier
from helikon_temporal.durable.receipt import RECEIPT, needs_receipt

_FRESH_SECONDS = 1.0
_DOUBTFUL_PAUSE = 0.25

current_attempt: ContextVar["Attempt"] = ContextVar("helikon_attempt")


class Attempt:
    def __init__(self, claim: Claim) -> None:
        self.claim, self.info = claim, claim.info
        self.sdk_gave_up = False
        """The SDK heard nothing from the server for a heartbeat timeout, and will drop the result."""
        self._details: tuple[RawValue, ...] = ()
        self._work: asyncio.Task[RawValue] | None = None
        self._stop: BaseException | None = None

    async def run(self, work: Callable[[], Awaitable[RawValue]]) -> RawValue:
        timeout = self.info.heartbeat_timeout
        interval = timeout.total_seconds() / 2 if timeout else None
        self._work = asyncio.create_task(self._receive(work))
        while not self._work.done():
            try:
                await asyncio.wait([self._work], timeout=_DOUBTFUL_PAUSE if self.sdk_gave_up else interval)
                if not self._work.done():
                    await self._beat()
            except asyncio.CancelledError as cancelled:
                details = activity.cancellation_details()
                if details and details.timed_out and not self.info.is_local:
                    # Only the SDK's own guess. In an outage, the attempt may well be the one that counts.
                    self.sdk_gave_up = True
                else:
                    self._interrupt(cancelled)
        if self._stop and self._work.cancelled():
            raise self._stop
        return self._work.result()

    def report(self, details: RawValue) -> None:
        self._details = (details,)
        activity.heartbeat(details)

    async def confirm(self) -> None:
        """Call just before the work begins.

        A worker that was frozen may hold tasks that are long lost, and a retry may have been overtaken by
        the earlier attempt's late result.
        """
        is_fresh = time.time() - self.info.started_time.timestamp() < _FRESH_SECONDS
        if self.info.is_local or (is_fresh and self.info.attempt == 1):
            return
        if await self._standing() is not Standing.HELD:
            self._interrupt(_lost("The attempt was lost or cancelled before it began"))
            await asyncio.sleep(0)

    def abandon(self) -> None:
        # A failure and not a cancellation, so that the step is tried again and the run goes on.
        self._interrupt(_lost("The worker stopped before the step was done"))

    async def _receive(self, work: Callable[[], Awaitable[RawValue]]) -> RawValue:
        if needs_receipt(self.info):
            await self.claim.attach(RECEIPT)
            if await self._standing() is Standing.GONE:
                raise _lost("The attempt was lost before it began")
        return await work()

    async def _standing(self) -> Standing:
        while (standing := await self.claim.renew()) is Standing.UNKNOWN:  # noqa: ASYNC110
            await asyncio.sleep(_DOUBTFUL_PAUSE)
        return standing

    async def _beat(self) -> None:
        if not self.sdk_gave_up:
            activity.heartbeat(*self._details)
        elif await self.claim.renew() in (Standing.GONE, Standing.CANCELLED):
            self._interrupt(_lost("The attempt timed out"))

    def _interrupt(self, reason: BaseException) -> None:
        if self._work and self._stop is None:
            self._stop = reason
            self._work.cancel()


def _lost(message: str) -> ApplicationError:
    return ApplicationError(
        message,
        type="AttemptLost",
        next_retry_delay=timedelta(milliseconds=1),
        category=ApplicationErrorCategory.BENIGN,
    )


class Liveness(Interceptor):
    """The outermost interceptor, so that heartbeats cover the others and only their result is reported."""

    def __init__(self, client: Client) -> None:
        self.courier = Courier()
        self._client = client
        self._attempts: set[Attempt] = set()

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self)

    def abandon_all(self) -> None:
        for attempt in self._attempts:
            attempt.abandon()

    async def execute(self, next: ActivityInboundInterceptor, input: ExecuteActivityInput) -> RawValue:
        attempt = Attempt(Claim(self._client, activity.info()))
        result = self.courier.earlier_result(attempt.info) if attempt.info.attempt > 1 else None
        if result is None:
            current_attempt.set(attempt)
            self._attempts.add(attempt)
            try:
                result = await attempt.run(partial(next.execute_activity, input))
            finally:
                self._attempts.discard(attempt)
        if not attempt.info.is_local:
            self.courier.back_up(attempt.claim, result, sdk_gave_up=attempt.sdk_gave_up)
        return result


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, liveness: Liveness) -> None:
        super().__init__(next)
        self._liveness = liveness

    def init(self, outbound: ActivityOutboundInterceptor) -> None:
        super().init(_KeepsReceipt(outbound) if needs_receipt(outbound.info()) else outbound)

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        return await self._liveness.execute(self.next, input)


class _KeepsReceipt(ActivityOutboundInterceptor):
    """A heartbeat without details would erase it, whether it is ours, a tool's or an interceptor's."""

    def heartbeat(self, *details: Any) -> None:
        super().heartbeat(*details or [RECEIPT])
