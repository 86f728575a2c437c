"""G4 and G5: an error of a model or a tool is recorded, and never retried."""

import asyncio

import pytest

from helikon_chaos import Kill, before
from helikon_temporal import ModelCallFailed, ModelError
from helikon_temporal.testing import FunctionModel, call
from tests.chaos.shop import SECOND, only, shop, write

pytestmark = pytest.mark.chaos


def failing_model(error):
    def respond(request):
        if request.turn:
            raise error()
        return call("charge")

    return FunctionModel(respond)


def declining(world):
    def charge() -> str:
        """Charge the card."""
        write(world, "charge")
        raise ConnectionError("the card was declined")

    return charge


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (lambda: ModelError("bad request", status=400), 400),
        (lambda: ModelError("overloaded", status=503, retryable=True), 503),
        (lambda: KeyError("a bug in the adapter"), None),
    ],
    ids=["refused", "retryable", "bug"],
)
async def test_a_model_error_gets_exactly_one_attempt(chaos, error, status):
    outcome = await chaos.run(shop(model=failing_model(error)))

    assert isinstance(outcome.error, ModelCallFailed)
    assert outcome.error.status == status
    assert len(outcome.calls("turn-1")) == 1
    assert outcome.observed == ["charge"]
    assert outcome.held("G4")


async def test_a_tool_error_reaches_the_model_even_on_another_worker(chaos):
    outcome = await chaos.run(shop(call("charge"), tools=only(declining)), Kill(before("turn-1")))

    assert outcome.result.final_output.startswith("error: ")
    assert "the card was declined" in outcome.result.final_output
    assert outcome.observed == ["charge"]
    assert outcome.held("G5")


async def test_a_tool_timeout_reaches_the_model_as_a_possible_effect(chaos):
    def hanging(world):
        async def charge() -> str:
            """Never hear back."""
            write(world, "charge")
            await asyncio.Event().wait()

        return charge

    outcome = await chaos.run(shop(call("charge"), tools=only(hanging, timeout=SECOND)))

    assert outcome.result.final_output.startswith("error: ")
    assert "may" in outcome.result.final_output
    assert outcome.observed == ["charge"]
