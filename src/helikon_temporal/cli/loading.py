"""Finding the application's objects by `module:attr`."""

import importlib
import sys
import traceback
from operator import attrgetter
from pathlib import Path
from typing import Any

from helikon_temporal.cli.failures import CommandError, explain


def load(reference: str) -> Any:
    """What `package.module:attr` or `folder/file.py:attr` names. The current folder is importable."""
    location, _, attribute = reference.rpartition(":")
    if not location or not attribute:
        raise CommandError(f"{reference!r} must have the form module:attr, such as app:worker")
    _make_importable(Path.cwd())
    module_name = _module_of_file(Path(location)) if location.endswith(".py") else location
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise CommandError(f"There is no module {location!r}, here or installed") from None
        raise application_error(f"Importing {location!r}", error) from error
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        raise CommandError(f"{module.__file__ or location} has no {attribute!r}") from None


def application_error(what: str, error: Exception) -> CommandError:
    """Says where in the application's own code it happened, since no traceback is shown."""
    files = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_file()]
    ours = Path(__file__).parent.parent
    theirs = [
        frame
        for frame in files
        if not Path(frame.filename).is_relative_to(ours)
        and not frame.filename.startswith((sys.prefix, sys.base_prefix))
    ]
    place = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
    return CommandError(f"{what} failed{place}: {explain(error)}")


def _module_of_file(file: Path) -> str:
    if not file.is_file():
        raise CommandError(f"There is no file {str(file)!r}")
    folder, parts = file.resolve().parent, [file.stem]
    while (folder / "__init__.py").is_file():
        folder, parts = folder.parent, [folder.name, *parts]
    _make_importable(folder)
    return ".".join(parts)


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
