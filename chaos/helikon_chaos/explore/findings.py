"""From failing schedules to findings: one for each cause."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from helikon_chaos.explore.diff import difference, printable
from helikon_chaos.explore.oracle import Failure
from helikon_chaos.explore.schedule import AFTER, BEFORE, FaultKind, Line, Schedule, Sighting
from helikon_chaos.explore.source import excerpt, shown


@dataclass(frozen=True, kw_only=True, repr=False)
class Finding:
    tool: str | None
    """None when the fault was in a model call."""
    schedule: Schedule
    """It reproduces the finding: give it, or its text, to `replay`."""
    expected: Any
    observed: Any
    fault: FaultKind
    sighting: Sighting
    """Where the fault struck."""
    diff: str
    source: str
    """The lines around, with the place of the fault marked."""
    summary: str
    remark: str | None = None
    schedules: tuple[Schedule, ...] = ()
    """All that fail for this cause."""

    @classmethod
    def of(cls, failure: Failure, others: Sequence[Failure], secrets: Sequence[str]) -> "Finding":
        sighting, fault, execution = failure.sighting, failure.fault, failure.execution
        remark = failure.remark or (None if sighting.tool else _BETWEEN_TOOLS)
        return cls(
            tool=sighting.tool,
            schedule=failure.schedule,
            expected=failure.expected,
            observed=execution.observed,
            fault=fault,
            sighting=sighting,
            diff=difference(failure.expected, execution.observed, secrets=secrets),
            source="\n".join(printable(line, secrets) for line in excerpt(sighting, _MARKS[fault])),
            summary=_summary(sighting, fault, len(failure.schedule) - 1),
            remark=remark and printable(remark, secrets),
            schedules=tuple(other.schedule for other in others),
        )

    @property
    def line(self) -> Line | None:
        """The last line that ran before the fault, or else the first that was about to."""
        return self.sighting.previous or self.sighting.line

    @property
    def callers(self) -> tuple[Line, ...]:
        """If `line` is in a helper, the lines that led there. The tool's own is first."""
        return self.sighting.callers

    def __repr__(self) -> str:
        return f"<Finding: {self.summary}>"

    def __str__(self) -> str:
        parts = (self.summary, self.source, self.remark, self.diff)
        return "\n\n".join(part for part in parts if part)


_BETWEEN_TOOLS = (
    "No tool was running. An earlier one left its work in the worker's memory, or a hook has effects"
)
_MARKS = {
    FaultKind.KILL: "the worker is killed here",
    FaultKind.FREEZE: "the worker freezes here, and goes on after another has taken over",
}


def _summary(sighting: Sighting, fault: FaultKind, earlier: int) -> str:
    if sighting.previous:
        where = f"after {shown(sighting.previous)}"
        where += f", called from {shown(sighting.callers[0])}" if sighting.callers else ""
    elif sighting.line:
        where = f"before {shown(sighting.line)}"
    else:
        where = "before the call" if sighting.point.place == BEFORE else "before the result is recorded"
    subject = sighting.tool or f"The model call {sighting.point.step}"
    following = f", following {earlier} other fault{'s' * (earlier > 1)}" if earlier else ""
    return f"{subject} is not safe from a {fault} {where}{following}"


def by_cause(failures: Sequence[Failure], points: Sequence[Sighting]) -> list[list[Failure]]:
    """Failures are joined by anything that they share: see `_traits`. The most telling of each is first."""
    order = {sighting.point: position for position, sighting in enumerate(points)}
    leaders: dict[Hashable, Hashable] = {}

    def leader(trait: Hashable) -> Hashable:
        while (above := leaders.setdefault(trait, trait)) != trait:
            leaders[trait] = leaders[above]
            trait = above
        return trait

    def rank(failure: Failure) -> tuple[Any, ...]:
        sighting, is_kill = failure.sighting, failure.fault is FaultKind.KILL
        position = order.get(sighting.point, len(order))
        return len(failure.schedule), not is_kill, not sighting.tool, not sighting.previous, position

    for failure in failures:
        for trait in _traits(failure, order.get(failure.sighting.point)):
            leaders[leader(trait)] = leader(failure.schedule)
    groups: dict[Hashable, list[Failure]] = {}
    for failure in sorted(failures, key=rank):
        groups.setdefault(leader(failure.schedule), []).append(failure)
    return list(groups.values())


def _traits(failure: Failure, position: int | None) -> Iterator[Hashable]:
    sighting, fault, outcome = failure.sighting, failure.fault, repr(failure.execution.observed)
    step, place = sighting.point.step, sighting.point.place
    yield "outcome", step, outcome
    yield "place", sighting.tool, fault, place
    if position is not None and len(failure.schedule) == 1:  # neighbours are one unsafe stretch
        for gap in (position, position + 1):
            yield "within a step", gap, fault, step
            yield "across steps", gap, fault, outcome
        if (fault, place) in ((FaultKind.KILL, AFTER), (FaultKind.FREEZE, BEFORE)):
            yield "runs twice", step
