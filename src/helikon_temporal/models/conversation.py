"""From recorded items to turns that a strict provider accepts, and from a reply's parts back to an item.

The same items always give the same turns, and more items only add to them: prompt caches and signed
reasoning both depend on that.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from helikon_temporal.agents.items import (
    AssistantMessage,
    Attachment,
    Item,
    JsonObject,
    ToolCall,
    ToolResult,
    UserMessage,
)

IMAGE_TYPES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})
PDF = "application/pdf"
EMPTY = "(empty)"

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_TEXT_TYPE = re.compile(r"text/.*|.*[/+](json|xml|yaml)")


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    fields: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Call:
    call: ToolCall
    fields: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Opaque:
    fields: JsonObject


Part: TypeAlias = Text | Call | Opaque
"""A piece of a reply. Its `fields` are the provider's own, and go back to it unchanged."""

Content: TypeAlias = str | Attachment


@dataclass(frozen=True, slots=True)
class ModelTurn:
    parts: list[Part]


@dataclass(frozen=True, slots=True)
class UserTurn:
    """All that lies between two replies: the results of the first one's calls, then what the user said."""

    results: list[ToolResult] = field(default_factory=list)
    content: list[Content] = field(default_factory=list)


Turn: TypeAlias = ModelTurn | UserTurn


@dataclass(frozen=True, slots=True)
class Author:
    """Who wrote a reply. One wire format has many providers, and each refuses the others' fields."""

    key: str
    model: str
    host: str

    def record(self, parts: Sequence[Part], **notes: object) -> AssistantMessage:
        """The layout holds no text and no arguments: the message has those, and the runtime may mend them."""
        text = "".join(part.text for part in parts if isinstance(part, Text))
        calls = tuple(part.call for part in parts if isinstance(part, Call))
        own_ids = any(call.id and not _PORTABLE_ID.fullmatch(call.id) for call in calls)
        if not (notes or own_ids or any(part.fields for part in parts)):
            return AssistantMessage(text, calls)
        data = {"model": self.model, "host": self.host, "layout": list(map(_slot, parts)), **notes}
        return AssistantMessage(text, calls, {self.key: data})

    def own_data(self, item: Item) -> JsonObject:
        """What this author recorded, even if its model or its address has changed since."""
        data = (item.provider_data or {}).get(self.key, {}) if isinstance(item, AssistantMessage) else {}
        return data if self.model == data.get("model") or self.host == data.get("host") else {}


def turns(items: Sequence[Item], author: Author, accepts: Callable[[Attachment], bool]) -> list[Turn]:
    """Turns that begin and end with the user's, hold nothing empty, and never repeat a call id."""
    found: list[Turn] = []
    user = UserTurn()
    ids = _CallIds()
    for item in items:
        if isinstance(item, UserMessage):
            user.content.extend(_content(item, accepts))
        elif isinstance(item, ToolResult):
            user.results.append(_result(item, ids, accepts))
        elif item.calls or has_words(item.text):
            layout = author.own_data(item).get("layout", [])
            calls = [ids.assign(call, own=bool(layout)) for call in item.calls]
            found += [_filled(user), ModelTurn(list(_parts(item.text, calls, layout)))]
            user = UserTurn()
    return [*found, _filled(user)]


def has_words(text: str) -> bool:
    return bool(text) and not text.isspace()


def pieces(text: str, attachments: Sequence[Attachment]) -> list[Content]:
    return [text, *attachments] if has_words(text) else [*attachments]


def marked_text(result: ToolResult) -> str:
    """For formats that have no error flag."""
    unmarked = result.is_error and result.text[:5].lower() != "error"
    return f"Error: {result.text}" if unmarked else result.text


def encoded(attachment: Attachment) -> str:
    return base64.b64encode(attachment.data or b"").decode()


def as_url(attachment: Attachment) -> str:
    return attachment.url or f"data:{attachment.media_type};base64,{encoded(attachment)}"


class _CallIds:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self.latest: dict[str, str] = {}

    def assign(self, call: ToolCall, *, own: bool) -> ToolCall:
        chosen = call.id
        while chosen in self._taken or not (own or _PORTABLE_ID.fullmatch(chosen)):
            # Nine letters and digits, the only form that Mistral takes.
            chosen = hashlib.sha256(f"{len(self._taken)}:{chosen!r}".encode()).hexdigest()[:9]
        self._taken.add(chosen)
        self.latest[call.id] = chosen
        # A model can invent a name that its own provider then refuses to read.
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:64]) or "unnamed"
        return ToolCall(name, call.arguments, chosen)


def _slot(part: Part) -> JsonObject:
    if isinstance(part, Text):
        return {"kind": "text", "length": len(part.text), "fields": part.fields}
    return {"kind": "call" if isinstance(part, Call) else "opaque", "fields": part.fields}


def _parts(text: str, calls: list[ToolCall], layout: list[JsonObject]) -> Iterator[Part]:
    waiting = iter(calls)
    texts_left = sum(slot["kind"] == "text" for slot in layout)
    if not texts_left and has_words(text):
        layout, texts_left = [*layout, {"kind": "text", "fields": {}}], 1
    for slot in layout:
        if slot["kind"] == "opaque":
            yield Opaque(slot["fields"])
        elif slot["kind"] == "text":
            texts_left -= 1
            cut = slot["length"] if texts_left else len(text)
            piece, text = text[:cut], text[cut:]
            if has_words(piece):
                yield Text(piece, slot["fields"])
        elif call := next(waiting, None):
            yield Call(call, slot["fields"])
    yield from map(Call, waiting)


def _filled(turn: UserTurn) -> UserTurn:
    return turn if turn.results or turn.content else UserTurn(content=[EMPTY])


def _result(result: ToolResult, ids: _CallIds, accepts: Callable[[Attachment], bool]) -> ToolResult:
    content = _content(result, accepts)
    text = "\n\n".join(piece for piece in content if isinstance(piece, str))
    attachments = tuple(piece for piece in content if isinstance(piece, Attachment))
    call_id = ids.latest.get(result.call_id, result.call_id)
    return ToolResult(call_id, text if content else EMPTY, result.is_error, attachments)


def _content(item: UserMessage | ToolResult, accepts: Callable[[Attachment], bool]) -> list[Content]:
    content = pieces(item.text, ())
    for given in item.attachments:
        attachment = replace(given, media_type=given.media_type.partition(";")[0].strip().lower())
        content.append(attachment if accepts(attachment) else _in_words(attachment))
    return content


def _in_words(attachment: Attachment) -> str:
    # Not an error: the attachment stays in the session, and would fail every later run.
    label = ", ".join(filter(None, (attachment.name, attachment.media_type, attachment.url)))
    if attachment.data is not None and _TEXT_TYPE.fullmatch(attachment.media_type):
        return f"[Attachment: {label}]\n{_decoded(attachment.data)}"
    return f"[An attachment ({label}) was left out, because this model cannot read it.]"


def _decoded(data: bytes) -> str:
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
