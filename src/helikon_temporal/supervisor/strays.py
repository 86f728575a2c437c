"""Tasks that Temporal gave to a dead worker, or keeps for it, and for which we have no token.

Left alone, an attempt that was on its way to the worker waits for its heartbeat timeout, a workflow task
that it had started waits for 10 s, and one on its sticky queue waits for the sticky timeout. Resetting the
sticky queue moves none of them.
"""

from datetime import timedelta

from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState, WorkflowTaskFailedCause
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflow.v1 import PendingActivityInfo, WorkflowExecutionInfo
from temporalio.api.workflowservice import v1 as service
from temporalio.client import Client
from temporalio.converter import ActivitySerializationContext
from temporalio.service import RPCError, RPCStatusCode

from helikon_temporal.durable import wire
from helikon_temporal.durable.history import History
from helikon_temporal.errors import RunNotFound
from helikon_temporal.payloads.entries import Declined
from helikon_temporal.supervisor.task_token import workflow_task_token

_LAST_EVENTS = 20
_SHORTEST_POLL = timedelta(seconds=2.5)
# A report by id names no attempt, so it must arrive before a retry could begin, which takes a second.
_WHILE_STILL_TRUE = timedelta(seconds=1)


class Strays:
    def __init__(self, client: Client, identity: str, cause: str) -> None:
        self._client, self._service = client, client.workflow_service
        self._identity, self._cause = identity, cause
        self._namespace_id = ""

    async def free(self, workflow_id: str) -> None:
        """Touches only what the server shows under the dead worker's identity."""
        try:
            await self._free(History(self._client, workflow_id))
        except RunNotFound:
            pass
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # The task has moved on by itself.
                raise

    async def _free(self, history: History) -> None:
        description = await history.describe()
        while step := next(filter(self._was_lost, description.pending_activities), None):
            await self._report(description.workflow_execution_info, step)
            description = await history.describe()
        # The server repeats a task that has already failed once only after its timeout, whatever we say.
        if description.pending_workflow_task.attempt != 1:
            return
        run = description.workflow_execution_info
        if (
            description.pending_workflow_task.state
            == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
        ):
            await self._fail_if_started(run, await self._last_events(run, 1))
        elif not run.HasField("versioning_info"):  # A poll without a version could take the run off its own.
            await self._fail_if_queued(await self._last_events(run, _LAST_EVENTS))

    def _was_lost(self, step: PendingActivityInfo) -> bool:
        waiting = step.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        return (
            step.last_worker_identity == self._identity and step.HasField("last_started_time") and not waiting
        )

    async def _report(self, run: WorkflowExecutionInfo, step: PendingActivityInfo) -> None:
        """Like `report_lost`. Nothing shows whether the attempt began, so it counts as if it had."""
        context = ActivitySerializationContext(
            namespace=self._client.namespace,
            workflow_id=run.execution.workflow_id,
            workflow_type=run.type.name,
            activity_type=step.activity_type.name,
            activity_id=step.activity_id,
            activity_task_queue=run.task_queue,
            is_local=False,
        )
        lost = Declined(reason="lost", message=self._cause, attempts_lost=step.attempt)
        result = await self._client.data_converter.with_context(context).encode([wire.pack(lost)])
        request = service.RespondActivityTaskCompletedByIdRequest(
            namespace=self._client.namespace,
            workflow_id=run.execution.workflow_id,
            run_id=run.execution.run_id,
            activity_id=step.activity_id,
            identity=self._client.identity,
            result=Payloads(payloads=result),
        )
        await self._service.respond_activity_task_completed_by_id(request, timeout=_WHILE_STILL_TRUE)

    async def _last_events(self, run: WorkflowExecutionInfo, count: int) -> list[HistoryEvent]:
        history = History(self._client, run.execution.workflow_id, run.execution.run_id)
        return await history.events_after(max(0, run.history_length - count), expected=count)

    async def _fail_if_started(self, run: WorkflowExecutionInfo, events: list[HistoryEvent]) -> None:
        if events and events[-1].workflow_task_started_event_attributes.identity == self._identity:
            await self._fail(workflow_task_token(await self._get_namespace_id(), run.execution, events[-1]))

    async def _fail_if_queued(self, events: list[HistoryEvent]) -> None:
        newest = next(
            (
                event
                for event in reversed(events)
                if "workflow_task" in (event.WhichOneof("attributes") or "")
            ),
            None,
        )
        queue = newest.workflow_task_scheduled_event_attributes.task_queue if newest else TaskQueue()
        # The SDK names a worker's sticky queue after the worker. Taking the task is the way to its token.
        if queue.name.startswith(self._identity):
            request = service.PollWorkflowTaskQueueRequest(
                namespace=self._client.namespace, task_queue=queue, identity=self._identity
            )
            task = await self._service.poll_workflow_task_queue(request, timeout=_SHORTEST_POLL)
            if task.task_token:
                await self._fail(task.task_token)

    async def _fail(self, token: bytes) -> None:
        """The server then offers the run to every worker. Nothing that was recorded is repeated."""
        request = service.RespondWorkflowTaskFailedRequest(
            namespace=self._client.namespace,
            task_token=token,
            cause=WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
            failure=Failure(message=self._cause),
            identity=self._client.identity,
        )
        await self._service.respond_workflow_task_failed(request, retry=True)

    async def _get_namespace_id(self) -> str:
        if not self._namespace_id:
            request = service.DescribeNamespaceRequest(namespace=self._client.namespace)
            self._namespace_id = (
                await self._service.describe_namespace(request, retry=True)
            ).namespace_info.id
        return self._namespace_id
