"""One run of a scenario under one schedule."""

import asyncio
import shutil
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from helikon_chaos.explore import lookout
from helikon_chaos.explore.idleness import Idleness
from helikon_chaos.explore.lookout import AtTarget, Lookout, Passed, Recorded
from helikon_chaos.explore.observation import observe
from helikon_chaos.explore.schedule import Crash, FaultKind, Schedule, Sighting
from helikon_chaos.explore.tape import Tape, Turn
from helikon_chaos.fleet import Stop, Worker
from helikon_chaos.lab import Lab
from helikon_chaos.outcome import abandon
from helikon_chaos.record import Entry, Kind
from helikon_chaos.scenario import Options, Scenario, resolve
from helikon_chaos.trial import Trial
from helikon_temporal import ApprovalRequested, PendingApproval, RunHandle
from helikon_temporal.durable.rescue import report_lost, unstick

# Losses are reported at once, so heartbeats are only a net. Short ones would time out on a busy machine.
_HEARTBEAT_INTERVAL = timedelta(seconds=5)
UNREPORTED_LOSS_SECONDS = 3 * _HEARTBEAT_INTERVAL.total_seconds()
"""Within this, an attempt that was still on its way to the victim has timed out and begun again."""
_SLACK_SECONDS = 120
# A step also runs hooks and reads history, so it gets longer than a tool before it counts as blocked.
_STEP_TO_TOOL = 3


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What all the runs of an exploration share."""

    lab: Lab
    scenario: Scenario
    tape: Tape | None
    approve: Callable[[PendingApproval], bool] | None
    """None when the run is known to ask for no approval, which saves following it."""
    blocked_after: float = 1
    """Idle seconds in one tool call after which it is taken to wait for what a frozen worker holds."""
    stuck_after: float = 1800
    """Seconds in one tool call after which it is taken never to return."""
    lasts: float = 1800


@dataclass(kw_only=True)
class Execution:
    schedule: Schedule
    run_id: str = ""
    observed: Any = None
    error: Exception | None = None
    stuck_in: str | None = None
    """The tool that never returned."""
    fired: dict[int, Sighting] = field(default_factory=dict)
    """By position in the schedule."""
    passed: dict[str, list[Sighting]] = field(default_factory=dict)
    """By step, of the traced attempts that got to their end."""
    turns: dict[str, Turn] = field(default_factory=dict)
    raised: set[tuple[str, str]] = field(default_factory=set)
    """Tools, and the types of their exceptions."""
    asked: bool = False
    longest_call: float = 0
    seconds: float = 0

    @property
    def unfired(self) -> list[Crash]:
        return [crash for index, crash in enumerate(self.schedule.crashes) if index not in self.fired]

    @property
    def refused(self) -> dict[str, str]:
        """By step, the tools that a recorded turn called and that never began."""
        return {
            step: call.name
            for turn, recorded in self.turns.items()
            for index, call in enumerate(recorded.response.message.calls)
            if (step := f"{turn}-call-{index}") not in self.passed
        }


async def execute(conditions: Conditions, schedule: Schedule) -> Execution:
    scenario = conditions.scenario
    async with conditions.lab.trial(
        replace(scenario, worker=partial(_worker_options, scenario.worker)),
        instruments=[Lookout({crash.point for crash in schedule.crashes}, conditions.tape)],
        patience=timedelta(seconds=_SLACK_SECONDS + conditions.lasts + conditions.stuck_after),
    ) as trial:
        try:
            execution = await _Conductor(trial, conditions, schedule).conduct()
        finally:
            await abandon(trial)
    shutil.rmtree(trial.folder, ignore_errors=True)
    return execution


def _worker_options(options: Options, world: Path) -> dict[str, Any]:
    return resolve(options, world) | {"heartbeat_interval": _HEARTBEAT_INTERVAL}


class _Conductor:
    def __init__(self, trial: Trial, conditions: Conditions, schedule: Schedule) -> None:
        self._trial, self._conditions = trial, conditions
        self._execution = Execution(schedule=schedule)
        self._victims: set[str] = set()
        self._frozen: list[Worker] = []
        self._thawed_at = 0.0
        self._idleness = Idleness()
        self._open: dict[tuple[Any, ...], Entry] = {}
        """The attempts and calls that have begun and not ended."""
        self._read = 0

    async def conduct(self) -> Execution:
        trial, execution, started = self._trial, self._execution, time.monotonic()
        for _ in range(len(execution.schedule) + 1):  # the one left over keeps listening
            trial.background(self._strike(trial.trap(self._hear)))
        handle = await trial.start()
        execution.run_id = handle.run_id
        if self._conditions.approve:
            trial.background(self._decide(handle, self._conditions.approve))
        await trial.until(lambda: trial.endings[handle.run_id] is not None or self._is_stuck())
        self._thaw()
        await trial.until(lambda: execution.stuck_in or not self._unfinished() or self._is_stuck())
        if isinstance(ending := trial.endings[handle.run_id], Exception):
            execution.error = ending
        execution.seconds = time.monotonic() - started
        execution.observed = await observe(trial)
        return execution

    def _hear(self, stop: Stop) -> bool:
        """Take a worker's news, and say whether it is to be struck where it stands."""
        execution = self._execution
        match stop.detail if stop.moment == lookout.MOMENT else None:
            case Passed(sightings):
                execution.passed[sightings[0].point.step] = sightings
            case Recorded(step, turn):
                execution.turns[step] = turn
            case AtTarget(sighting) if not stop.worker.impaired:
                for index, crash in enumerate(execution.schedule.crashes):
                    if index not in execution.fired and crash.point.step == sighting.point.step:
                        if crash.point == sighting.point:
                            execution.fired[index] = sighting
                            stop.worker.impaired = True
                        return crash.point == sighting.point
        return False

    async def _strike(self, trap: asyncio.Future[Stop]) -> None:
        trial, execution, stop = self._trial, self._execution, await trap
        index = next(index for index, seen in execution.fired.items() if seen is stop.detail.sighting)
        crash, victim = execution.schedule.crashes[index], stop.worker
        victim.replaced_on_exit = False
        self._victims.add(victim.name)
        if crash.fault is FaultKind.KILL:
            await victim.kill()
        else:
            await self._freeze(stop)
        # First the successor: by the time it is up, the server has noticed that the victim's polls are gone.
        await trial.fleet.start()
        await asyncio.gather(*(unstick(trial.client, workflow) for workflow in self._workflows()))
        for attempt in stop.detail.attempts:
            if not attempt.is_local:
                await report_lost(trial.client, attempt, f"The explorer's {crash}")

    async def _freeze(self, stop: Stop) -> None:
        trial, victim = self._trial, stop.worker
        victim.tell(partial(lookout.unplug, int(trial.stack.address.rpartition(":")[2])))
        await trial.until(lambda: any(e.who == victim.name for e in trial.record.read(lookout.UNPLUGGED)))
        victim.freeze()
        stop.resume()
        self._frozen.append(victim)

    def _thaw(self) -> None:
        while self._frozen:
            self._frozen.pop().thaw()
            self._thawed_at = time.time()

    def _workflows(self) -> set[str]:
        return {entry.step.workflow for entry in self._trial.record.read(Kind.TAKEN) if entry.step}

    def _is_stuck(self) -> bool:
        """Thaws early when the retry seems to wait for a lock: a frozen worker does not stay so for ever."""
        conditions, now = self._conditions, time.time()
        for entry in self._unfinished():
            tool = entry.step.tool if entry.step and entry.kind == Kind.BEGAN else None
            seconds = now - max(entry.at, self._thawed_at)
            if self._frozen:
                idle = min(seconds, self._idleness.seconds(self._pid_of(entry.who)))
                blocked = idle > conditions.blocked_after * (1 if tool else _STEP_TO_TOOL)
                if blocked or seconds > conditions.stuck_after:
                    self._thaw()
            elif tool and seconds > conditions.stuck_after:
                self._execution.stuck_in = tool
        return self._execution.stuck_in is not None

    def _pid_of(self, name: str) -> int:
        return next(worker.process.pid for worker in self._trial.fleet.workers if worker.name == name)

    def _unfinished(self) -> list[Entry]:
        """Of the workers that are neither dead nor frozen."""
        for entry in self._trial.record.since(self._read):
            self._read += 1
            if entry.step and entry.kind in (Kind.TAKEN, Kind.RELEASED, Kind.BEGAN, Kind.ENDED):
                key = entry.who, replace(entry.step, tool=None), entry.kind in (Kind.BEGAN, Kind.ENDED)
                if entry.kind in (Kind.TAKEN, Kind.BEGAN):
                    self._open[key] = entry
                elif (began := self._open.pop(key, None)) and entry.kind == Kind.ENDED and entry.step.tool:
                    self._note_call(entry.step.tool, began, entry)
        running = {worker.name for worker in self._trial.fleet.healthy}
        return [entry for entry in self._open.values() if entry.who in running]

    def _note_call(self, tool: str, began: Entry, ended: Entry) -> None:
        execution = self._execution
        execution.longest_call = max(execution.longest_call, ended.at - began.at)
        if ended.data.get("error") and ended.who not in self._victims:
            execution.raised.add((tool, ended.data["error"]))

    async def _decide(self, handle: RunHandle, approve: Callable[[PendingApproval], bool]) -> None:
        async with aclosing(handle.events()) as events:
            async for event in events:
                if isinstance(event, ApprovalRequested):
                    self._execution.asked = True
                    decide = handle.approve if approve(event.approval) else handle.deny
                    await decide(event.approval.id)
