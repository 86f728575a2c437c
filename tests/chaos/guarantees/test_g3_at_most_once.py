"""G3: a single-attempt tool never starts twice."""

import asyncio
import os
import signal

import pytest

from helikon_chaos import Freeze, Kill, Until, during
from helikon_temporal import ToolOutcomeUnknown
from helikon_temporal.testing import call
from tests.chaos.shop import HEARTBEAT_TIMEOUT, SECOND, only, shop, write

pytestmark = pytest.mark.chaos


async def test_a_killed_attempt_is_reported_as_unknown_with_its_key(chaos):
    outcome = await chaos.run(shop(call("wire")), Kill(during("wire")))

    [attempt] = outcome.calls("wire")
    assert isinstance(outcome.error, ToolOutcomeUnknown)
    assert (outcome.error.tool, outcome.error.idempotency_key) == ("wire", attempt.key)
    assert outcome.observed == ["wire"]
    assert outcome.held("G3")


async def test_an_attempt_that_dies_after_some_heartbeats_is_still_known_to_have_begun(chaos):
    def fatal(world):
        async def wire() -> str:
            """Take a while, and the worker with it."""
            write(world, "wire")
            await asyncio.sleep(HEARTBEAT_TIMEOUT)
            os.kill(os.getpid(), signal.SIGKILL)

        return wire

    outcome = await chaos.run(shop(call("wire"), tools=only(fatal, max_attempts=1)))

    assert isinstance(outcome.error, ToolOutcomeUnknown)
    assert outcome.observed == ["wire"]


async def test_the_late_result_of_a_frozen_attempt_changes_nothing(chaos):
    async with chaos.trial(shop(call("wire")), Freeze(during("wire"), until=Until.RUN_ENDS)) as trial:
        handle = await trial.start()
        await trial.settle()
        with pytest.raises(ToolOutcomeUnknown):
            await trial.attach(handle.run_id).result()

    [attempt] = trial.outcome.calls("wire")
    assert attempt.ended, "the thawed attempt went on"
    assert not attempt.attempt.recorded
    assert len(trial.outcome.calls("call_model")) == 1
    assert trial.outcome.held("G3", "G7")


async def test_an_attempt_that_times_out_is_reported_as_unknown(chaos):
    def hanging(world):
        async def wire() -> str:
            """Never hear back."""
            write(world, "wire")
            await asyncio.Event().wait()

        return wire

    outcome = await chaos.run(shop(call("wire"), tools=only(hanging, max_attempts=1, timeout=SECOND)))

    assert isinstance(outcome.error, ToolOutcomeUnknown)
    assert outcome.observed == ["wire"]
    assert outcome.held("G3")
