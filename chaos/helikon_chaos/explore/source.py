"""The user's source, around a crash point."""

import ast
import linecache
import textwrap
from contextlib import suppress
from pathlib import Path

from helikon_chaos.explore.schedule import Line, Sighting
from helikon_chaos.fleet.shipping import LIBRARY_FOLDERS

_ABOVE, _BELOW = 3, 2
_NEARBY = 6


def shown(line: Line) -> str:
    """As an editor or a terminal can open it."""
    return f"{shown_file(line.file)}:{line.number}"


def shown_file(file: str) -> str:
    path = Path(file)
    roots = [root for root in (*map(Path, LIBRARY_FOLDERS), Path.cwd()) if path.is_relative_to(root)]
    return str(min((path, *map(path.relative_to, roots)), key=lambda short: len(short.parts)))


def text_of(file: str, first: int, last: int) -> dict[int, str]:
    """By number, without their common indentation or blank lines at either end."""
    linecache.checkcache(file)
    lines = linecache.getlines(file)[first - 1 : last]
    dedented = textwrap.dedent("".join(lines).expandtabs(4)).split("\n")
    filled = [n for n, text in enumerate(dedented) if text]
    return {first + n: dedented[n] for n in range(filled[0], filled[-1] + 1)} if filled else {}


def excerpt(sighting: Sighting, mark: str) -> list[str]:
    """The source around the point, and the calls that led there, innermost first."""
    callers = [f"  called from {_quoted(line)}" for line in reversed(sighting.callers)]
    return [*_around(sighting, mark + " (on leaving the block)" * _leaves_a_block(sighting)), *callers]


def _leaves_a_block(sighting: Sighting) -> bool:
    ran, earlier = sighting.previous, sighting.earlier
    if ran and earlier and ran.file == earlier.file:
        with suppress(SyntaxError):  # edited since it ran
            return any(
                node.lineno == ran.number and node.body[0].lineno <= earlier.number <= (node.end_lineno or 0)
                for node in ast.walk(ast.parse("".join(linecache.getlines(ran.file))))
                if isinstance(node, ast.With | ast.AsyncWith) and node.body[0].lineno > node.lineno
            )
    return False


def _quoted(line: Line) -> str:
    return f"{shown(line)}: {linecache.getline(*line).strip()}"


def _around(sighting: Sighting, mark: str) -> list[str]:
    """The line that had just run, the mark, and the line that was about to, each among its neighbours."""
    ran, coming = sighting.previous, sighting.line
    if ran and coming and ran.file == coming.file and 0 < coming.number - ran.number <= _NEARBY:
        return _listing(ran, ran.number - _ABOVE, coming.number + _BELOW, mark, coming.number)
    if ran:
        lines = _listing(ran, ran.number - _ABOVE, ran.number + _BELOW, mark, ran.number + 1)
        if lines and coming and (coming.file != ran.file or abs(coming.number - ran.number) > _BELOW):
            lines.append(f"  next to run, at {_quoted(coming)}")
        return lines
    if coming:
        return _listing(coming, coming.number - _ABOVE, coming.number + _BELOW, mark, coming.number)
    return []


def _listing(named: Line, first: int, last: int, mark: str, mark_above: int) -> list[str]:
    texts = text_of(named.file, max(1, first), last)
    if named.number not in texts:
        return []
    width, code = len(str(last)), texts[named.number]
    rows = {
        n: f"{'>' if n == named.number else ' '} {n:>{width}} | {text}".rstrip() for n, text in texts.items()
    }
    marker = f"  {'':>{width}} | {code[: len(code) - len(code.lstrip())]}^^^ {mark}"
    above = [row for n, row in rows.items() if n < mark_above]
    return [*above, marker, *list(rows.values())[len(above) :]]
