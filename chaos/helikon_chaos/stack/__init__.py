"""The servers that a chaos test runs against."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from helikon_chaos.errors import StackUnavailable
from helikon_chaos.janitor import Janitor
from helikon_chaos.stack.base import Stack
from helikon_chaos.stack.local import LocalStack, RunningStack

__all__ = ["Stack", "open_stack"]


@contextmanager
def open_stack(choice: str, folder: Path, janitor: Janitor, *, ui: bool = False) -> Iterator[Stack]:
    """`choice` is `auto`, `docker`, `local`, or the address of a running server."""
    with closing(_start(choice, folder, janitor, ui)) as stack:
        stack.wait_until_serving(90 if stack.server else 0)
        yield stack


def _start(choice: str, folder: Path, janitor: Janitor, ui: bool) -> Stack:
    if choice == "local":
        return LocalStack(folder, janitor, ui=ui)
    if choice not in ("auto", "docker"):
        return RunningStack(choice, folder, janitor)

    from helikon_chaos.stack.containers import DockerStack, NoDocker  # slow to import

    try:
        return DockerStack(janitor, ui=ui)
    except NoDocker as error:
        if choice == "docker":
            raise StackUnavailable(
                f"The Docker stack was asked for, but {error} ({error.__cause__}). Without a registry, "
                "`python -m helikon_chaos.images` builds the images from programs on PATH."
            ) from None
        reason = str(error)
    stack = LocalStack(folder, janitor, ui=ui)
    stack.description += f", because {reason}"
    return stack
