"""Commands that other packages add, through entry points: each a Typer app or a command function."""

from collections.abc import Callable, Sequence
from importlib.metadata import EntryPoint, entry_points

import typer

from helikon_temporal.errors import HelikonError, describe

GROUP = "helikon_temporal.commands"


def mount(app: typer.Typer, arguments: Sequence[str]) -> None:
    """Import no more than the arguments call for. A built-in command cannot be replaced."""
    built_in = {info.name for info in app.registered_commands} | {info.name for info in app.registered_groups}
    if built_in.intersection(arguments[:1]):
        return
    offered = {point.name: point for point in entry_points(group=GROUP) if point.name not in built_in}
    for name in offered.keys() & arguments[:1] or sorted(offered):
        _mount(app, offered[name])


def _mount(app: typer.Typer, point: EntryPoint) -> None:
    try:
        command = point.load()
    except Exception as error:
        reason = str(error) if isinstance(error, HelikonError) else describe(error)
        app.command(
            point.name,
            help=f"Not available. {reason}",
            context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
        )(_refusal(f"The command {point.name!r} could not be loaded. {reason}"))
        return
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=point.name)
    else:
        app.command(point.name)(command)


def _refusal(message: str) -> Callable[[], None]:
    def refuse() -> None:
        raise HelikonError(message)

    return refuse
