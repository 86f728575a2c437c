"""Finds secrets that the worker does not know, by the key before them or by their own shape.

RE2 finds the few places worth a look, in one pass. The value at each is read by anchored expressions
that do not backtrack, and the search resumes after it, so time is linear. Text may be escaped any
number of times: a quote can have backslashes before it, and a line can end in a literal `\\n`.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

from helikon_temporal.posture.names import (
    KEY_KINDS,
    QUALIFIERS,
    Secrecy,
    looks_like_credential,
    secrecy_of,
)
from helikon_temporal.posture.unquoted import Unquoted

MARKER = b"[REDACTED]"

Span: TypeAlias = tuple[int, int]

_QUOTE = rb"""(?:\\{0,15}["'])"""
_BREAK = rb"(?:\r?\n|(?:\\{1,8}r)?\\{1,8}n)"
_GAP = rb"(?:[ \t]|" + _BREAK + rb")"
_KEY_ENDINGS = (
    rb"(?i:(?:pass(?:words?|wd|phrase)?|pwd|secrets?|token|credentials?|auth|authorization|cookie|jwt"
    rb"|(?:%s)[_. -]?keys?)(?:[_-]?(?:%s|\d\d?))?)"
    rb"|_KEY|_PAT|(?:PASSWORD|SECRET|TOKEN|_KEY)(?:_[A-Z0-9]+){1,3}"
) % ("|".join(sorted(KEY_KINDS)).encode(), "|".join(sorted(QUALIFIERS)).encode())
_SEPARATORS = (
    # {"name": "DB_PASSWORD", "value": ...}, as Kubernetes and AWS list variables; {"password": {"value": ...
    rb"%(quote)s?(?:,|: ?\{|:)?%(gap)s*%(quote)s?[vV]alue%(quote)s?:[ \t]*"
    rb"|%(quote)s?\]?[ \t]*(?:=>|:=|[:=]|%%3[AD])[ \t]*"
    rb"|>"
) % {b"quote": _QUOTE, b"gap": _GAP}
_FLAG = rb"--(?:[a-z]+-){0,3}(?:password|passphrase|secret|token|key) +"
_SHAPES = (
    rb"\b(?:sk-(?:ant|proj|svcacct|or)-[\w-]{20}|sk-[A-Za-z0-9]{32}|[sr]k_(?:live|test)_\w{16}|gh[pousr]_\w{30}"
    rb"|github_pat_\w{22}|glpat-[\w-]{20}|xox[abprs]-\d[\w-]{10}|AIza[\w-]{35})"
)
# What only a credential follows: a header's scheme, a header in a list of pairs, curl's user, a .netrc entry.
_LEAD_INS = (
    rb"Bearer +|(?i:x-api-key|x-auth-token)%(quote)s, b?%(quote)s"
    rb"| (?:-u|--user) %(quote)s?[A-Za-z][\w.@-]*:|login [\w.@-]+%(gap)s+password +"
) % {b"quote": _QUOTE, b"gap": _GAP}
_CANDIDATE = rb"(?:%s)(?:%s)|%s|%s|%s" % (_KEY_ENDINGS, _SEPARATORS, _FLAG, _LEAD_INS, _SHAPES)

_LONGEST_KEY = 80
_KEY_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
_KEY_TAIL = re.compile(rb"(?i:(?:api|secret|private|access) (?=key))?[\w.-]*")
_SHAPE = re.compile(_SHAPES + rb"[\w-]*+")
_LEAD_IN = re.compile(_LEAD_INS)
_CREDENTIAL = re.compile(rb"(?:\w[\w.~+/=!@#$%^*-]*+)?")
_OPENING = re.compile(rb"""(?:[bru]|SecretStr\()?(\\{0,15})(["'])(?:\2\2(?=[^\s,]))?""")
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
_BLOCK = re.compile(rb"[|>][+-]?%s( ++)" % _BREAK)
_NEXT_LINE = re.compile(rb"%s( ++)" % _BREAK)
_LIST_ITEM = re.compile(rb"[\[,]%s*+(?=%s)" % (_GAP, _QUOTE))
_URL_PASSWORD = re.compile(
    rb""":(?://|\\/\\/)[^\s/:"'\\]{0,128}+:(?!\d{1,5}[/?#,])"""
    rb"""([^\s@"\\:]{0,256}+(?:(?::(?!//)|@(?=[^\s@/?"'\\,]{0,64}+@))[^\s@"\\:]{0,64}+){0,8}+)@"""
)
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----%(gap)s*+"
    rb"((?:%(gap)s*+(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\\"]*+"
    rb"|(?:[\d+>#-]{1,6}(?:[:| \t]|\\t)++|-)?(?:[A-Za-z0-9+/=]|\\/){16,}+"
    rb"|[A-Za-z0-9+/=]++(?=%(gap)s*+(?:=|-----END))))++)" % {b"gap": _GAP}
)

