"""Hearing of each line of the user's own code that a call executes, in whichever task or thread."""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import helikon_chaos
import helikon_temporal
from helikon_chaos.explore.schedule import Line
from helikon_chaos.fleet.shipping import LIBRARY_FOLDERS

_NOT_THE_USERS = (
    "<",  # frozen and generated code
    *LIBRARY_FOLDERS,
    *(f"{package.__path__[0]}/" for package in (helikon_chaos, helikon_temporal)),
)


@dataclass(frozen=True)
class Listener:
    on_line: Callable[[Line, "Descent"], None]
    home: str | None
    """The tool's own file or package, which counts as the user's even when it is installed."""


_listener: ContextVar[Listener | None] = ContextVar("helikon_chaos_listener", default=None)


def home_of(function: Any) -> str | None:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    if not (code := getattr(function, "__code__", None)):
        return None
    package = getattr(function, "__globals__", {}).get("__package__")
    in_package = package and not package.startswith(helikon_chaos.__name__)
    return f"{Path(code.co_filename).parent}/" if in_package else str(code.co_filename)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """The trace function stays afterwards: on an event loop, other calls may still need it."""
    sys.settrace(_on_call)
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def follow_into_threads() -> None:
    """Tasks inherit their maker's context, but threads do not. This changes the whole process."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_listening(thread: threading.Thread) -> None:
        if _listener.get():
            thread.run = _carried(thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_listening(
        pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **named: Any
    ) -> Any:
        return submit(pool, _carried(job), *args, **named)

    threading.Thread.start = start_listening  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_listening  # type: ignore[method-assign,assignment]


def _carried(job: Callable[..., Any]) -> Callable[..., Any]:
    if not (listener := _listener.get()):
        return job

    def run(*args: Any, **named: Any) -> Any:
        with listening(listener):
            return job(*args, **named)

    return run


@cache
def _is_users(file: str, home: str | None) -> bool:
    if home and home.startswith(_NOT_THE_USERS) and file.startswith(home):
        return True
    return not file.startswith(_NOT_THE_USERS)


@dataclass(frozen=True, slots=True)
class Descent:
    """How a task or thread came to one of the user's functions. It is that frame's trace function.

    It holds no frame, which would keep the user's files open and their buffers unwritten.
    """

    root: CodeType
    callers: tuple[Line, ...] = ()
    """Outermost first, and each once, however deep a recursion goes."""

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and (listener := _listener.get()):
            listener.on_line(_line_of(frame), self)
        return self


def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    listener, code = _listener.get(), frame.f_code
    if listener and _is_users(code.co_filename, listener.home) and code.co_name != "<module>":
        return _descent_to(frame)
    return None


def _descent_to(frame: FrameType) -> Descent:
    caller = frame.f_back
    while caller:
        if isinstance(above := caller.f_trace, Descent):
            line = _line_of(caller)
            return above if line in above.callers else Descent(above.root, (*above.callers, line))
        caller = caller.f_back
    return Descent(frame.f_code)


def _line_of(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno)
