"""Parses Bash within limits. Left alone, tree-sitter takes quadratic time on some broken scripts."""

import re
from itertools import islice
from time import thread_time

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from helikon_temporal.posture.footprint import Unreadable

LONGEST_COMMAND = 128 * 1024
MOST_PIPES = 256

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 256
# In a here-document, the grammar overlooks a substitution that has only blanks before it on its line.
_INDENT_OF_EXPANSION = re.compile(rb"(?<![\\\s])([ \t\r]*+\n)\s++(?=\$)")


def parse(script: str, deadline: float) -> tuple[Node, bytes]:
    """The tree, and the source that its offsets refer to. `deadline` is in this thread's CPU time."""
    source = script.encode(errors="replace")
    if len(source) > LONGEST_COMMAND:
        raise Unreadable(f"The command is {len(source):,} bytes, over the limit of {LONGEST_COMMAND:,}.")
    # The grammar lacks `<>`, which opens a file for writing as `>>` does.
    source = _INDENT_OF_EXPANSION.sub(rb"\1", source).replace(b"<>", b">>")
    if source.count(b"|") > MOST_PIPES:
        _limit_pipes(source, deadline)
    root = _parse_until(source, deadline)
    if root.has_error:
        raise Unreadable("The command could not be parsed as Bash, so it cannot be checked.")
    return root, source


def _parse_until(source: bytes, deadline: float) -> Node:
    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + _CHUNK] if thread_time() < deadline else b""

    if len(source) > _CHUNK:
        Parser(_BASH).parse(read)
    if thread_time() >= deadline:
        raise Unreadable("The command takes too long to parse.")
    # A tree that was read in chunks would go back to `read` for every node's text.
    return Parser(_BASH).parse(source).root_node


def _limit_pipes(source: bytes, deadline: float) -> None:
    """An error after a long pipeline costs quadratic memory, in one step that no deadline interrupts.

    With `&` for `|` the parse is cheap, and still tells operators from quoted text.
    """
    root = _parse_until(source.replace(b"|", b"&"), deadline)
    nodes = (root.descendant_for_byte_range(*bar.span()) for bar in re.finditer(rb"(?<!\|)\|(?!\|)", source))
    operators = (node for node in nodes if node and (not node.is_named or node.is_error))
    if any(islice(operators, MOST_PIPES, None)):
        raise Unreadable(f"The command has more than the limit of {MOST_PIPES} pipes.")
