"""Reading a run's journal out of Temporal's history."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

import tenacity
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.enums.v1 import EventType, HistoryEventFilterType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import (
    DescribeWorkflowExecutionRequest,
    DescribeWorkflowExecutionResponse,
    GetWorkflowExecutionHistoryRequest,
    GetWorkflowExecutionHistoryReverseRequest,
)
from temporalio.client import Client
from temporalio.converter import (
    ActivitySerializationContext,
    DataConverter,
    SerializationContext,
    WorkflowSerializationContext,
)
from temporalio.service import RPCError, RPCStatusCode

from helikon_temporal.durable import names, wire
from helikon_temporal.errors import RunNotFound
from helikon_temporal.payloads import Recorded, chain
from helikon_temporal.payloads.entries import Declined

T = TypeVar("T")

logger = logging.getLogger("helikon_temporal")

_OUTAGES = {
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNKNOWN,
}
_LOCAL_ACTIVITY_MARKER = "core_local_activity"
_EVENTS_PER_BATCH = 2
_LARGEST_PAGE = 256


def is_outage(error: BaseException) -> bool:
    return isinstance(error, RPCError) and error.status in _OUTAGES


async def patiently(request: Callable[[], Awaitable[T]]) -> T:
    """Make a request that is safe to repeat, for as long as the server is away."""
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_outage),
        wait=tenacity.wait_random_exponential(0.2, max=2),
        before_sleep=tenacity.before_sleep_log(logger, logging.WARNING),
    )

    async def attempt() -> T:
        return await request()

    return await retrying(attempt)


def root_digest(namespace: str, first_run_id: str) -> str:
    return chain(namespace, first_run_id)


@dataclass(frozen=True, slots=True)
class History:
    """One workflow run's history. Without `run_id`, that of the latest run with the workflow id."""

    client: Client
    workflow_id: str
    run_id: str = ""

    async def events(
        self, *, wait: bool = False, only_last: bool = False, page_size: int = 0
    ) -> AsyncIterator[HistoryEvent]:
        """Oldest first. With `wait`, until the run closes."""
        request = GetWorkflowExecutionHistoryRequest(
            namespace=self.client.namespace,
            execution=self._execution,
            maximum_page_size=page_size,
            wait_new_event=wait,
            skip_archival=True,
        )
        if only_last:
            request.history_event_filter_type = HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT
        fetch = partial(self.client.workflow_service.get_workflow_execution_history, request, retry=True)
        while True:
            page = await self._fetch(fetch)
            for event in page.history.events:
                yield event
            if not page.next_page_token:
                return
            request.next_page_token = page.next_page_token

    async def first_event(self) -> HistoryEvent:
        return await anext(self.events(page_size=1))

    async def closing_event(self) -> HistoryEvent:
        return await anext(self.events(wait=True, only_last=True))

    async def events_after(self, event_id: int, *, expected: int) -> list[HistoryEvent]:
        """Oldest first, but read from the newest, so that the cost is that of the `expected` events."""
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=self.client.namespace,
            execution=self._execution,
            maximum_page_size=min(_LARGEST_PAGE, expected // _EVENTS_PER_BATCH + 2),
        )
        service = self.client.workflow_service
        fetch = partial(service.get_workflow_execution_history_reverse, request, retry=True)
        newest_first: list[HistoryEvent] = []
        while True:
            page = await self._fetch(fetch)
            newest_first += (event for event in page.history.events if event.event_id > event_id)
            if not page.next_page_token or (newest_first and newest_first[-1].event_id == event_id + 1):
                return newest_first[::-1]
            request.next_page_token = page.next_page_token

    async def describe(self) -> DescribeWorkflowExecutionResponse:
        request = DescribeWorkflowExecutionRequest(namespace=self.client.namespace, execution=self._execution)
        describe = self.client.workflow_service.describe_workflow_execution
        return await self._fetch(partial(describe, request, retry=True))

    @property
    def converter(self) -> DataConverter:
        """For the workflow's own payloads, as opposed to its activities'."""
        context = WorkflowSerializationContext(namespace=self.client.namespace, workflow_id=self.workflow_id)
        return self.client.data_converter.with_context(context)

    @property
    def _execution(self) -> WorkflowExecution:
        return WorkflowExecution(workflow_id=self.workflow_id, run_id=self.run_id)

    async def _fetch(self, request: Callable[[], Awaitable[T]]) -> T:
        try:
            return await patiently(request)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise RunNotFound(f"No run has the id {self.workflow_id!r}: {error.message}") from None
            raise


