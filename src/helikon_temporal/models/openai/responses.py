"""The Responses API, used without state: the run's history is the only copy of the conversation."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from helikon_temporal.agents.items import AssistantMessage, Attachment, JsonObject, ToolCall, ToolResult
from helikon_temporal.agents.model import ModelRequest
from helikon_temporal.agents.usage import Usage
from helikon_temporal.errors import ModelError
from helikon_temporal.models import failures
from helikon_temporal.models.adapter import Reply, Write, plain, tokens
from helikon_temporal.models.conversation import (
    IMAGE_TYPES,
    PDF,
    Call,
    Content,
    Opaque,
    Part,
    Text,
    UserTurn,
    as_url,
    marked_text,
    pieces,
)
from helikon_temporal.models.openai.base import OpenAIAdapter, function, json_schema
from helikon_temporal.models.structured import OutputFormat

_LAST_EVENTS = ("response.completed", "response.failed", "response.incomplete")
_UNREADABLE = re.compile("encrypted content.* could not be verified", re.IGNORECASE)
_FRESH_START = "fresh_start"


class OpenAIResponsesModel(OpenAIAdapter):
    """OpenAI's Responses API. Nothing is stored at the provider, unless the settings say `store`."""

    _resource = "responses"
    _data_key = "openai.responses"

    def _accepts(self, attachment: Attachment) -> bool:
        return attachment.media_type in (PDF, *IMAGE_TYPES)

    async def _exchange(self, request: ModelRequest, output: OutputFormat | None, write: Write) -> Reply:
        # Only the account that encrypted reasoning can read it. After a refusal, all before it stays out.
        notes = [self._author.own_data(item).get(_FRESH_START) for item in request.items]
        fresh_from = max((index for index, note in enumerate(notes) if note), default=0)
        try:
            return await self._send(_without_reasoning(request, before=fresh_from), output, write)
        except (self._sdk.APIError, ModelError) as error:
            if not _UNREADABLE.search(str(error)):
                raise
        reply = await self._send(_without_reasoning(request, before=len(notes)), output, write)
        return replace(reply, notes={_FRESH_START: True})

    async def _send(self, request: ModelRequest, output: OutputFormat | None, write: Write) -> Reply:
        body: JsonObject = {"store": False} | self._settings_for(request)
        body["input"] = list(self._input(request))
        if request.instructions:
            body["instructions"] = request.instructions
        if request.tools:
            # Strict is this API's default, and would make every optional argument a required one.
            body["tools"] = [{"type": "function", "strict": False, **function(t)} for t in request.tools]
        if output:
            body["text"] = body.get("text", {}) | {"format": {"type": "json_schema", **json_schema(output)}}
        answer = await self._post(body, stream=request.stream is not None)
        response = await _follow(answer, write) if request.stream is not None else plain(answer)
        return _reply(response, body)

    def _input(self, request: ModelRequest) -> Iterator[JsonObject]:
        for turn in self._turns(request):
            if not isinstance(turn, UserTurn):
                yield from map(_item, turn.parts)
                continue
            yield from map(_call_output, turn.results)
            if turn.content:
                yield {"type": "message", "role": "user", "content": list(map(_content_part, turn.content))}


def _without_reasoning(request: ModelRequest, *, before: int) -> ModelRequest:
    items = [
        replace(item, provider_data=None) if index < before and isinstance(item, AssistantMessage) else item
        for index, item in enumerate(request.items)
    ]
    return replace(request, items=items)


def _item(part: Part) -> JsonObject:
    if isinstance(part, Opaque):
        return part.fields
    if isinstance(part, Call):
        named = {"call_id": part.call.id, "name": part.call.name, "arguments": part.call.arguments}
        return {"type": "function_call", **named, **part.fields}
    content = [{"type": "output_text", "text": part.text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content, **part.fields}


def _call_output(result: ToolResult) -> JsonObject:
    text = marked_text(result)
    parts = list(map(_content_part, pieces(text, result.attachments)))
    output = parts if result.attachments else text
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _content_part(piece: Content) -> JsonObject:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if piece.media_type in IMAGE_TYPES:
        return {"type": "input_image", "image_url": as_url(piece), "detail": "auto"}
    if piece.url:
        return {"type": "input_file", "file_url": piece.url}
    return {"type": "input_file", "filename": piece.name or "file.pdf", "file_data": as_url(piece)}


async def _follow(events: Any, write: Write) -> JsonObject:
    items: list[JsonObject] = []
    response = None
    async with events:
        async for event in events:
            if event.type == "response.output_text.delta":
                write(event.delta)
            elif event.type == "response.output_item.done":
                items.append(plain(event)["item"])
            elif event.type == "error":
                raise failures.reported(plain(event))
            elif event.type in _LAST_EVENTS:
                response = plain(event)["response"]
    if response is None:
        raise failures.unfinished()
    return {**response, "output": response.get("output") or items}


def _reply(response: JsonObject, body: JsonObject) -> Reply:
    status = response.get("status") or "completed"
    if response.get("error") or status not in ("completed", "incomplete"):
        raise failures.reported(response.get("error") or f"the response is {status}")
    if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
        raise failures.refusal("content_filter")
    counts = response.get("usage")
    usage = Usage(
        input_tokens=tokens(counts, "input_tokens"),
        output_tokens=tokens(counts, "output_tokens"),
        cached_input_tokens=tokens(counts, "input_tokens_details", "cached_tokens"),
        requests=1,
    )
    # llama.cpp calls a reply complete even when the limit ended it.
    at_limit = usage.output_tokens >= (body.get("max_output_tokens") or math.inf)
    return Reply(list(_parts(response["output"], body["store"])), usage, at_limit or status == "incomplete")


def _parts(output: list[JsonObject], stored: bool) -> Iterator[Part]:
    # Reasoning goes back with the items that it led to, known by their ids, or not at all.
    reasoning = [item for item in output if item["type"] == "reasoning"]
    replay = bool(reasoning) and all(
        stored or r.get("encrypted_content") or r.get("content") for r in reasoning
    )
    kept = ("id", "phase") if replay else ("phase",)
    answered = any(item.get("phase") == "final_answer" for item in output)
    for item in output:
        fields = {name: item[name] for name in kept if item.get(name)}
        if item["type"] == "function_call":
            yield Call(ToolCall(item["name"], item.get("arguments") or "", item.get("call_id") or ""), fields)
        elif item["type"] == "message":
            text = Text("".join(map(_text, item["content"])), fields)
            yield Opaque(_item(text)) if answered and item.get("phase") == "commentary" else text
        elif replay and item is not output[-1]:
            yield Opaque(
                {name: value for name, value in item.items() if name != "status" and value is not None}
            )


def _text(part: JsonObject) -> str:
    if part["type"] == "refusal":
        raise failures.refusal(part.get("refusal"))
    return part.get("text") or ""
