"""Parses Bash within limits. Left alone, tree-sitter takes quadratic time on some broken scripts."""

import re
from itertools import islice, takewhile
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
_HEREDOC = re.compile(rb"""<<-?[ \t]*+(?:'(\w+)'|"(\w+)"|\\?(\w+))(?![^\s;&|<>)])""")


def parse(script: str, deadline: float) -> tuple[Node, bytes]:
    """The tree, and the source that its offsets refer to. `deadline` is in this thread's CPU time."""
    source = script.encode(errors="replace")
    if len(source) > LONGEST_COMMAND:
        raise Unreadable(f"The command is {len(source):,} bytes, over the limit of {LONGEST_COMMAND:,}.")
    # The grammar lacks `<>`, which opens a file for writing as `>>` does. It fails on `<<<` after another
    # redirection, so `<&` stands in: no valid script has anything but a descriptor after that.
    source = _INDENT_OF_EXPANSION.sub(rb"\1", source).replace(b"<>", b">>").replace(b"<<<", b"<& ")
    source = source.replace(b"10#$", b"$")  # Nor does it know a base before a variable, as in `$((10#$n))`.
    if not (root := _parse_within_limits(source, deadline)).has_error:
        return root, source
    source, operators = _inline_heredocs(source)
    if operators and not (root := _parse_within_limits(source, deadline)).has_error:
        nodes = (root.descendant_for_byte_range(start, start + 2) for start in operators)
        if all(node and node.type == "<&" for node in nodes):  # None was only quoted text.
            return root, source
    raise Unreadable("The command could not be parsed as Bash, so it cannot be checked.")


def _inline_heredocs(source: bytes) -> tuple[bytes, list[int]]:
    """Here-documents as here-strings, and where those start.

    The grammar fails on much that can follow `<<EOF` on its line, such as `; ls` or `2>&1 | tail`.
    """
    inlined, operators = bytearray(), []
    lines = iter(source.split(b"\n"))
    for line in lines:
        position = 0
        for heredoc in () if line.endswith(b"\\") else _HEREDOC.finditer(line):
            delimiter = b"".join(heredoc.groups(b""))
            body = takewhile(lambda row: row.strip() != delimiter, lines)  # noqa: B023
            inlined += line[position : heredoc.start()]
            operators.append(len(inlined))
            inlined += b'<& "$(cat %s\n)"' % b"\n".join([heredoc[0], *body, delimiter])
            position = heredoc.end()
        inlined += line[position:] + b"\n"
    return bytes(inlined), operators


def _parse_within_limits(source: bytes, deadline: float) -> Node:
    if source.count(b"|") > MOST_PIPES:
        _limit_pipes(source, deadline)
    return _parse_until(source, deadline)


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
