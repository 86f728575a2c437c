"""Anthropic's Messages API."""

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any, TypeAlias

from pydantic_core import from_json, to_json

from helikon_temporal.agents.items import Attachment, JsonObject, ToolCall, ToolResult
from helikon_temporal.agents.model import ModelRequest, ToolSpec
from helikon_temporal.agents.usage import Usage
from helikon_temporal.errors import needs_extra
from helikon_temporal.models import failures
from helikon_temporal.models.adapter import Adapter, Reply, Write, plain, tokens
from helikon_temporal.models.conversation import (
    IMAGE_TYPES,
    PDF,
    Call,
    Content,
    Opaque,
    Part,
    Text,
    Turn,
    UserTurn,
    encoded,
    has_words,
    marked_text,
    pieces,
)
from helikon_temporal.models.schemas import with_plain_root
from helikon_temporal.models.structured import OutputFormat

with needs_extra("anthropic"):
    import anthropic

__all__ = ["AnthropicModel"]

AnthropicClient: TypeAlias = (
    anthropic.AsyncAnthropic
    | anthropic.AsyncAnthropicBedrock
    | anthropic.AsyncAnthropicBedrockMantle
    | anthropic.AsyncAnthropicVertex
)

_DEFAULT_MAX_TOKENS = 16_384
_MOST_UNIONS = 16
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_DROP_STALE = "drop_stale_thinking"
_DELTA_FIELDS = ("partial_json", "signature", "text", "thinking")


class AnthropicModel(Adapter[AnthropicClient]):
    """Claude, from Anthropic or through its Bedrock, Vertex and Foundry clients."""

    provider = "anthropic"
    _sdk = anthropic
    _client_class = anthropic.AsyncAnthropic
    _key_variable = "ANTHROPIC_API_KEY"
    _resource = "messages"
    _data_key = "anthropic"

    def _accepts(self, attachment: Attachment) -> bool:
        return attachment.media_type in (PDF, *IMAGE_TYPES)

    def _takes(self, output: OutputFormat) -> bool:
        return output.strict and output.unions <= _MOST_UNIONS

    async def _exchange(self, request: ModelRequest, output: OutputFormat | None, write: Write) -> Reply:
        body = self._body(request, output)
        # A silent connection may not outlive a very long reply.
        stream = request.stream is not None or body["max_tokens"] > _DEFAULT_MAX_TOKENS

        # Newer models bind thinking to the prompt, tools and messages before it, which a deploy, a handoff
        # or compaction changes. From the first refusal on, the API is asked to drop what no longer fits.
        if not any(self._author.own_data(item).get(_DROP_STALE) for item in request.items):
            try:
                return await self._send(body, self._options, write if stream else None)
            except anthropic.BadRequestError as error:
                if "bound to a different conversation" not in error.message:
                    raise
        binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        body["thinking"] = body.get("thinking", {"type": "adaptive"}) | binding
        reply = await self._send(body, self._options_with_beta(_BINDING_BETA), write if stream else None)
        return replace(reply, notes={_DROP_STALE: True})

    def _body(self, request: ModelRequest, output: OutputFormat | None) -> JsonObject:
        body: JsonObject = {"max_tokens": _DEFAULT_MAX_TOKENS} | self._settings_for(request)
        body["messages"] = list(map(_message, self._turns(request)))
        if has_words(request.instructions):
            body["system"] = request.instructions
        if request.tools:
            body["tools"] = list(map(_tool, request.tools))
        if output:
            wanted = {"format": {"type": "json_schema", "schema": output.schema}}
            body["output_config"] = body.get("output_config", {}) | wanted
        return body

    def _options_with_beta(self, beta: str) -> JsonObject:
        headers = self._options.get("extra_headers", {})
        others = headers.get("anthropic-beta") or self._client.default_headers.get("anthropic-beta")
        betas = {"anthropic-beta": f"{others},{beta}" if others else beta}
        return self._options | {"extra_headers": {**headers, **betas}}

    async def _send(self, body: JsonObject, options: JsonObject, write: Write | None) -> Reply:
        rest = dict(body)
        required = {name: rest.pop(name) for name in ("max_tokens", "messages")}
        # Without an explicit timeout, the SDK refuses some models' longer replies unless they are streamed.
        options = {"timeout": self._client.timeout} | options | ({"stream": True} if write else {})
        answer = await self._create(model=self.model, extra_body=rest, **required, **options)
        return _reply(await _follow(answer, write) if write else plain(answer))


