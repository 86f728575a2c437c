"""G10: a deploy does not break a run in flight whose agent is still registered."""

from dataclasses import replace

import pytest

from helikon_chaos import Scenario, Upgrade, before, during
from helikon_temporal import LlmAgent, RunConfig, UnknownAgent, tool
from helikon_temporal.testing import FunctionModel, call
from tests.chaos.shop import SECOND, ledger, results, shop, usual_tools

pytestmark = pytest.mark.chaos


def version(instructions, pick_tools, calls=("lookup", "charge"), **scenario):
    def respond(request):
        if request.turn < len(calls):
            return call(calls[request.turn])
        told = ["error" if result.is_error else "ok" for result in results(request)]
        return f"{request.instructions}: {told}, {[spec.name for spec in request.tools]}"

    def agent(world):
        tools = pick_tools(*usual_tools(world))
        return LlmAgent(name="shop", model=FunctionModel(respond), instructions=instructions, tools=tools)

    return Scenario(agent=agent, input="Charge order 42", observe=ledger, **scenario)


@tool
def refund() -> str:
    """Give the money back."""
    return "refunded"


async def test_a_new_prompt_and_other_tools_leave_the_run_able_to_finish(chaos):
    old = version("old prompt", lambda lookup, charge, wire: [lookup, charge, wire])
    new = version("new prompt", lambda lookup, charge, wire: [wire, refund, lookup])
    outcome = await chaos.run(old, Upgrade(during("turn-1"), to=new))

    assert outcome.result.final_output == "old prompt: ['ok', 'error'], ['wire', 'refund', 'lookup']"
    assert outcome.observed == ["lookup"]
    assert outcome.held("G10", "replay")


async def test_a_rolling_upgrade_under_load_repeats_and_loses_nothing(chaos):
    runs, calls, config = 12, ["charge"] * 6, RunConfig(rollover_turns=4)
    old = version("old prompt", lambda lookup, charge, wire: [lookup, charge], calls, config=config)
    new = version(
        "new prompt",
        lambda lookup, charge, wire: [charge, refund],
        calls,
        worker={"heartbeat_interval": 2 * SECOND, "tool_timeout": 90 * SECOND},
    )
    async with chaos.trial(old, workers=3) as trial:
        traps = [trial.trap(before("turn-1")) for _ in range(runs)]
        handles = [await trial.start() for _ in range(runs)]
        stops = [await trap for trap in traps]
        deploy = trial.arm(Upgrade(during("charge"), to=new))
        for stop in stops:
            stop.resume()
        await deploy
        assert [await worker.exit_status() for worker in trial.fleet.workers[:3]] == [0, 0, 0]
        in_flight = [(await handle.result()).final_output for handle in handles]
        afterwards = (await (await trial.start()).result()).final_output

    assert all(answer.startswith(f"old prompt: {['ok'] * len(calls)}") for answer in in_flight)
    assert afterwards == f"new prompt: {['ok'] * len(calls)}, ['charge', 'refund']"
    assert trial.outcome.observed == calls * (runs + 1)
    assert trial.outcome.held("G10", "G1", "G2", "replay")


@pytest.mark.chaos_gate
async def test_the_checker_notices_a_deploy_that_drops_the_agent(chaos):
    old = shop()
    new = replace(old, agent=lambda world: replace(old.agent(world), name="renamed"))
    outcome = await chaos.run(old, Upgrade(during("turn-1"), to=new), violates="G10")

    assert isinstance(outcome.error, UnknownAgent)
