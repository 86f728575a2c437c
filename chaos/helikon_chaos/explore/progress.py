"""Telling the user how far a long exploration has come."""

from collections.abc import Callable
from dataclasses import dataclass

_EVERY_SECONDS = 5


@dataclass(frozen=True)
class Progress:
    done: int
    planned: int
    failing: int
    seconds: float
    """Since the first schedule began."""

    def __str__(self) -> str:
        left = self.seconds / self.done * (self.planned - self.done)
        return f"{self.done}/{self.planned} schedules, {self.failing} failing, about {left:.0f} s to go"


def now_and_then(write: Callable[[str], None]) -> Callable[[Progress], None]:
    """A line every few seconds, which reads as well in a CI log as in a terminal."""
    last = 0.0

    def show(progress: Progress) -> None:
        nonlocal last
        if progress.seconds - last >= _EVERY_SECONDS and progress.done < progress.planned:
            last = progress.seconds
            write(f"exploring: {progress}")

    return show
