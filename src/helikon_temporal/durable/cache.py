"""The conversations that a worker has seen, so that a model step need not be sent its own.

A workflow feeds the cache of the worker that it runs on. A step on another worker reads what it lacks
from history. Nothing is believed without the digest that the step names: after a reset, or a workflow
task that failed, other bytes stand at the same position.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import TTLCache
from temporalio.api.history.v1 import HistoryEvent

from helikon_temporal.driver import Consequence, Driver, edited
from helikon_temporal.durable.history import EntryDecoder, History, root_digest
from helikon_temporal.payloads.state import Conversation, Progress, Request
from helikon_temporal.payloads.steps import Step

_IDLE_SECONDS = 900
_BYTES_PER_ITEM = 200
_EMPTY = Conversation()


class StaleStep(Exception):
    """The history never held the conversation that a step names."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    request: Request
    progress: Progress
    conversation: Conversation
    event_id: int


class ConversationCache:
    def __init__(self, max_bytes: int) -> None:
        def size(snapshot: Snapshot) -> int:
            # Capped, so that even the largest conversation is kept while it is the only one.
            return min(max_bytes, snapshot.progress.size + _BYTES_PER_ITEM * len(snapshot.conversation.items))

        self._snapshots: TTLCache[str, Snapshot] = TTLCache(max_bytes, _IDLE_SECONDS, getsizeof=size)
        self._lock = threading.Lock()

    def advance(
        self, run_id: str, since: str, driver: Driver, consequences: Sequence[Consequence], event_id: int
    ) -> None:
        """A workflow went from the digest `since` to where `driver` stands."""
        known = self._get(run_id)
        if any(isinstance(consequence, Conversation) for consequence in consequences):
            before = _EMPTY
        elif known and known.progress.digest == since:
            before = known.conversation
        else:
            return
        self._put(run_id, Snapshot(driver.request, driver.progress, edited(before, consequences), event_id))

    def forget(self, run_id: str) -> None:
        with self._lock:
            self._snapshots.pop(run_id, None)

    async def load(self, history: History, task_queue: str, step: Step) -> Snapshot:
        known = self._get(history.run_id)
        if known and known.progress.digest == step.digest:
            return known
        fold = _Fold(history, task_queue, step)
        snapshot = await fold.since(known) if known and known.event_id <= step.event_id else None
        snapshot = snapshot or await fold.from_the_start()
        self._put(history.run_id, snapshot)
        return snapshot

    def _get(self, run_id: str) -> Snapshot | None:
        with self._lock:
            return self._snapshots.get(run_id)

    def _put(self, run_id: str, snapshot: Snapshot) -> None:
        with self._lock:
            self._snapshots[run_id] = snapshot


class _Fold:
    """Folds a history up to the conversation that a step names, however far the run has gone since."""

    def __init__(self, history: History, task_queue: str, step: Step) -> None:
        self._history, self._task_queue, self._step = history, task_queue, step

    async def since(self, known: Snapshot) -> Snapshot | None:
        expected = self._step.event_id - known.event_id
        events = await self._history.events_after(known.event_id, expected=expected)
        return await self._fold(events, Driver(known.request, known.progress), known.conversation)

    async def from_the_start(self) -> Snapshot:
        snapshot = await self._fold([event async for event in self._history.events()], None, _EMPTY)
        if snapshot is None:
            raise StaleStep(f"No conversation in the history has the digest {self._step.digest}")
        return snapshot

    async def _fold(
        self, events: Sequence[HistoryEvent], driver: Driver | None, conversation: Conversation
    ) -> Snapshot | None:
        client, step = self._history.client, self._step
        decoder = EntryDecoder(
            client.data_converter, client.namespace, self._history.workflow_id, self._task_queue
        )
        for event in events:
            if (entry := await decoder.entry(event)) is None:
                continue
            if driver is None:
                first_run_id = event.workflow_execution_started_event_attributes.first_execution_run_id
                driver, consequences = Driver.open(entry[0], root_digest(client.namespace, first_run_id))
            else:
                consequences = driver.apply(entry[0])
            conversation = edited(conversation, consequences)
            if driver.progress.digest == step.digest:
                return Snapshot(driver.request, driver.progress, conversation, step.event_id)
        return None
