"""Handing on all that a dead worker held: first what its ledger names, then what only Temporal knows."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

from temporalio import activity
from temporalio.client import Client

from helikon_temporal.durable.history import patiently
from helikon_temporal.durable.rescue import report_lost, unstick
from helikon_temporal.durable.visibility import runs_query
from helikon_temporal.logs import logger
from helikon_temporal.supervisor.messages import Rescue
from helikon_temporal.supervisor.strays import Strays

T = TypeVar("T")


_REQUESTS_AT_ONCE = 16
_NEWEST_RUNS = 500
_SECONDS_TO_SETTLE = 1.0
_SECONDS_WORTH_TRYING = 60.0


async def rescue(client: Client, task_queue: str, order: Rescue) -> None:
    """Safe to repeat, and to interrupt."""
    try:
        async with asyncio.timeout(_SECONDS_WORTH_TRYING):
            await _Mission(client, task_queue, order).carry_out()
    except Exception as error:
        _leave_to_timeouts(order, error)


class _Mission:
    def __init__(self, client: Client, task_queue: str, order: Rescue) -> None:
        self._client, self._task_queue, self._order = client, task_queue, order
        self._cached = set(order.ledger.cached.values())
        self._strays = Strays(client, order.identity, order.cause)

    async def carry_out(self) -> None:
        ledger = self._order.ledger
        active = [attempt.workflow_id or "" for attempt in ledger.attempts.values()]
        known = dict.fromkeys([*active, *ledger.recent, *self._cached])
        await self._each(self._report, ledger.attempts.values())
        await self._each(self._unstick, self._cached.difference(active))
        await self._each(self._strays.free, known)
        await self._each(self._strays.free, [run for run in await self._newest_runs() if run not in known])
        # The server may have answered the dead worker's polls since, and lists new runs a moment late.
        await asyncio.sleep(_SECONDS_TO_SETTLE)
        await self._each(self._strays.free, known | dict.fromkeys(await self._newest_runs()))

    async def _report(self, attempt: activity.Info) -> None:
        if attempt.workflow_id in self._cached:
            await self._unstick(attempt.workflow_id)
        await patiently(partial(report_lost, self._client, attempt, self._order.cause))

    async def _unstick(self, workflow_id: str) -> None:
        await patiently(partial(unstick, self._client, workflow_id))

    async def _newest_runs(self) -> list[str]:
        """A task that the worker died receiving can be any run's."""
        query = runs_query(task_queue=self._task_queue, status="Running")
        return [run.id async for run in self._client.list_workflows(query, limit=_NEWEST_RUNS)]

    async def _each(self, action: Callable[[T], Awaitable[None]], items: Iterable[T]) -> None:
        remaining = iter(items)

        async def work_through() -> None:
            for item in remaining:
                try:
                    await action(item)
                except Exception as error:
                    _leave_to_timeouts(self._order, error)

        await asyncio.gather(*(work_through() for _ in range(_REQUESTS_AT_ONCE)))


def _leave_to_timeouts(order: Rescue, error: Exception) -> None:
    # Only the type: the application's codec may have raised it, and nothing has redacted its message.
    logger.warning(
        "Some work of worker %s must wait for its timeout (%s)", order.identity, type(error).__name__
    )
