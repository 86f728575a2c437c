"""The Chat Completions API."""

import json
from collections.abc import Iterator

from helikon_temporal.agents.items import Attachment, JsonObject, ToolCall
from helikon_temporal.agents.model import ModelRequest
from helikon_temporal.agents.usage import Usage
from helikon_temporal.models import failures
from helikon_temporal.models.adapter import Reply, Write, plain, tokens
from helikon_temporal.models.conversation import (
    IMAGE_TYPES,
    PDF,
    Call,
    Content,
    ModelTurn,
    Opaque,
    Part,
    Text,
    UserTurn,
    as_url,
    encoded,
    marked_text,
)
from helikon_temporal.models.openai.base import OpenAIAdapter, function, json_schema
from helikon_temporal.models.openai.chunks import Completion, text_of
from helikon_temporal.models.structured import OutputFormat

_AUDIO_FORMATS = {"audio/mp3": "mp3", "audio/mpeg": "mp3", "audio/wav": "wav", "audio/x-wav": "wav"}
# Where DeepSeek, vLLM, OpenRouter, LiteLLM and Gemini put reasoning that they want back.
_REASONING = ("extra_content", "reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
_SIGNATURES = ("extra_content", "provider_specific_fields")
# Gemini refuses calls that it did not sign, such as a handoff's, unless they carry this.
_NOT_BY_GEMINI = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class OpenAIChatModel(OpenAIAdapter):
    """OpenAI's Chat Completions, as also served by Azure, Gemini, vLLM, Ollama and most gateways."""

    _resource = "chat.completions"
    _data_key = "openai.chat"

    def _accepts(self, attachment: Attachment) -> bool:
        inline = attachment.data is not None and attachment.media_type in (PDF, *_AUDIO_FORMATS)
        return inline or attachment.media_type in IMAGE_TYPES

    async def _exchange(self, request: ModelRequest, output: OutputFormat | None, write: Write) -> Reply:
        body = self._settings_for(request) | {"messages": list(self._messages(request))}
        if request.tools:
            body["tools"] = [{"type": "function", "function": function(tool)} for tool in request.tools]
        if output:
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema(output)}
        if request.stream is None:
            body.pop("stream_options", None)
            return _reply(plain(await self._post(body, stream=False, messages=[])))

        body.setdefault("stream_options", {"include_usage": True})
        completion = Completion()
        async with await self._post(body, stream=True, messages=[]) as chunks:
            async for chunk in chunks:
                write(completion.add(plain(chunk)))
        return _reply(completion.whole())

    def _messages(self, request: ModelRequest) -> Iterator[JsonObject]:
        if request.instructions:
            yield {"role": "system", "content": request.instructions}
        for turn in self._turns(request):
            if isinstance(turn, UserTurn):
                yield from _user_messages(turn)
                continue
            message = _assistant_message(turn)
            if "gemini" in self.model and "tool_calls" in message and not any(p.fields for p in turn.parts):
                message["tool_calls"][0] |= _NOT_BY_GEMINI
            yield message


def _user_messages(turn: UserTurn) -> Iterator[JsonObject]:
    content: list[Content] = []
    for result in turn.results:
        text = marked_text(result) or "See the attachments in the next message."
        yield {"role": "tool", "tool_call_id": result.call_id, "content": text}
        if result.attachments:  # A tool message holds text only.
            content += [f"Attached to the result of tool call {result.call_id}:", *result.attachments]
    content += turn.content
    texts = [piece for piece in content if isinstance(piece, str)]
    if len(texts) < len(content):
        yield {"role": "user", "content": list(map(_content_part, content))}
    elif texts:
        yield {"role": "user", "content": "\n\n".join(texts)}


def _content_part(piece: Content) -> JsonObject:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.media_type in IMAGE_TYPES:
        return {"type": "image_url", "image_url": {"url": as_url(piece)}}
    if piece.media_type == PDF:
        return {"type": "file", "file": {"filename": piece.name or "file.pdf", "file_data": as_url(piece)}}
    audio = {"format": _AUDIO_FORMATS[piece.media_type], "data": encoded(piece)}
    return {"type": "input_audio", "input_audio": audio}


def _assistant_message(turn: ModelTurn) -> JsonObject:
    message: JsonObject = {"role": "assistant", "content": None}
    for part in turn.parts:
        if isinstance(part, Opaque):
            message |= part.fields
        elif isinstance(part, Text):
            message["content"] = part.text
        else:
            named = {"name": part.call.name, "arguments": part.call.arguments}
            call = {"id": part.call.id, "type": "function", "function": named, **part.fields}
            message.setdefault("tool_calls", []).append(call)
    return message


def _reply(completion: JsonObject) -> Reply:
    if completion.get("error") or not completion.get("choices"):
        raise failures.reported(completion.get("error") or "the reply has no choices")
    choice = completion["choices"][0]
    message, reason = choice.get("message") or {}, choice.get("finish_reason") or ""
    if message.get("refusal") or reason.startswith("content_filter"):
        raise failures.refusal(message.get("refusal") or reason)
    # Gemini drops a call that it could not parse, and sends an empty message.
    if reason in ("abort", "error", "insufficient_system_resource") or "malformed" in reason.lower():
        raise failures.unfinished(reason)

    parts: list[Part] = [
        Opaque(_pick(message, _REASONING)),
        Text(text_of(message)),
        *map(_call, message.get("tool_calls") or ()),
    ]
    counts = completion.get("usage")
    usage = Usage(
        input_tokens=tokens(counts, "prompt_tokens"),
        output_tokens=tokens(counts, "completion_tokens"),
        cached_input_tokens=tokens(counts, "prompt_tokens_details", "cached_tokens"),
        requests=1,
    )
    return Reply(parts, usage, cut_off=reason in ("length", "model_length"))


def _call(call: JsonObject) -> Call:
    named = call.get("function") or {}
    arguments = named.get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Call(ToolCall(named.get("name") or "", text, call.get("id") or ""), _pick(call, _SIGNATURES))


def _pick(source: JsonObject, names: tuple[str, ...]) -> JsonObject:
    return {name: source[name] for name in names if source.get(name) is not None}
