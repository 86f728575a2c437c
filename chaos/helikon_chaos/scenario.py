"""What to run under faults."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.config import RunConfig

Options: TypeAlias = Mapping[str, Any] | Callable[[Path], Mapping[str, Any]]
"""Keyword arguments, or a function of the world that gives them in the process that needs them."""


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """An agent, a request to it, and a way to see its side effects.

    Each function gets `world`, a folder that is new for every trial. Its name is a valid identifier, so it
    can also key outside resources such as a database schema.
    """

    agent: Callable[[Path], LlmAgent]
    """Called in each worker process. Closures and lambdas work."""
    input: Any
    observe: Callable[[Path], Any] | None = None
    """The side effects that matter, as any comparable value. May be async."""
    setup: Callable[[Path], Any] | None = None
    """Called before any worker starts. May be async."""
    ctx_seed: Any = None
    config: RunConfig = field(default_factory=RunConfig)
    worker: Options = field(default_factory=dict)
    """For `TemporalAgentWorker`. Heartbeats are sent every second unless this says otherwise."""
    client: Options = field(default_factory=dict)
    """For `Client.connect`, in workers and callers alike: `data_converter`, `plugins` and so on."""
    secrets: Sequence[str] = field(default=(), repr=False)
    """Text that must not turn up in any history or log."""

    def __post_init__(self) -> None:
        if not callable(self.agent):
            raise TypeError(
                "A Scenario's agent is a function, `(world) -> LlmAgent`, because each worker process builds "
                f"its own; this is {type(self.agent).__name__}"
            )
        if isinstance(self.secrets, str):
            raise TypeError("A Scenario's secrets are a list of strings, not one string")


def resolve(options: Options, world: Path) -> dict[str, Any]:
    return dict(options(world) if callable(options) else options)
