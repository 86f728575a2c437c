"""Shell words: quote removal, and the expansions whose result the script itself decides."""

import re
from collections.abc import Callable, Iterable
from itertools import product
from math import prod

import bracex
from tree_sitter import Node

from helikon_temporal.posture import paths
from helikon_temporal.posture.footprint import Footprint, Unreadable
from helikon_temporal.posture.paths import UNKNOWN

LINE_BREAK = "\0"
"""The grammar sometimes runs a line on into the command before it, as after a pipeline of three."""

_ESCAPE = re.compile(r"\\(?:\n|(.))")
_QUOTED_ESCAPE = re.compile(r'\\(?:\n|([$`"\\]))')
_STARTS_A_LINE = re.compile(rb"(?<!\\)(?<!\\\r)\n[ \t]*+\Z")
_WIDEST_GAP = 128
_LONGEST_BRACES = 512
_MOST_BRACE_WORDS = 1000
_DEEPEST_EXPANSION = 32


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class Words:
    """A variable can hold several values, as a loop's does, and then so does each word that uses it."""

    def __init__(
        self, footprint: Footprint, visit: Callable[[Node], str | None], variables: dict[str, list[str]]
    ) -> None:
        self.source = b""
        self.variables = variables
        self._footprint = footprint
        self._visit = visit
        self._depth = 0

    def of_all(self, nodes: Iterable[Node]) -> list[str]:
        """With `LINE_BREAK` before each word that starts a line."""
        words: list[str] = []
        for node in nodes:
            bare = node.children[0] if node.type == "command_name" else node
            is_split = bare.type in ("simple_expansion", "expansion", "command_substitution")
            values = " ".join(self.of(bare)).split() if is_split else self.of(bare)
            before = self.source[max(node.start_byte - _WIDEST_GAP, 0) : node.start_byte]
            if _STARTS_A_LINE.search(before) or self.source.startswith(b"\n", node.start_byte):
                words.append(LINE_BREAK)
            elif words and values and before.endswith(b"\\\n") and before[-3:-2].strip():
                values = [words.pop() + values[0], *values[1:]]
            words += values
        return words

    def of(self, node: Node) -> list[str]:
        words = self._values(node)
        if node.type == "concatenation" and any(text_of(part) == "{" for part in node.children):
            words = [expanded for word in words for expanded in self._expand_braces(word)]
        is_in_a_home = self.source.startswith(b"~", node.start_byte)
        return [paths.expand_home(word) for word in words] if is_in_a_home else words

    def _values(self, node: Node) -> list[str]:
        self._footprint.spend()
        match node.type:
            case "word" | "number":
                return [_ESCAPE.sub(r"\1", text_of(node).lstrip())]
            case "raw_string":
                return [text_of(node)[1:-1]]
            case "ansi_c_string":
                return [_decode_ansi_c(text_of(node)[2:-1])]
            case "string":
                return self._quoted(node)
            case "concatenation":
                return self._join([self._values(part) for part in node.children])
            case "array":
                return [word for element in node.named_children for word in self.of(element)]
            case "simple_expansion" | "expansion":
                return self._variable(node)
            case _:
                return [(self._visit(node) or UNKNOWN) if node.is_named else text_of(node)]

    def _quoted(self, node: Node) -> list[str]:
        # By offsets, since the grammar leaves line breaks out of a string's children.
        source, position, parts = node.text or b"", 1, []
        for child in node.named_children:
            if child.type != "string_content":
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
                parts += [[_unquote(source[position:start])], self._values(child)]
                position = child.end_byte - node.start_byte
        return self._join([*parts, [_unquote(source[position:-1])]])

    def _variable(self, node: Node) -> list[str]:
        self._depth += 1
        if self._depth > _DEEPEST_EXPANSION:
            raise Unreadable("The command is nested too deeply to check.")
        name, *operands = node.named_children or [node]
        fallbacks = [word for operand in operands for word in self.of(operand)]
        if name.type == "subscript":
            self._visit(name)
        self._depth -= 1
        values = self.variables.get(text_of(name).partition("[")[0], [UNKNOWN])
        self._footprint.spend(len(values) + sum(map(len, values)) // 64)
        operators = {operator.type.lstrip(":") for operator in node.children_by_field_name("operator")}
        if operators & {"-", "=", "+"}:
            return values + fallbacks
        return values if operators <= {"?"} or text_of(node).endswith("%/}") else [UNKNOWN]

    def _join(self, parts: list[list[str]]) -> list[str]:
        longest = sum(max(map(len, part), default=0) for part in parts)
        self._footprint.spend(prod(map(len, parts)) * (1 + (longest + len(parts)) // 64))
        return ["".join(choice) for choice in product(*parts)]

    def _expand_braces(self, word: str) -> list[str]:
        if "," not in word:
            return [word]
        if len(word) > _LONGEST_BRACES or word.count("{") > _DEEPEST_EXPANSION:
            raise Unreadable("A brace expansion is too large to check.")
        try:
            words = bracex.expand(word, keep_escapes=True, limit=_MOST_BRACE_WORDS)
        except bracex.ExpansionLimitException:
            raise Unreadable("A brace expansion is too large to check.") from None
        self._footprint.spend(len(words) + len(word))
        return [paths.expand_home(expanded) for expanded in words]


def _unquote(source: bytes) -> str:
    return _QUOTED_ESCAPE.sub(r"\1", source.decode(errors="replace"))


def _decode_ansi_c(text: str) -> str:
    # Python warns of escapes that it does not know, so those lose their backslash first.
    known = re.sub(r"\\(.)", lambda m: m[0] if m[1] in "\\'\"abfnrtvxu0123" else m[1], text)
    return known.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
