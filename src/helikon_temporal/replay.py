"""Checking, before a deploy, that this release can carry on the runs that are in flight."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable

from temporalio.client import Client, WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from helikon_temporal import payloads
from helikon_temporal.durable import names
from helikon_temporal.durable.workflow.run import WORKFLOWS
from helikon_temporal.errors import ReplayFailed

RUNS_IN_FLIGHT = f"WorkflowType = '{names.WORKFLOW}' AND ExecutionStatus = 'Running'"


async def replay_runs(client: Client, query: str = RUNS_IN_FLIGHT, *, limit: int | None = None) -> int:
    """Replay the runs that a visibility query finds. Otherwise like `replay_histories`."""
    histories = client.list_workflows(query, limit=limit).map_histories()
    return await replay_histories(histories, data_converter=client.data_converter, namespace=client.namespace)


async def replay_histories(
    histories: Iterable[WorkflowHistory] | AsyncIterable[WorkflowHistory],
    *,
    data_converter: DataConverter = DataConverter.default,
    namespace: str = "default",
) -> int:
    """How many histories replayed. No agent is needed, and no model, tool or hook runs.

    Raises:
        ReplayFailed: This release would not do what some of them record.
    """
    payloads.warm_up()
    replayer = Replayer(
        workflows=WORKFLOWS,
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=data_converter,
        namespace=namespace,
        build_id="helikon-replay",
    )
    count, failures = 0, []
    async with replayer.workflow_replay_iterator(_each(histories)) as results:
        async for result in results:
            count += 1
            if result.replay_failure:
                failures.append(f"{result.history.workflow_id}: {result.replay_failure}")
    if failures:
        raise ReplayFailed("\n".join([f"{len(failures)} of {count} histories do not replay:", *failures]))
    return count


async def _each(
    histories: Iterable[WorkflowHistory] | AsyncIterable[WorkflowHistory],
) -> AsyncIterator[WorkflowHistory]:
    if isinstance(histories, AsyncIterable):
        async for history in histories:
            yield history
    else:
        for history in histories:
            yield history
