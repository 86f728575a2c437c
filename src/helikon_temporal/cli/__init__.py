"""The `helikon` command."""

import sys

import typer

from helikon_temporal.cli import plugins
from helikon_temporal.cli.failures import reported


def main() -> None:
    app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_options)
    plugins.mount(app, sys.argv[1:])
    with reported():
        app(prog_name="helikon")


def _options() -> None:
    """LLM agent runs that survive crashes, on Temporal."""
