"""The versioned wire format: everything that this library stores in a Temporal history.

A payload is `{"version": 1, "body": {"kind": ...}}`. `state` has the values that both directions share,
`steps` what a workflow asks for, and `entries` what comes back and makes up a run's journal.

A field may be added, with a default that an older worker can do without. Anything else needs a new
`VERSION`, and a reader for the old one. `None` is never written, so a field that may be `None` has that
as its default.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypeAlias

from pydantic import Discriminator, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

from helikon_temporal.errors import NewerFormat
from helikon_temporal.payloads.entries import Answer, Entry, Streamed
from helikon_temporal.payloads.steps import Step

VERSION = 1

Body: TypeAlias = Entry | Step | Answer | Streamed


@dataclass(frozen=True, slots=True)
class Recorded:
    """A body as it was stored. `digest` and `size` are those of its bytes."""

    body: Body
    digest: str
    size: int


@dataclass(frozen=True, slots=True)
class _Envelope:
    version: int
    body: Annotated[Body, Discriminator("kind")]


@dataclass(frozen=True, slots=True)
class _AnyVersion:
    version: int


@cache
def _adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def warm_up() -> None:
    """Compile the schema now, rather than inside a workflow task."""
    _adapter(_Envelope)


def encode(body: Body) -> bytes:
    """Raises `ValueError` for a body that holds a value of the wrong type."""
    adapter, envelope = _adapter(_Envelope), _Envelope(VERSION, body)
    try:
        return adapter.dump_json(envelope, exclude_none=True, warnings="error")
    except PydanticSerializationError:
        # Python text may hold lone surrogates, which UTF-8 cannot. They become U+FFFD.
        plain = adapter.dump_python(envelope, mode="json", exclude_none=True, warnings="error")
        text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def decode(data: bytes) -> Recorded:
    """Raises `NewerFormat`, or `ValueError` for bytes that are not ours."""
    try:
        envelope = _adapter(_Envelope).validate_json(data)
    except ValidationError:
        _require_known(_adapter(_AnyVersion).validate_json(data).version)
        raise
    _require_known(envelope.version)
    return Recorded(envelope.body, _hash(data), len(data))


def reread(plain: object) -> Body:
    """A body that the SDK has already parsed as JSON, as it does a failure's details."""
    return decode(json.dumps(plain).encode()).body


def chain(*links: str) -> str:
    """One digest for a sequence of texts."""
    return _hash(json.dumps(links).encode())


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _require_known(version: int) -> None:
    if version > VERSION:
        raise NewerFormat(
            f"This run is stored in wire format {version}, and this release of helikon-temporal reads up to "
            f"format {VERSION}. It needs a newer release."
        )
