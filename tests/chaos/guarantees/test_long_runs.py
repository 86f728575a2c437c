"""Rollover, compaction and offloading survive crashes in their midst."""

import asyncio
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest

from helikon_chaos import Fault, Kill, after, async_checkpoint, at, during, rolling_over
from helikon_temporal import ApprovalRequested, ConversationCompacted, RunConfig, Summarize, TextDelta, tool
from helikon_temporal.codecs import Encryption, data_converter, generate_key
from helikon_temporal.storage import PayloadStore
from helikon_temporal.testing import STEP_USAGE, FunctionModel, ScriptedModel, call
from tests import services
from tests.chaos.shop import SECOND, results, shop, usual_tools, write

pytestmark = pytest.mark.chaos


async def test_forced_rollovers_with_kills_an_approval_and_a_reader_change_nothing(chaos):
    def tools(world):
        @tool(needs_approval=True)
        def refund() -> str:
            """Give the money back."""
            write(world, "refund")
            return "refunded"

        return [refund, *usual_tools(world)]

    steps = [call("lookup")] * 12 + [call("refund")] + [call("lookup")] * 16
    model = FunctionModel(
        lambda r: steps[r.turn] if r.turn < len(steps) else f"saw {len(results(r))} results"
    )
    scenario = shop(model=model, tools=tools, config=RunConfig(max_turns=30, rollover_turns=5, stream=True))
    async with chaos.trial(scenario, Kill(after("turn-5-rollover"))) as trial:
        handle, text = await trial.start(), ""
        async for event in handle.events():
            if isinstance(event, ApprovalRequested):
                await handle.approve(event.approval.id)
            elif isinstance(event, TextDelta):
                text = text[: event.offset] + event.text
        result = await handle.result()

    assert result.final_output == text == "saw 29 results"
    assert result.usage.total_tokens == 30 * STEP_USAGE.total_tokens
    assert trial.outcome.observed == ["lookup"] * 12 + ["refund"] + ["lookup"] * 16
    assert len(trial.outcome.evidence.histories) == 6
    assert trial.outcome.held("G1", "G2", "replay")


async def test_a_kill_in_the_workflow_task_that_rolls_over_repeats_nothing(chaos):
    outcome = await chaos.run(shop(config=RunConfig(rollover_turns=1)), Kill(rolling_over()))

    assert outcome.result.final_output == "order 42 | charged in attempt 1"
    assert outcome.held("G1", "replay")


def exports(world):
    @tool
    def export(size: int) -> str:
        """Give that many bytes."""
        write(world, "export")
        return os.urandom(size // 2).hex()

    return [export]


def sizes_after(*steps):
    return FunctionModel(
        lambda r: steps[r.turn] if r.turn < len(steps) else str([len(x.text) for x in results(r)])
    )


async def test_a_kill_while_a_large_conversation_is_handed_on_loses_none_of_it(chaos):
    model = sizes_after([call("export", size=1_000_000)] * 3)
    scenario = shop(model=model, tools=exports, config=RunConfig(rollover_turns=1))
    outcome = await chaos.run(scenario, Kill(after("turn-1-rollover")), Kill(after("part-1")))

    assert outcome.result.final_output == str([1_000_000] * 3)
    assert outcome.observed == ["export"] * 3


async def test_a_kill_during_compaction_repeats_only_the_summary(chaos):
    compaction = Summarize(max_tokens=2_000, model=ScriptedModel(["Three exports were made."]))
    steps = [call("export", size=3_000)] * 3
    model = FunctionModel(lambda r: steps[r.turn] if r.turn < 3 else r.items[1].text)
    async with chaos.trial(shop(model=model, tools=exports, agent={"compaction": compaction})) as trial:
        trial.arm(Kill(during("compact")))
        events = [event async for event in (await trial.start()).events()]

    assert trial.outcome.result.final_output.endswith("Three exports were made.")
    assert [event.attempt for event in events if isinstance(event, ConversationCompacted)] == [2]
    assert trial.outcome.observed == ["export"] * 3


async def test_a_kill_between_offloading_a_result_and_recording_it_loses_nothing(chaos):
    key = generate_key()

    class StoreWithAPoint(PayloadStore):
        async def store(self, context, payloads):
            claims = await super().store(context, payloads)
            await async_checkpoint("stored")
            return claims

    def client(world):
        store = StoreWithAPoint.from_url(world / "store")
        return {"data_converter": data_converter(encryption=Encryption({"k": key}), store=store)}

    scenario = shop(model=sizes_after(call("export", size=5_000_000)), tools=exports, client=client)
    outcome = await chaos.run(scenario, Kill(at("stored")), Kill(during("turn-1")))

    assert outcome.result.final_output == "[5000000]"
    assert outcome.observed == ["export"] * 2
    assert outcome.held("G1", "G8", "replay")


@dataclass(frozen=True)
class StoreOutage(Fault):
    server: services.S3Server

    def victim(self, stop):
        return "store"

    @asynccontextmanager
    async def applied(self, trial, stop):
        await asyncio.to_thread(self.server.stop)
        yield
        await asyncio.to_thread(self.server.start)


@pytest.mark.chaos_gate
async def test_an_outage_of_the_payload_store_repeats_no_finished_work(chaos):
    with services.s3() as server:
        url, options = server.url, server.options
        scenario = shop(
            model=sizes_after(call("export", size=3_000_000)),
            tools=exports,
            client=lambda _: {"data_converter": data_converter(store=PayloadStore.from_url(url, **options))},
        )
        outcome = await chaos.run(scenario, StoreOutage(during("export"), server, until=10 * SECOND))

    assert outcome.result.final_output == "[3000000]"
    assert outcome.observed == ["export"]
