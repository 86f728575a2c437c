"""Temporal's side of the story: every history of a trial, and the activities in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC

from temporalio.api.enums.v1 import EventType, RetryState, TimeoutType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHistory


@dataclass(kw_only=True, eq=False)
class Activity:
    """History keeps only an activity's last attempt."""

    workflow: str
    execution: str
    id: str
    scheduled: int
    heartbeat_seconds: float = 0
    attempt: int = 0
    started_by: str | None = None
    completed_by: str | None = None
    lost: bool = False
    """It ended without a result, and not because it was cancelled."""
    missed_heartbeat: bool = False
    exhausted: bool = False


async def fetch_histories(
    client: Client, known: Iterable[tuple[str, str | None]]
) -> dict[str, WorkflowHistory]:
    """By execution: those given as (workflow id, execution or None), their forerunners and children."""
    histories: dict[str, WorkflowHistory] = {}
    waiting = list(known)
    while waiting:
        workflow, execution = waiting.pop()
        if execution is None:
            execution = (await client.get_workflow_handle(workflow).describe()).run_id
        if execution not in histories:
            history = await client.get_workflow_handle(workflow, run_id=execution).fetch_history()
            histories[execution] = history
            waiting.extend(_relatives(history))
    return histories


def _relatives(history: WorkflowHistory) -> Iterator[tuple[str, str]]:
    if earlier := history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id:
        yield history.workflow_id, earlier
    for event in history.events:
        if event.event_type == EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED:
            child = event.child_workflow_execution_started_event_attributes.workflow_execution
            yield child.workflow_id, child.run_id


def activities(execution: str, history: WorkflowHistory) -> list[Activity]:
    found: dict[int, Activity] = {}
    for event in history.events:
        field = event.WhichOneof("attributes") or ""
        if not field.startswith("activity_task_"):
            continue
        details = getattr(event, field)
        if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
            found[event.event_id] = Activity(
                workflow=history.workflow_id,
                execution=execution,
                id=details.activity_id,
                scheduled=int(event.event_time.ToDatetime(UTC).timestamp() * 1000),
                heartbeat_seconds=details.heartbeat_timeout.ToTimedelta().total_seconds(),
            )
            continue
        activity = found[details.scheduled_event_id]
        match event.event_type:
            case EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
                activity.attempt, activity.started_by = details.attempt, details.identity
            case EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                activity.completed_by = details.identity
            case EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED | EventType.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
                timeout = details.failure.timeout_failure_info.timeout_type
                activity.lost = True
                activity.missed_heartbeat = timeout == TimeoutType.TIMEOUT_TYPE_HEARTBEAT
                activity.exhausted = details.retry_state == RetryState.RETRY_STATE_MAXIMUM_ATTEMPTS_REACHED
    return list(found.values())


def was_reset(history: WorkflowHistory) -> bool:
    return any(event.workflow_task_failed_event_attributes.new_run_id for event in history.events)


def complaint(event: HistoryEvent) -> str:
    """What Temporal or its SDK held against an attempt, a workflow task or a whole workflow."""
    return (
        event.workflow_execution_terminated_event_attributes.reason
        or event.workflow_task_failed_event_attributes.failure.message
        or event.activity_task_started_event_attributes.last_failure.message
        or event.activity_task_failed_event_attributes.failure.message
    )
