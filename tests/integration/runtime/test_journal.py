"""The history is the only log: any worker can serve any step, whatever it has seen before."""

import dataclasses
import itertools

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter, PayloadCodec, WithSerializationContext

from helikon_temporal import LlmAgent, ModelCallFailed, ModelError, RunConfig, TextDelta, ToolFinished, tool
from helikon_temporal.durable.cache import ConversationCache
from helikon_temporal.testing import FunctionModel, call
from tests.support import SpyModel, all_histories, bytes_of, events_of, noise, until, with_converter

TURNS = 20
CONFIG = RunConfig(max_turns=TURNS + 1)


@tool
def fetch(seed: int) -> str:
    return noise(2_000, seed)


def checks_what_it_sees(served):
    def respond(request):
        served.append(request.turn)
        assert request.instructions == "Fetch."
        assert [item.text for item in request.items[2::2]] == [noise(2_000, n) for n in range(request.turn)]
        return call("fetch", seed=request.turn) if request.turn < TURNS else "done"

    return LlmAgent(name="a", model=FunctionModel(respond), instructions="Fetch.", tools=[fetch])


async def test_three_workers_share_a_run(serve):
    served = [[], [], []]
    for turns in served:
        runner = await serve(checks_what_it_sees(turns))
    runs = 0
    while not all(served):
        assert (await runner.run("a", "go", config=CONFIG)).final_output == "done"
        runs += 1
    assert sorted(itertools.chain(*served)) == sorted([*range(TURNS + 1)] * runs)


@pytest.mark.parametrize("disabled", [["advance"], ["advance", "_put"]], ids=["stale", "empty"])
async def test_a_cache_that_misses_changes_nothing(serve, monkeypatch, disabled):
    for method in disabled:
        monkeypatch.setattr(ConversationCache, method, lambda *_: None)
    assert (await (await serve(checks_what_it_sees([]))).run("a", "go", config=CONFIG)).final_output == "done"


async def test_a_cached_conversation_of_other_bytes_is_not_believed(serve, monkeypatch):
    put = ConversationCache._put

    def put_superseded(cache, run_id, snapshot):
        progress = dataclasses.replace(snapshot.progress, digest="superseded")
        conversation = dataclasses.replace(snapshot.conversation, instructions="Wrong.")
        put(cache, run_id, dataclasses.replace(snapshot, progress=progress, conversation=conversation))

    monkeypatch.setattr(ConversationCache, "_put", put_superseded)
    assert (await (await serve(checks_what_it_sees([]))).run("a", "go", config=CONFIG)).final_output == "done"


@dataclasses.dataclass
class BoundToContext(PayloadCodec, WithSerializationContext):
    """Like a codec that signs the context: decoding under another one fails."""

    context: object = None

    def with_context(self, context):
        return BoundToContext(context)

    async def encode(self, payloads):
        metadata = {"context": repr(self.context).encode()}
        return [Payload(metadata=metadata, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        assert all(each.metadata["context"] == repr(self.context).encode() for each in payloads)
        return [Payload.FromString(each.data[::-1]) for each in payloads]


@pytest.mark.parametrize(
    "base", [DataConverter.default, pydantic_data_converter], ids=["default", "pydantic"]
)
async def test_everything_works_through_the_clients_own_converter(serve, client, monkeypatch, base):
    monkeypatch.setattr(ConversationCache, "advance", lambda *_: None)
    coded = with_converter(client, dataclasses.replace(base, payload_codec=BoundToContext()))
    expert = LlmAgent(name="expert", model=SpyModel(["private advice"]))
    steps = [call("reveal"), call("expert", input="private question"), "private answer"]
    reveal = tool(lambda: "private result", name="reveal", needs_approval=True)
    agent = LlmAgent(
        name="a", model=SpyModel(steps), instructions="private", tools=[reveal, expert.as_tool()]
    )
    config = RunConfig(rollover_turns=2, stream=True)
    handle = await (await serve(agent, client=coded)).start(agent, "private " * 200_000, config=config)
    await handle.approve((await until(handle.pending_approvals))[0].id)
    assert (await handle.result()).final_output == "private answer"
    finished = await events_of(handle, ToolFinished | TextDelta)
    assert [event.result.text for event in finished if isinstance(event, ToolFinished)] == [
        "private result",
        "private advice",
    ]
    assert not any(b"private" in bytes_of(history) for history in await all_histories(client, handle.run_id))


async def test_a_failures_text_goes_through_the_codec_too(serve, client):
    def refuse(request):
        raise ModelError("private reason")

    coded = with_converter(client, dataclasses.replace(DataConverter.default, payload_codec=BoundToContext()))
    with pytest.raises(ModelCallFailed, match="private reason") as raised:
        await (await serve(LlmAgent(name="a", model=FunctionModel(refuse)), client=coded)).run("a", "go")
    assert b"private" not in bytes_of(*await all_histories(client, raised.value.run_id))
