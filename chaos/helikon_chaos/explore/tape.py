"""A model's turns, recorded in one run and played back in the others.

A reply may quote what only the recorded run had: its world's name, or an id that a tool made up. Playback
puts this run's own in their place, as the model would have.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

from helikon_temporal.agents.items import ToolCall, ToolResult, UserMessage
from helikon_temporal.agents.model import ModelRequest, ModelResponse

_WITH_A_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"\w+(?:[-.:]\w+)*")
# A short number could be any amount or count, so it is taken for an id only in an argument named like one.
_SURELY_AN_ID = 6
_ID_ARGUMENT = re.compile(r"(^|_)(ids?|key|number|ref)$|Ids?$")


@dataclass(frozen=True, kw_only=True)
class Turn:
    response: ModelResponse
    world: str | None = None
    tools: list[str] | None = None
    """Those that the model was offered, if that is known."""
    quoted: dict[int, list[str]] = field(default_factory=dict)
    """The ids in each earlier tool result that the reply quotes from, by the result's position."""

    @classmethod
    def of(cls, request: ModelRequest, response: ModelResponse, world: str | None) -> Self:
        used = {word for call in response.message.calls for word in _ids(call.arguments)}
        for item in request.items:
            if isinstance(item, UserMessage):
                used -= set(_ids(item.text))
        results = enumerate(map(_ids, _results(request))) if used else ()
        quoted = {position: ids for position, ids in results if used.intersection(ids)}
        return cls(response=response, world=world, tools=_tools(request) or None, quoted=quoted)

    def answers(self, request: ModelRequest) -> bool:
        return self.tools in (None, _tools(request))

    def played(self, request: ModelRequest, world: str) -> ModelResponse:
        renamed: dict[str, str] = {}
        for position, text in enumerate(_results(request)):
            if position in self.quoted:
                renamed |= _counterparts(self.quoted[position], _ids(text))
        message = self.response.message
        calls = tuple(self._adapted(call, renamed, world) for call in message.calls)
        return replace(self.response, message=replace(message, calls=calls))

    def _adapted(self, call: ToolCall, renamed: Mapping[str, str], world: str) -> ToolCall:
        arguments = call.arguments.replace(self.world, world) if self.world else call.arguments
        if renamed:
            with suppress(ValueError):  # not JSON, which the runtime tells the model as it did the first time
                arguments = json.dumps(_renamed(json.loads(arguments), renamed, ""))
        return replace(call, arguments=arguments)


Tape: TypeAlias = Mapping[str, Turn]
"""By step."""


def _tools(request: ModelRequest) -> list[str]:
    return sorted(tool.name for tool in request.tools)


def _results(request: ModelRequest) -> list[str]:
    return [item.text for item in request.items if isinstance(item, ToolResult)]


def _ids(text: str) -> list[str]:
    return list(dict.fromkeys(word for word in _WORD.findall(text) if _WITH_A_DIGIT.search(word)))


def _counterparts(then: list[str], now: list[str]) -> dict[str, str]:
    """Pairs the ids that are gone with those that are new, in order, where their numbers agree."""
    kept = set(then) & set(now)
    gone, new = ([word for word in words if word not in kept] for words in (then, now))
    if len(gone) == len(new):
        return dict(zip(gone, new, strict=True))
    pairs: dict[str, str] = {}
    for length in set(map(len, gone)):
        old, fresh = ([word for word in words if len(word) == length] for words in (gone, new))
        if len(old) == len(fresh):
            pairs.update(zip(old, fresh, strict=True))
    return pairs


def _renamed(value: Any, renamed: Mapping[str, str], name: str) -> Any:
    def counterpart(word: str) -> str:
        is_id = len(word) >= _SURELY_AN_ID or not word[0].isdigit() or _ID_ARGUMENT.search(name)
        return renamed.get(word, word) if is_id else word

    match value:
        case dict():
            return {key: _renamed(item, renamed, key) for key, item in value.items()}
        case list():
            return [_renamed(item, renamed, name) for item in value]
        case str():
            return _WORD.sub(lambda word: counterpart(word[0]), value)
        case int() if (number := counterpart(str(value))).isdecimal():
            return int(number)
        case _:
            return value
