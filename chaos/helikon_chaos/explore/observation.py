"""What `observe` returned, in a form that can be kept and compared."""

from collections.abc import ItemsView, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from helikon_chaos.errors import ChaosError
from helikon_chaos.trial import Trial
from helikon_temporal.errors import describe


@dataclass(frozen=True)
class Unobservable:
    """In place of an observation, when `observe` raised."""

    kind: str
    error: Exception = field(compare=False)

    def __repr__(self) -> str:
        return f"<observe raised {describe(self.error)!r}>"


async def observe(trial: Trial) -> Any:
    try:
        return snapshot(await trial.observe())
    except Exception as error:
        return Unobservable(type(error).__name__, error)


def snapshot(value: Any) -> Any:
    """A fake service's own list would change with the next run, and so always equal itself."""
    if isinstance(value, Iterator | ValuesView):
        return [snapshot(item) for item in value]
    with suppress(TypeError):  # views, generators and SQLite's rows cannot be copied
        return deepcopy(value)
    match value:
        case Mapping() | ItemsView():
            return {key: snapshot(item) for key, item in dict(value).items()}
        case Set():
            return {snapshot(item) for item in value}
        case list():
            return [snapshot(item) for item in value]
        case Sequence():
            return tuple(snapshot(item) for item in value)
        case _:
            return value


def same(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except (TypeError, ValueError) as error:
        raise ChaosError(f"What `observe` returns cannot be compared with ==: {error}") from error


def require_comparable(observed: Any) -> None:
    if isinstance(observed, Unobservable):
        error = observed.error
        raise ChaosError(f"Without any fault, `observe` raised {describe(error)}") from error
    if not same(observed, snapshot(observed)):
        raise ChaosError(
            f"The {type(observed).__name__} that `observe` returns does not equal a copy of itself. "
            "Build it of plain values or dataclasses, and not of objects that lack `__eq__`"
        )
