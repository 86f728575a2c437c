"""Wrappers that record what the user's models, tools and context factory do, and put points around them."""

import copy
import hashlib
import inspect
import json
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from helikon_chaos.fleet.probe import Instrument, Probe, current_attempt
from helikon_chaos.record import Kind
from helikon_temporal.agents.agent import AgentTool, HandoffTool, LlmAgent
from helikon_temporal.agents.compaction import Summarize
from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.items import JsonObject, ToolResult
from helikon_temporal.agents.model import Model, ModelRequest, ModelResponse
from helikon_temporal.agents.tools import Tool, Toolset

T = TypeVar("T")


def seed_digest(seed: Any) -> str:
    return hashlib.sha256(json.dumps(to_jsonable_python(seed), sort_keys=True).encode()).hexdigest()[:16]


@dataclass
class Watcher:
    probe: Probe
    instruments: Sequence[Instrument]

    def watch(self, root: LlmAgent) -> None:
        """Changes the agents in place: this process has its own."""
        for agent in list(root.reachable()):
            agent.model = self._model(agent.model, agent)
            agent.tools = [self.tool(tool, agent) for tool in agent.tools]
            if isinstance(agent.compaction, Summarize) and agent.compaction.model:
                agent.compaction = replace(agent.compaction, model=self._model(agent.compaction.model, agent))

    def ctx_factory(self, factory: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @contextmanager
        def noting_rejection(seed: Any) -> Iterator[None]:
            try:
                yield
            except Exception:
                self.probe.note(Kind.SEED, digest=seed_digest(seed), rejected=True)
                raise

        async def awaited(seed: Any, pending: Awaitable[Any]) -> Any:
            with noting_rejection(seed):
                return await pending

        def watched(seed: Any) -> Any:
            self.probe.note(Kind.SEED, digest=seed_digest(seed), rejected=False)
            with noting_rejection(seed):
                made = factory(seed)
            return awaited(seed, made) if inspect.isawaitable(made) else made

        return watched

    def tool(self, tool: Any, agent: LlmAgent) -> Any:
        if isinstance(tool, Toolset):
            return _WatchedToolset(tool, agent, self)
        if isinstance(tool, AgentTool | HandoffTool) or not isinstance(tool, Tool):
            return tool  # no user code to watch, or a mistake that the worker will name

        def bind(ctx: RunContext[Any], arguments: JsonObject) -> Callable[[], Any]:
            if attempt := current_attempt.get():
                attempt.step = replace(attempt.step, tool=tool.name)
            call = tool.bind(ctx, arguments)
            for instrument in self.instruments:
                call = instrument.wrap_call(call, tool)
            limit = tool.max_attempts or (tool.retry_policy and tool.retry_policy.maximum_attempts)
            return self._call(call, key=ctx.idempotency_key, once=limit == 1, hooked=bool(agent.hooks))

        watched = copy.copy(tool)
        object.__setattr__(watched, "bind", bind)  # keeps the tool's class, which is frozen
        return watched

    def _model(self, model: Model, agent: LlmAgent) -> Model:
        if not isinstance(model, Model):
            return model
        answering = model
        for instrument in self.instruments:
            answering = instrument.wrap_model(answering, agent)
        return _WatchedModel(model, answering, agent.name, self)

    def _call(self, call: Callable[[], Any], **facts: Any) -> Callable[[], Any]:
        def in_thread() -> Any:
            self.probe.stop("before")
            self.probe.note(Kind.BEGAN, **facts)
            try:
                value = call()
            except BaseException as error:
                self.probe.stop("during")
                self._ended(error.args, error)
                raise
            if inspect.isawaitable(value):  # an async tool under a decorator that is not
                return self._finish(lambda: value)
            self.probe.stop("during")
            self._ended([value])
            return value

        async def on_loop() -> Any:
            return await self.around(call, **facts)

        return on_loop if inspect.iscoroutinefunction(call) else in_thread

    async def around(self, call: Callable[[], Awaitable[T]], **facts: Any) -> T:
        await self.probe.pause("before")
        self.probe.note(Kind.BEGAN, **facts)
        return await self._finish(call)

    async def _finish(self, call: Callable[[], Awaitable[T]]) -> T:
        try:
            try:
                value = await call()
            except Exception:
                await self.probe.pause("during")
                raise
            await self.probe.pause("during")
        except BaseException as error:
            self._ended(error.args, error)
            raise
        self._ended([value])
        return value

    def _ended(self, values: Sequence[Any], error: BaseException | None = None) -> None:
        name = type(error).__name__ if error is not None else None
        self.probe.note(
            Kind.ENDED, size=_size(values), error=name, cancelled=isinstance(error, CancelledError)
        )


def _size(values: Sequence[Any]) -> int:
    """Of text only: measuring anything else could use it up."""
    texts = (value.message.text if isinstance(value, ModelResponse) else value for value in values)
    return sum(len(text) for text in texts if isinstance(text, str | bytes))


@dataclass(eq=False)
class _WatchedModel:
    _original: Model
    _answering: Model
    _agent: str
    _watcher: Watcher

    async def respond(self, request: ModelRequest) -> ModelResponse:
        results = takewhile(lambda item: isinstance(item, ToolResult), reversed(request.items))
        errors = [getattr(result, "is_error", False) for result in results][::-1]
        return await self._watcher.around(
            lambda: self._answering.respond(request), agent=self._agent, turn=request.turn, errors=errors
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


@dataclass(eq=False)
class _WatchedToolset(Toolset):
    _original: Toolset
    _agent: LlmAgent
    _watcher: Watcher

    async def list_tools(self) -> Sequence[Tool]:
        return [self._watcher.tool(tool, self._agent) for tool in await self._original.list_tools()]

    async def aclose(self) -> None:
        await self._original.aclose()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)
