"""The suite can fail: with the runtime broken on purpose, each checker says so."""

import inspect
import time

import pytest
from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

from helikon_chaos import Kill, OutOfPatience, Upgrade, during
from helikon_temporal import ModelError, SeedRejected, limits
from helikon_temporal.durable import names, wire
from helikon_temporal.durable.activities import dispatch, tools
from helikon_temporal.durable.liveness.user_code import UserCode
from helikon_temporal.testing import FunctionModel, call
from tests.chaos.instruments import AroundSteps, Patch
from tests.chaos.shop import HEARTBEAT_TIMEOUT, SECOND, only, shop

pytestmark = pytest.mark.chaos


def rescheduled(**options):
    """The workflow schedules its steps with these options instead of its own."""
    return Patch(workflow, "start_activity", lambda start: lambda *args, **own: start(*args, **own | options))


async def failing_the_first_attempt(perform):
    result = await perform()
    if activity.info().attempt == 1:
        raise ApplicationError("let Temporal retry it", next_retry_delay=SECOND / 1000)
    return result


def raising(error):
    def fail(*_) -> str:
        raise error

    return fail


def declining(world):
    def charge() -> str:
        """Charge the card."""
        raise ConnectionError("declined")

    return charge


async def test_g1_catches_a_recorded_step_that_runs_again(chaos):
    def twice(start):
        async def both(*args, **options):
            await start(*args, **options)
            return await start(*args, **options)

        return both

    outcome = await chaos.run(shop(), instruments=[Patch(workflow, "start_activity", twice)], violates="G1")

    assert "was recorded, and ran again" in str(outcome.checks["G1"])
    assert "replay violated" in str(outcome)


async def test_g2_catches_a_key_that_changes_with_the_attempt(chaos):
    def per_attempt(context):
        return lambda **fields: context(**fields | {"idempotency_key": f"key-{fields['attempt']}"})

    broken = [
        Patch(dispatch, "RunContext", per_attempt),
        AroundSteps(names.INVOKE_TOOL, failing_the_first_attempt),
    ]
    outcome = await chaos.run(shop(call("charge")), instruments=broken, violates="G2")

    assert "saw the keys" in str(outcome.checks["G2"])


async def test_g2_catches_a_key_that_two_calls_share(chaos):
    shared = Patch(
        dispatch, "RunContext", lambda ctx: lambda **fields: ctx(**fields | {"idempotency_key": "k"})
    )
    outcome = await chaos.run(shop(), instruments=[shared], violates="G2")

    assert "went to 2 different calls" in str(outcome.checks["G2"])


async def test_g3_catches_a_single_attempt_tool_that_is_retried(chaos):
    broken = [
        rescheduled(retry_policy=RetryPolicy(maximum_attempts=3)),
        Patch(dispatch, "RunContext", lambda context: lambda **fields: context(**fields | {"attempt": 1})),
        AroundSteps(names.INVOKE_TOOL, failing_the_first_attempt),
    ]
    outcome = await chaos.run(shop(call("wire")), instruments=broken, violates="G3")

    assert outcome.observed == ["wire", "wire"]


async def test_g4_catches_a_model_error_that_is_retried(chaos):
    scenario = shop(model=FunctionModel(raising(ModelError("overloaded", status=503))))
    broken = AroundSteps(names.CALL_MODEL, failing_the_first_attempt)
    outcome = await chaos.run(scenario, instruments=[broken], violates="G4")

    assert "the model was called again" in str(outcome.checks["G4"])


async def test_g5_catches_a_tool_error_that_is_retried(chaos):
    broken = AroundSteps(names.INVOKE_TOOL, failing_the_first_attempt)
    outcome = await chaos.run(
        shop(call("charge"), tools=only(declining)), instruments=[broken], violates="G5"
    )

    assert "the tool was run again" in str(outcome.checks["G5"])


async def test_g5_catches_a_tool_error_that_passes_for_a_result(chaos):
    broken = Patch(tools, "ToolOutput", lambda output: lambda text, **_: output(text))
    outcome = await chaos.run(
        shop(call("charge"), tools=only(declining)), instruments=[broken], violates="G5"
    )

    assert "the model was not told" in str(outcome.checks["G5"])


async def test_g6_catches_a_run_that_goes_on_under_a_default_identity(chaos):
    def forgiving(user_ctx):
        async def or_none(*args):
            try:
                return await user_ctx(*args)
            except SeedRejected:
                return None

        return or_none

    scenario = shop(ctx_seed="initech", worker={"ctx_factory": raising(PermissionError())})
    outcome = await chaos.run(
        scenario, instruments=[Patch(dispatch.Activities, "_user_ctx", forgiving)], violates="G6"
    )

    assert outcome.observed == ["lookup", "charge"]


async def test_g7_catches_work_that_stays_with_a_dead_worker(chaos):
    broken = rescheduled(heartbeat_timeout=None)
    async with chaos.trial(shop(), Kill(during("lookup")), instruments=[broken], violates="G7") as trial:
        await trial.start()
        await trial.until(lambda: len(trial.fleet.workers) == 2)
        raise OutOfPatience("Without heartbeats, the retry is an hour away")

    assert "nobody took over" in str(trial.outcome.checks["G7"])
    assert "progress violated" in str(trial.outcome)


async def test_g7_catches_a_tool_that_silences_its_own_heartbeats(chaos):
    def sleepy(world):
        def nap(ctx) -> str:
            """Block for longer than the heartbeat timeout, once."""
            time.sleep((HEARTBEAT_TIMEOUT + 2) * (ctx.attempt == 1))
            return "rested"

        return nap

    def inline(commit):
        async def on_the_heartbeat_loop(self, function, *args):
            return (
                await commit(self, function, *args)
                if inspect.iscoroutinefunction(function)
                else function(*args)
            )

        return on_the_heartbeat_loop

    broken = Patch(UserCode, "commit", inline)
    outcome = await chaos.run(
        shop(call("nap"), tools=only(sleepy)), instruments=[broken], workers=2, violates="G7"
    )

    assert "taken from a healthy worker" in str(outcome.checks["G7"])


async def test_g8_catches_a_result_that_goes_to_temporal_unmeasured(chaos):
    async def unmeasured(work, entry):
        return wire.pack(entry)

    broken = [
        Patch(dispatch, "fitted", lambda _: unmeasured),
        rescheduled(retry_policy=RetryPolicy(maximum_attempts=1)),
    ]
    scenario = shop(model=FunctionModel(lambda _: "x" * 2 * limits.RESULT))
    outcome = await chaos.run(scenario, instruments=broken, violates="G8")

    assert "Temporal refused data" in str(outcome.checks["G8"])


async def test_g10_catches_a_runtime_that_cannot_go_on_without_a_removed_tool(chaos):
    new = shop(tools=lambda _: [])
    broken = Patch(tools, "no_such_tool", lambda _: raising(KeyError("charge")))
    outcome = await chaos.run(shop(), Upgrade(during("turn-1"), to=new), instruments=[broken], violates="G10")

    assert "was in flight" in str(outcome.checks["G10"])
