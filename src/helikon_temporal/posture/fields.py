"""Finds fields called `value` or `default` that another part of their record names as a secret."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from helikon_temporal.posture.keys import BREAK, GAP, KEY_ENDINGS, QUOTE, Key, compile_linear
from helikon_temporal.posture.names import Secrecy, secrecy_of

_PARTS = {
    b"quote": QUOTE,
    b"break": BREAK,
    b"gap": GAP,
    b"key": KEY_ENDINGS,
    b"sibling": rb"""%s?\w++%s?: *+(?:%s[^"'\\\n]*+%s|[\w.-]++)""" % (QUOTE, QUOTE, QUOTE, QUOTE),
    b"name": rb"%s?(?:Parameter)?(?:[nN]ame|[kK]ey)" % QUOTE,
}
_SECRET_NAME = rb"%(quote)s?: *%(quote)s?[\w./-]*(?:%(key)s)(?:%(quote)s| *[,}]|%(break)s|$)" % _PARTS
_NAME_FIELD = re.compile(rb"(\w++)%(quote)s?: *+%(quote)s?(?:[\w.-]*+/)*+([\w.-]++)" % _PARTS)
_LAST_VALUE_FIELD = re.compile(rb"(?s:.*)[vV]alue()%(quote)s?:[ \t]*+" % _PARTS)
_VALUE_WORD = re.compile(rb"(?:(?<![\w-])|(?<=\\[nt]))(?:Parameter)?[vV]alue\Z")
_UP_TO_NAME = re.compile(
    rb"%(quote)s?(?:(?:,%(gap)s*+%(sibling)s){0,4},%(gap)s*+"
    rb"|%(break)s(?P<indent> *+)(?:%(sibling)s%(break)s(?P=indent)){0,4})%(name)s" % _PARTS
)

_SECRET_VARIABLE = rb"variable +%(quote)s?[\w-]*(?:%(key)s)%(quote)s? *\{" % _PARTS
_VARIABLE = re.compile(rb"variable ++%(quote)s?([\w-]++)%(quote)s? *+\{" % _PARTS)
_IN_A_VARIABLE = re.compile(rb"[{}]|default() *+= *+(?=%s)|%s" % (QUOTE, _VARIABLE.pattern))
_CONTEXT = 80


@dataclass(frozen=True, slots=True)
class ValueBeforeName:
    """`{"value": ..., "name": "DB_PASSWORD"}`. The two may still turn out to be in different records."""

    text: bytes
    """From just before the value's field to the word `name`. The other positions are within it."""
    offset: int
    key: Key
    value_start: int

    def is_in_one_record(self, value_end: int) -> bool:
        """Only plain fields lie between the two, and in YAML all start in the same column."""
        between = _UP_TO_NAME.fullmatch(self.text, value_end)
        if not between or between["indent"] is None:
            return between is not None
        return len(between["indent"]) == len(self.key.before) - len(self.key.before.rstrip(b" -"))


@cache
def _searches() -> tuple[Any, Any, Any]:
    """Each starts with a literal, to which RE2 skips: the ends of `name` and `key`, and `variable`."""
    return (
        compile_linear(b"ame" + _SECRET_NAME),
        compile_linear(b"ey" + _SECRET_NAME),
        compile_linear(_SECRET_VARIABLE),
    )


def find_values_before_names(data: bytes) -> Iterator[ValueBeforeName]:
    """Each name looks back no further than the one before it, so time is linear."""
    if b"alue" not in data:
        return
    for search in _searches()[:2]:
        done = 0
        for candidate in search.finditer(data):
            name = _NAME_FIELD.match(data, *candidate.span())
            if name and (field := _value_before(name, done)):
                yield field
            done = candidate.end()


def _value_before(name: re.Match[bytes], earliest: int) -> ValueBeforeName | None:
    data, secrecy = name.string, secrecy_of(name[2].decode())
    if secrecy is Secrecy.NONE or not (field := _LAST_VALUE_FIELD.match(data, earliest, name.start())):
        return None
    offset = max(field.end(1) - _CONTEXT, 0)
    text = data[offset : name.end(1)]
    if not (word := _VALUE_WORD.search(text, 0, field.end(1) - offset)):
        return None
    key = Key(text[: word.start()], name[2], word.end(), secrecy)
    return ValueBeforeName(text, offset, key, field.end() - offset)


def find_terraform_defaults(data: bytes) -> Iterator[tuple[Key, int]]:
    """Where the quoted value starts in `variable "db_password" { default = "..." }`."""
    for candidate in _searches()[2].finditer(data):
        variable = _VARIABLE.match(data, candidate.start())
        if not variable or (secrecy := secrecy_of(variable[1].decode())) is Secrecy.NONE:
            continue
        depth = 1
        for token in _IN_A_VARIABLE.finditer(data, variable.end()):
            depth += {b"{": 1, b"}": -1}.get(token[0], 0)
            # The next variable ends a block that was left open, so that nothing is read twice.
            if not depth or token[2]:
                break
            if depth == 1 and token[1] is not None:
                yield Key(b"", variable[1], token.end(1), secrecy), token.end()
