"""Puts a streamed chat completion back together.

The SDK's own accumulator needs an `index` on every call, which Gemini omits, and joins every repeated
string, ids and signatures included.
"""

from io import StringIO
from typing import Any

from helikon_temporal.agents.items import JsonObject
from helikon_temporal.models import failures

_SENT_IN_PIECES = {"arguments", "content", "reasoning", "reasoning_content", "refusal"}
_BLOCK_LISTS = {"reasoning_details", "thinking_blocks"}
_BLOCK_TEXTS = {"summary", "text", "thinking"}


class Completion:
    def __init__(self) -> None:
        self._message: JsonObject = {}
        self._calls: list[JsonObject] = []
        self._open_calls: dict[int | None, JsonObject] = {}
        self._finish_reason: str | None = None
        self._usage: JsonObject | None = None

    def add(self, chunk: JsonObject) -> str:
        """Returns the answer's new text."""
        self._usage = chunk.get("usage") or self._usage
        choice = (chunk.get("choices") or [{}])[0]
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        for piece in delta.pop("tool_calls", None) or ():
            call = self._call_for(piece)
            _merge(call["function"], piece.pop("function", None) or {}, _SENT_IN_PIECES)
            _merge(call, piece, set())
        for name in _BLOCK_LISTS:
            for piece in delta.pop(name, None) or ():
                _merge(_block_for(self._message.setdefault(name, []), piece), piece, _BLOCK_TEXTS)
        text = text_of(delta)
        _merge(self._message, delta | {"content": text}, _SENT_IN_PIECES)
        return text

    def whole(self) -> JsonObject:
        """What the same call would have returned without streaming."""
        if not self._finish_reason:
            raise failures.unfinished()
        message = _joined(self._message | {"tool_calls": self._calls})
        return {"choices": [{"message": message, "finish_reason": self._finish_reason}], "usage": self._usage}

    def _call_for(self, piece: JsonObject) -> JsonObject:
        index = piece.get("index")
        call = self._open_calls.get(index)
        # Some servers send parallel calls whole, under one index or none.
        is_named = (piece.get("function") or {}).get("name")
        if call is None or (
            is_named and (index is None or piece.get("id") not in (None, "", call.get("id")))
        ):
            call = self._open_calls[index] = {"function": {}}
            self._calls.append(call)
        return call


def text_of(message: JsonObject) -> str:
    """Mistral's reasoning models send a list of parts where others send a string."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _block_for(blocks: list[JsonObject], piece: JsonObject) -> JsonObject:
    """Reasoning text goes on in the last block, until a signature seals it."""
    last = blocks[-1] if blocks else {}
    same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not (blocks and same) or last.get("signature") or last.get("data"):
        blocks.append({})
    return blocks[-1]


def _merge(whole: JsonObject, piece: JsonObject, growing: set[str]) -> None:
    for name, value in piece.items():
        if name in growing and isinstance(value, str):
            whole.setdefault(name, StringIO()).write(value)
        elif value is not None and (value or name not in whole):
            whole[name] = value


def _joined(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _joined(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_joined, value))
    return value.getvalue() if isinstance(value, StringIO) else value
