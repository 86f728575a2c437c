"""G2: every attempt of a tool call sees one idempotency key, and no other call sees it."""

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from helikon_chaos import Kill, after
from helikon_temporal.testing import call
from tests.chaos.shop import shop

pytestmark = pytest.mark.chaos


async def test_a_retry_keeps_its_key_and_equal_calls_get_their_own(chaos):
    scenario = shop([call("charge"), call("charge")], call("charge"))
    async with chaos.trial(scenario, Kill(after("turn-1-call-0"))) as trial:
        await (await trial.start()).result()
        await trial.start()

    first, retry, other_run = trial.outcome.calls("turn-1-call-0")
    assert first.key == retry.key != other_run.key
    assert first.worker != retry.worker
    assert len({call.key for call in trial.outcome.calls("charge")}) == 6
    assert trial.outcome.held("G2")


async def test_a_call_that_the_model_makes_anew_after_a_reset_gets_a_new_key(chaos):
    async with chaos.trial(shop(call("charge"))) as trial:
        handle = await trial.start()
        await trial.settle()
        history = await trial.client.get_workflow_handle(handle.run_id).fetch_history()
        first_task = next(e for e in history.events if e.HasField("workflow_task_completed_event_attributes"))
        reset = await trial.client.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace=trial.client.namespace,
                workflow_execution=WorkflowExecution(workflow_id=handle.run_id),
                workflow_task_finish_event_id=first_task.event_id,
                request_id=trial.name,
            )
        )
        await trial.client.get_workflow_handle(handle.run_id, run_id=reset.run_id).result()

    original, again = trial.outcome.calls("charge")
    assert original.key != again.key
