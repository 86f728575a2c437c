"""Waiting for a run, without waiting in silence for one that cannot go on."""

import asyncio
import logging
from collections.abc import Awaitable
from datetime import UTC, datetime
from typing import TypeVar

from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse
from temporalio.exceptions import ApplicationError, FailureError

from helikon_temporal.durable.history import History
from helikon_temporal.durable.reading import chain
from helikon_temporal.errors import PayloadUnavailable, RunNotFound, describe
from helikon_temporal.payloads.entries import Answer, Failed

T = TypeVar("T")

logger = logging.getLogger("helikon_temporal")

_FIRST_LOOK_SECONDS, _LONGEST_PAUSE_SECONDS = 3.0, 30.0
_UNATTENDED_SECONDS = 2.5
_LAST_EVENTS = 20


async def outcome(latest: History) -> Answer | Failed:
    history = latest
    while True:
        event = await history.closing_event()
        if event.HasField("workflow_execution_terminated_event_attributes"):
            # A reset terminates one workflow run and starts another.
            info = (await latest.describe()).workflow_execution_info
            if not info.HasField("close_time") or info.close_time != event.event_time:
                history = latest
                continue
        if ending := await chain.outcome_of(history, event):
            return ending
        history = chain.successor(history, event) or latest


async def watched(latest: History, waiting: Awaitable[T]) -> T:
    """Log why a run stands still. Raises `PayloadUnavailable` if no worker can ever read it."""
    task, pause = asyncio.ensure_future(waiting), _FIRST_LOOK_SECONDS
    looking: asyncio.Task[None] | None = None
    try:
        while not (await asyncio.wait([task], timeout=pause))[0]:
            looking = asyncio.create_task(_look(latest))
            await asyncio.wait([task, looking], return_when=asyncio.FIRST_COMPLETED)
            if looking.done():
                looking.result()
            pause = min(_LONGEST_PAUSE_SECONDS, pause * 1.5)
        return task.result()
    finally:
        task.cancel()
        if looking:
            looking.cancel()


async def _look(latest: History) -> None:
    try:
        description = await latest.describe()
    except RunNotFound:
        return
    run_id, extra = latest.workflow_id, {"run_id": latest.workflow_id}
    if description.pending_workflow_task.attempt > 1 and (reason := await _task_failure(latest, description)):
        logger.warning("Run %r waits for a worker that can carry it on: %s", run_id, reason, extra=extra)
    elif (seconds := _unattended_for(description)) >= _UNATTENDED_SECONDS:
        logger.warning(
            "No worker has taken the next step of run %r for %.0f s. "
            "Either none serves the task queue %r, or all are busy.",
            run_id,
            seconds,
            description.execution_config.task_queue.name,
            extra=extra,
        )


def _unattended_for(description: DescribeWorkflowExecutionResponse) -> float:
    task = description.pending_workflow_task
    since = [
        step.scheduled_time
        for step in description.pending_activities
        if step.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
    ]
    if task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED:
        since.append(task.scheduled_time)
    now = datetime.now(UTC)
    return max(((now - time.ToDatetime(UTC)).total_seconds() for time in since), default=0)


async def _task_failure(latest: History, description: DescribeWorkflowExecutionResponse) -> str | None:
    since = max(0, description.workflow_execution_info.history_length - _LAST_EVENTS)
    for event in reversed(await latest.events_after(since, expected=_LAST_EVENTS)):
        failed = event.workflow_task_failed_event_attributes
        if failed.HasField("failure"):
            causes = _causes(await _decoded(latest, failed.failure))
            for cause in causes:
                if isinstance(cause, ApplicationError) and cause.type == PayloadUnavailable.__name__:
                    raise PayloadUnavailable(cause.message, run_id=latest.workflow_id)
            return ": ".join(cause.message for cause in causes)
    return None


async def _decoded(latest: History, failure: Failure) -> BaseException:
    """A converter may encrypt a failure's message, and the worker's key may be the very problem."""
    try:
        return await latest.converter.decode_failure(failure)
    except Exception as error:
        return FailureError(f"its reason cannot be read ({describe(error)})")


def _causes(error: BaseException | None) -> list[FailureError]:
    return [error, *_causes(error.__cause__)] if isinstance(error, FailureError) else []
