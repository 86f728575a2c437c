"""Which schedules to run, in which order, and what to make of those that fail."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from helikon_chaos.errors import ChaosError
from helikon_chaos.explore import search
from helikon_chaos.explore.execution import Execution
from helikon_chaos.explore.findings import Finding, by_cause
from helikon_chaos.explore.memory import Memory
from helikon_chaos.explore.oracle import Failure, Oracle, together
from helikon_chaos.explore.progress import Progress
from helikon_chaos.explore.report import Report, counted, listed
from helikon_chaos.explore.schedule import AFTER, FaultKind, Schedule, Sighting
from helikon_chaos.explore.settings import Settings
from helikon_chaos.explore.tape import Tape
from helikon_chaos.lab import Lab
from helikon_chaos.scenario import Scenario

T = TypeVar("T")

_TRIES_TO_FIRE = 3
_TRIES_TO_CONFIRM = 4
_LATER_CONTROLS = 3


@dataclass(frozen=True)
class Explorer:
    """`await Explorer(lab, scenario).explore()`, for use without pytest."""

    lab: Lab
    scenario: Scenario
    settings: Settings = field(default_factory=Settings)
    memory: Memory | None = None
    on_progress: Callable[[Progress], None] = lambda progress: None
    replay_command: str = ""

    async def explore(self, *, tape: Tape | None = None, steps: Collection[str] | None = None) -> Report:
        """`tape` has model turns to use in place of the model's, and `steps` the only ones to crash."""
        exploration = await self._begin(tape or {})
        remembered = self.memory.recall()[0] if self.memory else []
        points = self._chosen(exploration.oracle.sightings, steps)
        report = await exploration.everywhere(points, remembered)
        if self.memory:
            untried = set(report.untried)
            failing = [finding.schedule for finding in report.findings]
            failing += [schedule for schedule in remembered if schedule in untried]
            self.memory.keep(failing, exploration.oracle.conditions.tape or {})
        return report

    async def replay(self, schedule: Schedule | str, *, tape: Tape | None = None) -> Report:
        schedule = Schedule.parse(schedule)
        remembered, turns = self.memory.recall() if self.memory else ([], {})
        exploration = await self._begin(tape or (turns if schedule in remembered else {}))
        return await exploration.only(schedule)

    async def _begin(self, tape: Tape) -> "_Exploration":
        started = time.monotonic()
        return _Exploration(self, await Oracle.consult(self.lab, self.scenario, self.settings, tape), started)

    def _chosen(self, points: Sequence[Sighting], steps: Collection[str] | None) -> list[Sighting]:
        called = {sighting.tool for sighting in points if sighting.tool}
        if not called:
            raise ChaosError("There is nothing to explore: without any fault, the run called no tool")
        if (tools := self.settings.tools) is not None and (strangers := set(tools) - called):
            raise ChaosError(f"The run never called {strangers.pop()!r}, only {', '.join(sorted(called))}")
        chosen = [
            sighting
            for sighting in points
            if (tools is None or sighting.tool in tools) and (steps is None or sighting.point.step in steps)
        ]
        if not chosen:
            raise ChaosError("There is nothing to explore: the run passed none of the steps to be crashed")
        return chosen


