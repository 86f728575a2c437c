"""Telling a worker that waits for something from one that is only slow, as on a busy machine."""

import time
from contextlib import suppress

import psutil

# Far more than heartbeats use in a few seconds, and less than a starved process gets in one.
_WORKING_CPU_SECONDS = 0.04


class Idleness:
    def __init__(self) -> None:
        self._last_work: dict[int, tuple[float, float]] = {}
        """By process: when it was last seen to work, and its CPU time then."""

    def seconds(self, pid: int) -> float:
        """How long the process has done next to nothing. Ask often."""
        now = time.monotonic()
        with suppress(psutil.NoSuchProcess):
            cpu = sum(psutil.Process(pid).cpu_times()[:2])
            since, cpu_then = self._last_work.setdefault(pid, (now, cpu))
            if cpu - cpu_then < _WORKING_CPU_SECONDS:
                return now - since
            self._last_work[pid] = now, cpu
        return 0
