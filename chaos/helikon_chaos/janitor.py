"""Removes what the harness started, however the harness ends.

The janitor is a process in a session of its own that reads chores from a pipe and does them when the pipe
closes. The kernel closes it even after SIGKILL, so a normal end and a violent one take the same path.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

OWNER_LABEL = "helikon-chaos.owner"


class Janitor:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def kill_later(self, process_group: int) -> None:
        self._tell("group", process_group)

    def forget(self, process_group: int) -> None:
        """The group has ended, and its number may be given to a stranger."""
        self._tell("group", process_group, wanted=False)

    def remove_containers_later(self, owner: str) -> None:
        """Every container and network whose `OWNER_LABEL` is `owner`."""
        self._tell("containers", owner)

    def remove_folder_later(self, folder: Path) -> None:
        self._tell("folder", str(folder))

    def close(self) -> None:
        self._process.communicate()

    def _tell(self, kind: str, what: int | str, *, wanted: bool = True) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps([kind, what, wanted]).encode() + b"\n")


def kill_group(process_group: int, number: int = signal.SIGKILL) -> None:
    # macOS answers EPERM for a group of zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process_group, number)


def _remove_containers(owner: str) -> None:
    import docker

    engine = docker.from_env()
    label = f"{OWNER_LABEL}={owner}"
    for container in engine.containers.list(all=True, filters={"label": label}, ignore_removed=True):
        container.remove(force=True, v=True)
    for network in engine.networks.list(filters={"label": label}):
        network.remove()


def _main() -> None:
    chores = {(kind, what): wanted for kind, what, wanted in map(json.loads, sys.stdin)}
    for (kind, what), wanted in reversed(chores.items()):
        if wanted and kind == "group":
            kill_group(what)
        elif kind == "containers":
            _remove_containers(what)
        elif kind == "folder":
            shutil.rmtree(what, ignore_errors=True)


if __name__ == "__main__":
    _main()
