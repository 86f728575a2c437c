"""G8: oversized data ends in a typed error or a message to the model, which names size and limit."""

import os
import re

import pytest

from helikon_chaos import Kill, before
from helikon_temporal import ModelCallFailed, ModelError, PayloadTooLarge, RunConfig, limits, tool
from helikon_temporal.testing import FunctionModel, call
from tests.chaos.shop import results, shop, write

pytestmark = pytest.mark.chaos

MEGABYTE = 1_000_000
ENVELOPE = 1_000
"""More than the JSON around any text."""


def noise(size):
    """Text that compresses as badly as real data."""
    return os.urandom(size // 2).hex()


def bulky_tools(world):
    @tool
    def export(size: int, fail: bool = False) -> str:
        """Give that many bytes."""
        write(world, "export")
        if fail:
            raise ValueError(noise(size))
        return noise(size)

    return [export]


def measuring(*steps):
    """Answers with the length of each result, or the start of each error."""

    def respond(request):
        if request.turn < len(steps):
            return steps[request.turn]
        return "\n".join(
            result.text[:200] if result.is_error else str(len(result.text)) for result in results(request)
        )

    return FunctionModel(respond)


def exporting(*steps, **scenario):
    return shop(model=measuring(*steps), tools=bulky_tools, **scenario)


def numbers(text):
    return [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", text)]


async def test_results_just_below_the_limit_reach_the_model_whole_even_on_another_worker(chaos):
    size = limits.RESULT - ENVELOPE
    outcome = await chaos.run(exporting(*[call("export", size=size)] * 2), Kill(before("turn-2")))

    assert numbers(outcome.result.final_output) == [size, size]
    assert outcome.held("G8")


@pytest.mark.parametrize("size", [limits.RESULT + 2, 5 * MEGABYTE])
async def test_a_result_over_the_limit_runs_once_and_the_model_hears_size_and_limit(chaos, size):
    outcome = await chaos.run(exporting(call("export", size=size)))

    told = numbers(outcome.result.final_output)
    assert limits.RESULT in told
    assert any(size <= number <= size + ENVELOPE for number in told)
    assert outcome.observed == ["export"]
    assert outcome.held("G8")


async def test_results_that_only_together_exceed_a_request_all_arrive(chaos):
    outcome = await chaos.run(exporting([call("export", size=MEGABYTE)] * 6))

    assert numbers(outcome.result.final_output) == [MEGABYTE] * 6
    assert outcome.held("G8")


async def test_results_that_together_exceed_a_whole_history_are_refused_to_the_model(chaos):
    outcome = await chaos.run(exporting([call("export", size=1_400_000)] * 40))

    assert outcome.result.final_output.count("over the limit of") == 40
    assert outcome.observed == ["export"] * 40
    assert outcome.held("G8")


async def test_a_huge_tool_error_is_cut_short(chaos):
    outcome = await chaos.run(exporting(call("export", size=5 * MEGABYTE, fail=True)))

    assert "ValueError" in outcome.result.final_output
    assert outcome.observed == ["export"]
    assert outcome.held("G5", "G8")


async def test_a_huge_model_error_is_cut_short(chaos):
    def respond(request):
        raise ModelError(noise(5 * MEGABYTE))

    outcome = await chaos.run(shop(model=FunctionModel(respond)))

    assert isinstance(outcome.error, ModelCallFailed)
    assert len(str(outcome.error)) < limits.ERROR_CHARACTERS + ENVELOPE
    assert outcome.held("G4", "G8")


async def test_a_reply_just_below_the_limit_is_the_answer_and_one_above_is_refused(chaos):
    below, above = limits.RESULT - ENVELOPE, limits.RESULT + 2
    async with chaos.trial(shop(model=FunctionModel(lambda r: noise(int(r.items[0].text))))) as trial:
        assert len((await (await trial.start(input=str(below))).result()).final_output) == below
        with pytest.raises(PayloadTooLarge) as refusal:
            await (await trial.start(input=str(above))).result()

    assert refusal.value.size >= above > refusal.value.limit
    assert len(trial.outcome.calls()) == 2
    assert trial.outcome.held("G8")


async def test_an_input_larger_than_a_request_arrives_and_one_above_the_limit_is_refused(chaos):
    async with chaos.trial(shop(model=FunctionModel(lambda r: str(len(r.items[0].text))))) as trial:
        result = await (await trial.start(input=noise(5 * MEGABYTE))).result()
        with pytest.raises(PayloadTooLarge) as refusal:
            await trial.start(input="x" * (limits.CONVERSATION + 1))

    assert result.final_output == str(5 * MEGABYTE)
    assert refusal.value.limit == limits.CONVERSATION
    assert trial.outcome.held("G8")


async def test_a_seed_just_below_the_limit_is_taken_and_one_above_is_refused(chaos):
    async with chaos.trial(shop("hello", worker={"ctx_factory": len})) as trial:
        await (await trial.start(ctx_seed="x" * (limits.SEED - 2))).result()
        with pytest.raises(PayloadTooLarge) as refusal:
            await trial.start(ctx_seed="x" * (limits.SEED - 1))

    assert (refusal.value.size, refusal.value.limit) == (limits.SEED + 1, limits.SEED)
    assert len(trial.outcome.calls()) == 1


@pytest.mark.chaos_gate
async def test_a_conversation_that_outgrows_its_limit_turn_by_turn_ends_in_a_typed_error(chaos):
    outcome = await chaos.run(
        exporting(*[call("export", size=MEGABYTE)] * 60, config=RunConfig(max_turns=64))
    )

    assert isinstance(outcome.error, PayloadTooLarge)
    assert outcome.error.limit == limits.CONVERSATION
    assert outcome.held("G8")
