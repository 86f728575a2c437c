"""A model's text while it is being written, read from its step's heartbeat details."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.converter import ActivitySerializationContext

from helikon_temporal.agents.events import Event, ModelResponded, TextDelta, TextDiscarded
from helikon_temporal.durable import names, wire
from helikon_temporal.durable.history import History
from helikon_temporal.errors import RunNotFound
from helikon_temporal.payloads.entries import Streamed
from helikon_temporal.payloads.state import Progress

_POLL_EVERY_SECONDS = 0.08


class TextFeed:
    """Whatever it shows along the way, a turn's deltas end up as exactly the recorded text."""

    def __init__(
        self,
        history: History,
        task_queue: str,
        emit: Callable[[Event], Awaitable[None]],
        path: tuple[str, ...],
    ) -> None:
        self._history, self._task_queue, self._emit, self._path = history, task_queue, emit, path
        self._polling: asyncio.Task[None] | None = None
        self._shown, self._take = "", ""

    def watch(self, activity_id: str, progress: Progress) -> None:
        self.stop()
        self._polling = asyncio.create_task(self._poll(activity_id, progress.agent, progress.turn))

    def stop(self) -> None:
        if self._polling:
            self._polling.cancel()

    async def before(self, event: Event) -> None:
        if isinstance(event, ModelResponded):
            self.stop()
            text = event.message.text
            await self._show(event.agent, event.turn, text, restart=not text.startswith(self._shown))
            self._shown, self._take = "", ""

    async def _poll(self, activity_id: str, agent: str, turn: int) -> None:
        with suppress(RunNotFound):
            while True:
                await asyncio.sleep(_POLL_EVERY_SECONDS)
                pending = (await self._history.describe()).pending_activities
                step = next((step for step in pending if step.activity_id == activity_id), None)
                if step and step.heartbeat_details.payloads:
                    await self._receive(agent, turn, await self._decode(step))

    async def _decode(self, step: PendingActivityInfo) -> Streamed:
        context = ActivitySerializationContext(
            namespace=self._history.client.namespace,
            workflow_id=self._history.workflow_id,
            workflow_type=names.WORKFLOW,
            activity_type=names.CALL_MODEL,
            activity_id=step.activity_id,
            activity_task_queue=self._task_queue,
            is_local=False,
        )
        converter = self._history.client.data_converter.with_context(context)
        streamed = wire.unpack(await wire.decode(converter, step.heartbeat_details.payloads[0])).body
        assert isinstance(streamed, Streamed)
        return streamed

    async def _receive(self, agent: str, turn: int, streamed: Streamed) -> None:
        restart = streamed.take != self._take
        known = "" if restart else self._shown
        text = known[: streamed.offset] + streamed.text if streamed.offset <= len(known) else known
        await self._show(agent, turn, text, restart=restart)
        self._take = streamed.take

    async def _show(self, agent: str, turn: int, text: str, *, restart: bool) -> None:
        # State changes only after an event is out, since polling may be cancelled at any await.
        if restart and self._shown:
            await self._emit(TextDiscarded(agent=agent, turn=turn, path=self._path))
            self._shown = ""
        if (offset := len(self._shown)) < len(text):
            await self._emit(
                TextDelta(agent=agent, turn=turn, path=self._path, text=text[offset:], offset=offset)
            )
            self._shown = text
