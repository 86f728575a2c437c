"""Finds secrets that the worker does not know, by their key or by their own shape.

RE2 finds the few places worth a look, in one pass. The value at each is read by anchored expressions
that do not backtrack, and the search resumes after it, so time is linear. Text may be escaped any
number of times: a quote can have backslashes before it, and a line can end in a literal `\\n`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from helikon_temporal.posture.adjacent import find_adjacent, find_in_columns
from helikon_temporal.posture.fields import find_terraform_defaults, find_values_before_names
from helikon_temporal.posture.keys import BREAK, GAP, KEY_ENDINGS, QUOTE, Key, Span, compile_linear, end_of
from helikon_temporal.posture.names import Secrecy
from helikon_temporal.posture.unquoted import Unquoted
from helikon_temporal.posture.values import is_placeholder, looks_like_credential, looks_random

MARKER = b"[REDACTED]"

# A type annotation, or a value on the next line. Only a quoted value counts after these.
_BEFORE_LITERAL = rb": ?&?(?:[sS]tr(?:ing)?|Final(?:\[str\])?) ?= ?|(?:%s:| = \()%s%s*" % (QUOTE, BREAK, GAP)
_SEPARATORS = (
    # {"name": "DB_PASSWORD", "value": ...}, as Kubernetes and AWS list variables; {"password": {"value": ...
    rb"%(quote)s?(?:,|: ?\{|:)?%(gap)s*"
    rb"(?:%(quote)s(?:[tT]ype|sensitive|slotSetting)%(quote)s: ?"
    rb"(?:%(quote)s\w+%(quote)s|true|false),%(gap)s*){0,2}"
    rb"%(quote)s?(?:Parameter)?[vV]alue%(quote)s?:[ \t]*"
    rb"|%(quote)s +value="  # <property name="password" value="...">
    rb"|%(before_literal)s"
    rb"|%(quote)s?\]?[ \t]*(?:=>|:=|[:=]|%%3[AD])[ \t]*"
    rb"|>"
) % {b"quote": QUOTE, b"gap": GAP, b"before_literal": _BEFORE_LITERAL}
_FLAG = rb"--(?:[a-z]+-){0,3}(?:password|passphrase|secret|token|key) +"
_SHAPES = (
    rb"\b(?:sk-(?:ant|proj|svcacct|or)-[\w-]{20}|sk-[A-Za-z0-9]{32}|[sr]k_(?:live|test)_\w{16}|gh[pousr]_\w{30}"
    rb"|github_pat_\w{22}|glpat-[\w-]{20}|xox[abprs]-\d[\w-]{10}|AIza[\w-]{35}"
    rb"|(?:hf|npm)_[A-Za-z0-9]{34})"
)
# What only a credential follows: a header's scheme, a header in a list of pairs, curl's user, a .netrc entry,
# a client's password option, SQL, a webhook's address, a shell variable's default, a user and password.
_LEAD_INS = (
    rb"Bearer +|(?i:x-api-key|x-auth-token)%(quote)s, b?%(quote)s"
    rb"| (?:-u|--user) %(quote)s?[A-Za-z][\w.@-]*:|login [\w.@-]+%(gap)s+password +"
    rb"|(?:mysql(?:dump|admin)?(?: [\w.-]+){0,6} -p|(?:sshpass|login)(?: [\w.@-]+){0,4} -p |requirepass "
    rb"|redis-cli(?: [\w.-]+){0,4} -a )%(quote)s?|(?:IDENTIFIED BY| PASSWORD) \\{0,15}'"
    rb"|hooks\.slack\.com/services/\w+/\w+/|\$\{\w*(?:PASSWORD|SECRET|TOKEN|API_KEY):-"
    rb"|(?:auth=|BasicAuth)\(%(quote)s[\w.@-]+%(quote)s, ?%(quote)s|(?i:API key provided): "
) % {b"quote": QUOTE, b"gap": GAP}
# Lead-ins come first, or `auth=(` would be read as a key and its separator.
_CANDIDATE = rb"%s|(?:%s)(?:%s)|%s|%s" % (_LEAD_INS, KEY_ENDINGS, _SEPARATORS, _FLAG, _SHAPES)

_SHAPE = re.compile(_SHAPES + rb"[\w-]*+")
_NEEDS_LITERAL = re.compile(_BEFORE_LITERAL)
_LEAD_IN = re.compile(_LEAD_INS)
_CREDENTIAL = re.compile(rb"(?:\w[\w.~+/=!@#$%^*-]*+)?")
_OPENING = re.compile(rb"""(?:[bru]|(?:SecretStr|Some)\()?(\\{0,15})(["'])(?:\2\2(?=[^\s,]))?""")
_ENDS_A_STRING = re.compile(
    rb"""[,;:)\]}]*+(?:\s|\Z|\\+n)|[)\]}]++\\*["']|[,:]\\*["'\d{\[]|\.\w+\(|\+\w+[+)]"""
)
_QUOTE_OR_BREAK = re.compile(rb"""(?<!\\)(\\*+)(["'\n])""")
_BARE = re.compile(
    rb"""(?:[^\s"'`\\&;,<%]++|[&;,](?![\w .-]{1,32}[=:]|[\s"'\\])|<(?!/)|%(?!26)"""
    rb"""|\\++(?![nrt"'])|'(?=\w))*+"""
)
_REST_OF_LINE = re.compile(rb"""(?:[^\s"'\\]++|[ \t]++(?=[^\s#"'\\])|\\++(?![nr"'])|'(?=\w))*+""")
_COOKIES = re.compile(rb"""(?:[^\r\n"'\\=]++|=(?:\\*+"[^\r\n";]++")?)*+""")
_SCHEME = re.compile(rb"(?i:basic|bearer|token|digest|negotiate|bot|apikey|key|oauth|aws4-hmac-sha256) +")
_BLOCK = re.compile(rb"[|>][+-]?%s( ++)" % BREAK)
_NEXT_LINE = re.compile(rb"%s( ++)" % BREAK)
_LIST_ITEM = re.compile(rb"[\[,]%s*+(?=%s)" % (GAP, QUOTE))
_CLOSING_QUOTE = re.compile(QUOTE)
_INDENTED_WORD = re.compile(rb"%s *+(?:- )?%s?([\w+/=.~-]++)" % (BREAK, QUOTE))
_URL_TOKEN = re.compile(rb"://([\w-]{20,256}+)(?::|:x-oauth-basic)?@")
_URL_PASSWORD = re.compile(
    rb""":(?://|\\/\\/)[^\s/:"'\\]{0,128}+:(?!\d{1,5}[/?#,])"""
    rb"""([^\s@"\\:]{0,256}+(?:(?::(?!//)|@(?=[^\s@/?"'\\,]{0,64}+@))[^\s@"\\:]{0,64}+){0,8}+)@"""
)
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----%(gap)s*+"
    rb"((?:%(gap)s*+(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\\"]*+"
    rb"|(?:[\d+>#-]{1,6}(?:[:| \t]|\\t)++|-)?(?:[A-Za-z0-9+/=]|\\/){16,}+"
    rb"|[A-Za-z0-9+/=]++(?=%(gap)s*+(?:=|-----END))))++)" % {b"gap": GAP}
)
# A whole key whose lines are each wrapped in something, as in grep's output or in source code.
_KEY_BLOCK = re.compile(rb"PRIVATE KEY-----((?:[^-]++|-(?!----))*+)-{5,6}END")
_BASE64_LINE = re.compile(rb"(?<!\\)[A-Za-z0-9+/]{32,}+=*+")

