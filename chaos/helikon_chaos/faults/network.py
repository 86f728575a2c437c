"""Faults between one worker, or the caller, and the server."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from helikon_chaos.errors import ChaosError
from helikon_chaos.faults.base import Fault, Until, in_full
from helikon_chaos.fleet import Stop
from helikon_chaos.stack.toxiproxy import Link, Stream

if TYPE_CHECKING:
    from helikon_chaos.trial import Trial

_STREAMS: dict[str, tuple[Stream, ...]] = {
    "to server": ("upstream",),
    "from server": ("downstream",),
    "both": ("upstream", "downstream"),
}


@dataclass(frozen=True)
class _NetworkFault(Fault):
    of: Literal["worker", "caller"] = field(default="worker", kw_only=True)
    needs_proxy = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.of not in ("worker", "caller"):
            raise ValueError(f"`of` must be 'worker' or 'caller', not {self.of!r}")
        if self.of == "caller" and self.disables and not isinstance(self.until, timedelta):
            raise ValueError("A caller that is cut off cannot see the run end: give `until` as a timedelta")

    def victim(self, stop: Stop) -> str:
        return "caller" if self.of == "caller" else stop.worker.name

    def _link(self, trial: "Trial", stop: Stop) -> Link:
        if link := trial.client_link if self.of == "caller" else stop.worker.link:
            return link
        raise ChaosError("To arm a network fault in a running trial, open the trial with proxied=True")


@dataclass(frozen=True)
class Partition(_NetworkFault):
    """Close every connection and refuse new ones."""

    disables = True

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        link = self._link(trial, stop)
        await in_full(link.set_connected, False)
        try:
            yield
        finally:
            await in_full(link.set_connected, True)


@dataclass(frozen=True)
class _Toxic(_NetworkFault):
    direction: Literal["to server", "from server", "both"] = field(default="both", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.direction not in _STREAMS:
            raise ValueError(f"`direction` must be one of {list(_STREAMS)}, not {self.direction!r}")

    @asynccontextmanager
    async def _poisoned(self, link: Link, kind: str, **attributes: int) -> AsyncIterator[None]:
        async with AsyncExitStack() as healing:
            for stream in _STREAMS[self.direction]:
                await in_full(link.add_toxic, kind, stream, **attributes)
                healing.push_async_callback(in_full, link.remove_toxic, kind, stream)
            yield


@dataclass(frozen=True)
class BlackHole(_Toxic):
    """Drop data and keep the connections open, so that neither side is told."""

    disables = True

    def applied(self, trial: "Trial", stop: Stop) -> AbstractAsyncContextManager[None]:
        return self._poisoned(self._link(trial, stop), "timeout", timeout=0)


@dataclass(frozen=True)
class Reset(_Toxic):
    """Answer data with a TCP reset."""

    until: Until | timedelta = field(default=timedelta(milliseconds=500), kw_only=True)
    disables = True

    def applied(self, trial: "Trial", stop: Stop) -> AbstractAsyncContextManager[None]:
        return self._poisoned(self._link(trial, stop), "reset_peer", timeout=0)


@dataclass(frozen=True)
class Latency(_Toxic):
    delay: timedelta = field(default=timedelta(milliseconds=100), kw_only=True)
    until: Until | timedelta = field(default=Until.RUN_ENDS, kw_only=True)

    def applied(self, trial: "Trial", stop: Stop) -> AbstractAsyncContextManager[None]:
        return self._poisoned(
            self._link(trial, stop), "latency", latency=self.delay // timedelta(milliseconds=1)
        )


@dataclass(frozen=True)
class NarrowBandwidth(_Toxic):
    kilobytes_per_second: int = field(default=64, kw_only=True)
    until: Until | timedelta = field(default=Until.RUN_ENDS, kw_only=True)

    def applied(self, trial: "Trial", stop: Stop) -> AbstractAsyncContextManager[None]:
        return self._poisoned(self._link(trial, stop), "bandwidth", rate=self.kilobytes_per_second)
