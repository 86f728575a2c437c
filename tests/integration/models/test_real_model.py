"""All three adapters against the server at HELIKON_TEST_BASE_URL. Its model may be weak."""

import json
import os
from dataclasses import replace
from typing import Literal

import pytest

from helikon_chaos import Kill, Scenario, during
from helikon_temporal import LlmAgent, tool
from helikon_temporal.agents.items import ToolResult, UserMessage
from helikon_temporal.agents.output import output_schema, parse_output
from helikon_temporal.errors import ModelError
from tests.chaos.shop import ledger, write
from tests.integration.models.provider import APIS, WEATHER, ask

BASE_URL = os.environ.get("HELIKON_TEST_BASE_URL", "").rstrip("/")
pytestmark = pytest.mark.skipif(not BASE_URL, reason="HELIKON_TEST_BASE_URL names no model server")
every_api = pytest.mark.parametrize("api", APIS)
QUESTION = UserMessage("What is the weather in Paris?")


def real_model(api, limit, **settings):
    return APIS[api][0](
        os.environ.get("HELIKON_TEST_MODEL", "local"),
        base_url=BASE_URL.removesuffix("/v1") if api == "anthropic" else BASE_URL,
        settings={
            "max_output_tokens" if api == "responses" else "max_tokens": limit,
            "temperature": 0,
            **settings,
        },
    )


@every_api
async def test_a_call_is_made_and_its_result_accepted_by_every_api(api, stream):
    first = await real_model(api, 100).respond(ask(QUESTION, tools=[WEATHER], stream=stream))

    [call] = first.message.calls
    assert (call.name, list(json.loads(call.arguments)), first.cut_off) == ("get_weather", ["city"], False)
    assert first.usage.input_tokens > first.usage.output_tokens > 0
    for reader in APIS:
        second = await real_model(reader, 16).respond(
            ask(QUESTION, first.message, ToolResult(call.id, "Sunny"))
        )
        assert second.usage.output_tokens > 0


@every_api
async def test_the_token_limit_cuts_a_reply_off(api, stream):
    response = await real_model(api, 16).respond(ask(UserMessage("Tell me a long story."), stream=stream))

    assert response.cut_off
    assert response.usage.output_tokens == 16
    assert stream is None or (len(stream) > 1 and "".join(stream) == response.message.text)


async def test_an_output_type_that_is_no_object_is_enforced(stream):
    weather = Literal["sunny", "rainy"]

    response = await real_model("chat", 100).respond(
        ask(QUESTION, output_schema=output_schema(weather), stream=stream)
    )

    assert parse_output(weather, response.message.text) in ("sunny", "rainy")


@every_api
async def test_a_prompt_past_the_context_window_is_not_retryable(api, stream):
    with pytest.raises(ModelError) as raised:
        await real_model(api, 16).respond(ask(UserMessage("word " * 300_000), stream=stream))

    assert (raised.value.status, raised.value.retryable) == (400, False)


class OneCall:
    """Offers tools in the first turn only: a weak model calls whatever it is offered, and then rambles."""

    def __init__(self, model):
        self._model = model

    async def respond(self, request):
        if request.turn == 0:
            return await self._model.respond(request)
        return replace(await self._model.respond(replace(request, tools=())), cut_off=False)


# Not marked `chaos`: the release gate accepts no skip, and needs no model server.
@every_api
async def test_a_run_survives_a_kill_inside_the_tool_that_the_model_called(api, chaos):
    def make_agent(world):
        @tool
        def get_weather(ctx, city: str) -> str:
            """Get the weather in a city."""
            write(world, ctx.idempotency_key)
            return "Sunny"

        model = OneCall(real_model(api, 100))
        return LlmAgent(name="forecaster", model=model, tools=[get_weather])

    scenario = Scenario(agent=make_agent, input=QUESTION.text, observe=ledger)
    outcome = await chaos.run(scenario, Kill(during("get_weather")))

    calls = outcome.calls()
    assert [call.step.id for call in calls] == ["turn-0", "turn-0-call-0", "turn-0-call-0", "turn-1"]
    assert calls[1].worker != calls[2].worker
    assert (len(outcome.observed), len(set(outcome.observed))) == (2, 1)
    assert outcome.result.final_output
    assert outcome.result.usage.requests == 2
    assert outcome.held("G1", "G2", "replay")
