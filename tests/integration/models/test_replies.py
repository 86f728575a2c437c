"""What a provider says reaches the runtime whole, streamed or not."""

import json

import pytest

from helikon_temporal.agents.items import AssistantMessage, ToolCall, ToolResult, UserMessage
from helikon_temporal.agents.model import ModelResponse
from helikon_temporal.agents.usage import Usage
from helikon_temporal.errors import ModelError
from tests.integration.models.dialects import Say
from tests.integration.models.provider import WEATHER, Pieces, Raw, ask

PARIS = '{"city": "Paris"}'


async def test_an_answer_comes_with_its_usage(provider, stream):
    response = await provider.model(Say("Grüß dich")).respond(ask(instructions="Be kind.", stream=stream))

    usage = Usage(input_tokens=100, output_tokens=7, cached_input_tokens=60, requests=1)
    assert response == ModelResponse(AssistantMessage("Grüß dich"), usage)
    assert stream in (None, ["Grüß", " dich"])
    assert provider.last.get("stream", False) == (stream is not None)
    assert "Be kind." in json.dumps(provider.last)


async def test_parallel_calls_keep_their_order_and_text(provider, stream):
    model = provider.model(Say("Looking.", [("a", "get_weather", PARIS), ("b", "now", "{}")]))

    response = await model.respond(ask(tools=[WEATHER], stream=stream))

    calls = (ToolCall("get_weather", PARIS, "a"), ToolCall("now", "{}", "b"))
    assert response.message == AssistantMessage("Looking.", calls)
    assert json.dumps(WEATHER.parameters) in json.dumps(provider.last["tools"])


@pytest.mark.parametrize("arguments", ['{"city": "Par', "[1]"])
async def test_malformed_arguments_are_passed_on_unmended(provider, arguments):
    response = await provider.model(Say(calls=[("a", "f", arguments)])).respond(ask(stream=Pieces()))

    assert response.message.calls == (ToolCall("f", arguments, "a"),)


async def test_a_reply_that_the_token_limit_ended_is_cut_off(provider, stream):
    model = provider.model(Say(calls=[("a", "get_weather", PARIS)], stop="length"))

    assert (await model.respond(ask(stream=stream))).cut_off


async def test_a_refusal_is_an_error_that_is_not_retried(provider, stream):
    with pytest.raises(ModelError, match="refused to answer: Not that") as raised:
        await provider.model(Say("Not that", stop="refusal")).respond(ask(stream=stream))

    assert not raised.value.retryable


@pytest.mark.parametrize(
    "reason", ["function_call_filter: MALFORMED_FUNCTION_CALL", "malformed_function_call"]
)
async def test_a_call_that_gemini_dropped_is_no_empty_answer(start_provider, stream, reason):
    completion = {"choices": [{"message": {"role": "assistant"}, "delta": {}, "finish_reason": reason}]}
    model = start_provider("chat").model(Raw(completion if stream is None else [completion]))

    with pytest.raises(ModelError, match=reason) as raised:
        await model.respond(ask(stream=stream))

    assert raised.value.retryable


async def test_a_response_that_used_its_whole_limit_is_cut_off_whatever_it_claims(start_provider):
    model = start_provider("responses").model(Say("Once upon"), settings={"max_output_tokens": 7})

    assert (await model.respond(ask())).cut_off


async def test_commentary_goes_back_to_the_model_but_is_no_part_of_the_answer(start_provider, stream):
    provider = start_provider("responses")
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in [("commentary", "Let me see."), ("final_answer", "42")]
    ]
    events = [
        {"type": "response.output_text.delta", "delta": "Let me see.42"},
        *({"type": "response.output_item.done", "item": item} for item in output),
        {"type": "response.completed", "response": {"status": "completed", "output": []}},
    ]
    model = provider.model(Raw({"output": output} if stream is None else events), Say("Yes"))

    answer = (await model.respond(ask(stream=stream))).message
    await model.respond(ask(UserMessage("Hello"), answer, UserMessage("Sure?")))

    assert answer.text == "42"
    assert stream in (None, ["42"])
    assert [item.get("phase") for item in provider.last["input"]] == [
        None,
        "commentary",
        "final_answer",
        None,
    ]


def chunks(*deltas):
    last = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    return Raw([*({"choices": [{"delta": delta}]} for delta in deltas), last])


def call_piece(name, arguments, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize(
    "deltas",
    [
        pytest.param([call_piece("f", PARIS), call_piece("g", "{}")], id="no index and no id"),
        pytest.param(
            [call_piece("f", PARIS, index=0, id="a"), call_piece("g", "{}", index=0, id="b")], id="one index"
        ),
        pytest.param(
            [
                call_piece("f", PARIS[:4], index=0, id="a"),
                call_piece("g", "{}", index=1, id="b"),
                call_piece("f", PARIS[4:], index=0, id="a"),
                call_piece("", None, index=1, id=""),
            ],
            id="interleaved, with repeated and blank fields",
        ),
    ],
)
async def test_calls_are_told_apart_however_a_chat_server_streams_them(start_provider, deltas):
    response = await start_provider("chat").model(chunks(*deltas)).respond(ask(stream=Pieces()))

    assert [(call.name, call.arguments) for call in response.message.calls] == [("f", PARIS), ("g", "{}")]


async def test_streamed_chat_reasoning_is_joined_and_sent_back(start_provider):
    provider = start_provider("chat")
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    reply = chunks(
        {"reasoning_content": "Hm", "reasoning_details": [block | {"text": "Hm"}]},
        {"reasoning_content": "m.", "reasoning_details": [block | {"text": "m."}]},
        {"reasoning_details": [block | {"signature": "abc"}, sealed]},
        call_piece("f", "{}", index=0, id="a"),
    )
    model = provider.model(reply, Say("Done"))

    message = (await model.respond(ask(stream=Pieces()))).message
    await model.respond(ask(UserMessage("Hello"), message, ToolResult("a", "ok")))

    sent = provider.last["messages"][1]
    assert sent["reasoning_content"] == "Hmm."
    assert sent["reasoning_details"] == [block | {"text": "Hmm.", "signature": "abc"}, sealed]
