"""Getting a user's scenario into worker processes, and what is said when that fails."""

import functools
import threading
import uuid

import pytest
from pydantic import BaseModel

from helikon_chaos import ChaosError, OutOfPatience, Scenario, WorkerFailed, at, checkpoint, during
from helikon_temporal import LlmAgent, tool
from helikon_temporal.testing import ScriptedModel, call
from tests.chaos.shop import SECOND, ledger, only, shop, write

pytestmark = pytest.mark.chaos

MADE_ON_IMPORT = uuid.uuid4().hex


class Receipt(BaseModel):
    cents: int


def noting_its_import(world):
    write(world, MADE_ON_IMPORT)
    return LlmAgent(name="shop", model=ScriptedModel(['{"cents": 5}']), output_type=Receipt)


async def test_each_worker_imports_the_users_modules_anew_and_outputs_keep_their_type(chaos):
    outcome = await chaos.run(Scenario(agent=noting_its_import, input="Go", observe=ledger), workers=2)

    assert len({MADE_ON_IMPORT, *outcome.observed}) == 3
    assert outcome.result.final_output == Receipt(cents=5)


async def test_a_worker_that_cannot_start_says_why(chaos):
    with pytest.raises(WorkerFailed, match=r"(?s)did not start.*ZeroDivisionError"):
        await chaos.run(Scenario(agent=lambda world: 1 / 0, input="Go"))


async def test_a_scenario_that_cannot_be_sent_says_what_to_do(chaos):
    lock = threading.Lock()
    with pytest.raises(ChaosError, match="inside its `agent`"):
        await chaos.run(Scenario(agent=lambda world: lock, input="Go"))


async def test_a_trial_that_waits_for_ever_is_given_up(chaos):
    with pytest.raises(OutOfPatience):
        async with chaos.trial(shop(), patience=SECOND / 2) as trial:
            await trial.trap(during("nothing"))


async def test_a_worker_waits_at_a_checkpoint_inside_a_tool(chaos):
    def two_steps(world):
        def transfer() -> str:
            """Move money."""
            write(world, "debit")
            checkpoint("debited")
            write(world, "credit")
            return "moved"

        return transfer

    async with chaos.trial(shop(call("transfer"), tools=only(two_steps))) as trial:
        trap = trial.trap(at("debited"))
        await trial.start()
        stop = await trap
        assert await trial.observe() == ["debit"]
        stop.resume()

    assert trial.outcome.observed == ["debit", "credit"]


async def test_an_async_tool_under_a_plain_decorator_is_watched_to_its_end(chaos):
    def tools(world):
        async def charge() -> str:
            """Charge the card."""
            raise ConnectionError("declined")

        return [tool(functools.wraps(charge)(lambda: charge()))]

    outcome = await chaos.run(shop(call("charge"), tools=tools))

    assert outcome.held("G5")