class _Exploration:
    def __init__(self, explorer: Explorer, oracle: Oracle, started: float) -> None:
        self._explorer, self._settings, self.oracle = explorer, explorer.settings, oracle
        self._started, self._first_schedule = started, time.monotonic()
        self._runs: dict[Schedule, asyncio.Task[tuple[Execution, Failure | None]]] = {}
        self._tried: dict[Schedule, bool] = {}
        self._failures: dict[Schedule, Failure] = {}
        self._raised: dict[tuple[str, str], Schedule] = {}
        self._planned = 0
        self._notes: list[str] = []

    async def only(self, schedule: Schedule) -> Report:
        execution, failure = await self._try(schedule)
        if execution.unfired:
            crash, points = execution.unfired[0], self.oracle.sightings
            near = [s.point for s in points if s.point.step == crash.point.step] or [s.point for s in points]
            raise ChaosError(
                f"{crash} never fired: the run does not pass that point. If the code has changed, explore "
                f"again. There are now {listed([Schedule.at(crash.fault, point) for point in near])}"
            )
        findings = [self._finding(failure, [failure])] if failure else []
        return replace(self._report(findings, list(execution.fired.values())), run_id=execution.run_id)

    async def everywhere(self, points: Sequence[Sighting], remembered: Sequence[Schedule]) -> Report:
        singles = _likeliest_first(points, self._settings.fault_kinds)
        steps, known = {sighting.point.step for sighting in points}, set(singles)
        again = [
            schedule
            for schedule in remembered
            if schedule in known
            or (len(schedule) > 1 and all(c.point.step in steps for c in schedule.crashes))
        ]
        plan = list(dict.fromkeys([*again, *singles]))
        self._planned = len(plan) + self._settings.random_schedules
        await self._within_budget(plan, self._try)
        await self._search(points, [schedule for schedule in singles if self._tried.get(schedule)])
        if not self._tried and self._out_of_time():
            raise ChaosError(f"The budget of {self._settings.budget} ran out before any schedule was tried")
        findings, flaky = await self._conclude(points)
        untried = [s for s in plan if s not in self._tried and (s in known or s not in self._runs)]
        # How often a loop goes round may be down to timing. A first visit is not.
        if not findings and (
            missed := [s for s in untried if s in self._runs and s.crashes[0].point.visit == 1]
        ):
            raise ChaosError(f"The tools take another path from run to run. Never fired: {listed(missed)}")
        if not self._failures and await self.oracle.sees_no_effect():
            self._doubt(points)
        return replace(self._report(findings, points), untried=untried, flaky=flaky)

    def _doubt(self, points: Sequence[Sighting]) -> None:
        """A run that changes nothing may be right, as a refusal is. One whose tools all raise is broken."""
        blind, raised = "`observe` returns the same after the run as before it", self.oracle.baseline.raised
        tools = {sighting.tool for sighting in points if sighting.tool}
        if tools and tools <= {tool for tool, _ in raised}:
            errors = ", ".join(f"{tool} raised {error}" for tool, error in sorted(raised))
            raise ChaosError(f"Nothing was checked. Without any fault, {errors}, and {blind}")
        self._notes.append(f"{blind}. Does it see what the tools do?")

    async def _search(self, points: Sequence[Sighting], survived: Sequence[Schedule]) -> None:
        settings, walked = self._settings, set()

        async def walk(number: int) -> None:
            chance = random.Random(f"{settings.seed}/{number}")  # its own, so that timing has no say
            execution, failure = await self._try(chance.choice(survived))
            for _ in range(chance.randrange(1, settings.max_faults)):
                if not (longer := search.extended(execution, points, settings.fault_kinds, chance)):
                    break
                execution, failure = await self._try(longer)
                if failure or execution.unfired:
                    break
            if failure and (smallest := await search.shrunk(failure, self._failure_of)) is not failure:
                self._failures.pop(failure.schedule, None)
                self._failures[smallest.schedule] = smallest
            walked.add(number)

        if settings.random_schedules:
            await self._within_budget(range(settings.random_schedules if survived else 0), walk)
            if left := settings.random_schedules - len(walked):
                self._notes.append(f"Not tried: {counted(left, 'random schedule')} of seed {settings.seed}")

    async def _conclude(self, points: Sequence[Sighting]) -> tuple[list[Finding], list[Schedule]]:
        """A finding has failed twice, and fault-free runs still agree with each other."""
        if not self._failures:
            return [], []
        await self.oracle.require_determinism(_LATER_CONTROLS)
        findings, flaky = [], []
        for group in by_cause(list(self._failures.values()), points):
            for failure in (group * _TRIES_TO_CONFIRM)[:_TRIES_TO_CONFIRM]:
                if await self.oracle.judge(await self.oracle.run(failure.schedule)):  # alone, this time
                    findings.append(self._finding(failure, group))
                    break
            else:
                flaky += [failure.schedule for failure in group]
        return findings, flaky

    async def _within_budget(self, items: Iterable[T], work: Callable[[T], Awaitable[object]]) -> None:
        waiting = iter(items)

        async def lane() -> None:
            for item in waiting:
                if self._out_of_time():
                    return
                await work(item)

        await together(lane() for _ in range(self._settings.concurrency))

    def _out_of_time(self) -> bool:
        budget = self._settings.budget
        return budget is not None and time.monotonic() - self._started > budget.total_seconds()

    async def _failure_of(self, schedule: Schedule) -> Failure | None:
        return (await self._try(schedule))[1]

    async def _try(self, schedule: Schedule) -> tuple[Execution, Failure | None]:
        if schedule not in self._runs:
            self._runs[schedule] = asyncio.create_task(self._run(schedule))
        return await self._runs[schedule]

    async def _run(self, schedule: Schedule) -> tuple[Execution, Failure | None]:
        for _ in range(_TRIES_TO_FIRE):
            if not (execution := await self.oracle.run(schedule)).unfired:
                break
        else:
            return execution, None
        if failure := await self.oracle.judge(execution):
            self._failures[schedule] = failure
        else:
            for raised in execution.raised - self.oracle.baseline.raised:
                self._raised.setdefault(raised, schedule)
        self._tried[schedule] = not failure
        done, seconds = len(self._tried), time.monotonic() - self._first_schedule
        self._explorer.on_progress(Progress(done, max(done, self._planned), len(self._failures), seconds))
        return execution, failure

    def _finding(self, failure: Failure, group: Sequence[Failure]) -> Finding:
        return Finding.of(failure, group, self._explorer.scenario.secrets)

    def _report(self, findings: list[Finding], points: Sequence[Sighting]) -> Report:
        notes = [
            f"{tool} raised {error} even without a fault."
            for tool, error in sorted(self.oracle.baseline.raised)
        ]
        notes += [
            f"{tool} raised {error} under {schedule}. The side effects were right, but the model is told of "
            "an error, and may call the tool again under a new key."
            for (tool, error), schedule in self._raised.items()
        ]
        notes += [
            f"Not tried: {tool} in {step}, which never ran: it is unknown, has bad arguments or was denied."
            for step, tool in self.oracle.baseline.refused.items()
        ]
        if unsteady := self.oracle.unsteady:
            notes.append(
                f"Not tried: {counted(unsteady, 'crash point')} that only some fault-free runs passed."
            )
        return Report(
            findings=findings,
            points=points,
            tried=self._tried,
            notes=notes + self._notes,
            seconds=time.monotonic() - self._started,
            replay_command=self._explorer.replay_command,
            secrets=self._explorer.scenario.secrets,
        )


def _likeliest_first(points: Sequence[Sighting], faults: Sequence[FaultKind]) -> list[Schedule]:
    """For a budget's sake: every tool run twice in full, then the lines of tools, then model calls."""

    def rank(sighting: Sighting, fault: FaultKind) -> tuple[bool, ...]:
        runs_twice = fault is FaultKind.KILL and sighting.point.place == AFTER
        return sighting.tool is None, not runs_twice, sighting.point.visit > 1, fault is FaultKind.FREEZE

    pairs = sorted(((sighting, fault) for sighting in points for fault in faults), key=lambda p: rank(*p))
    return [Schedule.at(fault, sighting.point) for sighting, fault in pairs]
