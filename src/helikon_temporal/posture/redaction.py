"""Takes secrets out of text, before it is stored."""

import json
import os
import re
import traceback
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from helikon_temporal.posture.keys import Span, compile_linear
from helikon_temporal.posture.known import decode, encode, secrets_in, spellings_of
from helikon_temporal.posture.patterns import MARKER, find_patterns
from helikon_temporal.posture.settings import WorkerPosture, validate

REDACTED = MARKER.decode()

_MOST_PASSES = 3
_NEIGHBOURHOOD = 4096
_MARKER = re.compile(re.escape(MARKER))
_JSON_START = re.compile(r'\s*[{\["]')
_ESCAPED_ESCAPE = re.compile(rb"\\(?:u00|x)1b")
_SCALAR_BYTES = frozenset(b"0123456789+-.Eaeflnrstu")


class Redactor:
    """Replaces secrets with `[REDACTED]`. Reads the environment once, when built. Safe across threads."""

    def __init__(self, posture: WorkerPosture) -> None:
        validate(posture)
        self._enabled = posture.redact_output
        self._known = None
        if self._enabled and (known := spellings_of([*secrets_in(os.environ), *posture.extra_secrets])):
            # The marker matches too, so that a secret which is a part of it is not found there again.
            self._known = compile_linear(b"|".join(map(_literal, sorted({*known, MARKER}))), longest=True)

    def __call__(self, text: str) -> str:
        """JSON stays valid JSON, and text without a secret comes back as it is."""
        if not self._enabled:
            return text
        data = original = encode(text)
        is_json = cache(lambda: _is_json(text))
        data = _without(_in_colour_too(self._find_known, data), data, is_json)
        # Removing one value can change how its neighbour reads, so look again until nothing changes.
        for _ in range(_MOST_PASSES):
            data, before = _without(_in_colour_too(find_patterns, data), data, is_json), data
            if data is before or not _has_more_near_a_marker(data):
                break
        return text if data is original else decode(data)

    def exception(self, error: BaseException) -> str:
        """The traceback with its causes, notes and grouped exceptions."""
        return self("".join(traceback.format_exception(error)).rstrip())

    def _find_known(self, data: bytes) -> Iterable[Span]:
        return (match.span() for match in self._known.finditer(data)) if self._known else ()


def _literal(data: bytes) -> bytes:
    return re.sub(rb"\W", lambda match: b"\\x%02x" % match[0][0], data)


def _in_colour_too(find: Callable[[bytes], Iterable[Span]], data: bytes) -> Iterator[Span]:
    """A terminal's colour codes can stand between a key and its value, or inside either."""
    if b"\x1b" not in data and not _ESCAPED_ESCAPE.search(data):
        yield from find(data)
        return
    codes = [code.span() for code in _colour_codes().finditer(data)]
    shifts = [0, *accumulate(end - start for start, end in codes)]
    places = [start - shift for (start, _), shift in zip(codes, shifts, strict=False)]
    for start, end in find(_edited(data, ((code, b"") for code in codes))):
        yield start + shifts[bisect_right(places, start)], end + shifts[bisect_left(places, end)]


def _has_more_near_a_marker(data: bytes) -> bool:
    markers = (marker.span() for marker in _MARKER.finditer(data))
    around = _merged((max(0, start - _NEIGHBOURHOOD), end + _NEIGHBOURHOOD) for start, end in markers)
    pieces = (data[start:end] for start, end in around)
    return any(
        piece[slice(*span)] != MARKER for piece in pieces for span in _in_colour_too(find_patterns, piece)
    )


@cache
def _colour_codes() -> Any:
    return compile_linear(rb"(?:\x1b|\\+(?:u00|x)1b)\[[\d;]*[mK]")


def _without(found: Iterable[Span], data: bytes, is_json: Callable[[], bool]) -> bytes:
    spans = _merged((start, end) for start, end in found if data[start:end] != MARKER)
    if not spans:
        return data
    return _edited(data, _json_edits(data, spans) if is_json() else ((span, MARKER) for span in spans))


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _edited(data: bytes, edits: Iterable[tuple[Span, bytes]]) -> bytes:
    pieces, position = [], 0
    for (start, end), replacement in edits:
        if start >= position:
            pieces += [data[position:start], replacement]
        position = max(position, end)
    return b"".join([*pieces, data[position:]])


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        # The hook keeps nothing, and lets other threads run during a long parse.
        json.loads(text, object_hook=lambda _: None, parse_int=len)
    except (ValueError, RecursionError):
        return False
    return True


def _json_edits(data: bytes, spans: list[Span]) -> Iterator[tuple[Span, bytes]]:
    """Fits spans to the syntax: parts of strings and whole numbers are replaced, never punctuation."""
    # In the mask, every quote delimits a string and every backslash starts an escape.
    mask = data.replace(b"\\\\", b"\\_").replace(b'\\"', b"\\_")
    quotes = counted = done = 0
    for start, end in spans:
        position = max(start, done)
        while position < end:
            quotes += mask.count(b'"', counted, position)
            counted = position
            if quotes % 2:
                stop = end if (close := mask.find(b'"', position, end)) < 0 else close
                if stop > position:
                    yield (_escape_around(mask, position)[0], _escape_around(mask, stop)[1]), MARKER
                position = stop + 1
            elif mask[position] in _SCALAR_BYTES:
                first = position
                while mask[first - 1] in _SCALAR_BYTES:
                    first -= 1
                while mask[position] in _SCALAR_BYTES:
                    position += 1
                yield (first, position), b'"%s"' % MARKER
            else:
                position += 1
        done = position


def _escape_around(mask: bytes, position: int) -> Span:
    """The escape sequence that a cut at `position` would split, or else an empty span there."""
    start = mask.rfind(b"\\", max(position - 5, 0), position)
    end = start + (6 if mask[start + 1 : start + 2] == b"u" else 2)
    return (start, end) if start >= 0 and position < end else (position, position)
