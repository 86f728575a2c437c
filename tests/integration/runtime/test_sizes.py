"""History grows with new content only, and nothing too large ever hangs or terminates a run."""

import base64
import dataclasses
import re
import time

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

from helikon_temporal import (
    InMemorySession,
    LlmAgent,
    PayloadTooLarge,
    RunConfig,
    TemporalRunner,
    UserMessage,
    limits,
    tool,
)
from helikon_temporal.testing import FunctionModel, ScriptedModel, call
from tests.support import SpyModel, all_histories, bytes_of, count_events, history_of, noise, with_converter


@tool
def fetch(size: int, seed: int = 0) -> str:
    return noise(size, seed)


def fetcher(*steps):
    return LlmAgent(name="a", model=SpyModel([*steps, "done"]), tools=[fetch])


@pytest.mark.parametrize(
    ("earlier", "turns", "size", "ratio"), [(800_000, 100, 5_000, 1.4), (1, 200, 50_000, 1.2)]
)
async def test_history_grows_with_new_content_only(serve, client, earlier, turns, size, ratio):
    agent = fetcher(*(call("fetch", size=size, seed=n) for n in range(turns)))
    session = InMemorySession([UserMessage(noise(earlier))])
    result = await (await serve(agent)).run(
        agent, "go", session=session, config=RunConfig(max_turns=turns + 1)
    )
    assert [each.text for each in agent.model.results] == [noise(size, n) for n in range(turns)]
    stored = sum(len(bytes_of(history)) for history in await all_histories(client, result.run_id))
    assert stored <= ratio * (earlier + turns * size)


async def test_results_under_the_limit_all_reach_the_model(serve):
    agent = fetcher(call("fetch", size=1_200_000), call("fetch", size=limits.RESULT - 200))
    await (await serve(agent)).run(agent, "go")
    assert [len(result.text) for result in agent.model.results] == [1_200_000, limits.RESULT - 200]


@pytest.mark.parametrize(
    "text", ["x" * 5_000_000, "é" * 800_000, "\0" * 300_000], ids=["long", "wide", "escaped"]
)
async def test_a_result_over_the_limit_runs_once_and_the_model_hears_both_sizes(serve, text):
    starts = []
    agent = LlmAgent(name="a", model=SpyModel([call("big"), "done"]))
    agent.tools = [tool(lambda: starts.append(1) or text, name="big")]
    await (await serve(agent)).run(agent, "go")
    [result] = agent.model.results
    size, limit = (int(number.replace(",", "")) for number in re.findall(r"([\d,]+) bytes", result.text))
    assert (result.is_error, starts, limit) == (True, [1], limits.RESULT)
    assert size >= len(text.encode())


async def test_a_huge_error_text_is_cut(serve):
    @tool
    def fail() -> None:
        raise ValueError("x" * 5_000_000)

    agent = LlmAgent(name="a", model=SpyModel([call("fail"), "done"]), tools=[fail])
    await (await serve(agent)).run(agent, "go")
    assert "5,000,012 characters" in agent.model.results[0].text[-200:]


@pytest.mark.parametrize(
    "agent",
    [
        LlmAgent(name="a", model=ScriptedModel(["x" * 3_000_000])),
        LlmAgent(name="a", model=ScriptedModel(["done"]), instructions="x" * 3_000_000),
        LlmAgent(name="a", model=ScriptedModel([[call("fetch", size=1)] * 2_001]), tools=[fetch]),
    ],
    ids=["reply", "instructions", "calls"],
)
async def test_what_the_model_cannot_be_told_about_is_a_typed_error(serve, agent):
    with pytest.raises(PayloadTooLarge) as raised:
        await (await serve(agent)).run(agent, "go")
    assert raised.value.size > raised.value.limit > 0


async def test_a_large_seed_or_conversation_is_refused_before_the_run_starts(client, task_queue):
    runner = TemporalRunner(client, task_queue=task_queue)
    with pytest.raises(PayloadTooLarge, match="ctx_seed"):
        await runner.start("a", "go", run_id=task_queue, ctx_seed="x" * limits.SEED)
    with pytest.raises(PayloadTooLarge, match="Compact"):
        await runner.start("a", "x" * limits.CONVERSATION, run_id=task_queue)
    await runner.start("a", "the id is still free", run_id=task_queue)


async def test_an_input_of_many_requests_needs_no_store(serve, client, task_queue):
    text = noise(17_000_000)
    agent = LlmAgent(name="a", model=FunctionModel(lambda request: str(request.items[0].text == text)))
    runner = await serve(agent)
    assert (await runner.run(agent, text, run_id=task_queue)).final_output == "True"
    assert (await runner.run(agent, text, run_id=task_queue)).final_output == "True"
    opening = (await history_of(client, task_queue)).events[0].SerializeToString().decode(errors="ignore")
    holders = re.findall(rf"{task_queue}/part-[\w-]+", opening)
    assert len(holders) > 4
    for holder in holders:
        await client.get_workflow_handle(holder).result()


async def test_results_that_add_up_end_in_an_error_that_points_to_compaction(serve):
    agent = fetcher(*[[call("fetch", size=1_400_000)] * 4] * 5)
    with pytest.raises(PayloadTooLarge, match="compaction") as raised:
        await (await serve(agent)).run(agent, "go")
    assert raised.value.limit == limits.CONVERSATION


async def test_one_turn_cannot_overflow_the_history(serve, client):
    agent = fetcher([call("fetch", size=1_000_000)] * 60)
    result = await (await serve(agent)).run(agent, "go")
    assert all("its share" in each.text for each in agent.model.results)
    assert len(bytes_of(await history_of(client, result.run_id))) < limits.HISTORY


async def test_steps_that_add_up_past_one_request_are_scheduled_apart(serve):
    expert = LlmAgent(name="expert", model=ScriptedModel([noise(1_300_000)]))
    model = SpyModel([[call("expert", input="go")] * 5, "done"])
    await (await serve(LlmAgent(name="a", model=model, tools=[expert.as_tool()]))).run("a", "go")
    assert [len(result.text) for result in model.results] == [1_300_000] * 5


async def test_a_turn_of_many_calls_with_a_large_seed_completes(serve):
    agent = fetcher([call("fetch", size=8, seed=n) for n in range(300)])
    await (await serve(agent)).run(agent, "go", ctx_seed="x" * (limits.SEED - 2))
    assert [result.text for result in agent.model.results] == [noise(8, n) for n in range(300)]


async def test_slow_instructions_and_intricate_results_fail_no_workflow_task(serve, client):
    @tool
    def tree() -> list:
        return [{"a": {}} for _ in range(100_000)]

    model = SpyModel([call("tree"), "done"])
    agent = LlmAgent(name="a", model=model, instructions=lambda _: time.sleep(3) or "late", tools=[tree])
    history = await history_of(client, (await (await serve(agent)).run(agent, "go")).run_id)
    assert model.results[0].text.count("{") == 200_000
    assert (
        count_events(history, "WORKFLOW_TASK_FAILED") + count_events(history, "WORKFLOW_TASK_TIMED_OUT") == 0
    )


class Doubling(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(data=base64.b16encode(each.SerializeToString())) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(base64.b16decode(each.data)) for each in payloads]


async def test_the_limit_holds_for_what_a_codec_makes_of_a_result(serve, client):
    doubling = with_converter(client, dataclasses.replace(DataConverter.default, payload_codec=Doubling()))
    agent = fetcher(call("fetch", size=1_200_000))
    await (await serve(agent, client=doubling)).run(agent, "go")
    assert "once encoded" in agent.model.results[0].text