_OFTEN = 16
_MOST_HIDDEN_KEYS = 8


@cache
def _candidates() -> Any:
    return compile_linear(_CANDIDATE)


def find_patterns(data: bytes) -> Iterator[Span]:
    """In no order, and they may overlap."""
    yield from (match.span(1) for match in _PRIVATE_KEY.finditer(data))
    for block in _KEY_BLOCK.finditer(data):
        yield from (line.span() for line in _BASE64_LINE.finditer(data, *block.span(1)))
    yield from (m.span(1) for m in _URL_PASSWORD.finditer(data) if not is_placeholder(m[1]))
    yield from (m.span(1) for m in _URL_TOKEN.finditer(data) if re.search(rb"\d[A-Za-z]", m[1]))
    yield from _find_at_candidates(data)
    yield from find_adjacent(data)
    yield from find_in_columns(data)
    yield from _find_in_fields(data)


def _find_in_fields(data: bytes) -> Iterator[Span]:
    for key, value_start in find_terraform_defaults(data):
        yield from _Assignment(data, key, value_start).secrets()
    for field in find_values_before_names(data):
        spans = list(_Assignment(field.text, field.key, field.value_start).secrets())
        if spans and field.is_in_one_record(spans[-1][1]):
            yield from ((field.offset + start, field.offset + end) for start, end in spans)


def _find_at_candidates(data: bytes) -> Iterator[Span]:
    searched, done, hidden = data, 0, 0
    plain_keys = Counter[bytes]()
    candidates = _candidates().finditer(searched)
    while candidate := next(candidates, None):
        start, end = candidate.span()
        if start < done:
            continue
        if shape := _SHAPE.match(data, start):
            spans = [shape.span()]
        elif _LEAD_IN.fullmatch(data, start, end):
            stop = end_of(_CREDENTIAL, data, end)
            spans = [(end, stop)] if looks_like_credential(data[end:stop]) else []
        elif (key := Key.at(data, start, end)).secrecy is not Secrecy.NONE:
            spans = [] if key.is_excused() else list(_Assignment(data, key, end).secrets())
        else:
            # A key that is in every row, like `next_page_token`, is hidden from the rest of the search.
            plain_keys[word := key.delimited(data)] += 1
            if word and plain_keys[word] == _OFTEN and hidden < _MOST_HIDDEN_KEYS:
                searched = searched.replace(word, word[:1] + b"x" * len(key.name) + word[-1:])
                candidates, hidden = _candidates().finditer(searched, end), hidden + 1
            continue
        yield from spans
        done = spans[-1][1] if spans else done


