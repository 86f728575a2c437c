"""Whatever goes wrong in a command ends as one line on standard error, and a status."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from helikon_temporal.cli.terminal import note
from helikon_temporal.errors import HelikonError, RunError, describe

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


class CommandError(HelikonError):
    """A command cannot do what it was asked."""


def explain(error: BaseException) -> str:
    if isinstance(error, RunError):
        message = f"{type(error).__name__}: {error}"
    else:
        message = (
            str(error) if isinstance(error, HelikonError) or type(error) is ValueError else describe(error)
        )
    return " ".join(line.strip() for line in message.splitlines())


@contextmanager
def reported() -> Iterator[None]:
    """`main` puts this around every command, those of other packages included."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        if os.environ.get("HELIKON_DEBUG"):
            note(traceback.format_exc().rstrip())
        note(f"helikon: {explain(error)}")
        sys.exit(FAILED)
