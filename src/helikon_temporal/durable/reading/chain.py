"""The workflow runs that make up one agent run, and how the last of them closed."""

from contextlib import suppress
from dataclasses import replace

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent

from helikon_temporal.durable import deadline, names, wire
from helikon_temporal.durable.history import History
from helikon_temporal.errors import RunCancelled, RunError, RunNotFound
from helikon_temporal.payloads import Recorded
from helikon_temporal.payloads.entries import Answer, Failed, Opening
from helikon_temporal.payloads.failures import as_entry


def require_ours(history: History, first: HistoryEvent) -> None:
    workflow_type = first.workflow_execution_started_event_attributes.workflow_type.name
    if workflow_type != names.WORKFLOW:
        raise RunNotFound(
            f"{history.workflow_id!r} is a workflow of type {workflow_type!r}, not an agent run"
        )


async def read_opening(history: History, first: HistoryEvent) -> tuple[Opening, Recorded]:
    require_ours(history, first)
    for payload in first.workflow_execution_started_event_attributes.input.payloads[:1]:
        value = await wire.decode(history.converter, payload)
        with suppress(ValueError):
            if isinstance((recorded := wire.unpack(value)).body, Opening):
                return recorded.body, recorded
    raise RunNotFound(
        f"The input of {history.workflow_id!r} was not made by TemporalRunner, or needs a codec that this "
        "client lacks"
    )


async def workflow_runs(latest: History) -> list[History]:
    """Oldest first, as far back as the namespace retains them. Backwards, so as to follow resets."""
    runs = [replace(latest, run_id=(await latest.describe()).workflow_execution_info.execution.run_id)]
    first = await runs[0].first_event()
    while earlier := first.workflow_execution_started_event_attributes.continued_execution_run_id:
        history = replace(latest, run_id=earlier)
        try:
            first = await history.first_event()
        except RunNotFound:
            break
        runs.append(history)
    return runs[::-1]


def successor(history: History, event: HistoryEvent) -> History | None:
    run_id = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
    return replace(history, run_id=run_id) if run_id else None


async def outcome_of(history: History, event: HistoryEvent) -> Answer | Failed | None:
    """What the event says about how the run ended, if it says that."""
    match event.event_type:
        case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED:
            payload = event.workflow_execution_completed_event_attributes.result.payloads[0]
            answer = wire.unpack(await wire.decode(history.converter, payload)).body
            assert isinstance(answer, Answer)
            return answer
        case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED:
            failure = event.workflow_execution_failed_event_attributes.failure
            error = await history.converter.decode_failure(failure)
            return wire.from_failure(error) or as_entry(RunError(f"The workflow failed: {error}"))
        case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED:
            return as_entry(RunCancelled("The run was cancelled"))
        case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:
            reason = event.workflow_execution_terminated_event_attributes.reason
            return as_entry(RunCancelled(f"The run was terminated: {reason or 'no reason was given'}"))
        case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT:
            return deadline.ended_by_the_server()
    return None
