"""Named places in a run, at which a worker stops until the harness lets it go on.

A target is a tool's name, a step's id or an activity's type. Step ids count from 0: `turn-1` is the second
model call, and `turn-1-call-0` is the first tool call that it asks for.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One attempt of one activity, as the worker that holds it sees it."""

    workflow: str
    """The run's id, or for a nested agent an id that starts with the run's and a slash."""
    execution: str
    """Temporal's run id, which changes at a rollover or a reset."""
    id: str
    activity: str
    attempt: int = 1
    scheduled: int = 0
    """When, in milliseconds. It tells apart two activities with one id, as before and after an approval."""
    tool: str | None = None

    def belongs_to(self, run_id: str) -> bool:
        return self.workflow == run_id or self.workflow.startswith(f"{run_id}/")

    def __str__(self) -> str:
        return f"{self.id} ({self.tool})" if self.tool else self.id


@dataclass(frozen=True, slots=True)
class Point:
    moment: str
    target: str | None = None
    """None matches every step."""
    attempt: int | None = None

    def matches(self, moment: str, step: Step) -> bool:
        return (
            self.moment == moment
            and self.target in (None, step.id, step.activity, step.tool)
            and self.attempt in (None, step.attempt)
        )

    def __str__(self) -> str:
        attempt = f"attempt {self.attempt}" if self.attempt else None
        return " ".join(filter(None, (self.moment, self.target, attempt)))


def before(target: str | None = None, *, attempt: int | None = None) -> Point:
    """A worker holds the attempt, and the model or tool is about to be called."""
    return Point("before", target, attempt)


def during(target: str | None = None, *, attempt: int | None = None) -> Point:
    """The model or tool has done its work, effects included, and has not yet returned."""
    return Point("during", target, attempt)


def after(target: str | None = None, *, attempt: int | None = None) -> Point:
    """The step's result is ready, and Temporal has not yet been told."""
    return Point("after", target, attempt)


def scheduling(target: str | None = None) -> Point:
    """In the workflow task that schedules the step. Tools are known here only by step id."""
    return Point("scheduling", target)


def rolling_over() -> Point:
    """In the workflow task that continues the run as a new execution."""
    return Point("rolling over")


def at(label: str, target: str | None = None, *, attempt: int | None = None) -> Point:
    """Where a model or tool calls `checkpoint(label)`."""
    return Point(f"at {label}", target, attempt)
