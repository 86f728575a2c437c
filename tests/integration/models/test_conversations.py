"""Whatever the runtime has recorded, a strict provider accepts it."""

import base64
import json
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from helikon_temporal.agents.items import (
    AssistantMessage,
    Attachment,
    Item,
    ToolCall,
    ToolResult,
    UserMessage,
)
from tests.integration.models.dialects import Say
from tests.integration.models.provider import APIS, WEATHER, Raw, ask, failure

HELLO = UserMessage("Hello")
ITEM = TypeAdapter(Item)


def stored(item):
    return ITEM.validate_json(ITEM.dump_json(item))


async def test_signatures_return_unchanged_through_storage_and_a_new_adapter(provider, stream):
    provider.script += [
        Say("Looking.", [("a", "f", "{}"), ("b", "f", "{}")], "sig+/1=="),
        Say("Done", (), "sig2"),
    ]
    first = stored((await provider.model().respond(ask(stream=stream))).message)
    items = [HELLO, first, ToolResult("a", "1"), ToolResult("b", "2")]
    second = stored((await provider.model().respond(ask(*items, stream=stream))).message)

    await provider.model(Say("Welcome"), name="newer").respond(ask(*items, second, UserMessage("Thanks")))

    assert provider.dialect.signatures(provider.last) == ["sig+/1==", "sig2"]


async def test_what_the_runtime_mended_is_sent_instead_of_what_the_model_wrote(provider, stream):
    model = provider.model(Say("original", [("", "f", '{"broken')], "sig"), Say("Done"))
    message = (await model.respond(ask(stream=stream))).message
    mended = replace(message, text="a longer, mended text", calls=(ToolCall("f", "{}", "call_0"),))

    await model.respond(ask(HELLO, mended, ToolResult("call_0", "bad arguments", is_error=True)))

    sent = json.dumps(provider.last)
    assert "a longer, mended text" in sent
    assert "original" not in sent
    assert "broken" not in sent
    assert "Error: bad arguments" in sent or '"is_error": true' in sent


@pytest.mark.parametrize("author", APIS)
async def test_another_providers_reasoning_is_left_out(provider, start_provider, author):
    other = start_provider(author).model(
        Say("Looking.", [("functions.f:0", "f", "{}")], "theirs"), name="other"
    )
    message = (await other.respond(ask())).message
    elsewhere = {key: data | {"host": "elsewhere"} for key, data in message.provider_data.items()}
    items = HELLO, replace(message, provider_data=elsewhere), ToolResult("functions.f:0", "ok")

    await provider.model(Say("Done")).respond(ask(*items))

    assert "theirs" not in json.dumps(provider.last)
    assert "Looking." in json.dumps(provider.last)


async def test_a_providers_own_odd_ids_return_as_they_were(provider):
    provider.strict = False
    model = provider.model(Say(calls=[("functions.f:0", "f", "{}")]), Say("Done"))

    await model.respond(ask(HELLO, (await model.respond(ask())).message, ToolResult("functions.f:0", "ok")))

    assert json.dumps(provider.last).count("functions.f:0") == 2


async def test_an_untidy_conversation_is_accepted_and_loses_no_words(provider):
    call = ToolCall("made up.name", '{"n": 1e999, "fine": "w0"}', "call_0")
    items = [
        AssistantMessage("w1"),
        AssistantMessage("w2"),
        UserMessage(""),
        AssistantMessage("\n", (call, ToolCall("", '{"lone": "\\ud800"}', "x" * 99))),
        ToolResult("call_0", ""),
        ToolResult("x" * 99, " ", is_error=True),
        AssistantMessage(calls=(call,)),
        ToolResult("call_0", "w3"),
        UserMessage("w4"),
        AssistantMessage(""),
        UserMessage("w5"),
        AssistantMessage("w6"),
    ]

    await provider.model(Say("Fine")).respond(ask(*items, tools=[WEATHER]))

    assert all(f"w{n}" in json.dumps(provider.last) for n in range(7))


