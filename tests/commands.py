"""Running `helikon` as its users do, in a process of its own."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress

from tests.support import until


class Command:
    def __init__(self, arguments, folder, environment, stdin):
        self._out, self._err = (tempfile.TemporaryFile("a+b") for _ in range(2))  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "helikon_temporal", *map(str, arguments)],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=self._out,
            stderr=self._err,
            start_new_session=True,
        )
        with self.process.stdin as pipe:
            pipe.write(stdin)

    @property
    def out(self):
        return _text(self._out)

    @property
    def err(self):
        return _text(self._err)

    @property
    def status(self):
        return self.process.poll()

    async def prints(self, text, times=1):
        await until(lambda: (self.out + self.err).count(text) >= times or self.status is not None)
        assert (self.out + self.err).count(text) >= times, self.out + self.err

    async def ended(self):
        await asyncio.to_thread(self.process.wait, 60)
        return self

    def __await__(self):
        return self.ended().__await__()

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._out.close()
        self._err.close()


class Shell:
    """`command = helikon("worker", "app:agent")` starts a command, and awaiting it waits for its end."""

    def __init__(self, folder, client, **environment):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TEMPORAL_", "HELIKON_"))}
        self._environment = inherited | {
            "TEMPORAL_BIN": os.environ.get("TEMPORAL_BIN", ""),
            "TEMPORAL_ADDRESS": client.service_client.config.target_host,
            "TEMPORAL_CONFIG_FILE": str(folder / "temporal.toml"),
            **environment,
        }
        self._folder, self._started = folder, []

    def __call__(self, *arguments, stdin=b"", **environment):
        merged = {name: value for name, value in (self._environment | environment).items() if value}
        self._started.append(Command(arguments, self._folder, merged, stdin))
        return self._started[-1]

    def close(self):
        for command in self._started:
            command.close()


def assert_refused(command, *words):
    assert command.status == 1, command.out + command.err
    [line] = command.err.splitlines()
    assert line.startswith("helikon: ")
    assert all(word in line for word in words), line


def _text(file):
    return os.pread(file.fileno(), 10_000_000, 0).decode()
