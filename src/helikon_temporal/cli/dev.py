"""`helikon dev`."""

import asyncio
import signal
import socket
from pathlib import Path
from typing import Annotated

import typer

from helikon_temporal.cli.failures import CommandError
from helikon_temporal.cli.terminal import say

_HOST = "127.0.0.1"
_UI_PORT_OFFSET, _LAST_PORT = 1000, 65535


def dev(
    port: Annotated[int, typer.Option(min=1, max=_LAST_PORT)] = 7233,
    ui_port: Annotated[
        int | None, typer.Option(min=1, max=_LAST_PORT, help="Else the port plus 1000.")
    ] = None,
    db: Annotated[Path, typer.Option(dir_okay=False, help="Where runs are kept.")] = Path(
        ".helikon/temporal.db"
    ),
    in_memory: Annotated[bool, typer.Option("--in-memory", help="Keep nothing, and be faster.")] = False,
) -> None:
    """Run a Temporal server and its UI on this machine."""
    ui_port = ui_port or min(port + _UI_PORT_OFFSET, _LAST_PORT)
    if ui_port == port:
        raise CommandError("--port and --ui-port must differ")
    _require_free(port, "--port")
    _require_free(ui_port, "--ui-port")
    if not in_memory:
        db.expanduser().parent.mkdir(parents=True, exist_ok=True)
    asyncio.run(_serve(port, ui_port, None if in_memory else db.expanduser()))


async def _serve(port: int, ui_port: int, db: Path | None) -> None:
    from helikon_temporal.dev_server import dev_server

    stopped, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set))
    async with dev_server(port=port, db_file=db, ui=True, ui_port=ui_port):
        say(f"Temporal  {_HOST}:{port}\nUI        http://{_HOST}:{ui_port}\nRuns      {db or 'in memory'}")
        await stopped.wait()


def _require_free(port: int, option: str) -> None:
    """The SDK would otherwise connect to whatever has the port, and take it for its own server."""
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise CommandError(
            f"Port {port} cannot be used, so give another with {option}: {error.strerror}"
        ) from None