@pytest.mark.parametrize("where", ["message", "result", "error"])
async def test_attachments_arrive_as_files_as_text_or_as_a_note(provider, where):
    attachments = (
        Attachment(media_type="image/PNG", data=b"\xfb\xff png"),
        Attachment(media_type="image/jpeg", url=f"{provider.url}/cat.jpg"),
        Attachment(media_type="application/pdf", data=b"%PDF", name="bill.pdf"),
        Attachment(media_type="text/csv; charset=utf-8", data=b"\xef\xbb\xbfa,b"),
        Attachment(media_type="application/zip", data=b"PK", name="all.zip"),
    )
    as_result = [
        HELLO,
        AssistantMessage(calls=(ToolCall("f", id="a"),)),
        ToolResult("a", "", where == "error", attachments),
    ]
    items = [UserMessage("", attachments)] if where == "message" else as_result

    await provider.model(Say("Seen")).respond(ask(*items))

    sent = json.dumps(provider.last)
    for expected in (
        base64.b64encode(b"\xfb\xff png").decode(),
        "cat.jpg",
        "JVBERg==",
        "bill.pdf",
        "]\\na,b",
    ):
        assert expected in sent
    assert sent.count("left out") == 1
    assert ("Error: " in sent) == (where == "error")
    assert "all.zip, application/zip) was left out" in sent


async def test_calls_that_gemini_did_not_sign_say_so(start_provider):
    provider = start_provider("chat")
    provider.strict = False
    items = HELLO, AssistantMessage(calls=(ToolCall("transfer", id="a"),)), ToolResult("a", "ok")

    await provider.model(Say("Hi"), name="gemini-3-pro").respond(ask(*items))

    assert provider.dialect.signatures(provider.last) == ["skip_thought_signature_validator"]


async def test_thinking_between_other_blocks_keeps_its_place(start_provider):
    provider = start_provider("anthropic")
    provider.strict = False
    content = [
        {"type": "redacted_thinking", "data": "one"},
        {"type": "text", "text": "First. "},
        {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}},
        {"type": "thinking", "thinking": "", "signature": "two"},
        {"type": "text", "text": "Second."},
    ]
    model = provider.model(Raw({"content": content, "stop_reason": "tool_use"}), Say("Done"))

    await model.respond(ask(HELLO, stored((await model.respond(ask())).message), ToolResult("a", "ok")))

    assert provider.last["messages"][1]["content"] == content


async def test_thinking_that_a_deploy_made_stale_is_dropped_from_then_on(start_provider, stream):
    provider = start_provider("anthropic")
    stale = failure(
        400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
    )
    settings = {"extra_headers": {"anthropic-beta": "mine"}}
    items = [HELLO, (await provider.model(Say("One", (), "sig")).respond(ask())).message, HELLO]

    second = await provider.model(stale, Say("Two"), settings=settings).respond(ask(*items, stream=stream))
    await provider.model(Say("Three"), settings=settings).respond(ask(*items, stored(second.message), HELLO))

    dropping = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert [request.body.get("thinking") for request in provider.received] == [None, None, dropping, dropping]
    assert provider.received[-1].headers["anthropic-beta"] == "mine,thinking-binding-controls-2026-08-01"


async def test_reasoning_that_another_account_encrypted_is_left_out_from_then_on(start_provider, stream):
    provider = start_provider("responses")
    provider.strict = False
    unreadable = failure(400, "The encrypted content for item rs_1 could not be verified.")
    model = provider.model(Say("One", (), "theirs"), unreadable, Say("Two", (), "ours"), Say("Three"))
    items = [HELLO]

    for _ in range(3):
        items += [stored((await model.respond(ask(*items, stream=stream))).message), HELLO]

    sent = [provider.dialect.signatures(request.body) for request in provider.received]
    assert sent == [[], ["theirs"], [], ["ours"]]
    assert "One" in json.dumps(provider.last)
    assert "msg_1" not in json.dumps(provider.received[2].body)
