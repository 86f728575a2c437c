"""What all faults share: each fires at a point, is recorded, and heals."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar

from helikon_chaos.fleet import Stop
from helikon_chaos.points import Point
from helikon_chaos.record import Kind, takeover
from helikon_chaos.stack import Stack

if TYPE_CHECKING:
    from helikon_chaos.trial import Trial


class Until(Enum):
    TAKEN_OVER = "another worker has the work, or the run has ended"
    RUN_ENDS = "the run has ended"


@dataclass(frozen=True)
class Fault(ABC):
    """Subclass it and write `applied` for a fault of your own, such as an outage of a service."""

    at: Point
    _: KW_ONLY
    until: Until | timedelta = Until.TAKEN_OVER
    """When it heals."""

    needs_proxy: ClassVar[bool] = False
    needs_caller: ClassVar[bool] = False
    disables: ClassVar[bool] = False
    """Whether its victim can get no work done meanwhile."""

    def __post_init__(self) -> None:
        if not isinstance(self.at, Point):
            raise TypeError(f'A fault fires at a point, such as during("charge"), not at {self.at!r}')
        if not isinstance(self.until, Until | timedelta):
            raise TypeError(f"`until` must be a timedelta or an Until, not {self.until!r}")

    @abstractmethod
    def applied(self, trial: "Trial", stop: Stop) -> AbstractAsyncContextManager[None]:
        """Do the harm on entry, while the worker waits at the point, and heal it on exit."""

    def victim(self, stop: Stop) -> str:
        """Whose lane of the timeline shows it."""
        return stop.worker.name

    def require(self, stack: Stack) -> None:  # noqa: B027
        """Raise `Unsupported` if this stack will not do."""

    async def inject(self, trial: "Trial", stop: Stop) -> None:
        """Apply the fault to a worker that has stopped, let the worker go on, and return once healed."""
        identity, victim = uuid.uuid4().hex[:8], self.victim(stop)
        position = len(trial.record.read())
        trial.record.write(
            Kind.FAULT,
            victim,
            stop.step,
            id=identity,
            name=type(self).__name__,
            moment=stop.moment,
            disables=self.disables,
            awaits_takeover=self.disables and victim == stop.worker.name and isinstance(self.until, Until),
        )
        async with self.applied(trial, stop):
            stop.resume()
            if self.disables and victim == stop.worker.name and stop.worker.alive:
                await trial.fleet.relieve(stop.worker)
            await self._lasted(trial, stop, identity, position)
        if self.disables and victim == stop.worker.name:
            stop.worker.impaired = False
        trial.record.write(Kind.HEALED, victim, stop.step, id=identity)

    async def _lasted(self, trial: "Trial", stop: Stop, identity: str, position: int) -> None:
        if isinstance(self.until, timedelta):
            await asyncio.sleep(self.until.total_seconds())
            return
        fault = next(entry for entry in trial.record.since(position) if entry.data.get("id") == identity)
        runs = [run for run in trial.endings if stop.step.belongs_to(run)]
        await trial.until(
            lambda: (
                any(trial.endings[run] is not None for run in runs)
                or (self.until is Until.TAKEN_OVER and takeover(fault, trial.record.since(position)))
            )
        )

    def __str__(self) -> str:
        return f"{type(self).__name__} {self.at}"


async def in_full(function: Callable[..., object], *arguments: Any, **named: Any) -> None:
    """Make a blocking call in a thread, and see it through even if cancelled, so that healing can follow."""
    call = asyncio.ensure_future(asyncio.to_thread(function, *arguments, **named))
    try:
        await asyncio.shield(call)
    finally:
        await asyncio.wait([call])
