"""Where a run is crashed and how, as values and as text to paste.

kill@turn-1-call-0:refund.py:42          as that line is about to run
freeze@turn-1-call-0:refund.py:42#2      as it is about to run for the second time
kill@turn-1-call-0/turn-0:after          a nested agent's model has answered, and Temporal does not know
kill@turn-0:before,kill@turn-1:before    several faults
"""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self
from urllib.parse import quote

from helikon_chaos.errors import ChaosError

BEFORE, AFTER = "before", "after"

_CRASH = re.compile(
    r"(?P<fault>kill|freeze)@(?P<step>[\w/-]+):(?P<place>before|after|[^:\s]+:\d+)(?:#(?P<visit>[1-9]\d{0,11}))?"
)


class FaultKind(StrEnum):
    KILL = "kill"
    FREEZE = "freeze"


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        name = self.file.rpartition("/")[2]
        return f"{name if name.replace('.', '_').isidentifier() else quote(name)}:{self.number}"


@dataclass(frozen=True, slots=True)
class CrashPoint:
    step: str
    """A step's id, after those of the calls that lead to its nested agent."""
    place: str
    """`before`, `after`, or a file's name and a line."""
    visit: int = 1

    def __str__(self) -> str:
        return f"{self.step}:{self.place}{f'#{self.visit}' if self.visit > 1 else ''}"


@dataclass(frozen=True, slots=True)
class Sighting:
    """A crash point, as a worker passed it."""

    point: CrashPoint
    tool: str | None
    """None in a model call."""
    line: Line | None
    """What was about to run."""
    previous: Line | None
    """What had just run."""
    callers: tuple[Line, ...] = ()
    """The lines that led to `previous`, if it is in a helper. The tool's own is first."""
    earlier: Line | None = None
    """What its function had run before `previous`. A `with` line runs both before its block and after."""


@dataclass(frozen=True, slots=True)
class Crash:
    fault: FaultKind
    point: CrashPoint

    def __str__(self) -> str:
        return f"{self.fault}@{self.point}"


@dataclass(frozen=True, slots=True, repr=False)
class Schedule:
    """Crashes of one step hit its successive attempts, in this order."""

    crashes: tuple[Crash, ...] = ()

    @classmethod
    def at(cls, fault: FaultKind, point: CrashPoint) -> Self:
        return cls((Crash(fault, point),))

    @classmethod
    def parse(cls, text: "str | Schedule") -> Self:
        crashes = []
        for part in str(text).strip().strip("'\"`").split(","):
            if not (match := _CRASH.fullmatch(part.strip())):
                raise ChaosError(
                    f"{part.strip()[:200]!r} is not a schedule. One reads like "
                    "kill@turn-0-call-0:tools.py:42 or freeze@turn-0-call-0:before; every finding has one."
                )
            point = CrashPoint(match["step"], match["place"], int(match["visit"] or 1))
            crashes.append(Crash(FaultKind(match["fault"]), point))
        return cls(tuple(crashes))

    def __len__(self) -> int:
        return len(self.crashes)

    def __str__(self) -> str:
        return ",".join(map(str, self.crashes))

    def __repr__(self) -> str:
        return f"<Schedule {self or 'without faults'}>"


def step_address(nested: str, step_id: str) -> str:
    """`nested` is what a workflow's id adds to the run's. Its random suffixes differ from run to run."""
    return "/".join([*(child.rpartition("-")[0] for child in nested.split("/") if child), step_id])