@dataclass(frozen=True, slots=True)
class Stamp:
    """When an entry was recorded, and by which attempt."""

    at: datetime
    attempt: int = 1
    duration: timedelta | None = None


class EntryDecoder:
    """Finds the journal entry, if any, in each event of one history. Give it the events in order."""

    def __init__(self, converter: DataConverter, namespace: str, workflow_id: str, task_queue: str) -> None:
        self._converter = converter
        self._workflow = WorkflowSerializationContext(namespace=namespace, workflow_id=workflow_id)
        self._activity = partial(
            ActivitySerializationContext,
            namespace=namespace,
            workflow_id=workflow_id,
            workflow_type=names.WORKFLOW,
            activity_task_queue=task_queue,
        )
        self._scheduled: dict[int, ActivitySerializationContext] = {}
        self._lost_before: dict[str | None, int] = {}
        self._started: dict[int, HistoryEvent] = {}

    async def entry(self, event: HistoryEvent) -> tuple[Recorded, Stamp] | None:
        match event.event_type:
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
                payload = event.workflow_execution_started_event_attributes.input.payloads[0]
                return await self._read(payload, self._workflow), Stamp(time_of(event))
            case EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
                scheduled = event.activity_task_scheduled_event_attributes
                self._scheduled[event.event_id] = self._activity(
                    activity_id=scheduled.activity_id,
                    activity_type=scheduled.activity_type.name,
                    is_local=False,
                )
            case EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
                self._started[event.activity_task_started_event_attributes.scheduled_event_id] = event
            case EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                return await self._result(event)
            case EventType.EVENT_TYPE_MARKER_RECORDED:
                return await self._local_result(event)
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
                return await self._decision(event)
        return None

    async def _result(self, event: HistoryEvent) -> tuple[Recorded, Stamp] | None:
        completed = event.activity_task_completed_event_attributes
        if (context := self._scheduled.pop(completed.scheduled_event_id, None)) is None:
            return None
        started, at = self._started.pop(completed.scheduled_event_id), time_of(event)
        recorded = await self._read(completed.result.payloads[0], context)
        # Temporal counts from one again when a declined step is scheduled anew.
        earlier = self._lost_before.pop(context.activity_id, 0)
        if isinstance(recorded.body, Declined):
            self._lost_before[context.activity_id] = earlier + recorded.body.attempts_lost
        attempt = earlier + started.activity_task_started_event_attributes.attempt
        return recorded, Stamp(at, attempt, at - time_of(started))

    async def _local_result(self, event: HistoryEvent) -> tuple[Recorded, Stamp] | None:
        marker = event.marker_recorded_event_attributes
        if marker.marker_name != _LOCAL_ACTIVITY_MARKER or "result" not in marker.details:
            return None
        context = self._activity(
            activity_id="instructions", activity_type=names.RENDER_INSTRUCTIONS, is_local=True
        )
        return await self._read(marker.details["result"].payloads[0], context), Stamp(time_of(event))

    async def _decision(self, event: HistoryEvent) -> tuple[Recorded, Stamp] | None:
        signal = event.workflow_execution_signaled_event_attributes
        if signal.signal_name != names.DECIDE_SIGNAL or len(signal.input.payloads) != 1:
            return None
        value = await wire.decode(self._converter.with_context(self._workflow), signal.input.payloads[0])
        recorded = wire.unpack_decision(value)
        return (recorded, Stamp(time_of(event))) if recorded else None

    async def _read(self, payload: Payload, context: SerializationContext) -> Recorded:
        return wire.unpack(await wire.decode(self._converter.with_context(context), payload))


def time_of(event: HistoryEvent) -> datetime:
    return event.event_time.ToDatetime(UTC)
