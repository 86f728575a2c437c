"""Schedules of several faults: making them from a seed, and shrinking one that fails."""

import random
from collections.abc import Awaitable, Callable, Sequence
from itertools import combinations

from helikon_chaos.explore.execution import Execution
from helikon_chaos.explore.oracle import Failure
from helikon_chaos.explore.schedule import Crash, FaultKind, Schedule, Sighting

_SAME_CALL = 0.75


def extended(
    survived: Execution, points: Sequence[Sighting], faults: Sequence[FaultKind], chance: random.Random
) -> Schedule | None:
    """One more fault, at a point that the run is known to pass after its last.

    Mostly that is in the retry of the same call, whose recovery code no single fault can reach.
    """
    step = survived.schedule.crashes[-1].point.step
    steps = list(dict.fromkeys(sighting.point.step for sighting in points))
    later = set(steps[steps.index(step) + 1 :]) if step in steps and not survived.error else set()
    in_retry = survived.passed.get(step, [])
    elsewhere = [sighting for sighting in points if sighting.point.step in later]
    choices = in_retry if in_retry and (not elsewhere or chance.random() < _SAME_CALL) else elsewhere
    if not choices:
        return None
    return Schedule((*survived.schedule.crashes, Crash(chance.choice(faults), chance.choice(choices).point)))


async def shrunk(failure: Failure, attempt: Callable[[Schedule], Awaitable[Failure | None]]) -> Failure:
    """The fewest of its faults that still fail."""
    crashes = failure.schedule.crashes
    for count in range(1, len(crashes)):
        for fewer in combinations(crashes, count):
            if smaller := await attempt(Schedule(fewer)):
                return smaller
    return failure
