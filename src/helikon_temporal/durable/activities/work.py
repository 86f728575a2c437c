"""What a step has at hand while it runs."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from temporalio.client import Client
from temporalio.exceptions import ApplicationError

from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.hooks import overrides
from helikon_temporal.durable.cache import ConversationCache, Snapshot
from helikon_temporal.durable.history import History
from helikon_temporal.durable.liveness.attempt import Attempt
from helikon_temporal.durable.liveness.user_code import UserCode
from helikon_temporal.errors import HookFailed, NewerFormat, RunError, describe
from helikon_temporal.logs import logger
from helikon_temporal.payloads.entries import Briefing
from helikon_temporal.payloads.failures import clip
from helikon_temporal.payloads.state import Settings
from helikon_temporal.payloads.steps import Step
from helikon_temporal.posture import Gate, Redactor
from helikon_temporal.registry import Registry

_QUICK_TO_REDACT = 200_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    """One worker's own."""

    client: Client
    registry: Registry
    settings: Settings
    ctx_factory: Callable[[Any], Any] | None
    gate: Gate
    redactor: Redactor
    cache: ConversationCache
    max_result_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Work:
    services: Services
    step: Step
    attempt: Attempt
    agent: LlmAgent
    ctx: RunContext[Any]
    call: UserCode

    async def snapshot(self) -> Snapshot:
        return await load_snapshot(self.services, self.attempt, self.step)

    async def notify(self, moment: str, *args: Any) -> None:
        for hook in overrides(self.agent.hooks, moment):
            await self.consult(hook, *args)

    async def consult(
        self, function: Callable[..., Any], *args: Any, ctx: RunContext[Any] | None = None
    ) -> Any:
        """Call a hook, a guardrail or computed instructions. If it raises, the run ends."""
        try:
            return await self.call(function, ctx or self.ctx, *args)
        except Exception as error:
            self.log_error(f"{name_of(function)} raised", error)
            raise HookFailed(f"{name_of(function)} raised {describe(error)}") from None

    async def brief(self, agent: LlmAgent) -> Briefing:
        instructions = agent.instructions
        if callable(instructions):
            instructions = await self.consult(instructions, ctx=replace(self.ctx, agent=agent.name))
        if not isinstance(instructions, str):
            raise HookFailed(
                f"The instructions of {agent.name!r} gave {type(instructions).__name__}, not str"
            )
        compact_at = agent.compaction.max_tokens if agent.compaction else None
        return Briefing(agent=agent.name, instructions=instructions, compact_at=compact_at)

    async def redact(self, text: str) -> str:
        redactor = self.services.redactor
        return redactor(text) if len(text) < _QUICK_TO_REDACT else await asyncio.to_thread(redactor, text)

    def log_error(self, what: str, error: BaseException) -> None:
        log_error(self.services.redactor, self.attempt, what, error)


async def load_snapshot(services: Services, attempt: Attempt, step: Step) -> Snapshot:
    info = attempt.info
    history = History(services.client, info.workflow_id or "", info.workflow_run_id or "")
    try:
        return await services.cache.load(history, info.task_queue, step)
    except (RunError, NewerFormat):
        raise
    except Exception as error:
        # Nothing has begun, and another worker may have what this one lacks, such as a codec's new key.
        log_error(services.redactor, attempt, "The conversation could not be read", error)
        raise ApplicationError(f"The conversation could not be read ({type(error).__name__})") from None


def log_error(redactor: Redactor, attempt: Attempt, what: str, error: BaseException) -> None:
    # Never `exc_info`: a handler would format the exception itself, secrets and all.
    run_id, step = attempt.info.workflow_id, attempt.info.activity_id
    trace = clip(redactor.exception(error))
    logger.warning("Run %r, step %s: %s\n%s", run_id, step, what, trace, extra={"run_id": run_id})


def name_of(function: Callable[..., Any]) -> str:
    named = function.func if isinstance(function, partial) else function
    return getattr(named, "__name__", type(named).__name__)
