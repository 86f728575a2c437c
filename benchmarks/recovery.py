"""From a worker's SIGKILL to its tool's restart, and the commands' start-up: `python -m benchmarks.recovery`.

Every kill lands while other runs keep the workers busy. Their slowest is reported too, since a task that
is lost with the worker and not handed on shows there as a stall of 10 s.
"""

import argparse
import asyncio
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client

from helikon_temporal import LlmAgent, RunContext, TemporalAgentWorker, TemporalRunner, tool
from helikon_temporal.dev_server import dev_server
from helikon_temporal.testing import ScriptedModel, call

ROOT = Path(__file__).parents[1]
HELIKON = [sys.executable, "-m", "helikon_temporal"]
SPARE_START_SECONDS = 2.5
SUPERVISED_KILLS_PER_OTHER = 16
START_UP_REPEATS = 5


@tool
async def probe(ctx: RunContext[None]) -> str:
    """Note when and where it starts, and the first time wait to be killed."""
    starts = Path(os.environ["RECOVERY_FOLDER"], ctx.run_id)
    first = append_start(starts)
    if first:
        await asyncio.Event().wait()
    return "restarted"


@tool
async def chore() -> str:
    """Take a moment."""
    await asyncio.sleep(0.05)
    return "done"


def append_start(starts: Path) -> bool:
    with starts.open("a") as file:
        first = file.tell() == 0
        file.write(f"{os.getpid()} {time.time()}\n")
    return first


def worker(client: Client) -> TemporalAgentWorker:
    agents = [
        LlmAgent(name="probe", model=ScriptedModel([call("probe"), "Done"]), tools=[probe]),
        LlmAgent(name="load", model=ScriptedModel([call("chore")] * 2 + ["Done"]), tools=[chore]),
    ]
    interval = os.environ["RECOVERY_HEARTBEAT"]
    options = {"heartbeat_interval": timedelta(seconds=float(interval))} if interval else {}
    queue = Path(os.environ["RECOVERY_FOLDER"]).name
    return TemporalAgentWorker(client, agents=agents, task_queue=queue, **options)


@dataclass(frozen=True)
class Setup:
    name: str
    target: str
    supervised: bool
    heartbeat: str = ""


SETUPS = [
    Setup("supervised", "median < 0.5 s, p95 < 2 s", supervised=True),
    Setup("unsupervised, defaults", "at most 12 s", supervised=False),
    Setup("unsupervised, 1 s heartbeats", "at most 4 s", supervised=False, heartbeat="1"),
]


class Fleet:
    def __init__(self, client: Client, folder: Path, setup: Setup, size: int) -> None:
        self.runner = TemporalRunner(client, task_queue=folder.name)
        self._folder, self._setup, self._size = folder, setup, size
        self._log = folder / "log"
        self._environment = environment_of(client) | {
            "RECOVERY_FOLDER": str(folder),
            "RECOVERY_HEARTBEAT": setup.heartbeat,
        }
        self._processes: list[subprocess.Popen[bytes]] = []
        self._started = 0

    async def start(self) -> None:
        if self._setup.supervised:
            self._spawn(f"--processes={self._size}")
        await self._replenish(self._size)

    async def kill_one(self) -> float:
        """The seconds until the tool that it ran starts again."""
        handle = await self.runner.start("probe", "Go", run_id=uuid.uuid4().hex)
        starts = self._folder / handle.run_id
        await until(lambda: starts.exists() and starts.read_text().endswith("\n"))
        victim, killed_at = int(starts.read_text().split()[0]), time.time()
        os.kill(victim, signal.SIGKILL)
        await asyncio.gather(self._replenish(1), handle.result())
        return float(starts.read_text().split()[3]) - killed_at

    def stop(self) -> None:
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.wait()

    async def _replenish(self, count: int) -> None:
        self._started += count
        for _ in range(0 if self._setup.supervised else count):
            self._spawn()
        await until(lambda: self._log.read_text().count("Serving") >= self._started)
        if self._setup.supervised and self._size == 1:
            await asyncio.sleep(SPARE_START_SECONDS)

    def _spawn(self, *options: str) -> None:
        with self._log.open("a") as log:
            command = [*HELIKON, "worker", "benchmarks.recovery:worker", *options]
            self._processes.append(
                subprocess.Popen(command, cwd=ROOT, env=self._environment, stdout=log, stderr=log)
            )


