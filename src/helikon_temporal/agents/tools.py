"""Tools: what an agent can do, and how each may be repeated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from functools import cached_property, partial
from typing import Any, Generic, ParamSpec, Protocol, TypeAlias, TypedDict, TypeVar, Unpack, overload

from helikon_temporal.agents.coercion import coerced
from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.hooks import MaybeAwaitable
from helikon_temporal.agents.items import JsonObject
from helikon_temporal.agents.model import ToolSpec
from helikon_temporal.agents.signature import ArgumentRole, Signature

P = ParamSpec("P")
R = TypeVar("R")

ApprovalPredicate: TypeAlias = Callable[[RunContext[Any], JsonObject], MaybeAwaitable[bool]]


class ToolEffect(Enum):
    """What a tool does to the world, for the worker's permission mode."""

    READ_ONLY = "read_only"
    WRITE = "write"
    SIDE_EFFECT = "side_effect"


class RetryPolicy(Protocol):
    """The part of `temporalio.common.RetryPolicy` that applies to lost attempts."""

    initial_interval: timedelta
    backoff_coefficient: float
    maximum_interval: timedelta | None
    maximum_attempts: int


class ToolOptions(TypedDict, total=False):
    """The keyword arguments of `@tool`. `Tool` explains them."""

    name: str
    description: str | None
    effect: ToolEffect
    max_attempts: int | None
    retry_policy: RetryPolicy | None
    timeout: timedelta | None
    needs_approval: bool | ApprovalPredicate


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(ABC):
    """The base of all tools. Most are made by `@tool`."""

    name: str
    description: str | None = None
    effect: ToolEffect = ToolEffect.SIDE_EFFECT
    max_attempts: int | None = None
    """How often a call may start when its workers die. 1 means at most once."""
    retry_policy: RetryPolicy | None = None
    timeout: timedelta | None = None
    needs_approval: bool | ApprovalPredicate = False
    """`True`, or a function of `(ctx, arguments)`: the run waits for `handle.approve` or `handle.deny`."""

    @property
    @abstractmethod
    def spec(self) -> ToolSpec:
        """What the model is shown."""

    @property
    def roles(self) -> Mapping[str, ArgumentRole]:
        """The arguments that hold shell commands or paths."""
        return {}

    @property
    def binds_at_once(self) -> bool:
        """Whether `bind` and `understood` can never block. Otherwise they are called in a thread."""
        return False

    def understood(self, arguments: JsonObject) -> JsonObject:
        """Valid arguments as the call will read them, for hooks, the posture and approvers to judge."""
        return arguments

    @abstractmethod
    def bind(self, ctx: RunContext[Any], arguments: JsonObject) -> Callable[[], Any]:
        """The call, ready to make but not yet made. Raises `InvalidArguments`.

        A coroutine function, or a `partial` of one, runs on the application's loop; anything else in
        a thread.
        """


@dataclass(frozen=True, kw_only=True, eq=False)
class FunctionTool(Tool, Generic[P, R]):
    """A function as a tool. Calling it calls the function."""

    function: Callable[P, R]

    @cached_property
    def _signature(self) -> Signature:
        # Read late: by the time a worker is built, forward references resolve.
        return Signature(self.function)

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description or self._signature.description, self._signature.schema)

    @property
    def roles(self) -> Mapping[str, ArgumentRole]:
        return self._signature.roles

    @property
    def binds_at_once(self) -> bool:
        return self._signature.is_plain

    def understood(self, arguments: JsonObject) -> JsonObject:
        return coerced(arguments, self._signature.schema)

    def bind(self, ctx: RunContext[Any], arguments: JsonObject) -> Callable[[], Any]:
        return self._signature.bind(ctx, arguments)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


class Toolset(ABC):
    """Tools that are only known once a worker runs, such as an MCP server's.

    Both methods run on the application's loop.
    """

    @abstractmethod
    async def list_tools(self) -> Sequence[Tool]:
        """Called for every step of an agent that has the toolset, so it should remember its answer."""

    @abstractmethod
    async def aclose(self) -> None:
        """Called when the worker stops."""


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool of a `def` or `async def` function. Its signature and docstring give the schema."""
    if function is None:
        return partial(tool, **options)
    options.setdefault("name", getattr(function, "__name__", ""))
    return FunctionTool(function=function, **options)
