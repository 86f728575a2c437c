"""A model's text while it is being written."""

import asyncio
from contextlib import aclosing

from helikon_temporal import AssistantMessage, LlmAgent, ModelResponse, RunConfig, TextDelta, TextDiscarded
from helikon_temporal.testing import FunctionModel, ScriptedModel, call
from tests.support import events_of, first_event, history_of

STREAM = RunConfig(stream=True)


def assembled(events):
    text = ""
    for event in events:
        if isinstance(event, TextDelta):
            text = text[: event.offset] + event.text
        elif isinstance(event, TextDiscarded):
            text = ""
    return text


async def test_text_arrives_before_the_reply_is_whole_and_again_for_a_reader_that_reconnects(serve):
    go_on = asyncio.Event()

    async def write(request):
        request.stream.write("Once ")
        await go_on.wait()
        return ModelResponse(AssistantMessage("Once upon a time"))

    handle = await (await serve(LlmAgent(name="a", model=FunctionModel(write)))).start(
        "a", "go", config=STREAM
    )
    assert [(await first_event(handle, TextDelta)).text for _ in range(2)] == ["Once ", "Once "]
    go_on.set()
    assert assembled(await events_of(handle)) == "Once upon a time"


async def test_a_model_that_starts_over_tells_the_reader_to_discard(serve):
    shown, events = asyncio.Event(), []

    async def write(request):
        request.stream.write("Wrong")
        await shown.wait()
        request.stream.discard()
        return "Right"

    handle = await (await serve(LlmAgent(name="a", model=FunctionModel(write)))).start(
        "a", "go", config=STREAM
    )
    async with aclosing(handle.events()) as live:
        async for event in live:
            events.append(event)
            if isinstance(event, TextDelta):
                shown.set()
    assert any(isinstance(event, TextDiscarded) for event in events)
    assert assembled(events) == "Right"


async def test_streaming_adds_nothing_to_the_history_and_is_off_unless_asked_for(serve, client):
    answer = "word " * 20_000
    runner = await serve(LlmAgent(name="a", model=ScriptedModel([answer])))
    plain, streamed = await runner.start("a", "go"), await runner.start("a", "go", config=STREAM)
    assert [assembled(await events_of(handle)) for handle in (plain, streamed)] == ["", answer]
    without, with_stream = [(await history_of(client, handle.run_id)).events for handle in (plain, streamed)]
    assert len(with_stream) == len(without)


async def test_a_nested_agents_text_is_marked_with_its_path(serve):
    helper = LlmAgent(name="helper", model=ScriptedModel(["inner"]))
    model = ScriptedModel([call("helper", input="help"), "outer"])
    boss = LlmAgent(name="boss", model=model, tools=[helper.as_tool()])
    deltas = await events_of(await (await serve(boss)).start(boss, "go", config=STREAM), TextDelta)
    assert [(delta.text, delta.path) for delta in deltas] == [("inner", ("turn-0-call-0",)), ("outer", ())]
