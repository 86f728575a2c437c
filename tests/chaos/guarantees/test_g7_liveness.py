"""G7: a worker that is dead, frozen or starved loses its work; one that is merely busy does not."""

import asyncio
import time

import pytest

from helikon_chaos import Freeze, HoldGil, Starve, during, scheduling
from helikon_temporal import tool
from helikon_temporal.testing import FunctionModel, call
from tests.chaos.shop import HEARTBEAT_TIMEOUT, ledger, results, shop, usual_tools, write

pytestmark = pytest.mark.chaos


@pytest.mark.parametrize("fault", [Starve, HoldGil, Freeze])
async def test_the_attempt_moves_to_another_worker_and_the_late_result_is_ignored(chaos, fault):
    outcome = await chaos.run(shop(call("charge")), fault(during("charge")))

    late, retry = outcome.calls("charge")
    assert (late.worker, retry.worker) == ("worker-1", "worker-2")
    assert late.attempt.released, "the old attempt went on once healed"
    assert outcome.result.final_output == f"charged in attempt {retry.step.attempt}"
    assert outcome.held("G7", "G2")


@pytest.mark.chaos_gate
async def test_a_worker_that_is_frozen_in_a_workflow_task_loses_the_run(chaos):
    outcome = await chaos.run(shop(), Freeze(scheduling("turn-1-call-0")))

    assert outcome.observed == ["lookup", "charge"]
    assert outcome.held("G7")


def busy_tools(seconds):
    def tools(world):
        @tool
        def in_thread() -> str:
            """Block a thread."""
            write(world, "busy")
            time.sleep(seconds)
            return "done"

        @tool
        async def on_loop() -> str:
            """Block the application's loop."""
            write(world, "busy")
            time.sleep(seconds)
            return "done"

        @tool
        async def patient() -> str:
            """Block nothing."""
            await asyncio.sleep(seconds)
            return "done"

        return [in_thread, on_loop, patient, *usual_tools(world)]

    return tools


calls_the_input = FunctionModel(lambda r: results(r)[0].text if r.turn else call(r.items[0].text))


@pytest.mark.parametrize("name", ["in_thread", "on_loop"])
async def test_a_tool_that_blocks_keeps_its_worker_and_so_does_the_run_beside_it(chaos, name):
    async with chaos.trial(shop(model=calls_the_input, tools=busy_tools(3 * HEARTBEAT_TIMEOUT))) as trial:
        trap = trial.trap(during("charge"))
        await trial.start(input="charge")
        beside = await trap
        await trial.start(input=name)
        await trial.until(lambda: "busy" in ledger(trial.world))
        beside.resume()

    assert trial.outcome.observed == ["charge", "busy"]
    assert trial.outcome.held("G7")


@pytest.mark.chaos_gate
async def test_a_healthy_tool_runs_ten_heartbeat_timeouts_and_starts_once(chaos):
    outcome = await chaos.run(shop(call("patient"), tools=busy_tools(10 * HEARTBEAT_TIMEOUT)), workers=2)

    assert len(outcome.calls("patient")) == 1
    assert outcome.held("G7")
