"""An unquoted value is a secret in a config file or a log, but a variable, a type or prose in source."""

import re
from dataclasses import dataclass

_NAME = rb"[A-Za-z_$]{1,40}+(?:\d{1,4}+[A-Za-z_]*+){0,2}+"
_MEMBER = rb"(?:\??\.|::|->)" + _NAME
_EXPRESSION = re.compile(
    rb"[&*!@(\[{-]*+(?:%(name)s(?:%(member)s)*+!?(?:[(\[].*|<[A-Za-z][\w<>]*)"  # a call, an index, a generic
    rb"|[A-Za-z_$]++(?:%(member)s)++[!?]?)"  # an attribute
    rb"|.{1,2}|[^A-Za-z0-9]{3}|\d{3}|[(\[{]++[A-Za-z_*]*+\d?|[=:].*"
    rb"|(?:[a-z]|!\d|null)[,)}].*|\(\)=>.*" % {b"name": _NAME, b"member": _MEMBER}
)
_KEYWORD = re.compile(
    rb"&?(?:str|String|bytes|int|bool|boolean|number|object|any|Any|unknown|Secret(?:Str|Bytes|String)"
    rb"|await|new|not|lambda|function|async|self|this|void|value)"
)
_TYPE = re.compile(rb"(?:[A-Z]+[a-z]*\d*)+(?:Key|Auth|Credentials?|Params?|Secret|Type)s?")
_IDENTIFIER = re.compile(rb"[&*]?[A-Za-z_]{1,60}")
_NAMES_A_SECRET = re.compile(rb"(?i:(?:\b|_)(?:password|pwd?|secret|token|key)s?\Z)|[a-z][A-Z]")
_DECLARATION = re.compile(rb"(?:\b(?:const|let|var|val|mut|final|if|String) |, |\()\Z")
_INDENT = re.compile(rb"(?:  |\t|\\t)\Z")
_SMALL_WORD = re.compile(rb"\b(?:an?|the|to|of|for|if|is|or)\b")


@dataclass(slots=True)
class Unquoted:
    """`before key separator word after`, where `word` is the value up to its first blank."""

    before: bytes
    key: bytes
    separator: bytes
    word: bytes
    after: bytes

    def fills_its_line(self) -> bool:
        """A YAML value goes on after a blank."""
        return self._is_yaml() and self.after.startswith(b" ") and b":" not in self._rest_of_line()[:24]

    def is_code_or_prose(self) -> bool:
        word = self.word
        if self.separator == b"=" and self.key.isupper() and not self.after.startswith((b",", b")")):
            return word.startswith(b"=") or (self.key.endswith(b"PWD") and word.startswith(b"/"))
        if _EXPRESSION.fullmatch(word) or _KEYWORD.fullmatch(word) or self.before.endswith(b"/"):
            return True
        if self.key == b"PASS" and word.startswith((b"Test", b"test_")):
            return True
        if self.separator.endswith(b"= "):
            return self._is_statement()
        if self.separator == b": " and len(word) > 16 and _TYPE.fullmatch(word):
            return True
        return _IDENTIFIER.fullmatch(word) is not None and self._is_variable_or_sentence()

    def _is_statement(self) -> bool:
        """`password = word` is also how INI files put it."""
        is_member = self.key.startswith((b"self.", b"this.", b"cls.", b"exports")) or b"]" in self.separator
        if is_member or _DECLARATION.search(self.before[-8:]):
            return True
        is_continued = re.match(rb" [^\s#;]|[;,)]", self.after)
        return bool(
            _IDENTIFIER.fullmatch(self.word)
            and (is_continued or _NAMES_A_SECRET.search(self.word) or _INDENT.search(self.before[-2:]))
        )

    def _is_variable_or_sentence(self) -> bool:
        is_named_like_its_key = self.word.lower().replace(b"_", b"") == self.key.lower().replace(b"_", b"")
        if (
            is_named_like_its_key
            or self.separator == b":"
            or b"'" in self.separator
            or b'"' in self.separator
        ):
            return True
        if self.after.startswith((b",", b")", b";", b" }", b" =", b" |", b"}")):
            is_keyword_argument = self.after.startswith(b",") and _INDENT.search(self.before[-2:])
            return bool(is_keyword_argument or _NAMES_A_SECRET.search(self.word)) or self.separator == b": "
        if not self.separator.endswith(b": ") or not re.match(rb"[.:]| +[A-Za-z(`]", self.after):
            return False
        # A docstring's `password: The key to use.`, unless it is a passphrase of several words.
        line = self.word + self._rest_of_line()
        return (
            not self._is_yaml()
            or self.word.istitle()
            or line.endswith(b".")
            or bool(_SMALL_WORD.search(line))
        )

    def _is_yaml(self) -> bool:
        indent = self.before.rstrip(b" -")
        return self.separator == b": " and (not indent or indent.endswith((b"\n", b"\\n")))

    def _rest_of_line(self) -> bytes:
        return re.split(rb"\r|\n|\\[rn]", self.after, maxsplit=1)[0]
