"""The error tree.

HelikonError
├── RegistrationError           a worker was given a bad agent or setting
├── ModelError                  raised by a Model
├── RunIdConflict               the id belongs to another request
├── RunNotFound
├── ApprovalError               no such approval, or it was decided the other way
├── SessionError                a session could not be loaded or appended to
├── NewerFormat                 written by a later release
├── ReplayFailed                this release would not do what a history records
├── ServerUnavailable           no Temporal server to start
├── MissingExtra                an optional dependency is not installed
└── RunError                    a run ended without an answer
    ├── ModelCallFailed
    ├── SeedRejected
    ├── ToolOutcomeUnknown
    ├── AttemptsExhausted
    ├── MaxTurnsExceeded
    ├── TokenBudgetExceeded
    ├── InvalidOutput
    ├── GuardrailTripped
    ├── HookFailed
    ├── PayloadTooLarge
    ├── PayloadUnavailable
    ├── UnknownAgent
    ├── RunCancelled
    └── RunTimedOut
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from helikon_temporal.agents.usage import NO_USAGE, Usage


class HelikonError(Exception):
    """The base of everything that this library raises on purpose."""


class RegistrationError(HelikonError):
    """A worker was given a bad agent or setting."""


class ModelError(HelikonError):
    """A provider call failed. Only `RetryingModel` acts on `retryable` and `retry_after`."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: timedelta | float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retryable = retryable
        self.retry_after = (
            timedelta(seconds=retry_after) if isinstance(retry_after, int | float) else retry_after
        )


class RunIdConflict(HelikonError):
    """The run id is taken by a run with another agent, input or seed."""


class RunNotFound(HelikonError):
    """No agent run has this id, or the namespace no longer retains it."""


class ApprovalError(HelikonError):
    """No call waits under this approval id, or it was already decided the other way."""


class SessionError(HelikonError):
    """A session could not be loaded, or a finished run could not be appended to it."""

    def __init__(self, message: str, *, run_id: str = "") -> None:
        super().__init__(message)
        self.run_id = run_id


class NewerFormat(HelikonError):
    """The data was written by a later release of this library."""


class ReplayFailed(HelikonError):
    """This release would not do what a recorded history says was done."""


class ServerUnavailable(HelikonError):
    """There is no Temporal server to start or to connect to."""


class MissingExtra(HelikonError, ImportError):
    """An optional dependency is not installed."""


class RunError(HelikonError):
    """The run ended without an answer."""

    def __init__(self, message: str, *, run_id: str = "", usage: Usage = NO_USAGE, **details: Any) -> None:
        super().__init__(message)
        self.run_id = run_id
        self.usage = usage
        self.details = details
        vars(self).update(details)


class ModelCallFailed(RunError):
    """A model call failed, timed out or was cut off."""

    status: int | None = None


class SeedRejected(RunError):
    """The worker's context factory refused the run's seed."""


class ToolOutcomeUnknown(RunError):
    """A single-attempt tool was lost or timed out: its effect happened once or not at all."""

    tool: str = ""
    idempotency_key: str = ""


class AttemptsExhausted(RunError):
    """Every attempt of a step was lost."""

    step: str = ""


class MaxTurnsExceeded(RunError):
    """The model was still calling tools at the turn limit."""


class TokenBudgetExceeded(RunError):
    """The run spent its token budget."""


class InvalidOutput(RunError):
    """The answer did not fit the output type."""


class GuardrailTripped(RunError):
    """A guardrail refused the input or the output."""

    guardrail: str = ""
    stage: str = ""


class HookFailed(RunError):
    """A hook, a guardrail or computed instructions raised."""


class PayloadTooLarge(RunError):
    """Data went past a size limit."""

    size: int = 0
    limit: int = 0


class PayloadUnavailable(RunError):
    """An offloaded payload is missing or corrupt."""


class UnknownAgent(RunError):
    """No worker on the task queue has the agent."""


class RunCancelled(RunError):
    """The run was cancelled."""


class RunTimedOut(RunError):
    """The run reached its timeout."""


def too_large(what: str, size: int, limit: int, advice: str = "") -> PayloadTooLarge:
    message = f"{what} is {size:,} bytes, over the limit of {limit:,} bytes. {advice}"
    return PayloadTooLarge(message.rstrip(), size=size, limit=limit)


def describe(error: BaseException) -> str:
    """An exception's type and message, even when its `__str__` raises."""
    return "".join(traceback.format_exception_only(error)).strip()


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that a missing one says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs the '{extra}' extra: pip install 'helikon-temporal[{extra}]'", name=error.name
        ) from error
