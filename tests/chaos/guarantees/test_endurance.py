"""Very long runs and very many runs outlast their workers."""

import asyncio
from contextlib import aclosing

import psutil
import pytest

from helikon_chaos import Kill, during
from helikon_temporal import ApprovalRequested, DropOldResults, RunConfig, tool
from helikon_temporal.testing import STEP_USAGE, FunctionModel, call
from tests.chaos.shop import SECOND, ledger, results, shop, write

pytestmark = [pytest.mark.chaos, pytest.mark.chaos_gate, pytest.mark.timeout(0)]

PATIENCE = 3600 * SECOND


def counter(world):
    @tool
    def count(after: int) -> str:
        """Give the next number."""
        write(world, after + 1)
        return f"{after + 1} " + "and some filler " * 20

    return [count]


def counting_to(last):
    """Each call depends on the result before it, so a turn that is lost or repeated shows in the answer."""

    def respond(request):
        reached = int(results(request)[-1].text.split()[0]) if request.turn else 0
        return f"{reached} in {request.turn} turns" if reached == last else call("count", after=reached)

    return FunctionModel(respond)


async def test_ten_thousand_turns_with_compaction_survive_repeated_kills_in_bounded_memory(chaos):
    turns, killed_at = 10_000, [*range(500, 5_000, 500), 9_900]
    scenario = shop(
        model=counting_to(turns),
        tools=counter,
        agent={"compaction": DropOldResults(max_tokens=20_000)},
        config=RunConfig(max_turns=turns + 1),
    )
    resident = []
    async with chaos.trial(scenario, patience=PATIENCE) as trial:
        traps = [trial.trap(during(f"turn-{turn}-call-0")) for turn in killed_at]
        await trial.start()
        for trap in traps:
            stop = await trap
            resident.append(psutil.Process(stop.worker.process.pid).memory_info().rss)
            await Kill(during("count")).inject(trial, stop)

    outcome = trial.outcome
    print(f"{len(outcome.evidence.histories)} histories, and at most {max(resident) // 10**6} MB in a worker")
    assert outcome.result.final_output == f"{turns} in {turns} turns"
    assert outcome.result.usage.total_tokens == (turns + 1) * STEP_USAGE.total_tokens
    assert {int(number) for number in outcome.observed} == set(range(1, turns + 1))
    assert any(activity.id.endswith("-compact") for activity in outcome.evidence.activities)
    assert max(resident) < 250_000_000
    assert outcome.held("G1", "G2", "G7", "replay")


async def test_a_thousand_runs_that_wait_for_approval_hold_no_slot_and_outlast_every_worker(chaos):
    def tools(world):
        @tool(needs_approval=True)
        def refund(ctx) -> str:
            """Give the money back."""
            write(world, ctx.run_id)
            return "refunded"

        return [refund]

    async def start_and_wait_until_it_asks():
        async with at_a_time:
            handle = await trial.start()
            async with aclosing(handle.events()) as events:
                while not isinstance(event := await anext(events), ApprovalRequested):
                    pass
            return handle, event.approval

    at_a_time = asyncio.Semaphore(20)
    scenario = shop(call("refund"), tools=tools, worker={"max_concurrent_steps": 10})
    async with chaos.trial(scenario, workers=2, patience=PATIENCE) as trial:
        waiting = await asyncio.gather(*(start_and_wait_until_it_asks() for _ in range(1_000)))
        assert ledger(trial.world) == []
        for worker in trial.fleet.healthy:
            await worker.kill()
        for handle, approval in waiting:
            await handle.approve(approval.id)

    assert set(trial.outcome.observed) == {handle.run_id for handle, _ in waiting}
    assert {ending.final_output for ending in trial.outcome.evidence.endings.values()} == {"refunded"}
    assert trial.outcome.held("G1", "G2", "replay")
