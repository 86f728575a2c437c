"""G1: after a crash the run continues from its last completed activity."""

import os
import signal
from datetime import timedelta

import pytest
from temporalio.common import RetryPolicy

from helikon_chaos import Kill, KillCaller, Terminate, after, before, during, scheduling
from helikon_temporal import AttemptsExhausted, ToolFinished, ToolOutcomeUnknown, tool
from helikon_temporal.testing import STEP_USAGE, call
from tests.chaos.shop import SECOND, appears, ledger, shop, write

pytestmark = pytest.mark.chaos


def executions(outcome):
    return [call.step.id for call in outcome.calls()]


async def test_a_kill_inside_a_tool_repeats_only_that_tool(chaos):
    outcome = await chaos.run(shop(), Kill(during("charge")))

    assert executions(outcome) == ["turn-0", "turn-0-call-0", "turn-1", *["turn-1-call-0"] * 2, "turn-2"]
    assert outcome.result.final_output == "order 42 | charged in attempt 2"
    assert outcome.held("G1", "G2", "G7", "replay")


async def test_a_kill_inside_a_model_call_repeats_only_that_call(chaos):
    outcome = await chaos.run(shop(), Kill(during("turn-1")))

    assert executions(outcome) == ["turn-0", "turn-0-call-0", *["turn-1"] * 2, "turn-1-call-0", "turn-2"]
    assert outcome.observed == ["lookup", "charge"]
    assert outcome.result.usage == STEP_USAGE + STEP_USAGE + STEP_USAGE
    assert outcome.held("G1")


@pytest.mark.parametrize("point", [before("charge"), scheduling("turn-1-call-0")], ids=str)
async def test_a_kill_between_calls_repeats_nothing(chaos, point):
    outcome = await chaos.run(shop(), Kill(point))

    assert executions(outcome) == ["turn-0", "turn-0-call-0", "turn-1", "turn-1-call-0", "turn-2"]
    assert outcome.held("G1")


@pytest.mark.chaos_gate
async def test_a_run_survives_a_kill_in_every_step(chaos):
    steps = ["instructions", "turn-0", "lookup", "turn-1", "charge", "turn-2"]
    outcome = await chaos.run(shop(), *(Kill(after(step)) for step in steps))

    assert outcome.result.final_output == "order 42 | charged in attempt 2"
    assert outcome.held("G1", "faults")


async def test_of_parallel_tools_only_the_unrecorded_one_runs_again(chaos):
    scenario = shop([call("lookup", order=number) for number in range(3)])
    async with chaos.trial(scenario) as trial:
        traps = [trial.trap(during(f"turn-0-call-{index}")) for index in range(3)]
        handle = await trial.start()
        first, *others = [await trap for trap in traps]
        finished = (event async for event in handle.events() if isinstance(event, ToolFinished))
        for stop in reversed(others):
            stop.resume()
            await anext(finished)
        await first.worker.kill()

    assert [len(trial.outcome.calls(f"turn-0-call-{index}")) for index in range(3)] == [2, 1, 1]
    assert trial.outcome.result.final_output == "order 0 | order 1 | order 2"


async def test_a_tool_that_kills_every_worker_ends_the_run_and_spares_the_next(chaos):
    @tool
    def poison() -> str:
        """Crash."""
        os.kill(os.getpid(), signal.SIGKILL)

    policy = RetryPolicy(maximum_attempts=2, initial_interval=timedelta(milliseconds=1))
    outcome = await chaos.run(
        shop(call("poison"), tools=lambda _: [poison], worker={"tool_retry_policy": policy})
    )

    assert isinstance(outcome.error, AttemptsExhausted)
    assert outcome.error.step == "turn-0-call-0"
    assert [call.worker for call in outcome.calls("poison")] == ["worker-1", "worker-2"]
    assert outcome.held("G1")


@pytest.mark.chaos_gate
async def test_on_default_settings_a_tool_that_kills_every_worker_runs_out_of_attempts(chaos):
    @tool
    def poison() -> str:
        """Crash."""
        os.kill(os.getpid(), signal.SIGKILL)

    outcome = await chaos.run(shop(call("poison"), tools=lambda _: [poison]), patience=280 * SECOND)

    assert isinstance(outcome.error, AttemptsExhausted)


@pytest.mark.chaos_gate
async def test_the_attempts_of_a_ctx_factory_that_kills_its_worker_are_counted(chaos):
    def worker(world):
        def poison(seed):
            if len(ledger(world)) < 2:
                write(world, "crash")
                os.kill(os.getpid(), signal.SIGKILL)

        return {"ctx_factory": poison}

    outcome = await chaos.run(shop(worker=worker))

    [briefing] = [activity for activity in outcome.evidence.activities if activity.id == "instructions"]
    assert briefing.attempt == 2
    assert outcome.observed == ["crash", "crash", "lookup", "charge"]


async def test_a_caller_that_dies_attaches_again_and_gets_the_answer(chaos):
    outcome = await chaos.run(shop(), KillCaller(during("charge")))

    assert outcome.result.final_output == "order 42 | charged in attempt 1"
    assert outcome.observed == ["lookup", "charge"]


def gated_tools(**options):
    def tools(world):
        @tool(**options)
        async def slow(ctx) -> str:
            """Wait for the test in the first attempt."""
            write(world, "began")
            if ledger(world).count("began") == 1:
                await appears(world / "go")
            write(world, "finished")
            return "done"

        return [slow]

    return tools


async def test_on_sigterm_the_tool_finishes_once_and_another_worker_carries_on(chaos):
    async with chaos.trial(shop(call("slow"), tools=gated_tools()), supervised=False) as trial:
        [old] = trial.fleet.workers
        await trial.start()
        await trial.until(lambda: ledger(trial.world))
        old.terminate()
        await trial.until(lambda: "shut" in old.log.read_text().lower())
        (trial.world / "go").touch()
        assert await old.exit_status() == 0
        await trial.fleet.start()

    assert trial.outcome.observed == ["began", "finished"]
    assert [call.worker for call in trial.outcome.calls()] == ["worker-1", "worker-1", "worker-2"]
    assert trial.outcome.result.final_output == "done"


async def test_a_tool_that_outlasts_the_grace_period_resumes_elsewhere(chaos):
    scenario = shop(call("slow"), tools=gated_tools(), worker={"shutdown_grace": SECOND / 2})
    outcome = await chaos.run(scenario, Terminate(before("slow")))

    assert [call.worker for call in outcome.calls("slow")] == ["worker-1", "worker-2"]
    assert outcome.result.final_output == "done"


async def test_a_single_attempt_tool_that_outlasts_the_grace_period_is_unknown_not_cancelled(chaos):
    scenario = shop(call("slow"), tools=gated_tools(max_attempts=1), worker={"shutdown_grace": SECOND / 2})
    outcome = await chaos.run(scenario, Terminate(before("slow")))

    assert isinstance(outcome.error, ToolOutcomeUnknown)
    assert outcome.observed == ["began"]
