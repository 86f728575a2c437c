"""Moving a dead worker's work on at once, for whoever knows of the death before Temporal does."""

from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from helikon_temporal.durable import wire
from helikon_temporal.durable.liveness.claim import Claim
from helikon_temporal.payloads.entries import Declined


async def report_lost(client: Client, attempt: activity.Info, cause: str) -> bool:
    """Have the step scheduled anew. False if the attempt was already over. Call `unstick` first.

    It counts against the step's attempts like any loss. It is sent as a result and not as a failure,
    because the server's retry timer fires a second late at best.
    """
    claim = Claim(client, attempt)
    lost = Declined(reason="lost", message=cause, attempts_lost=attempt.attempt)
    return await claim.complete(await claim.converter.encode([wire.pack(lost)]))


async def unstick(client: Client, workflow_id: str) -> None:
    """Offer the run's next workflow task to every worker, and not first to the one that had the last."""
    request = ResetStickyTaskQueueRequest(
        namespace=client.namespace, execution=WorkflowExecution(workflow_id=workflow_id)
    )
    try:
        await client.workflow_service.reset_sticky_task_queue(request)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
