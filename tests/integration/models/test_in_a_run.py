"""The adapters under the durable runtime, against a strict provider."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from helikon_temporal import (
    LlmAgent,
    ModelCallFailed,
    RunCancelled,
    RunConfig,
    TemporalAgentWorker,
    TemporalRunner,
    ToolResult,
    tool,
)
from helikon_temporal.agents.events import TextDelta, ToolFinished
from helikon_temporal.models.retrying import RetryingModel
from helikon_temporal.sessions import InMemorySession
from tests.integration.models.dialects import Say
from tests.integration.models.provider import KEY, Raw, failure


@pytest.fixture
def ran():
    return []


@pytest.fixture
def serve(client, task_queue, ran):
    """Starts a worker for the agent "clerk", always on the same queue, and gives a runner."""

    @tool
    async def now() -> str:
        ran.append("now")
        return "noon"

    @tool
    async def pay(cents: int) -> str:
        ran.append(cents)
        return "paid"

    @tool(needs_approval=True)
    async def refund() -> str:
        return "refunded"

    @tool
    async def hang() -> None:
        await asyncio.Event().wait()

    @asynccontextmanager
    async def serving(model, **options):
        agent = LlmAgent(name="clerk", model=model, tools=[now, pay, refund, hang], **options)
        async with TemporalAgentWorker(client, task_queue=task_queue, agents=[agent]):
            yield TemporalRunner(client, task_queue=task_queue)

    return serving


async def results_in(session):
    return [item for item in await session.load() if isinstance(item, ToolResult)]


async def test_a_retrying_model_waits_as_long_as_it_is_asked_to(provider, serve):
    model = provider.model(failure(503), failure(429, headers={"Retry-After": "2"}), Say("Hi"))

    async with serve(RetryingModel(model)) as runner:
        result = await runner.run("clerk", "Hello")

    assert result.final_output == "Hi"
    assert (result.usage.input_tokens, result.usage.cached_input_tokens) == (100, 60)
    _, refused, answered = provider.received
    assert answered.at - refused.at >= 2


async def test_a_bad_key_gets_one_attempt_and_stays_out_of_history(provider, serve, client):
    async with serve(RetryingModel(provider.model(failure(401, f"Bad key {KEY}")))) as runner:
        with pytest.raises(ModelCallFailed, match="Bad key") as raised:
            await runner.run("clerk", "Hello")

    assert (raised.value.status, len(provider.received)) == (401, 1)
    history = await client.get_workflow_handle(raised.value.run_id).fetch_history()
    assert not any(KEY.encode() in event.SerializeToString() for event in history.events)


async def test_bad_calls_go_back_to_the_model_in_a_form_that_its_provider_accepts(provider, serve, ran):
    bad = [("a", "pay", ""), ("a", "pay", '{"cents": "1'), ("", "pay", "[5]"), ("b", "no such.tool", "{}")]
    model = provider.model(Say(calls=bad), Say(calls=[("a", "now", "")]), Say("Done"))
    session = InMemorySession()

    async with serve(model) as runner:
        assert (await runner.run("clerk", "Pay", session=session)).final_output == "Done"

    assert ran == ["now"]
    assert [result.is_error for result in await results_in(session)] == [True] * 4 + [False]


async def test_a_cut_off_reply_is_neither_run_nor_returned(provider, serve, ran):
    call = Say(calls=[("a", "pay", '{"cents": 1}')], signature="sig", stop="length")

    async with serve(provider.model(call, Say("Half an ans", stop="length"))) as runner:
        with pytest.raises(ModelCallFailed, match="token limit"):
            await runner.run("clerk", "Pay")

    assert ran == []
    assert "token limit" in json.dumps(provider.last)


async def test_a_reader_ends_up_with_the_answer_after_a_torn_stream(provider, serve):
    torn = Raw(provider.dialect.events(Say("First try"))[:-2], torn=True)
    text = ""

    async with serve(RetryingModel(provider.model(torn, Say("Second try")))) as runner:
        handle = await runner.start("clerk", "Hello", config=RunConfig(stream=True))
        async for event in handle.events():
            if isinstance(event, TextDelta):
                text = text[: event.offset] + event.text

    assert text == (await handle.result()).final_output == "Second try"
    assert provider.last["stream"]


async def test_signatures_survive_a_restart_redaction_and_a_session(provider, serve, monkeypatch):
    looks_secret = "sk-ant-api03-" + "Ab3/" * 20
    monkeypatch.setenv("SOME_API_KEY", "also-a-known-secret")
    provider.script += [
        Say(calls=[("a", "refund", "{}")], signature=looks_secret),
        Say("Done", signature="also-a-known-secret"),
        Say("Welcome"),
    ]
    session = InMemorySession()

    async with serve(provider.model()) as runner:
        handle = await runner.start("clerk", "Refund", session=session)
        async with asyncio.timeout(60):
            while not (pending := await handle.pending_approvals()):
                await asyncio.sleep(0.05)
    async with serve(provider.model()) as runner:
        await handle.approve(pending[0].id)
        await handle.result()
        assert (await runner.run("clerk", "Thanks", session=session)).final_output == "Welcome"

    assert provider.dialect.signatures(provider.last) == [looks_secret, "also-a-known-secret"]


async def test_a_session_goes_on_after_a_cancel_between_two_results(provider, serve):
    model = provider.model(
        Say(calls=[("a", "hang", "{}"), ("b", "now", "{}")], signature="sig"), Say("Hi again")
    )
    session = InMemorySession()

    async with serve(model) as runner:
        handle = await runner.start("clerk", "Go", session=session)
        async for event in handle.events():
            if isinstance(event, ToolFinished):
                break
        await handle.cancel()
        with pytest.raises(RunCancelled):
            await handle.result()
        assert (await runner.run("clerk", "Still there?", session=session)).final_output == "Hi again"

    sent = json.dumps(provider.last)
    assert sent.lower().index("interrupted") < sent.index("noon") < sent.index("Still there?")


async def test_a_list_is_repaired_and_returned_typed(provider, serve):
    model = provider.model(Say('{"value": ["one"]}'), Say('{"value": [1, 2]}'))

    async with serve(model, output_type=list[int]) as runner:
        handle = await runner.start("clerk", "Count")
        result = await runner.attach(handle.run_id, output_type=list[int]).result()

    assert result.final_output == [1, 2]
