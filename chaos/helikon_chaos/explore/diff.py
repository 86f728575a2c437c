"""Two observations, as a diff that is short and safe to print."""

import difflib
import pprint
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from helikon_temporal.cli.terminal import one_line

_MOST_LINES = 40
_LONGEST_LINE = 200
_CONTEXT = 3
# difflib is quadratic, so it gets only this many lines, from the first difference on.
_MOST_COMPARED = 1000
_BRACKETS: dict[type, str] = {dict: "{ }", list: "[ ]", tuple: "( )", set: "{ }"}


def difference(
    expected: Any,
    observed: Any,
    names: tuple[str, str] = ("expected", "observed"),
    secrets: Sequence[str] = (),
) -> str:
    old, new = ([printable(line, secrets) for line in _lines(value)] for value in (expected, observed))
    row = _alike(old, new)
    column = _alike(old[row], new[row]) if row < min(len(old), len(new)) else 0
    window = slice(max(0, row - _CONTEXT), row + _MOST_COMPARED)
    hunks = list(difflib.unified_diff(old[window], new[window], n=_CONTEXT, lineterm=""))[3:]
    lines = ["  ..." if line.startswith("@@") else f"{line[0]} {_cut(line[1:], column)}" for line in hunks]
    if not lines:
        lines = [*(f"  {_cut(line, 0)}" for line in old[:_CONTEXT]), "  (they print alike)"]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = ["  ... and more"]
    return "\n".join([f"- {names[0]}  + {names[1]}", *lines])


def printable(line: str, secrets: Sequence[str] = ()) -> str:
    for piece in (piece for secret in secrets for piece in secret.splitlines() if piece.strip()):
        line = line.replace(piece, "[secret]").replace(repr(piece)[1:-1], "[secret]")
    return one_line(line)


def _alike(one: Sequence[str], other: Sequence[str]) -> int:
    """The length of their common beginning."""
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _cut(line: str, column: int) -> str:
    """Of a long line, the part around that column."""
    start = max(0, min(column - _LONGEST_LINE // 2, len(line) - _LONGEST_LINE))
    end = start + _LONGEST_LINE
    return "..." * (start > 0) + line[start:end] + "..." * (end < len(line))


def _lines(value: Any, indent: str = "", label: str = "", within: tuple[int, ...] = ()) -> Iterator[str]:
    """One entry a line, so that a duplicated row is one added line. Text is never wrapped."""
    is_row = type(value) is tuple and within
    if type(value) in _BRACKETS and value and not is_row and id(value) not in within:
        opening, closing = _BRACKETS[type(value)].split()
        yield f"{indent}{label}{opening}"
        for key, item in _entries(value):
            yield from _lines(item, f"{indent}  ", key, (*within, id(value)))
        yield f"{indent}{closing}"
    elif isinstance(value, str):
        for n, line in enumerate(value.splitlines(keepends=True) or [""]):
            yield f"{indent}{label if n == 0 else ' ' * len(label)}{line!r}"
    else:
        yield from f"{indent}{label}{pprint.pformat(value, width=sys.maxsize)}".splitlines()


def _entries(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return sorted(((f"{key!r}: ", item) for key, item in value.items()), key=lambda entry: entry[0])
    return [("", item) for item in (sorted(value, key=repr) if isinstance(value, set) else value)]
