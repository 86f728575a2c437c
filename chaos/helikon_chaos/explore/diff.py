"""Two observations, as a diff that is short and safe to print."""

import difflib
import pprint
import sys
from collections.abc import Iterator, Sequence
from typing import Any

_MOST_LINES = 40
_LONGEST_LINE = 300
_CONTEXT = 3
_BRACKETS: dict[type, str] = {dict: "{}", list: "[]", tuple: "()", set: "{}"}
# difflib is quadratic, so it gets only this much, from the first difference on.
_MOST_COMPARED = 1000


def difference(
    expected: Any,
    observed: Any,
    names: tuple[str, str] = ("expected", "observed"),
    secrets: Sequence[str] = (),
) -> str:
    old, new = list(_lines(expected)), list(_lines(observed))
    alike = next(
        (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    window = slice(max(0, alike - _CONTEXT), alike + _MOST_COMPARED)
    hunks = list(difflib.unified_diff(old[window], new[window], n=_CONTEXT, lineterm=""))[3:]
    lines = ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in hunks]
    if not lines:
        lines = [f"  {line}" for line in old[:_CONTEXT]] + ["  (they print alike)"]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = ["  ... and more"]
    shown = (printable(line, secrets)[:_LONGEST_LINE] for line in lines)
    return "\n".join([f"- {names[0]}  + {names[1]}", *shown])


def printable(line: str, secrets: Sequence[str] = ()) -> str:
    for secret in secrets:
        line = line.replace(secret, "[secret]").replace(repr(secret)[1:-1], "[secret]")
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def _lines(
    value: Any, indent: str = "", label: str = "", nested: frozenset[int] = frozenset()
) -> Iterator[str]:
    """One entry a line, so that a duplicated row is one added line."""
    if id(value) in nested:
        yield f"{indent}{label}..."
    elif type(value) is dict or type(value) is list or (type(value) in (tuple, set) and not indent):
        brackets = _BRACKETS[type(value)]
        yield f"{indent}{label}{brackets[0]}"
        for key, item in _entries(value):
            yield from _lines(item, f"{indent}  ", key, nested | {id(value)})
        yield f"{indent}{brackets[1]}"
    elif isinstance(value, str):  # never wrapped, which could cut a secret in two
        for n, line in enumerate(value.splitlines(keepends=True) or [""]):
            yield f"{indent}{label if n == 0 else ' ' * len(label)}{line!r}"
    else:
        yield from f"{indent}{label}{pprint.pformat(value, width=sys.maxsize)}".splitlines()


def _entries(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return sorted(((f"{key!r}: ", item) for key, item in value.items()), key=lambda entry: entry[0])
    return [("", item) for item in (sorted(value, key=repr) if isinstance(value, set) else value)]
