"""Our values under the names of OpenTelemetry's GenAI semantic conventions."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import takewhile
from typing import TypeAlias

from opentelemetry import trace
from opentelemetry.util.types import AttributeValue

from helikon_temporal.agents.items import AssistantMessage, Item, JsonObject, ToolCall, ToolResult
from helikon_temporal.agents.model import Model, ModelRequest, ModelResponse
from helikon_temporal.agents.usage import Usage
from helikon_temporal.models.retrying import RetryingModel

Attributes: TypeAlias = dict[str, AttributeValue]
Show: TypeAlias = Callable[[str], Awaitable[str]]
"""Makes a text fit for a span: redacted, and not too long."""


def operation(name: str, agent: str, run_id: str) -> Attributes:
    return {"gen_ai.operation.name": name, "gen_ai.agent.name": agent, "helikon.run.id": run_id}


def usage(spent: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": spent.input_tokens,
        "gen_ai.usage.output_tokens": spent.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": spent.cached_input_tokens,
    }


def mark_failed(span: trace.Span, error_type: str, text: str | None = None) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR, text)


def model_request(model: Model, request: ModelRequest) -> Attributes:
    while isinstance(model, RetryingModel):
        model = model.model
    provider, name = getattr(model, "provider", None), getattr(model, "model", None)
    attributes: Attributes = {
        "gen_ai.provider.name": provider if isinstance(provider, str) else type(model).__name__
    }
    if isinstance(name, str):
        attributes["gen_ai.request.model"] = name
    if request.output_schema is not None:
        attributes["gen_ai.output.type"] = "json"
    if request.stream is not None:
        attributes["gen_ai.request.stream"] = True
    return attributes


def model_response(response: ModelResponse) -> Attributes:
    return usage(response.usage) | {"gen_ai.response.finish_reasons": [_finish_reason(response)]}


async def input_content(request: ModelRequest, show: Show) -> Attributes:
    """Only what came after the last reply: whole conversations would grow a trace with the turns' square."""
    news = [*takewhile(lambda item: not isinstance(item, AssistantMessage), reversed(request.items))]
    return {
        "gen_ai.system_instructions": _json([{"type": "text", "content": await show(request.instructions)}]),
        "gen_ai.input.messages": _json([await _message(item, show) for item in reversed(news)]),
    }


async def output_content(response: ModelResponse, show: Show) -> Attributes:
    message = await _message(response.message, show) | {"finish_reason": _finish_reason(response)}
    return {"gen_ai.output.messages": _json([message])}


def _finish_reason(response: ModelResponse) -> str:
    return "length" if response.cut_off else "tool_call" if response.message.calls else "stop"


async def _message(item: Item, show: Show) -> JsonObject:
    text = await show(item.text)
    if isinstance(item, ToolResult):
        part = {"type": "tool_call_response", "id": await show(item.call_id), "response": text}
        return {"role": "tool", "parts": [part]}
    parts: list[JsonObject] = [{"type": "text", "content": text}] if text else []
    if isinstance(item, AssistantMessage):
        parts += [await _call(call, show) for call in item.calls]
    return {"role": item.kind, "parts": parts}


async def _call(call: ToolCall, show: Show) -> JsonObject:
    arguments = await show(call.arguments)
    with suppress(ValueError, RecursionError):  # Cut short, or never JSON: they stay text.
        arguments = json.loads(arguments)
    return {
        "type": "tool_call",
        "id": await show(call.id),
        "name": await show(call.name),
        "arguments": arguments,
    }


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
