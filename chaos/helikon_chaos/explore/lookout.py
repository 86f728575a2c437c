"""The explorer's presence in a worker: it lists the crash points that it passes, and stops at some."""

import asyncio
import inspect
import os
import socket
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeAlias

from temporalio import activity, worker

from helikon_chaos.explore import tracing
from helikon_chaos.explore.schedule import AFTER, BEFORE, CrashPoint, Line, Sighting, step_address
from helikon_chaos.explore.tape import Tape, Turn
from helikon_chaos.fleet import Instrument, Probe, current_attempt
from helikon_temporal.agents.agent import AgentTool, HandoffTool, LlmAgent
from helikon_temporal.agents.model import Model, ModelRequest, ModelResponse
from helikon_temporal.agents.tools import Tool

MOMENT = "exploring"
UNPLUGGED = "unplugged"

# The sampling rule for loops: of a line's visits from one line of the tool, the first two and the last.
_FIRST_VISITS = 2

# A sighting's parts. A hot loop makes millions, and few are kept.
_Passing: TypeAlias = tuple[str, int, Line | None, Line | None, tuple[Line, ...], Line | None]


@dataclass(frozen=True)
class AtTarget:
    sighting: Sighting
    attempts: list[activity.Info]
    """All that the worker holds, and that a fault would lose."""


@dataclass(frozen=True)
class Passed:
    sightings: list[Sighting]


@dataclass(frozen=True)
class Recorded:
    step: str
    turn: Turn


class _Passage:
    """One attempt's way through its crash points."""

    def __init__(self, lookout: "Lookout", info: activity.Info) -> None:
        self.info = info
        self.step = step_address((info.workflow_id or "").partition("/")[2], info.activity_id)
        self.tool: str | None = None
        self.lost = False
        self._lookout, self._attempt = lookout, current_attempt.get()
        self._targets = {(point.place, point.visit) for point in lookout.targets if point.step == self.step}
        self.watched = bool(self._targets or not lookout.targets)
        self._places: dict[Line, str] = {}
        self._visits: dict[str, int] = {}
        self._rounds: dict[Hashable, int] = {}
        self._sampled: dict[Hashable, _Passing] = {}
        self._previous: tuple[Line | None, tuple[Line, ...], Line | None] = None, (), None
        self._latest: dict[int, Line | None] = {}
        """The last line at each depth of calls."""
        self._root: CodeType | None = None
        self._in_tool: tuple[Line, ...] = ()
        """Where the tool's own task or thread is, which stands for the callers of those that it starts."""

    @property
    def began(self) -> bool:
        return BEFORE in self._visits

    def on_line(self, line: Line, descent: tracing.Descent) -> None:
        if line not in self._places:
            self._places[line] = str(line)
        self._root, callers = self._root or descent.root, descent.callers
        if descent.root is self._root:
            self._in_tool = *callers, line
        else:
            callers = *self._in_tool, *callers
        self._pass(self._places[line], (line, descent.callers[:1]), line, callers)

    def reach(self, end: str) -> None:
        self._pass(end, end, None, ())

    def _pass(self, place: str, loop: Hashable, line: Line | None, callers: tuple[Line, ...]) -> None:
        if self.lost or not self.watched or AFTER in self._visits:
            return
        visit = self._visits[place] = self._visits.get(place, 0) + 1
        self._rounds[loop] = min(self._rounds.get(loop, 0), _FIRST_VISITS) + 1
        slot = loop, self._rounds[loop]
        self._sampled.pop(slot, None)  # so that the order stays that of execution
        self._sampled[slot] = passed = place, visit, line, *self._previous
        self._previous = line, callers, self._latest.get(len(callers))
        self._latest[len(callers)] = line
        if (place, visit) in self._targets:
            self.tell(AtTarget(self._sighting(passed), [held.info for held in list(_held)]))
        if place == AFTER and not self.lost:
            self.tell(Passed([self._sighting(passed) for passed in list(self._sampled.values())]))

    def _sighting(self, passed: _Passing) -> Sighting:
        return Sighting(CrashPoint(self.step, *passed[:2]), self.tool, *passed[2:])

    def tell(self, news: AtTarget | Passed | Recorded) -> None:
        self._lookout.probe.stop(MOMENT, news, attempt=self._attempt)


_passage: ContextVar[_Passage] = ContextVar("helikon_chaos_passage")
_held: set[_Passage] = set()


