"""What a checker answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

_MOST_REASONS = 5


class Verdict(StrEnum):
    """Worst first."""

    VIOLATED = "violated"
    UNKNOWN = "unknown"
    HELD = "held"


Observation = tuple[Verdict, str]


def held(reason: str) -> Observation:
    return Verdict.HELD, reason


def violated(reason: str) -> Observation:
    return Verdict.VIOLATED, reason


def unknown(reason: str) -> Observation:
    return Verdict.UNKNOWN, reason


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Verdict
    reasons: tuple[str, ...]

    @classmethod
    def of(cls, name: str, observations: Iterable[Observation]) -> Self | None:
        """The worst that was observed. None when nothing put the promise to the test."""
        observed = list(dict.fromkeys(observations))
        for verdict in Verdict:
            if reasons := [reason for found, reason in observed if found is verdict]:
                more = [f"and {len(reasons) - _MOST_REASONS} more"] * (len(reasons) > _MOST_REASONS)
                return cls(name, verdict, (*reasons[:_MOST_REASONS], *more))
        return None

    def __str__(self) -> str:
        return f"{self.name} {self.verdict}: {'; '.join(self.reasons)}"


PROMISES = {
    "G1": "Resume: no recorded step runs again, and attempts are finite",
    "G2": "One key: the same in every attempt of a call, and in no other call",
    "G3": "At most once: a single-attempt tool never starts twice",
    "G4": "Model errors are recorded and never retried",
    "G5": "Tool errors go to the model, and the tool is not run again",
    "G6": "A rejected seed ends the run before any further call",
    "G7": "Liveness: a disabled worker loses its work, a merely busy one keeps it",
    "G8": "Size: never a hang, a repeat or a terminated workflow",
    "G9": "Posture: no secret is stored or logged",
    "G10": "Upgrade: a deploy breaks no run in flight",
    "progress": "Every run ends, with an answer or a typed error",
    "replay": "Every history replays",
    "faults": "Every fault fired",
}
