"""All that a checker may look at: the record, the histories, the logs and how each run ended."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from temporalio.client import WorkflowHistory

from helikon_chaos.checks.history import Activity, activities, was_reset
from helikon_chaos.points import Step
from helikon_chaos.record import Entry, Kind
from helikon_temporal.durable import names


@dataclass(eq=False)
class Attempt:
    """The entries of one attempt. `activity` is what history says of all the attempts of its step."""

    taken: Entry
    step: Step
    activity: Activity | None
    calls: list["Call"] = field(default_factory=list)
    seeds: list[Entry] = field(default_factory=list)
    released: Entry | None = None
    recorded: bool = False
    """Whether this attempt's result is the one in history."""

    @property
    def worker(self) -> str:
        return self.taken.who

    def follows(self, other: "Attempt") -> bool:
        return (self.step.scheduled, self.step.attempt) > (other.step.scheduled, other.step.attempt)

    def __str__(self) -> str:
        return f"{self.step} of {self.step.workflow}, attempt {self.step.attempt} on {self.worker}"


@dataclass(eq=False)
class Call:
    """One execution of a model or a tool."""

    attempt: Attempt = field(repr=False)
    began: Entry
    ended: Entry | None = None
    in_time: bool = False
    """Whether it ended by itself before its attempt did."""

    @property
    def step(self) -> Step:
        assert self.began.step
        return self.began.step

    @property
    def worker(self) -> str:
        return self.began.who

    @property
    def key(self) -> str | None:
        return self.began.data.get("key")

    @property
    def raised(self) -> bool:
        return bool(self.ended and self.in_time and self.ended.data.get("error"))


@dataclass(frozen=True, kw_only=True)
class Evidence:
    entries: Sequence[Entry]
    endings: Mapping[str, object]
    """By run id: a result, an exception, or None for a run that never ended."""
    histories: Mapping[str, WorkflowHistory]
    """By execution."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """Logs, and what callers were shown, by name."""
    secrets: Sequence[str] = field(default=(), repr=False)

    def of(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind in kinds]

    @cached_property
    def activities(self) -> list[Activity]:
        return [found for execution in self.histories.items() for found in activities(*execution)]

    @cached_property
    def attempts(self) -> list[Attempt]:
        known = {(found.execution, found.id, found.scheduled): found for found in self.activities}
        attempts: list[Attempt] = []
        latest: dict[tuple[str, Step], Attempt] = {}
        for entry in self.of(Kind.TAKEN, Kind.SEED, Kind.BEGAN, Kind.ENDED, Kind.RELEASED):
            if not (step := entry.step):
                continue  # the user's code called its own model or tool outside any step
            holder = entry.who, replace(step, tool=None)
            if entry.kind == Kind.TAKEN:
                latest[holder] = Attempt(entry, step, known.get((step.execution, step.id, step.scheduled)))
                attempts.append(latest[holder])
            else:
                _add(latest[holder], entry, step)
        _mark_recorded(attempts)
        return attempts

    @cached_property
    def calls(self) -> list[Call]:
        return sorted((call for attempt in self.attempts for call in attempt.calls), key=lambda c: c.began.at)

    @cached_property
    def steps(self) -> list[list[Call]]:
        """The executions of each model call and each tool call. After a reset, a step is a new one."""
        reset = {execution for execution, history in self.histories.items() if was_reset(history)}
        groups: dict[object, list[Call]] = defaultdict(list)
        for call in self.calls:
            if (step := call.step).activity in (names.CALL_MODEL, names.INVOKE_TOOL):
                groups[step.workflow, step.id, step.execution in reset and step.execution].append(call)
        return list(groups.values())

    def calls_in(self, workflow: str) -> list[Call]:
        return self._calls_by_workflow.get(workflow, [])

    @cached_property
    def _calls_by_workflow(self) -> dict[str, list[Call]]:
        calls = defaultdict(list)
        for call in self.calls:
            calls[call.step.workflow].append(call)
        return calls


def _mark_recorded(attempts: list[Attempt]) -> None:
    """After an outage, a worker may hand in a finished attempt's result under the next attempt's number."""
    last: dict[Activity, Attempt] = {}
    for attempt in sorted(attempts, key=lambda attempt: attempt.step.attempt):
        activity = attempt.activity
        if activity and activity.completed_by == attempt.worker and attempt.step.attempt <= activity.attempt:
            last[activity] = attempt
    for attempt in last.values():
        attempt.recorded = True


def _add(attempt: Attempt, entry: Entry, step: Step) -> None:
    attempt.step = step
    if entry.kind == Kind.BEGAN:
        attempt.calls.append(Call(attempt, entry))
    elif entry.kind == Kind.SEED:
        attempt.seeds.append(entry)
    elif entry.kind == Kind.RELEASED:
        attempt.released = entry
    else:
        call = next(call for call in attempt.calls if not call.ended)
        call.ended, call.in_time = entry, not attempt.released and not entry.data.get("cancelled")
