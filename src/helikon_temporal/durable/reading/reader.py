"""Folding a run's histories, and those of its nested agents, into events and a state."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent

from helikon_temporal.agents.events import ApprovalDecided, Event, PendingApproval
from helikon_temporal.agents.items import Item
from helikon_temporal.agents.usage import NO_USAGE, Usage
from helikon_temporal.driver import Append, Consequence, Driver
from helikon_temporal.durable import names
from helikon_temporal.durable.history import EntryDecoder, History, Stamp, root_digest, time_of
from helikon_temporal.durable.reading import chain
from helikon_temporal.durable.reading.text import TextFeed
from helikon_temporal.errors import RunNotFound
from helikon_temporal.payloads.entries import Answer, Failed
from helikon_temporal.payloads.state import Conversation

Emit = Callable[[Event], Awaitable[None]]

_CHILD_CLOSED = {
    EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_COMPLETED,
    EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_FAILED,
    EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_CANCELED,
    EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_TERMINATED,
    EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_TIMED_OUT,
}


class Reader:
    """Reads one agent's run. With `emit` and `follow` to its end; otherwise as far as it has come.

    Nested agents that have answered matter only to events, so only `emit` or `every_child` reads them.
    """

    driver: Driver

    def __init__(
        self,
        emit: Emit | None = None,
        *,
        keep_items: bool = False,
        every_child: bool = False,
        follow: bool = True,
        path: tuple[str, ...] = (),
    ) -> None:
        self.outcome: Answer | Failed | None = None
        self.closed_at: datetime | None = None
        self.first_run_id = ""
        self.decided: dict[str, ApprovalDecided] = {}
        self._emit, self._every_child, self._path = emit, every_child or emit is not None, path
        self._live = follow and emit is not None
        self._items: list[Item] | None = [] if keep_items else None
        self._history: History | None = None
        self._text: TextFeed | None = None
        self._open_children: dict[str, History] = {}
        self._followed: dict[str, asyncio.Task[None]] = {}
        self._children: dict[str, Reader] = {}

    @property
    def usage(self) -> Usage:
        """With what nested agents have spent on calls that have no result."""
        if self._history is None:
            return NO_USAGE
        turn = self.driver.turn
        settled = {call.outcome.index for call in turn.settled()} if turn else set()
        unsettled = (child for step, child in self._children.items() if _index(step) not in settled)
        return sum((child.usage for child in unsettled), self.driver.usage)

    @property
    def transcript(self) -> list[Item]:
        """What the run has added to its conversation, without compaction."""
        return [*(self._items or ()), *self.driver.unfinished_items()]

    def pending_approvals(self) -> list[tuple[str, PendingApproval]]:
        """Each with the id of the workflow that waits for it."""
        if self.outcome or self._history is None:
            return []
        own = [(self._history.workflow_id, approval) for approval in self.driver.pending_approvals]
        return own + [pending for child in self._children.values() for pending in child.pending_approvals()]

    def waits_for(self, approval_id: str) -> str | None:
        return next((run for run, approval in self.pending_approvals() if approval.id == approval_id), None)

    async def read(self, runs: Sequence[History]) -> None:
        """`runs` are oldest first. Runs that continue the last are read too."""
        try:
            for history in runs[:-1]:
                await self._read_run(history)
            following: History | None = runs[-1]
            while following:
                following = await self._read_run(following)
        finally:
            for task in self._followed.values():
                task.cancel()
            if self._text:
                self._text.stop()
        if not self._every_child:
            await asyncio.gather(*map(self._read_child, self._open_children))

    async def _read_run(self, history: History) -> History | None:
        events = history.events(wait=self._live)
        event = await anext(events)
        decoder = await self._open(history, event)
        async for event in events:
            if entry := await decoder.entry(event):
                await self._take(self.driver.apply(entry[0]), entry[1])
            else:
                await self._notice(history, event)
        self.outcome, self.closed_at = await chain.outcome_of(history, event), time_of(event)
        return chain.successor(history, event)

    async def _open(self, history: History, first: HistoryEvent) -> EntryDecoder:
        _, opening = await chain.read_opening(history, first)
        client, started = history.client, first.workflow_execution_started_event_attributes
        self.first_run_id = started.first_execution_run_id
        decoder = EntryDecoder(
            client.data_converter, client.namespace, history.workflow_id, started.task_queue.name
        )
        self.driver, consequences = Driver.open(opening, root_digest(client.namespace, self.first_run_id))
        self._history = history
        if self._emit and self._live and self.driver.request.config.stream:
            self._text = TextFeed(history, started.task_queue.name, self._emit, self._path)
        await self._take(consequences, Stamp(time_of(first)))
        return decoder

    async def _take(self, consequences: Sequence[Consequence], stamp: Stamp) -> None:
        for consequence in consequences:
            if isinstance(consequence, Event):
                await self._announce(consequence, stamp)
            elif isinstance(consequence, Append):
                self._keep(consequence.items)
                self._open_children.clear()
                self._children.clear()
            elif isinstance(consequence, Conversation) and not self._items:
                # The run's input or, once retention has deleted its beginning, all that is left of that.
                self._keep(consequence.items[self._earlier_items() :])

    def _earlier_items(self) -> int:
        was_cut = self.driver.progress.tokens_after_compaction > 0
        return 0 if was_cut else self.driver.request.earlier_items

    def _keep(self, items: Sequence[Item]) -> None:
        if self._items is not None:
            self._items += items

    async def _announce(self, event: Event, stamp: Stamp) -> None:
        if isinstance(event, ApprovalDecided):
            self.decided[event.approval.id] = event
        if self._emit:
            event = replace(
                event, path=self._path, at=stamp.at, attempt=stamp.attempt, duration=stamp.duration
            )
            if self._text:
                await self._text.before(event)
            await self._emit(event)

    async def _notice(self, history: History, event: HistoryEvent) -> None:
        """The events that are no entries, but say what to look at meanwhile."""
        if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED and self._text:
            scheduled = event.activity_task_scheduled_event_attributes
            if scheduled.activity_type.name == names.CALL_MODEL:
                self._text.watch(scheduled.activity_id, self.driver.progress)
        elif event.event_type == EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED:
            child = event.child_workflow_execution_started_event_attributes.workflow_execution
            step = _step(child.workflow_id)
            self._open_children[step] = History(history.client, child.workflow_id)
            if self._live:
                self._followed[step] = asyncio.create_task(self._read_child(step))
            elif self._every_child:
                await self._read_child(step)
        elif event.event_type in _CHILD_CLOSED and self._live:
            # A nested agent's events come before the result of the call that ran it.
            attributes = getattr(event, event.WhichOneof("attributes") or "")
            await self._followed.pop(_step(attributes.workflow_execution.workflow_id))

    async def _read_child(self, step: str) -> None:
        child = self._children[step] = Reader(
            self._emit, every_child=self._every_child, follow=self._live, path=(*self._path, step)
        )
        child.decided = self.decided
        with suppress(RunNotFound):  # It ended so long ago that the namespace no longer has it.
            latest = self._open_children[step]
            await child.read(await chain.workflow_runs(latest) if self._every_child else [latest])


def _step(child_workflow_id: str) -> str:
    """From `<parent>/turn-2-call-0-<random>`, the `turn-2-call-0`."""
    return child_workflow_id.rpartition("/")[2].rpartition("-")[0]


def _index(step: str) -> int:
    return int(step.rpartition("-")[2])
