"""Printing text that users, tools and models wrote, which must never command the terminal."""

import logging
import re
import sys
from datetime import timedelta

# Control characters but tab and newline, the marks that reorder or break a line, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text, with all that a terminal would act on spelled out, as in `\\x1b`."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """For a name or a table cell, which must not pass for further lines of our output."""
    return inert(text).replace("\n", "\\n").replace("\t", "\\t")


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def say(text: str = "", *, end: str = "\n") -> None:
    print(inert(text), end=end, flush=True)


def note(text: str) -> None:
    """To standard error, which leaves standard output to the command's result."""
    print(inert(text), file=sys.stderr, flush=True)


class _InertFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return inert(super().format(record))


def log_to_stderr(format: str = "%(message)s", level: int = logging.WARNING) -> None:
    """Does nothing if the application has set up logging itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(_InertFormatter(format))
    logging.basicConfig(level=level, handlers=[handler])
