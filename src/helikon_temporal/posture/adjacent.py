"""Finds secrets that are not assigned to their key, but stand beside it or under it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from helikon_temporal.posture.keys import BREAK, GAP, KEY_ENDINGS, QUOTE, Key, Span, compile_linear
from helikon_temporal.posture.names import Secrecy, secrecy_of
from helikon_temporal.posture.values import is_placeholder, looks_like_credential, looks_random

_PARTS = {b"quote": QUOTE, b"break": BREAK, b"gap": GAP, b"key": KEY_ENDINGS}
# ENV API_KEY x    ("password", "x")    setPassword("x")    | password | x |    **Password:** `x`
_BESIDE = (
    rb"(?:%(quote)s?(?:, ?|\()b?%(quote)s(?:Basic )?|,"
    rb"|(?: *\| *|(?: |\t|\\+t)+| is:? |\*\*: |:\*\* )(?:%(quote)s|`)?"
    rb"| ?[:=] ?`|&quot;: ?&quot;|><!\[CDATA\[|</key>%(gap)s*<string>)"
) % _PARTS
_NEIGHBOUR = re.compile(rb"[\w.-]*+(?: (?i:key))?%s(\w[\w+/.~!@#$%%^*-]{11,}+=*+)" % _BESIDE)

_HEADING = (
    rb"(?:,|\t|\\t|\| *)%(quote)s?(?:\w[\w -]{0,24})?"
    rb"(?i:password|secret|(?:api|access|private)[_ ]?key|token)"
    rb"%(quote)s? *(?:[,|\t]|\\+t|%(break)s)"
) % _PARTS
_WIDEST_HEADER = 1024
_BREAK = re.compile(BREAK)
_NAME = re.compile(rb"[A-Za-z_][\w .()-]{0,60}|")
_RULE = re.compile(rb"[-+|: ]{5,}+%s" % BREAK)
_BARE_CELL = rb"""(?:[^%s"\\\r\n]++|\\++(?![nrt"]))*+"""
_CELL = rb"""\\*+"(?:[^"\\\n]++|""|\\++"\\++"|\\++(?!"))*+\\*+"|""" + _BARE_CELL
_DELIMITERS = {
    b",": (re.compile(rb","), re.compile(_CELL % b",")),
    b"|": (re.compile(rb"\|"), re.compile(_BARE_CELL % b"|")),
    b"\t": (re.compile(rb"\t|\\+t"), re.compile(_CELL % b"\t")),
}


@cache
def _searches() -> tuple[Any, Any]:
    neighbours = rb"(?:%s)%s[A-Za-z_+/-]*\d" % (KEY_ENDINGS, _BESIDE)
    return compile_linear(neighbours), compile_linear(_HEADING)


def find_adjacent(data: bytes) -> Iterator[Span]:
    """Prose and code have this form too, so the value must look random."""
    for candidate in _searches()[0].finditer(data):
        start, end = candidate.span()
        if (neighbour := _NEIGHBOUR.match(data, start)) and looks_random(neighbour[1]):
            key = Key.at(data, start, end)
            is_a_phrase = key.name.lower() == b"token" and neighbour.start(1) == key.end + 1
            if key.secrecy is not Secrecy.NONE and not is_a_phrase and not key.is_excused():
                yield neighbour.span(1)


def find_in_columns(data: bytes) -> Iterator[Span]:
    """The cells under a secret-named heading, in CSV, TSV, Markdown and a SQL client's tables."""
    done = 0
    for candidate in _searches()[1].finditer(data):
        if (hit := candidate.start()) >= done:
            table = _Table(data, hit)
            yield from table.secrets()
            done = table.position


class _Table:
    def __init__(self, data: bytes, hit: int) -> None:
        self._data, self._hit = data, hit
        self._kind = data[hit : hit + 1].replace(b"\\", b"\t")
        self._delimiter, self._cell = _DELIMITERS[self._kind]
        window = data[max(hit - _WIDEST_HEADER, 0) : hit]
        *earlier, line = _BREAK.split(window)
        # A table in a string starts after the string's quote, unless its headings are quoted themselves.
        is_quoted = line.endswith(b'"')
        first = re.search(rb'\\*"[\w .()-]*+\\*"[,\t]', line) if is_quoted else None
        start = first.start() if first else line.rfind(b'"') + 1
        self._previous_line = earlier[-1] if earlier and not start else b""
        self.position = hit - len(line) + start

    def secrets(self) -> Iterator[Span]:
        data = self._data
        names = [data[start:end].decode(errors="replace") for start, end in self._row()]
        is_header = self.position > self._hit and all(_NAME.fullmatch(name.encode()) for name in names[1:])
        self.position = max(self.position, self._hit + 1)
        if not is_header or not self._starts_a_table(len(names)):
            return
        columns = {index: secrecy_of(name) for index, name in enumerate(names)}
        while len(row := self._row()) == len(names):
            for index, (start, end) in enumerate(row):
                if _is_secret(data[start : min(end, start + 256)], columns[index]):
                    yield start, end

    def _starts_a_table(self, width: int) -> bool:
        if self._kind != b"|":
            return len(self._delimiter.findall(self._previous_line)) != width - 1
        if rule := _RULE.match(self._data, self.position):
            self.position = rule.end()
        return rule is not None

    def _row(self) -> list[Span]:
        """The cells of the next line, without their padding and quotes."""
        cells = []
        while cell := self._cell.match(self._data, self.position):
            start = cell.end() - len(cell[0].lstrip(b' \\"'))
            cells.append((start, start + len(cell[0].strip(b' \\"'))))
            delimiter = self._delimiter.match(self._data, cell.end())
            self.position = (delimiter or _BREAK.match(self._data, cell.end()) or cell).end()
            if not delimiter:
                break
        return cells


def _is_secret(value: bytes, secrecy: Secrecy) -> bool:
    if secrecy is Secrecy.CERTAIN:
        return b" " not in value and len(value) > 3 and not is_placeholder(value)
    return secrecy is Secrecy.POSSIBLE and looks_like_credential(value)
