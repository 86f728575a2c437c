"""Carrying out the driver's effects until the run ends or continues as new."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow

from helikon_temporal import limits
from helikon_temporal.agents.events import ApprovalDecided
from helikon_temporal.driver import Consequence, Delegate, Driver
from helikon_temporal.durable import names, wire
from helikon_temporal.durable.cache import ConversationCache
from helikon_temporal.durable.workflow import nested
from helikon_temporal.durable.workflow.budget import HistoryBudget, rollover_pays
from helikon_temporal.durable.workflow.scheduling import Scheduler
from helikon_temporal.errors import RunTimedOut, TokenBudgetExceeded
from helikon_temporal.payloads import Recorded
from helikon_temporal.payloads.entries import Answer, Failed, Opening, Parcel
from helikon_temporal.payloads.failures import as_entry
from helikon_temporal.payloads.steps import CallModel, ExpireApproval, InvokeTool, RollOver, TakePart, Task

_TIME_TO_CLEAN_UP = timedelta(seconds=3)
# The history holds a nested agent's answer as the child's result, and as the input and result of a step.
_COPIES_OF_AN_ANSWER = 3


class Execution:
    def __init__(self, driver: Driver, cache: ConversationCache | None, holders: Sequence[str]) -> None:
        self._driver, self._cache, self._holders = driver, cache, list(holders)
        self._budget = HistoryBudget()
        self._scheduler = Scheduler(driver, self._budget)
        self._first_turn = driver.progress.turn
        timeout = driver.request.config.timeout
        self._deadline = driver.progress.deadline or (
            workflow.info().workflow_start_time + timeout if timeout else None
        )
        self._ready: deque[Task] = deque()
        self._waiting_calls: deque[InvokeTool | Delegate] = deque()
        self._free_slots = min(
            limits.CALLS_IN_FLIGHT, driver.request.config.parallel_tool_call_limit or limits.CALLS_IN_FLIGHT
        )
        # A dict for its order: cancelling in the order of a set would not replay.
        self._running: dict[asyncio.Task[None], None] = {}
        self._expiries: dict[str, asyncio.Task[None]] = {}
        self._error: BaseException | None = None
        self._successor: Opening | None = None

    async def run(self, opening: Sequence[Consequence]) -> Answer | Failed | Opening:
        """The run's outcome, or the input of the workflow run that is to continue it."""
        self._follow(opening, since="")
        if self._deadline and self._deadline <= workflow.now():
            self._error = self._timed_out()
        elif self._deadline:
            self._spawn(self._time_out(self._deadline))
        try:
            while not self._over():
                self._launch()
                await workflow.wait_condition(lambda: self._over() or self._can_launch())
        except asyncio.CancelledError as cancelled:
            # The SDK also cancels a workflow that it evicts, and then nothing more may be awaited.
            if workflow.cancellation_reason() is None:
                raise
            self._error = self._error or cancelled
        error = self._error
        await self._wind_down()
        if self._successor and workflow.cancellation_reason() is not None:
            error = asyncio.CancelledError()
        if error and not isinstance(self._driver.outcome, Answer):
            raise error
        outcome = self._driver.outcome or self._successor
        assert outcome is not None
        return outcome

    def record(self, recorded: Recorded) -> None:
        since = self._driver.progress.digest
        self._follow(self._driver.apply(recorded), since)

    def _follow(self, consequences: Sequence[Consequence], since: str) -> None:
        if self._cache and self._driver.progress.digest != since:
            info = workflow.info()
            event_id = info.get_current_history_length()
            self._cache.advance(info.run_id, since, self._driver, consequences, event_id)
        for consequence in consequences:
            if isinstance(consequence, InvokeTool):
                self._waiting_calls.append(consequence)
            elif isinstance(consequence, Delegate):
                # The call has had its wait, so calls that are limited to one at a time keep their order.
                self._waiting_calls.appendleft(consequence)
            elif isinstance(consequence, Task):
                self._ready.append(consequence)
            elif isinstance(consequence, ApprovalDecided) and consequence.approval.id in self._expiries:
                self._expiries.pop(consequence.approval.id).cancel()

    def _over(self) -> bool:
        return bool(self._driver.outcome or self._error or self._successor)

    def _can_launch(self) -> bool:
        return bool(self._ready or (self._waiting_calls and self._free_slots))

    def _launch(self) -> None:
        while self._ready:
            task = self._ready.popleft()
            if self._holders and not isinstance(task, TakePart):
                self._spawn(self._release_parts())
            if isinstance(task, ExpireApproval):
                self._expiries[task.id] = self._spawn(self._expire(task))
            elif isinstance(task, CallModel) and self._should_roll_over():
                self._spawn(self._roll_over())
            else:
                self._spawn(self._perform(task))
        if calls := min(self._free_slots, len(self._waiting_calls)):
            allowance = self._budget.share(calls)
            for _ in range(calls):
                self._free_slots -= 1
                self._budget.reserve(allowance)
                self._spawn(self._call(self._waiting_calls.popleft(), allowance))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running[task] = None
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        error = None if task.cancelled() else task.exception()
        self._error = self._error or error

    async def _perform(self, task: Task) -> None:
        self.record(await self._scheduler.perform(task))

    async def _call(self, call: InvokeTool | Delegate, allowance: int) -> None:
        limit = allowance if allowance < limits.RESULT else None
        task = call if isinstance(call, InvokeTool) else await self._delegate(call, allowance)
        recorded = await self._scheduler.perform(task, limit)
        self._free_slots += 1
        self._budget.release(allowance)
        self.record(recorded)

    async def _delegate(self, delegate: Delegate, allowance: int) -> Task:
        if delegate.token_budget is not None and delegate.token_budget <= 0:
            return nested.finishing(delegate, as_entry(TokenBudgetExceeded("The token budget is spent")))
        limit = allowance // _COPIES_OF_AN_ANSWER if allowance < limits.RESULT else None
        child = nested.nested_opening(self._driver.request, delegate, limit)
        opening = wire.pack(child)
        await self._budget.make_room_for_command(len(opening.payload.data))
        # Random, so that a turn made again after a reset does not meet its earlier child.
        name = f"turn-{self._driver.progress.turn}-call-{delegate.index}-{workflow.uuid4().hex[:8]}"
        run_id = f"{workflow.info().workflow_id}/{name}"
        outcome = await nested.run_child(
            opening, run_id=run_id, summary=delegate.agent, config=child.request.config
        )
        return nested.finishing(delegate, outcome)

    async def _expire(self, task: ExpireApproval) -> None:
        await workflow.sleep(task.after, summary="approval timeout")
        # The denial comes back as a signal, so that the history alone says which decision was first.
        del self._expiries[task.id]
        await self._perform(task)

    async def _time_out(self, deadline: datetime) -> None:
        await workflow.sleep(deadline - workflow.now(), summary="run timeout")
        raise self._timed_out()

    def _timed_out(self) -> RunTimedOut:
        return RunTimedOut(
            f"The run had no answer within its timeout of {self._driver.request.config.timeout}"
        )

    def _should_roll_over(self) -> bool:
        turns, most = (
            self._driver.progress.turn - self._first_turn,
            self._driver.request.config.rollover_turns,
        )
        return turns > 0 and ((most is not None and turns >= most) or rollover_pays(self._driver.progress))

    async def _roll_over(self) -> None:
        recorded = await self._scheduler.perform(RollOver())
        if isinstance(recorded.body, Parcel):
            progress = replace(self._driver.progress, deadline=self._deadline)
            self._successor = Opening(request=self._driver.request, parcel=recorded.body, progress=progress)
        else:
            self.record(recorded)

    def _release_parts(self) -> Coroutine[Any, Any, None]:
        holders, self._holders = self._holders, []
        return _release(holders)

    async def _wind_down(self) -> None:
        """Cancel what still runs, and give tools the time to hear of it and clean up."""
        # Results that came in the same workflow task as a cancellation get recorded first.
        await _until(lambda: True, None)
        self._scheduler.close()
        for task in list(self._running):
            task.cancel()
        if self._successor and (self._error or workflow.cancellation_reason() is not None):
            self._holders += self._successor.parcel.holders
        if self._holders:
            self._spawn(self._release_parts())
        await _until(lambda: True, None)
        if self._running:
            interval = self._scheduler.settings.heartbeat_interval or timedelta(0)
            await _until(lambda: not self._running, interval + _TIME_TO_CLEAN_UP)


async def _release(holders: Sequence[str]) -> None:
    signals = (workflow.get_external_workflow_handle(id).signal(names.RELEASE_SIGNAL) for id in holders)
    # A holder that is already gone needs no release.
    await asyncio.gather(*signals, return_exceptions=True)


async def _until(condition: Callable[[], bool], timeout: timedelta | None) -> None:
    try:
        await workflow.wait_condition(condition, timeout=timeout, timeout_summary="clean-up")
    except TimeoutError:
        pass
    except asyncio.CancelledError:
        # A cancellation that comes this late changes nothing.
        if workflow.cancellation_reason() is None:
            raise
