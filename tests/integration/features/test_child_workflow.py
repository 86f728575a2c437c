"""An agent as a child of an application's own workflow."""

import asyncio

import pytest
from temporalio.client import WorkflowFailureError
from temporalio.worker import Replayer, Worker

from helikon_temporal import LlmAgent, ModelError, RunCancelled, RunContext, tool
from helikon_temporal.durable import wire
from helikon_temporal.testing import FunctionModel, call
from tests.integration.features.parent_workflow import Fulfil, Order
from tests.support import SECOND


@pytest.fixture
async def start(client, task_queue):
    async with Worker(client, task_queue=f"{task_queue}-app", workflows=[Fulfil], build_id="app"):
        yield lambda **order: client.start_workflow(
            Fulfil.run, Order(task_queue, **order), id=task_queue, task_queue=f"{task_queue}-app"
        )


def refuse(request):
    raise ModelError("private words", status=400)


async def test_the_workflow_gets_the_answer_and_replays(serve, start, task_queue):
    @tool
    async def tenant(ctx: RunContext) -> str:
        return ctx.user_ctx

    model = FunctionModel(lambda request: request.items[-1].text if request.turn else call("tenant"))
    runner = await serve(LlmAgent(name="a", model=model, tools=[tenant]), ctx_factory=lambda s: s["tenant"])
    parent = await start()
    assert await parent.result() == "acme for 2"
    assert (await runner.attach(f"{task_queue}-agent").result()).final_output == "acme"
    await Replayer(workflows=[Fulfil], build_id="app").replay_workflow(await parent.fetch_history())


async def test_the_workflow_can_catch_a_typed_error(serve, start):
    await serve(LlmAgent(name="a", model=FunctionModel(refuse)))
    assert await (await start(catches=True)).result() == "caught 400: private words (status 400)"


@pytest.mark.parametrize(("repeat", "error"), [(1, "ModelCallFailed"), (2_000_000, "PayloadTooLarge")])
async def test_an_error_that_is_not_caught_fails_the_workflow(serve, start, repeat, error):
    await serve(LlmAgent(name="a", model=FunctionModel(refuse)))
    with pytest.raises(WorkflowFailureError) as failed:
        await (await start(repeat=repeat)).result()
    assert str(failed.value.cause) == f"The agent run ended with {error}"


@pytest.mark.parametrize(("run_id", "cause"), [("", "run_id must be text"), ("taken", "is taken")])
async def test_a_run_that_cannot_start_fails_the_workflow(start, task_queue, run_id, cause):
    with pytest.raises(WorkflowFailureError) as failed:
        await asyncio.wait_for((await start(run_id=run_id and task_queue)).result(), 20)
    assert cause in wire.from_failure(failed.value.cause.cause).message


async def test_the_timeout_holds_with_no_agent_worker_at_all(start):
    with pytest.raises(WorkflowFailureError) as failed:
        await asyncio.wait_for((await start(timeout_seconds=0.1)).result(), 30)
    assert str(failed.value.cause) == "The agent run ended with RunTimedOut"


async def test_cancelling_the_workflow_cancels_the_run(serve, start, task_queue):
    began = asyncio.Event()

    async def never(request):
        began.set()
        await asyncio.Event().wait()

    runner = await serve(LlmAgent(name="a", model=FunctionModel(never)), shutdown_grace=0 * SECOND)
    parent = await start()
    await began.wait()
    await parent.cancel()
    with pytest.raises(RunCancelled):
        await runner.attach(f"{task_queue}-agent").result()
    with pytest.raises(WorkflowFailureError):
        await parent.result()
    assert (await parent.describe()).status.name == "CANCELED"
