"""Paths as text. Nothing here touches the file system, which may be slow, or not the tool's."""

import os
import posixpath
import re

UNKNOWN = "\N{HORIZONTAL ELLIPSIS}"
"""Stands in a word for a part that is only known when the command runs."""

LONGEST_PATH = 4096

_HOME_PREFIX = re.compile(r"~([a-z_][\w.-]*)?(?=/|$)|\$HOME\b|\$\{HOME\}")
_STREAM = re.compile(r"/dev/(null|zero|full|u?random|std(in|out|err)|tty|(fd|pts)/\d+)|/proc/\w+/fd/\d+")


def home() -> str:
    return os.environ.get("HOME") or "/root"


def expand_home(path: str) -> str:
    if not (prefix := _HOME_PREFIX.match(path)):
        return path
    user = prefix[1]
    directory = home() if user is None else "/root" if user == "root" else f"/home/{user}"
    return directory + path[prefix.end() :]


def normalise(path: str, directory: str = "") -> str:
    """`path` as seen from `directory`, without `.`, `..` and doubled slashes. It may stay relative."""
    normal = posixpath.normpath(posixpath.join(directory, path))
    return normal[1:] if normal.startswith("//") else normal


def absolute(path: str) -> str:
    """A relative path is taken from the worker's own directory, where its tools start."""
    return normalise(path, "" if path.startswith("/") else os.getcwd())  # noqa: PTH109


def is_stream(path: str) -> bool:
    """Whether writing there changes no file."""
    return _STREAM.fullmatch(path) is not None
