"""How fast the explorer is: `python -m benchmarks.explorer`, or with `--small` for the first two rows.

Times are of whole explorations, fault-free runs included, on a server that is already up.
"""

import argparse
import asyncio
import runpy
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import psutil

from helikon_chaos import Lab, Scenario
from helikon_chaos.explore.explorer import Explorer
from helikon_chaos.explore.settings import Settings
from helikon_temporal import LlmAgent, RunConfig, tool
from helikon_temporal.testing import ScriptedModel, call

TOOLS = ("reserve", "charge", "ship")


def make_agent(source: Path, rounds: int, world: Path) -> LlmAgent:
    functions = runpy.run_path(str(source), {"world": world})
    script = [*(call(name) for name in TOOLS * rounds), "done"]
    return LlmAgent(name="shop", model=ScriptedModel(script), tools=[tool(functions[name]) for name in TOOLS])


def scenario(folder: Path, points: int, rounds: int = 1) -> Scenario:
    """Three correct tools, with an effect on each line. One round of calls has this many crash points."""
    lines = points - 2 * (2 * len(TOOLS) + 1)  # two points around each tool call and each model call
    source = folder / f"tools_{points}.py"
    with source.open("w") as file:
        for index, name in enumerate(TOOLS):
            file.write(f'def {name}():\n    """Do it."""\n')
            file.writelines(f'    (world / "{n}").touch()\n' for n in range(index, lines, len(TOOLS)))
    return Scenario(
        agent=partial(make_agent, source, rounds),
        input="Order 42",
        observe=lambda world: sorted(file.name for file in world.iterdir()),
        config=RunConfig(max_turns=len(TOOLS) * rounds + 1),
    )


def processor_seconds() -> float:
    """Of this process, the server, and all workers so far."""
    harness = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (harness, *harness.children()))


async def measure(title: str, explorer: Explorer) -> None:
    started, spent = time.perf_counter(), processor_seconds()
    report = await explorer.explore()
    seconds, count = time.perf_counter() - started, len(report.tried)
    assert not report.findings, report
    print(
        f"{title:<38} {len(report.points):>6} {count:>9} {seconds:>8.1f} {count / seconds:>11.1f}"
        f" {1000 * (processor_seconds() - spent) / count:>16.0f}",
        flush=True,
    )


async def main(lab: Lab, small: bool) -> None:
    usual, kills = scenario(lab.folder, 40), Settings(faults=["kill"])
    await Explorer(lab, usual).replay("kill@turn-0:before")  # until the nursery has imported everything
    print(f"{'':<38} points schedules  seconds schedules/s CPU ms/schedule")
    await measure("3 tools, kill", Explorer(lab, usual, kills))
    await measure("3 tools, both faults", Explorer(lab, usual))
    if not small:
        await measure("10x the points, both faults", Explorer(lab, scenario(lab.folder, 400)))
        sample = Settings(budget=timedelta(seconds=30))
        await measure(
            "10x the calls, both faults, for 30 s", Explorer(lab, scenario(lab.folder, 40, 10), sample)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--stack", default="local")
    arguments = parser.parse_args()
    with Lab(arguments.stack) as lab:
        asyncio.run(main(lab, arguments.small))
