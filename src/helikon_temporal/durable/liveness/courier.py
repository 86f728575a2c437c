"""Reporting a finished attempt's result for as long as it takes, so that its work is not done again."""

import asyncio
import logging
from collections.abc import Hashable
from typing import Any

from cachetools import TTLCache
from temporalio import activity
from temporalio.common import RawValue
from temporalio.service import RPCError

from helikon_temporal.durable.history import is_outage
from helikon_temporal.durable.liveness.claim import Claim, Standing

logger = logging.getLogger("helikon_temporal")

_SDK_HEAD_START = 0.5
_PAUSE = 0.2
_KEPT_RESULTS, _KEPT_SECONDS = 256, 60


class Courier:
    def __init__(self) -> None:
        self._deliveries: set[asyncio.Task[None]] = set()
        self._on_their_way: dict[Hashable, RawValue] = {}
        self._overtaken: TTLCache[Hashable, RawValue] = TTLCache(_KEPT_RESULTS, _KEPT_SECONDS)

    def earlier_result(self, info: activity.Info) -> RawValue | None:
        """The result of an earlier attempt of this very step, which the server never got."""
        return self._on_their_way.get(_step(info)) or self._overtaken.get(_step(info))

    def back_up(self, claim: Claim, result: RawValue, *, sdk_gave_up: bool) -> None:
        """Call from the task in which the SDK is about to report `result`."""
        reporting = asyncio.current_task()
        assert reporting is not None
        if sdk_gave_up:
            self._send(claim, result, reporting)
            return
        timer = asyncio.get_running_loop().call_later(_SDK_HEAD_START, self._send, claim, result, reporting)
        reporting.add_done_callback(lambda _: timer.cancel())

    async def drain(self, seconds: float) -> None:
        if self._deliveries:
            await asyncio.wait(self._deliveries, timeout=seconds)

    def _send(self, claim: Claim, result: RawValue, reporting: asyncio.Task[Any]) -> None:
        self._on_their_way[_step(claim.info)] = result
        delivery = asyncio.create_task(self._deliver(claim, result, reporting))
        self._deliveries.add(delivery)
        delivery.add_done_callback(self._deliveries.discard)

    async def _deliver(self, claim: Claim, result: RawValue, reporting: asyncio.Task[Any]) -> None:
        try:
            # While the server answers, the SDK is only slow: uploading, or waiting out a payload store.
            while await claim.renew() in (Standing.HELD, Standing.CANCELLED) and not reporting.done():
                await asyncio.wait([reporting], timeout=_SDK_HEAD_START)
            if not await _complete(claim, result):
                self._overtaken[_step(claim.info)] = result
        except Exception as error:
            logger.warning(
                "The result of step %s could not be reported (%s)",
                claim.info.activity_id,
                type(error).__name__,
                extra={"run_id": claim.info.workflow_id},
            )
        finally:
            self._on_their_way.pop(_step(claim.info), None)


async def _complete(claim: Claim, result: RawValue) -> bool:
    encoded = await claim.converter.encode([result])
    while True:
        # The quick request first: one with a large result could hang in a black hole long after it closes.
        if await claim.renew() is not Standing.UNKNOWN:
            try:
                return await claim.complete(encoded) or await claim.complete_in_place_of_retry(encoded)
            except RPCError as error:
                if not is_outage(error):
                    raise
        await asyncio.sleep(_PAUSE)


def _step(info: activity.Info) -> Hashable:
    return info.workflow_run_id, info.activity_id, info.scheduled_time
