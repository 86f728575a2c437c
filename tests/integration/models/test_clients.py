"""The user's own client and settings."""

import json
import subprocess
import sys

import anthropic
import openai
import pytest

from helikon_temporal.errors import ModelError
from helikon_temporal.models.anthropic import AnthropicModel
from helikon_temporal.models.openai import OpenAIChatModel
from tests.integration.models.dialects import Say
from tests.integration.models.provider import KEY, WEATHER, ask, failure


@pytest.mark.parametrize(
    ("api", "build", "path"),
    [
        ("chat", lambda url: openai.AsyncOpenAI(base_url=url, api_key=KEY), "/chat/completions"),
        (
            "chat",
            lambda url: openai.AsyncAzureOpenAI(azure_endpoint=url, api_key=KEY, api_version="v"),
            "/openai/deployments/test/chat/completions?api-version=v",
        ),
        (
            "responses",
            lambda url: openai.AsyncAzureOpenAI(azure_endpoint=url, api_key=KEY, api_version="v"),
            "/openai/responses?api-version=v",
        ),
        (
            "anthropic",
            lambda url: anthropic.AsyncAnthropicVertex(
                base_url=url, region="r", project_id="p", access_token=KEY
            ),
            "/projects/p/locations/r/publishers/anthropic/models/test:rawPredict",
        ),
        (
            "anthropic",
            lambda url: anthropic.AsyncAnthropicBedrock(base_url=url, aws_region="r", api_key=KEY),
            "/model/test/invoke",
        ),
        ("anthropic", lambda url: anthropic.AsyncAnthropicFoundry(base_url=url, api_key=KEY), "/v1/messages"),
    ],
)
async def test_a_given_client_routes_the_call_but_does_not_retry(start_provider, api, build, path):
    provider = start_provider(api)
    provider.strict = False
    provider.script += [failure(503, KEY), Say("Hi")]
    client = build(provider.url)
    model = provider.model_class("test", client=client)

    with pytest.raises(ModelError, match=r"503: \[redacted\]"):
        await model.respond(ask())

    assert (await model.respond(ask(tools=[WEATHER]))).message.text == "Hi"
    assert [request.path for request in provider.received] == [path, path]
    assert "Hello" in json.dumps(provider.last)
    assert provider.last["tools"]
    assert client.max_retries == 2


async def test_settings_reach_the_body_and_the_headers(provider):
    provider.strict = False
    settings = {
        "temperature": 0,
        "tool_choice": "auto",
        "extra_body": {"top_k": 3},
        "extra_headers": {"X-Team": "a"},
        "timeout": 30,
    }
    model = provider.model(Say("Hi"), Say("Hi"), settings=settings)

    await model.respond(ask(tools=[WEATHER]))
    await model.respond(ask())

    with_tools, without = provider.received
    assert with_tools.body.items() >= {"temperature": 0, "top_k": 3, "tool_choice": "auto"}.items()
    assert with_tools.headers["X-Team"] == "a"
    assert not without.body.keys() & {"tool_choice", "timeout", "extra_body"}


async def test_a_very_long_reply_is_streamed_even_if_nobody_reads_along(start_provider):
    provider = start_provider("anthropic")

    response = await provider.model(Say("Hi"), settings={"max_tokens": 64_000}).respond(ask())

    assert response.message.text == "Hi"
    assert provider.last["stream"]


async def test_a_local_server_needs_no_key(provider, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)

    assert (await provider.model(Say("Hi"), api_key=None).respond(ask())).message.text == "Hi"


def test_mistakes_are_refused_when_the_model_is_made(start_provider):
    url = start_provider("chat").url
    with pytest.raises(TypeError, match="such as AsyncOpenAI, not OpenAI"):
        OpenAIChatModel("test", client=openai.OpenAI(base_url=url, api_key=KEY))
    with pytest.raises(TypeError, match="such as AsyncAnthropic, not AsyncOpenAI"):
        AnthropicModel("test", client=openai.AsyncOpenAI(base_url=url, api_key=KEY))
    with pytest.raises(ValueError, match="either client"):
        OpenAIChatModel("test", client=openai.AsyncOpenAI(base_url=url, api_key=KEY), base_url=url)
    with pytest.raises(ValueError, match="cannot hold stream"):
        OpenAIChatModel("test", base_url=url, settings={"stream": True})


@pytest.mark.parametrize("module", ["models.openai", "models.anthropic", "mcp"])
def test_a_missing_sdk_names_its_extra_and_nothing_else_needs_it(module):
    code = (
        "import sys; sys.modules.update(openai=None, anthropic=None, mcp=None);"
        f"import helikon_temporal.models.retrying; print('fine'); import helikon_temporal.{module}"
    )

    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert done.stdout == "fine\n"
    assert f"pip install 'helikon-temporal[{module.rpartition('.')[2]}]'" in done.stderr
