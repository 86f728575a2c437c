"""The harness's presence inside a worker process: it keeps the record, and stops at points."""

import asyncio
import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from temporalio import activity
from temporalio.worker import Interceptor

from helikon_chaos.fleet.channel import Channel
from helikon_chaos.points import Step
from helikon_chaos.record import Kind, Record
from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.model import Model
from helikon_temporal.agents.tools import Tool

_PULSE_SECONDS = 0.25
_STALL_SECONDS = 0.75


@dataclass
class Attempt:
    """The attempt that the current code serves. `step` gains its tool's name once that is known."""

    step: Step
    task_token: bytes = b""

    @classmethod
    def of(cls, info: activity.Info) -> Self:
        step = Step(
            workflow=info.workflow_id or "",
            execution=info.workflow_run_id or "",
            id=info.activity_id,
            activity=info.activity_type,
            attempt=info.attempt,
            scheduled=int(info.scheduled_time.timestamp() * 1000),
        )
        return cls(step, info.task_token)


current_attempt: ContextVar[Attempt | None] = ContextVar("helikon_chaos_attempt", default=None)


@dataclass(frozen=True)
class Ready:
    agent: str
    output_type: Any
    libraries: list[str]


@dataclass(frozen=True)
class Reached:
    number: int
    moment: str
    attempt: Attempt
    detail: Any


@dataclass(frozen=True)
class Resume:
    number: int


@dataclass(frozen=True)
class WorkflowBug:
    traceback: str


class Probe:
    current: ClassVar["Probe | None"] = None
    """None outside the harness's workers."""

    def __init__(self, channel: Channel, record: Record, worker: str, world: Path) -> None:
        self.channel = channel
        self.worker = worker
        self.world = world
        self.heartbeat_loop: asyncio.AbstractEventLoop | None = None
        """The Temporal worker's loop, known from its first task on."""
        self._record = record
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[None]] = {}
        Probe.current = self
        for job in (self._obey, self._watch_pulse):
            threading.Thread(target=job, name=f"helikon-chaos{job.__name__}", daemon=True).start()

    def note(self, kind: str, /, **data: Any) -> None:
        """Add an entry to the record, under the current attempt."""
        attempt = current_attempt.get()
        self._record.write(kind, self.worker, attempt.step if attempt else None, **data)

    def stop(self, moment: str, detail: Any = None, *, attempt: Attempt | None = None) -> None:
        """Tell the harness of a point, and block this thread until it answers."""
        self._reach(moment, detail, attempt).result()

    async def pause(self, moment: str, detail: Any = None) -> None:
        """Like `stop`, while the rest of this event loop goes on."""
        await asyncio.wrap_future(self._reach(moment, detail, None))

    def _reach(self, moment: str, detail: Any, attempt: Attempt | None) -> Future[None]:
        resumed: Future[None] = Future()
        resumed.set_running_or_notify_cancel()
        attempt = attempt or current_attempt.get()
        if not attempt and activity.in_activity():  # in a codec or a store, which run outside interceptors
            attempt = Attempt.of(activity.info())
        if attempt:
            number = next(self._numbers)
            self._waiting[number] = resumed
            self.channel.send(Reached(number, moment, attempt, detail))
        else:
            resumed.set_result(None)
        return resumed

    def _obey(self) -> None:
        try:
            while True:
                match self.channel.receive():
                    case Resume(number):
                        self._waiting.pop(number).set_result(None)
                    case order:
                        order(self)
        except (EOFError, ConnectionError):
            os._exit(1)

    def _watch_pulse(self) -> None:
        """Lets a checker tell a runtime that lost work from a machine that gave it no time."""
        while True:
            start = time.monotonic()
            time.sleep(_PULSE_SECONDS)
            if (seconds := time.monotonic() - start) > _STALL_SECONDS:
                self.note(Kind.STALLED, seconds=seconds)


class Instrument:
    """Extra code for worker processes. Override what you need; it is shipped with cloudpickle."""

    def prepare(self, probe: Probe) -> None:
        """Called first, on the application's loop, before the agent is built."""

    def interceptors(self) -> Sequence[Interceptor]:
        """Temporal interceptors. They run inside the harness's own, on the loop that sends heartbeats."""
        return ()

    def wrap_model(self, model: Model, agent: LlmAgent) -> Model:
        """What answers in place of one of the agent's models."""
        return model

    def wrap_call(self, call: Callable[[], Any], tool: Tool) -> Callable[[], Any]:
        """What runs in place of one bound tool call. Give a coroutine function for a coroutine function."""
        return call


def checkpoint(label: str) -> None:
    """In a `def` tool, mark the point `at(label)`. Outside the harness it does nothing."""
    if Probe.current:
        Probe.current.stop(f"at {label}")


async def async_checkpoint(label: str) -> None:
    """`checkpoint` for async tools and models."""
    if Probe.current:
        await Probe.current.pause(f"at {label}")