_PLACEHOLDER = re.compile(
    rb"(?i:null|none|nil|true|false|undefined|yes|no|on|off|required|optional|string|include|same-origin)"
    rb"|REDACTED|(?:[A-Z]+_)+(?:KEY|PASSWORD|SECRET|TOKEN)"  # the name of a variable
    rb"|\$[A-Z_][A-Z_\d]*|\$[A-Za-z_]+|\$\d|\$?\{\{.*|\$[{(].*"
    rb"|[#%]?\{[\w.\[\]()!:' ]*\}?|(?:%(?:\(\w+\))?[srvq]:?)+"
    rb"|<[\w /|.-]*>?|[*x.\s-]*|\\+n",
    re.DOTALL,
)
_NOT_A_KEY = re.compile(rb"(?:\$\{|:\d{12}:)\Z")  # a shell variable, or part of an ARN


def compile_linear(pattern: bytes, *, longest: bool = False) -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.longest_match = longest
    options.never_capture = True
    options.log_errors = False  # RE2 would print the pattern, which may be made of secrets.
    options.max_mem = 256 << 20
    return re2.compile(pattern, options)


@cache
def _candidates() -> Any:
    return compile_linear(_CANDIDATE)


def find_patterns(data: bytes) -> Iterator[Span]:
    """In no order, and they may overlap."""
    yield from (match.span(1) for match in _PRIVATE_KEY.finditer(data))
    yield from (m.span(1) for m in _URL_PASSWORD.finditer(data) if not _PLACEHOLDER.fullmatch(m[1]))
    done = 0
    for candidate in _candidates().finditer(data):
        start, end = candidate.span()
        if start < done:
            continue
        if shape := _SHAPE.match(data, start):
            spans = [shape.span()]
        elif _LEAD_IN.fullmatch(data, start, end):
            spans = (
                [(end, stop)]
                if looks_like_credential(data[end : (stop := _end(_CREDENTIAL, data, end))])
                else []
            )
        else:
            spans = list(_Assignment(data, start, end).secrets())
        yield from spans
        done = spans[-1][1] if spans else done


def _end(pattern: re.Pattern[bytes], data: bytes, start: int, most: int = 1 << 40) -> int:
    match = pattern.match(data, start, start + most)
    return match.end() if match else start


class _Assignment:
    """A key that may name a secret, and what follows it."""

    # A value is judged by its beginning, so that a rejected one costs little however long it is.
    _GLANCE = 256

    def __init__(self, data: bytes, hit: int, value_start: int) -> None:
        self._data = data
        self._start = value_start
        window = data[max(hit - _LONGEST_KEY, 0) : hit]
        self._before = window.rstrip(_KEY_BYTES)
        key_end = min(_end(_KEY_TAIL, data, hit, _LONGEST_KEY), value_start)
        self._key = window[len(self._before) :] + data[hit:key_end]
        if self._before.endswith(b"\\") and self._key.startswith((b"n", b"t", b"r")):
            self._before, self._key = self._before + self._key[:1], self._key[1:]
        elif self._before.endswith(b"%"):
            self._key = self._key[2:]
        self._separator = data[key_end:value_start]
        self._secrecy = secrecy_of(self._key.decode())

    def secrets(self) -> Iterator[Span]:
        data, start = self._data, self._start
        if self._secrecy is Secrecy.NONE or _NOT_A_KEY.search(self._before[-14:]):
            return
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
        else:
            yield from self._bare()

    def _literal(self, start: int, end: int) -> Iterator[Span]:
        start = min(self._after_scheme(start), end)
        if self._is_secret(self._data[start : min(end, start + self._GLANCE)]):
            yield start, end

    def _after_scheme(self, start: int) -> int:
        return _end(_SCHEME, self._data, start) if self._key.lower().endswith(b"authorization") else start

    def _is_secret(self, value: bytes) -> bool:
        if _PLACEHOLDER.fullmatch(value) or _SCHEME.fullmatch(value + b" "):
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
        end = _end(_REST_OF_LINE, self._data, block.end())
        while (line := _NEXT_LINE.match(self._data, end)) and len(line[1]) >= len(block[1]):
            end = _end(_REST_OF_LINE, self._data, line.end())
        if end > block.end():
            yield block.end(), end

    def _bare(self) -> Iterator[Span]:
        data, start = self._data, self._after_scheme(self._start)
        glance = data[start : _end(_BARE, data, start, self._GLANCE)]
        word = glance.rstrip(b",;:)]}.") or glance
        end = start + len(word)
        value = Unquoted(self._before, self._key, self._separator, word, data[end : end + self._GLANCE])
        if self._is_cookie(word):
            yield start, _end(_COOKIES, data, start)
        elif not word.startswith(MARKER[:-1]) and self._is_secret(word) and not value.is_code_or_prose():
            if value.fills_its_line():
                yield start, _end(_REST_OF_LINE, data, start)
            else:
                yield start, end if len(glance) < self._GLANCE else _end(_BARE, data, start)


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
