"""Starts real processes in milliseconds, by forking one that has already imported the libraries.

The nursery never connects to anything, which is what makes forking it safe. It imports libraries only: the
user's own modules are loaded anew in each child, as after a real restart. Each child leads a process group,
and when the harness goes away, even by SIGKILL, the nursery kills them all, frozen ones included.

`multiprocessing`'s forkserver would import the test runner again in every child, and outlive a SIGKILL.
"""

import asyncio
import gc
import importlib
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from helikon_chaos.fleet.channel import AsyncChannel, Channel
from helikon_chaos.fleet.shipping import Parcel
from helikon_chaos.janitor import kill_group

_ALWAYS_NEEDED = ("helikon_chaos.api",)


class Child:
    """A process from the nursery, seen from the harness."""

    def __init__(self, pid: int, channel: AsyncChannel, status: AsyncChannel) -> None:
        self.pid = pid
        self.channel = channel
        self.exited: asyncio.Task[int] = asyncio.create_task(self._wait(status))
        """The exit status, negative for a signal."""

    def signal(self, number: int) -> None:
        """Signal the process and whatever it started."""
        if not self.exited.done():
            kill_group(self.pid, number)

    async def _wait(self, status: AsyncChannel) -> int:
        try:
            return int(await status.receive())
        finally:
            status.close()  # tells the nursery to kill the child, should it still be there


class Nursery:
    def __init__(self) -> None:
        self._requests, theirs = socket.socketpair()
        self._lock = threading.Lock()
        self._preload: dict[str, None] = {}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as nursery; nursery.serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )

    def preload(self, libraries: Iterable[str]) -> None:
        """Have these modules imported before the next child starts."""
        self._preload.update(dict.fromkeys(libraries))

    async def spawn(self, main: Callable[[Channel], None], log: Path) -> Child:
        """Call `main` in a new process, with this one's environment and import path."""
        parcel = Parcel.of(main)
        (channel, childs_end), (status, nurserys_end) = socket.socketpair(), socket.socketpair()
        with childs_end, nurserys_end, log.open("ab") as output, self._lock:
            descriptors = [childs_end.fileno(), nurserys_end.fileno(), output.fileno()]
            socket.send_fds(self._requests, [b"+"], descriptors)
            Channel(status).send(list(self._preload))  # only now: a long list needs a reader to get through
            self._preload.clear()
        to_child, to_nursery = await AsyncChannel.open(channel), await AsyncChannel.open(status)
        try:
            to_child.send(parcel)
            return Child(await to_nursery.receive(), to_child, to_nursery)
        except BaseException:
            to_child.close()
            to_nursery.close()
            raise

    def close(self) -> None:
        self._requests.close()
        self._process.wait()


class _Server:
    def __init__(self, requests: socket.socket) -> None:
        self._requests = requests
        self._children: dict[int, socket.socket] = {}
        self._wakeups, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector = selectors.PollSelector()  # unlike epoll, it shares nothing with a forked child
        self._selector.register(requests, selectors.EVENT_READ)
        self._selector.register(self._wakeups, selectors.EVENT_READ)

    def run(self) -> None:
        try:
            while self._serve_next():
                pass
        finally:
            for pid in self._children:
                kill_group(pid)
                os.waitpid(pid, 0)

    def _serve_next(self) -> bool:
        (key, _), *_ = self._selector.select()
        if key.fileobj is self._requests:
            request, descriptors, *_ = socket.recv_fds(self._requests, 1, 3)
            if not request:
                return False
            self._fork(*descriptors)
        elif key.fileobj is self._wakeups:
            self._wakeups.recv(4096)
            self._reap()
        else:  # the harness has let go of this child
            self._selector.unregister(key.fileobj)
            kill_group(key.data)
        return True

    def _fork(self, channel: int, status_descriptor: int, log: int) -> None:
        status = socket.socket(fileno=status_descriptor)
        _import_all(Channel(status).receive())
        if (pid := os.fork()) == 0:
            status.close()
            self._become_child(channel, log)
        with suppress(OSError):
            os.setpgid(pid, pid)  # the child does the same, so the group exists whichever runs first
        os.close(channel)
        os.close(log)
        self._children[pid] = status
        self._selector.register(status, selectors.EVENT_READ, pid)
        with suppress(OSError):
            Channel(status).send(pid)

    def _reap(self) -> None:
        while self._children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pid, outcome = ended
            kill_group(pid)  # its own children go with it, as in a container
            with self._children.pop(pid) as status, suppress(OSError):
                with suppress(KeyError):
                    self._selector.unregister(status)
                Channel(status).send(os.waitstatus_to_exitcode(outcome))

    def _become_child(self, descriptor: int, log: int) -> None:
        status = 1
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self._requests, self._wakeups, self._waker, *self._children.values()):
                inherited.close()
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.set_inheritable(descriptor, False)
            sys.stdout = sys.stderr  # line-buffered, so that a killed worker's prints are in its log
            channel = Channel(socket.socket(fileno=descriptor))
            channel.receive().open()(channel)
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stderr.flush()
            os._exit(status)


def _import_all(modules: Iterable[str]) -> None:
    for name in modules:
        with suppress(Exception):  # only a head start: a child that needs the module will raise for itself
            importlib.import_module(name)
    gc.freeze()  # or each child's collector would touch, and so copy, every inherited page


def serve(descriptor: int) -> None:
    from helikon_temporal import payloads

    payloads.warm_up()
    _import_all(_ALWAYS_NEEDED)
    _Server(socket.socket(fileno=descriptor)).run()
