"""What a scenario does without faults, and whether a run with faults agrees."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from helikon_chaos.errors import ChaosError, NotDeterministic
from helikon_chaos.explore.diff import difference
from helikon_chaos.explore.execution import UNREPORTED_LOSS_SECONDS, Conditions, Execution, execute
from helikon_chaos.explore.observation import observe, require_comparable, same
from helikon_chaos.explore.schedule import AFTER, BEFORE, CrashPoint, FaultKind, Schedule, Sighting
from helikon_chaos.explore.settings import Settings
from helikon_chaos.explore.tape import Tape
from helikon_chaos.lab import Lab
from helikon_chaos.scenario import Scenario
from helikon_temporal import AttemptsExhausted, RunError, ToolOutcomeUnknown
from helikon_temporal.errors import describe

T = TypeVar("T")

_NO_FAULT = Schedule()
_STUCK_SECONDS = 10
_WAITS_FOR_A_SIBLING_SECONDS = 3


@dataclass(frozen=True)
class Failure:
    execution: Execution
    expected: Any
    remark: str | None = None
    """What went wrong, where the observations alone do not say."""

    @property
    def schedule(self) -> Schedule:
        return self.execution.schedule

    @property
    def sighting(self) -> Sighting:
        """Of the last fault to fire."""
        return list(self.execution.fired.values())[-1]

    @property
    def fault(self) -> FaultKind:
        return self.schedule.crashes[list(self.execution.fired)[-1]].fault


class Oracle:
    def __init__(self, conditions: Conditions, baseline: Execution, concurrency: int) -> None:
        self.conditions, self.baseline = conditions, baseline
        self.sightings = [sighting for passed in baseline.passed.values() for sighting in passed]
        """The crash points that every fault-free run passed, in order."""
        self.unsteady = 0
        """How many others only some of them passed."""
        self._slots = asyncio.Semaphore(concurrency)
        self._halts: dict[CrashPoint, Execution] = {}

    @classmethod
    async def consult(cls, lab: Lab, scenario: Scenario, settings: Settings, tape: Tape) -> Self:
        """Run the scenario without faults: once to record it, and then to see that it repeats."""
        if scenario.observe is None:
            raise ChaosError("The scenario needs `observe`: without it there is nothing to compare")
        conditions = Conditions(
            lab=lab, scenario=scenario, tape=tape if settings.replay_model else None, approve=settings.approve
        )
        first = _require_success(await execute(conditions, _NO_FAULT))
        patience = settings.patience and settings.patience.total_seconds()
        conditions = replace(
            conditions,
            tape=first.turns if settings.replay_model else None,
            approve=settings.approve if first.asked or not settings.replay_model else None,
            blocked_after=conditions.blocked_after + 3 * first.longest_call,
            stuck_after=patience or _STUCK_SECONDS + 5 * first.longest_call,
            lasts=10 * first.seconds,
        )
        oracle = cls(*await _one_call_at_a_time(conditions, first), settings.concurrency)
        await oracle.require_determinism(2)
        return oracle

    async def require_determinism(self, runs: int) -> None:
        """Side by side, like the schedules, so that worlds that share their side effects show too."""
        expected, secrets = self.baseline.observed, self.conditions.scenario.secrets
        for control in await together(self.run(_NO_FAULT) for _ in range(runs)):
            if control.error or control.stuck_in:
                raise NotDeterministic(f"One fault-free run succeeded, and another {_ending(control)}")
            if not same(control.observed, expected):
                raise NotDeterministic(
                    "`observe` is not deterministic: two runs without any fault differ.\n\n"
                    + difference(expected, control.observed, ("one run", "another"), secrets)
                    + "\n\nLeave out times, random ids and idempotency keys, and sort what has no order. "
                    "Keep side effects apart by `world`, or reset them in `setup` and pass concurrency=1."
                )
            also = {sighting.point for passed in control.passed.values() for sighting in passed}
            steady = [sighting for sighting in self.sightings if sighting.point in also]
            self.unsteady += len(self.sightings) - len(steady)
            self.sightings = steady

    async def sees_no_effect(self) -> bool:
        """Whether a world in which nothing has run looks the same as one after a fault-free run."""
        async with self.conditions.lab.trial(self.conditions.scenario, workers=0) as trial:
            return same(await observe(trial), self.baseline.observed)

    async def run(self, schedule: Schedule) -> Execution:
        async with self._slots:
            return await execute(self.conditions, schedule)

    async def judge(self, execution: Execution) -> Failure | None:
        expected, error = self.baseline.observed, execution.error
        if not (struck := list(execution.fired.values())):
            return None
        # Faults may use up a step's attempts. But one fault leaves a tool a retry, which then died by itself.
        if isinstance(error, AttemptsExhausted) and (len(struck) > 1 or not struck[0].tool):
            return None
        if isinstance(error, ToolOutcomeUnknown):
            return await self._judge_single_attempt(execution)
        if error and not isinstance(error, RunError):
            raise ChaosError(f"The run under {execution.schedule} was lost: {describe(error)}") from error
        if error or execution.stuck_in:
            return Failure(execution, expected, f"The run {_ending(execution)}")
        return None if same(execution.observed, expected) else Failure(execution, expected)

    async def _judge_single_attempt(self, execution: Execution) -> Failure | None:
        """The run ends there, so the world must be as it is just before the call, or just after."""
        step = list(execution.fired.values())[-1].point.step
        not_at_all, once = [await self._halted(CrashPoint(step, place)) for place in (BEFORE, AFTER)]
        if same(execution.observed, once) or same(execution.observed, not_at_all):
            return None
        remark = "The tool has a single attempt, so its effect must be done in full or not at all"
        return Failure(execution, once, remark)

    async def _halted(self, point: CrashPoint) -> Any:
        if point not in self._halts:
            self._halts[point] = await self.run(Schedule.at(FaultKind.KILL, point))
        return self._halts[point].observed


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but the first error ends the rest, and with them their worker processes."""
    tasks = [asyncio.ensure_future(job) for job in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _one_call_at_a_time(conditions: Conditions, first: Execution) -> tuple[Conditions, Execution]:
    """A fault among parallel calls would hit each at a line of chance, and blame one for another's bug.

    So they take turns, unless the scenario shows that they need each other.
    """
    scenario = conditions.scenario
    turns = [step.rpartition("-call-")[0] for step in _calls(first.passed)]
    if len(set(turns)) == len(turns):
        return conditions, first
    config = replace(scenario.config, parallel_tool_call_limit=1)
    in_turn = replace(conditions, scenario=replace(scenario, config=config))
    impatient = replace(in_turn, stuck_after=_WAITS_FOR_A_SIBLING_SECONDS + 5 * first.longest_call)
    second = await execute(impatient, _NO_FAULT)
    if second.error or second.stuck_in or second.raised != first.raised:
        # A retry may have to wait for a sibling that the same fault lost.
        return replace(conditions, stuck_after=conditions.stuck_after + UNREPORTED_LOSS_SECONDS), first
    return in_turn, _require_success(second)


def _calls(steps: Iterable[str]) -> set[str]:
    """The tool calls among these steps, and the calls of nested agents that they lie in."""
    paths = [step.split("/") for step in steps]
    return {"/".join(path[: n + 1]) for path in paths for n, part in enumerate(path) if "-call-" in part}


def _require_success(execution: Execution) -> Execution:
    if execution.error or execution.stuck_in:
        raise ChaosError(f"Without any fault, the run {_ending(execution)}") from execution.error
    require_comparable(execution.observed)
    return execution


def _ending(execution: Execution) -> str:
    if execution.error:
        return f"failed with {type(execution.error).__name__}: {execution.error}"
    return f"never ended: {execution.stuck_in} did not return"
