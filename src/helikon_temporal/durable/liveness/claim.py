"""An attempt's standing with the server, asked directly and not through the SDK's worker.

The SDK gives up on an attempt, and on reporting its result, after some seconds without an answer. These
requests let us tell an attempt that is lost from a server that is only away.
"""

from collections.abc import Sequence
from datetime import timedelta
from enum import Enum, auto

from temporalio import activity
from temporalio.api.common.v1 import Payload, Payloads, WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice import v1 as service
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.converter import ActivitySerializationContext, DataConverter
from temporalio.service import RPCError, RPCStatusCode

_QUICK = timedelta(seconds=2)
_SLOW = timedelta(seconds=30)


class Standing(Enum):
    HELD = auto()
    CANCELLED = auto()
    GONE = auto()
    UNKNOWN = auto()


class Claim:
    def __init__(self, client: Client, info: activity.Info) -> None:
        self.info = info
        self._client, self._service = client, client.workflow_service
        self._details: Payloads | None = None

    @property
    def converter(self) -> DataConverter:
        info = self.info
        context = ActivitySerializationContext(
            namespace=info.namespace,
            workflow_id=info.workflow_id,
            workflow_type=info.workflow_type,
            activity_type=info.activity_type,
            activity_id=info.activity_id,
            activity_task_queue=info.task_queue,
            is_local=info.is_local,
        )
        return self._client.data_converter.with_context(context)

    async def attach(self, details: RawValue) -> None:
        """Send these with every renewal from now on."""
        self._details = Payloads(payloads=await self.converter.encode([details]))

    async def renew(self) -> Standing:
        request = service.RecordActivityTaskHeartbeatRequest(
            task_token=self.info.task_token,
            namespace=self.info.namespace,
            identity=self._client.identity,
            details=self._details,
        )
        try:
            response = await self._service.record_activity_task_heartbeat(request, timeout=_QUICK)
        except RPCError as error:
            return Standing.GONE if error.status == RPCStatusCode.NOT_FOUND else Standing.UNKNOWN
        return Standing.CANCELLED if response.cancel_requested else Standing.HELD

    async def complete(self, result: Sequence[Payload]) -> bool:
        """Whether this recorded the result. Raises `RPCError` when the server cannot say."""
        request = service.RespondActivityTaskCompletedRequest(
            task_token=self.info.task_token,
            namespace=self.info.namespace,
            identity=self._client.identity,
            result=Payloads(payloads=result),
        )
        try:
            await self._service.respond_activity_task_completed(request, timeout=_SLOW)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True

    async def complete_in_place_of_retry(self, result: Sequence[Payload]) -> bool:
        """After a timeout: record the result all the same, if no worker has begun the next attempt."""
        info = self.info
        execution = WorkflowExecution(workflow_id=info.workflow_id or "", run_id=info.workflow_run_id or "")
        describe = service.DescribeWorkflowExecutionRequest(namespace=info.namespace, execution=execution)
        complete = service.RespondActivityTaskCompletedByIdRequest(
            namespace=info.namespace,
            workflow_id=execution.workflow_id,
            run_id=execution.run_id,
            activity_id=info.activity_id,
            identity=self._client.identity,
            result=Payloads(payloads=result),
        )
        try:
            description = await self._service.describe_workflow_execution(describe, timeout=_QUICK)
            retry_waits = any(
                pending.activity_id == info.activity_id
                and pending.attempt > info.attempt
                and pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
                for pending in description.pending_activities
            )
            if retry_waits:
                await self._service.respond_activity_task_completed_by_id(complete, timeout=_SLOW)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return retry_waits
