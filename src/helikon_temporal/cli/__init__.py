"""The `helikon` command."""

import io
import sys

import typer

from helikon_temporal.cli import approvals, dev, plugins, replay, run, runs, worker
from helikon_temporal.cli.failures import reported


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_options)
    for command in (dev.dev, worker.worker, run.run, approvals.approve, approvals.deny, replay.replay):
        app.command(command.__name__)(command)
    app.add_typer(runs.app, name="runs")
    plugins.mount(app, sys.argv[1:])
    with reported():
        app(prog_name="helikon")


def _options() -> None:
    """LLM agent runs that survive crashes, on Temporal."""
