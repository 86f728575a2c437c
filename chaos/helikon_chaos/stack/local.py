"""Stacks without Docker: programs from PATH, or a server that is already running."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from helikon_chaos.errors import StackUnavailable, Unsupported
from helikon_chaos.janitor import Janitor, kill_group
from helikon_chaos.stack.base import LOOPBACK, SERVER_ENVIRONMENT, Stack, free_ports, server_arguments
from helikon_chaos.stack.toxiproxy import Toxiproxy
from helikon_temporal.dev_server import find_server_binary
from helikon_temporal.errors import ServerUnavailable

NO_SERVER = (
    "There is no Temporal server to test against. Start Docker, or put Temporal's `temporal` program on PATH "
    "or in TEMPORAL_BIN (`temporalio-cli` on conda-forge, `temporal` on Homebrew), or pass the address of a "
    "running server as --chaos-stack=HOST:PORT."
)


def find_toxiproxy_binary() -> str | None:
    return shutil.which(os.environ.get("TOXIPROXY_BIN") or "toxiproxy-server")


class Program:
    """A server as a child process, in a process group that the janitor knows."""

    def __init__(self, command: list[str], log: Path, janitor: Janitor) -> None:
        self._command, self._log, self._janitor = command, log, janitor
        self.start()

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | SERVER_ENVIRONMENT,
                start_new_session=True,
            )
        self._janitor.kill_later(self._process.pid)

    def kill(self) -> None:
        if self._process.poll() is None:
            kill_group(self._process.pid)
            self._process.wait()
        self._janitor.forget(self._process.pid)

    def pause(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def unpause(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def last_words(self) -> str | None:
        return None if self._process.poll() is None else self._log.read_text(errors="replace")[-2000:]


class ProgramStack(Stack):
    def __init__(self, folder: Path, janitor: Janitor) -> None:
        self._folder, self._janitor = folder, janitor
        self._programs: list[Program] = []

    def close(self) -> None:
        for program in self._programs:
            program.kill()

    def _run(self, name: str, command: list[str]) -> Program:
        self._programs.append(Program(command, self._folder / f"{name}.log", self._janitor))
        return self._programs[-1]

    def _start_toxiproxy(self) -> Toxiproxy:
        if not (binary := find_toxiproxy_binary()):
            raise Unsupported(
                "NETWORK FAULTS WERE NOT TESTED: `toxiproxy-server` is not on PATH or in TOXIPROXY_BIN"
            )
        [port] = free_ports(1)
        self._run("toxiproxy", [binary, "-host", LOOPBACK, "-port", str(port)])
        return Toxiproxy(api_port=port, upstream=self.address)


class LocalStack(ProgramStack):
    def __init__(self, folder: Path, janitor: Janitor, *, ui: bool) -> None:
        super().__init__(folder, janitor)
        try:
            binary = find_server_binary()
        except ServerUnavailable as error:
            raise StackUnavailable(str(error)) from None
        if not binary:
            raise StackUnavailable(NO_SERVER)
        port, ui_port = free_ports(2)
        self.description = f"local process ({binary})"
        self.address = f"{LOOPBACK}:{port}"
        self.ui_url = f"http://{LOOPBACK}:{ui_port}" if ui else None
        arguments = server_arguments(
            ip=LOOPBACK, port=port, database=str(folder / "temporal.db"), ui_port=ui_port if ui else None
        )
        self.server = self._run("temporal", [binary, *arguments])


class RunningStack(ProgramStack):
    """Someone else's server, at `HOST:PORT` or `HOST:PORT/NAMESPACE`. The harness never harms it."""

    def __init__(self, address: str, folder: Path, janitor: Janitor) -> None:
        super().__init__(folder, janitor)
        self.address, _, namespace = address.partition("/")
        if not self.address.rpartition(":")[2].isdigit():
            raise StackUnavailable(f"The stack must be auto, docker, local or HOST:PORT, not {address!r}")
        self.namespace = namespace or self.namespace
        self.description = f"running server ({address})"
