"""A report in colour, where the output is a terminal."""

import re

import typer

from helikon_temporal.cli.terminal import inert

_STYLES = (
    (re.compile(r" *(> +\d+ \||\S.* is not safe from a )"), None, True),
    (re.compile(r" *(\| +\^\^\^ |\+ )"), "red", False),
    (re.compile(r" *- (?!expected)"), "green", False),
)


def show(text: str) -> None:
    for line in inert(text).split("\n"):
        colour, bold = next(((c, b) for pattern, c, b in _STYLES if pattern.match(line)), (None, False))
        typer.secho(line, fg=colour, bold=bold)