@asynccontextmanager
async def fleet_of(client: Client, setup: Setup, size: int) -> AsyncIterator[Fleet]:
    with tempfile.TemporaryDirectory(prefix="recovery-") as folder:
        fleet = Fleet(client, Path(folder), setup, size)
        try:
            await fleet.start()
            yield fleet
        finally:
            fleet.stop()


async def measure(client: Client, setup: Setup, kills: int, size: int, load: int) -> None:
    others: list[float] = []
    done = asyncio.Event()

    async def keep_busy(runner: TemporalRunner) -> None:
        while not done.is_set():
            began = time.perf_counter()
            await runner.run("load", "Go")
            others.append(time.perf_counter() - began)

    async with fleet_of(client, setup, size) as fleet, asyncio.TaskGroup() as group:
        for _ in range(load):
            group.create_task(keep_busy(fleet.runner))
        seconds = sorted([await fleet.kill_one() for _ in range(kills)])
        done.set()
    figures = (statistics.median(seconds), seconds[math.ceil(0.95 * kills) - 1], seconds[-1])
    cells = " | ".join(f"{figure:.2f} s" for figure in figures)
    slowest = f"{max(others, default=0):.2f} s of {len(others)}"
    print(f"| {setup.name} | {kills} | {cells} | {slowest} | {setup.target} |", flush=True)


async def measure_start_up(client: Client) -> None:
    print("\n| Command | Median |\n|---|---|")
    async with fleet_of(client, SETUPS[1], 1) as fleet:
        run_id = (await fleet.runner.run("load", "Go")).run_id
        queue = f"--task-queue={fleet.runner.task_queue}"
        commands = {
            "--help": ["--help"],
            "run --help": ["run", "--help"],
            "runs list": ["runs", "list"],
            "runs show": ["runs", "show", run_id],
            "run --detach": ["run", "load", "Go", "--detach", queue],
            "replay (one run)": ["replay", "--all", "--limit=1"],
        }
        for name, arguments in commands.items():
            seconds = [time_command(client, arguments) for _ in range(START_UP_REPEATS)]
            print(f"| helikon {name} | {statistics.median(seconds):.2f} s |", flush=True)
    seconds = []
    for _ in range(START_UP_REPEATS):
        began = time.perf_counter()
        async with fleet_of(client, SETUPS[1], 1):
            seconds.append(time.perf_counter() - began)
    print(f"| helikon worker (until it serves) | {statistics.median(seconds):.2f} s |")


def time_command(client: Client, arguments: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([*HELIKON, *arguments], env=environment_of(client), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def environment_of(client: Client) -> dict[str, str]:
    """Without the settings that would send the commands to someone's real server."""
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "HELIKON_"))
    }
    return kept | {
        "TEMPORAL_ADDRESS": client.service_client.config.target_host,
        "TEMPORAL_CONFIG_FILE": os.devnull,
    }


async def until(condition: Callable[[], bool]) -> None:
    async with asyncio.timeout(120):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="when supervised; a 16th of it otherwise")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--load", type=int, default=4, help="other runs in flight")
    parser.add_argument("--only", choices=["supervised", "unsupervised", "start-up"])
    options = parser.parse_args()
    if min(options.kills, options.processes) < 1:
        parser.error("--kills and --processes must be at least 1")
    async with dev_server() as client:
        setups = [setup for setup in SETUPS if setup.name.startswith(options.only or "")]
        if setups:
            print(f"| Workers | Kills | Median | p95 | Most | Slowest other run | Target |\n{'|---' * 7}|")
        for setup in setups:
            kills = options.kills if setup.supervised else max(1, options.kills // SUPERVISED_KILLS_PER_OTHER)
            await measure(client, setup, kills, options.processes, options.load)
        if options.only in (None, "start-up"):
            await measure_start_up(client)


if __name__ == "__main__":
    asyncio.run(main())