@dataclass
class Lookout(Instrument):
    targets: Collection[CrashPoint]
    """With none, every step is traced. Otherwise only theirs are."""
    tape: Tape | None
    """None leaves the models alone. A turn that is not on it is asked for."""

    def prepare(self, probe: Probe) -> None:
        self.probe = probe
        tracing.follow_into_threads()
        for kind in (AgentTool, HandoffTool):
            kind.bind = _beginning(kind.bind)  # type: ignore[method-assign]

    def interceptors(self) -> Sequence[worker.Interceptor]:
        return [_Interceptor(self)]

    def wrap_model(self, model: Model, agent: LlmAgent) -> Model:
        return _TapedModel(model, self)

    def wrap_call(self, call: Callable[[], Any], tool: Tool) -> Callable[[], Any]:
        passage = _passage.get()
        passage.tool = tool.name
        listener = tracing.Listener(passage.on_line, tracing.home_of(getattr(tool, "function", None)))

        def traced() -> AbstractContextManager[None]:
            return tracing.listening(listener) if passage.watched else nullcontext()

        async def finish(pending: Awaitable[Any]) -> Any:
            with traced():
                task = asyncio.ensure_future(_outcome(pending))
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                # Whether a thawed worker hears of its loss in time is luck. Here it never does.
                if not passage.lost:
                    task.cancel()
            value, error = await task
            if error:
                raise error
            return value

        def in_thread() -> Any:
            passage.reach(BEFORE)
            with traced():
                value = call()
            return finish(value) if inspect.isawaitable(value) else value

        async def on_loop() -> Any:
            return await in_thread()

        return on_loop if inspect.iscoroutinefunction(call) else in_thread


def _beginning(bind: Callable[..., Any]) -> Callable[..., Any]:
    """For tools that the runtime carries out itself. They have no call to wrap, but their steps run hooks."""

    def begin(tool: Tool, *arguments: Any) -> Any:
        if not (passage := _passage.get()).began:
            passage.tool = tool.name
            passage.reach(BEFORE)
        return bind(tool, *arguments)

    return begin


async def _outcome(pending: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """A task would let a tool's `sys.exit()` end the event loop."""
    try:
        return await pending, None
    except BaseException as error:
        return None, error


def unplug(port: int, probe: Probe) -> None:
    """Before a freeze, hang up on the server, or each open poll would swallow a task for ten seconds.

    Swapping the descriptor, unlike a shutdown, does not wake the SDK, which would connect again at once.
    """
    for passage in list(_held):
        passage.lost = True
    dead, other_end = socket.socketpair()
    other_end.close()
    with dead:
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            if _peer_port(descriptor) == port:
                os.dup2(dead.fileno(), descriptor, inheritable=False)
    probe.note(UNPLUGGED)


def _peer_port(descriptor: int) -> int | None:
    with suppress(OSError):
        connection = socket.socket(fileno=descriptor)
        try:
            if connection.family in (socket.AF_INET, socket.AF_INET6):
                return int(connection.getpeername()[1])
        finally:
            connection.detach()
    return None


@dataclass
class _Interceptor(worker.Interceptor):
    lookout: Lookout

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Inbound(next, self.lookout)


class _Inbound(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, lookout: Lookout) -> None:
        super().__init__(next)
        self._lookout = lookout

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        passage = _Passage(self._lookout, activity.info())
        _passage.set(passage)
        _held.add(passage)
        try:
            result = await super().execute_activity(input)
            if passage.began:
                passage.reach(AFTER)
            return result
        finally:
            _held.discard(passage)


@dataclass
class _TapedModel:
    model: Model
    lookout: Lookout

    async def respond(self, request: ModelRequest) -> ModelResponse:
        passage, tape, world = _passage.get(None), self.lookout.tape, self.lookout.probe.world.name
        if not passage or passage.began or passage.tool:  # the user's own code is asking
            return await self.model.respond(request)
        passage.reach(BEFORE)
        if tape and (turn := tape.get(passage.step)) and turn.answers(request):
            response = turn.played(request, world)
            if request.stream and response.message.text:
                request.stream.write(response.message.text)
        else:
            response = await self.model.respond(request)
        if tape is not None and isinstance(response, ModelResponse) and not self.lookout.targets:
            passage.tell(Recorded(passage.step, Turn.of(request, response, world)))
        return response
