"""Approvals, streams and nested agents survive crashes."""

import pytest

from helikon_chaos import Kill, Scenario, async_checkpoint, at, during
from helikon_temporal import (
    ApprovalError,
    AssistantMessage,
    LlmAgent,
    ModelResponse,
    RunConfig,
    TemporalRunner,
    TextDelta,
    TextDiscarded,
    ToolFinished,
    tool,
)
from helikon_temporal.testing import STEP_USAGE, FunctionModel, call
from tests.chaos.shop import ledger, reporting, shop, usual_tools, write

pytestmark = pytest.mark.chaos


async def test_after_a_restart_each_decision_reaches_its_own_call(chaos):
    def tools(world):
        @tool(needs_approval=True)
        def refund(order: int) -> str:
            """Give the money back."""
            write(world, f"refund {order}")
            return f"refunded {order}"

        return [refund, *usual_tools(world)]

    scenario = shop([*(call("refund", order=order) for order in (1, 2, 3)), call("lookup")], tools=tools)
    async with chaos.trial(scenario) as trial:
        started = await trial.start()
        events = started.events()
        while not isinstance(await anext(events), ToolFinished):
            pass
        while len(await started.pending_approvals()) < 3:
            await anext(events)
        await events.aclose()
        await trial.fleet.workers[0].kill()

        handle = TemporalRunner(trial.client).attach(started.run_id)
        first, second, third = await handle.pending_approvals()
        with pytest.raises(ApprovalError):
            await handle.approve("no-such-call")
        await handle.approve(third.id)
        await handle.approve(third.id)
        await handle.deny(first.id, "too late")
        await handle.approve(second.id)

    assert trial.outcome.result.final_output == "error: Denied: too late | refunded 2 | refunded 3 | order 42"
    assert sorted(trial.outcome.observed) == ["lookup", "refund 2", "refund 3"]
    assert trial.outcome.held("G1", "G2")


async def test_a_reader_assembles_the_retrys_text_and_none_of_the_dead_attempts(chaos):
    def agent(world):
        async def respond(request):
            write(world, "asked")
            first = len(ledger(world)) == 1
            pieces = ["Your ", "order ", "has ", "been "] if first else ["It ", "is ", "paid."]
            for piece in pieces:
                request.stream.write(piece)
            await async_checkpoint("written")
            return ModelResponse(AssistantMessage("".join(pieces)))

        return LlmAgent(name="shop", model=FunctionModel(respond))

    async def read(events, text, until=None):
        async for event in events:
            if isinstance(event, TextDelta):
                text = text[: event.offset] + event.text
            elif isinstance(event, TextDiscarded):
                text = ""
            if text == until:
                break
        return text

    async with chaos.trial(Scenario(agent=agent, input="Well?", config=RunConfig(stream=True))) as trial:
        first, second = trial.trap(at("written")), trial.trap(at("written"))
        handle = await trial.start()
        events = handle.events()
        text = await read(events, "", until="Your order has been ")
        await (await first).worker.kill()
        text = await read(events, text, until="It is paid.")
        await events.aclose()
        (await second).resume()
        text = await read(trial.attach(handle.run_id).events(), text)

    assert text == trial.outcome.result.final_output == "It is paid."


async def test_a_kill_in_a_nested_agents_third_step_repeats_neither_of_the_first_two(chaos):
    def agent(world):
        clerk = LlmAgent(
            name="clerk", model=reporting(call("lookup"), call("charge")), tools=usual_tools(world)
        )
        return LlmAgent(
            name="shop", model=reporting(call("clerk", input="Charge it")), tools=[clerk.as_tool()]
        )

    # The parent gets to its own turn-1 only after the clerk has finished.
    outcome = await chaos.run(Scenario(agent=agent, input="Go", observe=ledger), Kill(during("turn-1")))

    nested = [call.step.id for call in outcome.calls() if "/" in call.step.workflow]
    assert nested == ["turn-0", "turn-0-call-0", "turn-1", "turn-1", "turn-1-call-0", "turn-2"]
    assert outcome.result.final_output == "order 42 | charged in attempt 1"
    assert outcome.result.usage.total_tokens == (2 + 3) * STEP_USAGE.total_tokens
    assert outcome.held("G1", "replay")