class _Assignment:
    """A key that may name a secret, and what follows it."""

    # A value is judged by its beginning, so that a rejected one costs little however long it is.
    _GLANCE = 256

    def __init__(self, data: bytes, key: Key, value_start: int) -> None:
        self._data = data
        self._start = value_start
        self._before, self._key, self._secrecy = key.before, key.name, key.secrecy
        self._separator = data[key.end : value_start]

    def secrets(self) -> Iterator[Span]:
        data, start = self._data, self._start
        if self._separator == b">":
            yield from self._element()
        elif opening := _OPENING.match(data, start):
            key_is_quoted = self._separator.lstrip(b"\\").startswith((b'"', b"'"))
            if key_is_quoted or not _ENDS_A_STRING.match(data, opening.end(), opening.end() + 32):
                yield from self._literal(opening.end(), _closing(data, opening))
        elif _LIST_ITEM.match(data, start):
            yield from self._list()
        elif self._secrecy is Secrecy.CERTAIN and (block := _BLOCK.match(data, start)):
            yield from self._block(block)
        elif _INDENTED_WORD.match(data, start):
            yield from self._lines_below()
        elif not _NEEDS_LITERAL.fullmatch(self._separator):
            yield from self._bare()

    def _literal(self, start: int, end: int) -> Iterator[Span]:
        start = min(self._after_scheme(start), end)
        if self._is_secret(self._data[start : min(end, start + self._GLANCE)]):
            yield start, end

    def _after_scheme(self, start: int) -> int:
        return end_of(_SCHEME, self._data, start) if self._key.lower().endswith(b"authorization") else start

    def _is_secret(self, value: bytes) -> bool:
        if is_placeholder(value) or _SCHEME.fullmatch(value + b" "):
            return False
        return self._secrecy is Secrecy.CERTAIN or looks_like_credential(value) or self._is_cookie(value)

    def _is_cookie(self, value: bytes) -> bool:
        return self._key.lower() in (b"cookie", b"set-cookie") and re.match(rb"[\w.-]+=", value) is not None

    def _element(self) -> Iterator[Span]:
        if self._before.endswith(b"<"):
            end = self._data.find(b"<", self._start)
            if self._data.startswith(b"</" + self._key, end):
                yield from self._literal(self._start, end)

    def _list(self) -> Iterator[Span]:
        position = self._start
        while (item := _LIST_ITEM.match(self._data, position)) and (
            opening := _OPENING.match(self._data, item.end())
        ):
            end = _closing(self._data, opening)
            if not self._key.endswith(b"secrets") or looks_like_credential(self._data[opening.end() : end]):
                yield from self._literal(opening.end(), end)
            position = end + len(opening[1]) + 1

    def _block(self, block: re.Match[bytes]) -> Iterator[Span]:
        """YAML's `key: |` and the indented lines under it."""
        end = end_of(_REST_OF_LINE, self._data, block.end())
        while (line := _NEXT_LINE.match(self._data, end)) and len(line[1]) >= len(block[1]):
            end = end_of(_REST_OF_LINE, self._data, line.end())
        if end > block.end():
            yield block.end(), end

    def _lines_below(self) -> Iterator[Span]:
        """A YAML list, or a value on a line of its own."""
        position = self._start
        while (line := _INDENTED_WORD.match(self._data, position)) and looks_random(line[1]):
            yield line.span(1)
            position = end_of(_CLOSING_QUOTE, self._data, line.end())

    def _bare(self) -> Iterator[Span]:
        data, start = self._data, self._after_scheme(self._start)
        glance = data[start : end_of(_BARE, data, start, self._GLANCE)]
        word = glance.rstrip(b",;:)]}.") or glance
        end = start + len(word)
        value = Unquoted(self._before, self._key, self._separator, word, data[end : end + self._GLANCE])
        if self._is_cookie(word):
            yield start, end_of(_COOKIES, data, start)
        elif not word.startswith(MARKER[:-1]) and self._is_secret(word) and not value.is_code_or_prose():
            if value.fills_its_line():
                yield start, end_of(_REST_OF_LINE, data, start)
            else:
                yield start, end if len(glance) < self._GLANCE else end_of(_BARE, data, start)


def _closing(data: bytes, opening: re.Match[bytes]) -> int:
    """Where a quoted value ends: at its quote, escaped as often as the opening one, or with the line."""
    escapes, quote = len(opening[1]), opening[2]
    for match in _QUOTE_OR_BREAK.finditer(data, opening.end()):
        backslashes, character = len(match[1]), match[2]
        if character == b"\n":
            return match.end() - 1
        # Python's repr doubles the backslash before a double quote, but leaves the quote itself alone.
        continues = backslashes and not escapes and data[match.end() : match.end() + 1].isalnum()
        if character == quote and (backslashes + 1) % (2 * escapes + 2) and not continues:
            return match.end() - 1 - min(escapes, backslashes)
    return len(data)
