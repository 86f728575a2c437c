"""From whatever a tool returns to the text that a model reads."""

import base64
import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from helikon_temporal.agents.items import Attachment

_MOST_ITERATOR_ITEMS = 1_000_000


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """Return this from a tool to add images or files, or to report an error without raising."""

    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False


def render(value: object) -> ToolOutput:
    """Text stays as it is, bytes become base64, and everything else becomes JSON."""
    if isinstance(value, ToolOutput):
        return ToolOutput(render(value.text).text, tuple(value.attachments), bool(value.is_error))
    if isinstance(value, Attachment):
        return ToolOutput(attachments=(value,))
    plain = _plain(value)
    return ToolOutput(plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False))


def _plain(value: Any) -> Any:
    # pydantic's own walk would follow an endless iterator for ever, and fails on binary fields of models.
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Mapping):
        return {_key(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return [_plain(item) for item in value]
    if isinstance(value, Iterator):
        return _plain(_drained(value))
    if isinstance(value, BaseModel):
        return _plain(value.model_dump())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return _scalar(value)


def _scalar(value: Any) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return to_jsonable_python(value, fallback=str)


def _key(key: Any) -> str:
    return key if type(key) is str else render(key).text


def _drained(iterator: Iterator[Any]) -> list[Any]:
    items = list(islice(iterator, _MOST_ITERATOR_ITEMS + 1))
    if len(items) > _MOST_ITERATOR_ITEMS:
        raise ValueError(f"an iterator has more than {_MOST_ITERATOR_ITEMS:,} items")
    return items
