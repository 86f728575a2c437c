"""Tasks that a dead worker's polls took, or that wait on its sticky queue, of which no ledger knows."""

import asyncio
from datetime import timedelta

import pytest
from temporalio.api.enums.v1 import TaskQueueKind
from temporalio.api.failure.v1 import ApplicationFailureInfo, Failure
from temporalio.api.taskqueue.v1 import StickyExecutionAttributes, TaskQueue
from temporalio.api.workflowservice import v1 as service

from helikon_temporal import LlmAgent, ModelResponded, TemporalRunner, tool
from helikon_temporal.supervisor.ledger import Ledger
from helikon_temporal.supervisor.messages import Rescue
from helikon_temporal.supervisor.rescue import rescue
from helikon_temporal.testing import ScriptedModel, call
from tests.support import count_events, events_of, history_of, until

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(60)]

DEAD = "1@host/0123456789ab"
GREETER = LlmAgent(name="shop", model=ScriptedModel(["Hello"]))


def rescue_unknown_work(client, task_queue):
    return rescue(client, task_queue, Rescue(DEAD, "Its worker died", Ledger()))


async def test_an_attempt_that_the_worker_died_receiving_is_counted_and_living_ones_are_left_alone(
    client, serve, task_queue
):
    starts, finish = [], asyncio.Event()

    @tool
    async def wait() -> str:
        """Go on until told to finish."""
        starts.append(1)
        await finish.wait()
        return "waited"

    async def take_attempt(identity):
        queue = TaskQueue(name=task_queue)
        request = service.PollActivityTaskQueueRequest(
            namespace=client.namespace, task_queue=queue, identity=identity
        )
        return (await client.workflow_service.poll_activity_task_queue(request)).task_token

    waiter = LlmAgent(name="waiter", model=ScriptedModel([call("wait"), "Done"]), tools=[wait])
    # With its one slot taken, the worker leaves further attempts to `take_attempt`.
    runner = await serve(GREETER, waiter, max_concurrent_steps=1, heartbeat_interval=timedelta(hours=1))
    living = await runner.start("waiter", "Go")
    await until(lambda: starts)
    retried = await runner.start("shop", "Go")
    failure = Failure(application_failure_info=ApplicationFailureInfo())
    await client.workflow_service.respond_activity_task_failed(
        service.RespondActivityTaskFailedRequest(
            namespace=client.namespace, task_token=await take_attempt(DEAD), identity=DEAD, failure=failure
        )
    )
    retry = client.get_async_activity_handle(task_token=await take_attempt("a living worker"))
    stray = await runner.start("shop", "Go")
    await take_attempt(DEAD)

    await rescue_unknown_work(client, task_queue)
    finish.set()

    assert [event.attempt for event in await events_of(stray, ModelResponded)] == [2]
    assert (await living.result()).final_output == "Done"
    assert len(starts) == 1
    await retry.heartbeat()
    await client.get_workflow_handle(retried.run_id).terminate()


async def test_a_workflow_task_on_the_dead_workers_sticky_queue_moves_on(client, task_queue):
    handle = await TemporalRunner(client, task_queue=task_queue).start("shop", "Go")
    sticky = TaskQueue(name=f"{DEAD}-1", kind=TaskQueueKind.TASK_QUEUE_KIND_STICKY, normal_name=task_queue)
    await make_sticky(client, task_queue, sticky)
    await client.get_workflow_handle(handle.run_id).signal("wake")

    await rescue_unknown_work(client, task_queue)

    history = await history_of(client, handle.run_id)
    assert count_events(history, "WORKFLOW_TASK_FAILED") == 1
    task = await poll(client, TaskQueue(name=task_queue))
    assert task.workflow_execution.workflow_id == handle.run_id
    await client.get_workflow_handle(handle.run_id).terminate()


async def make_sticky(client, task_queue, sticky):
    """As a worker does: answer a task with the name of a queue, and poll that."""
    task = await poll(client, TaskQueue(name=task_queue))
    attributes = StickyExecutionAttributes(
        worker_task_queue=sticky, schedule_to_start_timeout=timedelta(hours=1)
    )
    await client.workflow_service.respond_workflow_task_completed(
        service.RespondWorkflowTaskCompletedRequest(
            namespace=client.namespace,
            task_token=task.task_token,
            identity=DEAD,
            sticky_attributes=attributes,
        )
    )
    await poll(client, sticky, seconds=2.1)


async def poll(client, queue, seconds=30):
    request = service.PollWorkflowTaskQueueRequest(
        namespace=client.namespace, task_queue=queue, identity=DEAD
    )
    return await client.workflow_service.poll_workflow_task_queue(request, timeout=timedelta(seconds=seconds))
