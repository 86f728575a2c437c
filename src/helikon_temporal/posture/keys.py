"""Keys in text, and what the searches for them share."""

import re
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from helikon_temporal.posture.names import KEY_KINDS, QUALIFIERS, Secrecy, secrecy_of

Span: TypeAlias = tuple[int, int]

QUOTE = rb"""(?:\\{0,15}["'])"""
BREAK = rb"(?:\r?\n|(?:\\{1,8}r)?\\{1,8}n)"
GAP = rb"(?:[ \t]|" + BREAK + rb")"
KEY_ENDINGS = (
    rb"(?i:(?:pass(?:words?|wd|phrase)?|pwd|psk|secrets?|token|credentials?|auth|authorization|cookie|jwt"
    rb"|(?:%s)[_. -]?keys?)(?:[_-]?(?:%s|\d\d?))?)"
    rb"|_KEY|_PAT|(?:PASSWORD|SECRET|TOKEN|_KEY)(?:_[A-Z0-9]+){1,3}"
) % ("|".join(sorted(KEY_KINDS)).encode(), "|".join(sorted(QUALIFIERS)).encode())

_LONGEST_KEY = 80
_KEY_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
_KEY_TAIL = re.compile(rb"(?i:(?:api|secret|private|access) (?=key))?[\w.-]*")
_NOT_A_KEY = re.compile(rb"(?:\$\{|:\d{12}:)\Z")  # a shell variable, or part of an ARN
# What makes a plain `token` a page cursor or a lexer's word: `Next page token`, `"paging": {"token"`.
_QUALIFIES_A_TOKEN = re.compile(
    rb"(?i:(?:next|page|paging|pagination|continuation|cursor|unexpected|\bper)(?:[\s\"':{]|\\+n?){1,24}+"
    rb"|next\w{0,8}[\\\"': ]{1,24}+http\S*[?&])\Z"
)


@dataclass(slots=True)
class Key:
    before: bytes
    name: bytes
    end: int
    secrecy: Secrecy

    @classmethod
    def at(cls, data: bytes, hit: int, limit: int) -> Self:
        """The whole key around a match of `KEY_ENDINGS`. It ends by `limit`."""
        window = data[max(hit - _LONGEST_KEY, 0) : hit]
        before = window.rstrip(_KEY_BYTES)
        end = min(end_of(_KEY_TAIL, data, hit, _LONGEST_KEY), limit)
        name = window[len(before) :] + data[hit:end]
        if before.endswith(b"\\") and name.startswith((b"n", b"t", b"r")):
            before, name = before + name[:1], name[1:]
        elif before.endswith(b"%"):
            name = name[2:]
        return cls(before, name, end, secrecy_of(name.decode()))

    def is_excused(self) -> bool:
        """Whether what comes before it shows that no secret follows, whatever its name."""
        if self.name.lower() == b"token" and _QUALIFIES_A_TOKEN.search(self.before):
            return True
        return _NOT_A_KEY.search(self.before[-14:]) is not None

    def delimited(self, data: bytes) -> bytes:
        """The name with the byte on each side of it, if those end it anywhere."""
        word = data[max(self.end - len(self.name) - 1, 0) : self.end + 1]
        return word if len(word) == len(self.name) + 2 and word.strip(_KEY_BYTES) == word else b""


def compile_linear(pattern: bytes, *, longest: bool = False) -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.longest_match = longest
    options.never_capture = True
    options.log_errors = False  # RE2 would print the pattern, which may be made of secrets.
    options.max_mem = 256 << 20
    return re2.compile(pattern, options)


def end_of(pattern: re.Pattern[bytes], data: bytes, start: int, most: int = 1 << 40) -> int:
    match = pattern.match(data, start, start + most)
    return match.end() if match else start