def _tool(tool: ToolSpec) -> JsonObject:
    return {
        "name": tool.name,
        "description": tool.description,
        "input_schema": with_plain_root(tool.parameters),
    }


def _message(turn: Turn) -> JsonObject:
    if isinstance(turn, UserTurn):
        return {
            "role": "user",
            "content": [*map(_tool_result, turn.results), *map(_user_block, turn.content)],
        }
    return {"role": "assistant", "content": list(map(_assistant_block, turn.parts))}


def _tool_result(result: ToolResult) -> JsonObject:
    # A flagged result may hold only text, so one with attachments says in words that it failed.
    blocks = list(map(_user_block, pieces(marked_text(result), result.attachments)))
    content = blocks if result.attachments else result.text
    return {
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": content,
        "is_error": result.is_error and not result.attachments,
    }


def _user_block(piece: Content) -> JsonObject:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.url:
        source = {"type": "url", "url": piece.url}
    else:
        source = {"type": "base64", "media_type": piece.media_type, "data": encoded(piece)}
    if piece.media_type in IMAGE_TYPES:
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": piece.name} if piece.name else {})


def _assistant_block(part: Part) -> JsonObject:
    if isinstance(part, Opaque):
        return part.fields
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "tool_use", "id": part.call.id, "name": part.call.name, "input": _input(part.call)}


def _input(call: ToolCall) -> Any:
    # Valid JSON can hold what Python cannot write out again: a lone surrogate, or 1e999.
    try:
        return from_json(to_json(from_json(call.arguments), inf_nan_mode="strings"))
    except ValueError:
        return {}


async def _follow(events: Any, write: Write) -> JsonObject:
    """The SDK's own accumulator completes half-written arguments, and raises on malformed ones."""
    message: JsonObject = {}
    usage: JsonObject = {}
    blocks: dict[int, JsonObject] = {}
    deltas: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    async with events:
        async for sdk_event in events:
            event = plain(sdk_event)
            if event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta":
                for name in event["delta"].keys() & _DELTA_FIELDS:
                    deltas[event["index"], name].append(event["delta"][name])
                write(event["delta"].get("text", ""))
            elif event["type"] in ("message_start", "message_delta"):
                message |= event.get("message") or event["delta"]
                counts = event.get("message", event).get("usage") or {}
                usage |= {name: count for name, count in counts.items() if count is not None}
    if not message.get("stop_reason"):
        raise failures.unfinished()
    for (index, name), texts in deltas.items():
        blocks[index][name] = (blocks[index].get(name) or "") + "".join(texts)
    return message | {"content": list(blocks.values()), "usage": usage}


def _reply(message: JsonObject) -> Reply:
    reason = message.get("stop_reason")
    if message.get("error"):
        raise failures.reported(message)
    if reason == "refusal":
        raise failures.refusal((message.get("stop_details") or {}).get("explanation"))
    if reason in ("pause_turn", "schema_enforcement_failed"):
        raise failures.unfinished(reason)
    counts = message.get("usage")
    cached = tokens(counts, "cache_read_input_tokens")
    usage = Usage(
        input_tokens=tokens(counts, "input_tokens") + tokens(counts, "cache_creation_input_tokens") + cached,
        output_tokens=tokens(counts, "output_tokens"),
        cached_input_tokens=cached,
        requests=1,
    )
    cut_off = reason in ("max_tokens", "model_context_window_exceeded")
    return Reply(list(map(_part, message["content"])), usage, cut_off)


def _part(block: JsonObject) -> Part:
    if block["type"] == "text":
        return Text(block["text"])
    if block["type"] != "tool_use":
        return Opaque(block)
    arguments = block.get("partial_json") or json.dumps(block.get("input", {}), ensure_ascii=False)
    return Call(ToolCall(block["name"], arguments, block.get("id") or ""))
