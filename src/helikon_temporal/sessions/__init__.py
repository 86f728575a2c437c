"""Conversations that outlast a run."""

from collections.abc import Sequence
from typing import Protocol

from helikon_temporal.agents.items import Item


class Session(Protocol):
    """The caller's store for one conversation. Workers never see it."""

    async def load(self) -> Sequence[Item]:
        """Everything appended so far, in order."""

    async def append(self, key: str, items: Sequence[Item]) -> None:
        """Add one run's items, all or none, unless that `key` was appended before."""


class InMemorySession:
    """A session that lasts as long as the object does."""

    def __init__(self, items: Sequence[Item] = ()) -> None:
        self._earlier = tuple(items)
        self._runs: dict[str, tuple[Item, ...]] = {}

    async def load(self) -> list[Item]:
        return [item for items in (self._earlier, *self._runs.values()) for item in items]

    async def append(self, key: str, items: Sequence[Item]) -> None:
        self._runs.setdefault(key, tuple(items))
