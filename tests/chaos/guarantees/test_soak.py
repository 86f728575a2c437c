"""All guarantees hold over many concurrent runs under a mix of all faults."""

import asyncio
import json
import os
from collections import Counter

import pytest

from helikon_chaos import Scenario, Soak
from helikon_chaos.record import Kind
from helikon_temporal import LlmAgent, ModelError, RunConfig, RunResult, WorkerPosture, limits, tool
from helikon_temporal.testing import FunctionModel, call
from tests.chaos.shop import SECOND, reporting, results, usual_tools

pytestmark = pytest.mark.chaos

SECRET = "hunter2-soak-5c81e0d4"
TURNS = {
    "lookup": 30,
    "charge": 20,
    "parallel": 15,
    "slow": 10,
    "wire": 8,
    "fail": 8,
    "nested": 5,
    "large": 1,
    "oversized": 1,
    "model error": 2,
}
"""What a turn does, and how often."""


def follow_the_plan(request):
    plan = json.loads(request.items[0].text)
    if request.turn == len(plan):
        return f"{len(results(request))} results"
    match plan[request.turn]:
        case "model error":
            raise ModelError("overloaded", status=503, retryable=True)
        case "parallel":
            return [call("lookup"), call("charge"), call("slow")]
        case "nested":
            return call("clerk", input="Charge it")
        case "large" | "oversized" as size:
            return call("export", size=600_000 if size == "large" else limits.RESULT + 2)
        case name:
            return call(name)


def busy_shop(world):
    @tool
    async def slow() -> str:
        """Take a moment."""
        await asyncio.sleep(0.3)
        return "done"

    @tool
    def fail() -> str:
        """Go wrong."""
        raise ConnectionError(f"the key {SECRET} was declined")

    @tool
    def export(size: int) -> str:
        """Give that many bytes."""
        return os.urandom(size // 2).hex()

    clerk = LlmAgent(name="clerk", model=reporting(call("charge")), tools=usual_tools(world))
    tools = [*usual_tools(world), slow, fail, export, clerk.as_tool()]
    return LlmAgent(name="shop", model=FunctionModel(follow_the_plan), tools=tools)


def tenant(seed):
    return {"acme": "Acme Inc."}[seed]


def any_request(dice):
    return {
        "input": json.dumps(dice.choices(list(TURNS), list(TURNS.values()), k=dice.randint(1, 5))),
        "ctx_seed": "acme" if dice.random() < 0.97 else "initech",
        "config": RunConfig(rollover_turns=dice.choice([None, None, 2]), stream=dice.random() < 0.2),
    }


under_load = Scenario(
    agent=busy_shop,
    input="[]",
    worker={"ctx_factory": tenant, "posture": WorkerPosture(extra_secrets=[SECRET])},
    secrets=[SECRET],
)


async def test_a_short_soak_starts_every_run_and_fires_its_faults(chaos):
    async with chaos.trial(under_load, workers=4, patience=240 * SECOND) as trial:
        await Soak(runs=12, concurrency=4, request=any_request).drive(trial, seed=1)

    assert len(trial.outcome.evidence.endings) == 12
    assert trial.outcome.held("G1", "G9", "progress", "replay", "faults")


@pytest.mark.chaos_gate
@pytest.mark.timeout(0)  # the soak gives up on a run that does not end
async def test_soak(chaos):
    outcome = await chaos.soak(under_load, Soak(runs=1000, request=any_request))

    endings = outcome.evidence.endings.values()
    faults = outcome.evidence.of(Kind.FAULT)
    print(f"{len(endings)} runs and {len(faults)} faults, seed {chaos.seed}")
    print(dict(Counter(type(ending).__name__ for ending in endings)))
    print(dict(Counter(fault.data["name"] for fault in faults)))
    assert len(faults) >= len(endings) / 5
    assert sum(isinstance(ending, RunResult) for ending in endings) >= len(endings) / 2
    assert outcome.held("G1", "G2", "G3", "G7", "G9", "progress", "replay")
