"""Typed errors across the wire."""

from collections.abc import Callable

from helikon_temporal import errors, limits
from helikon_temporal.errors import RunError, ToolOutcomeUnknown
from helikon_temporal.payloads.entries import Failed
from helikon_temporal.payloads.steps import InvokeTool

_TYPES = {
    name: value
    for name, value in vars(errors).items()
    if isinstance(value, type) and issubclass(value, RunError)
}


def as_entry(error: RunError, redact: Callable[[str], str] = str) -> Failed:
    name = next(base.__name__ for base in type(error).__mro__ if _TYPES.get(base.__name__) is base)
    return Failed(error=name, message=clip(redact(str(error))), details=error.details, usage=error.usage)


def as_error(failed: Failed, run_id: str = "") -> RunError:
    error_type = _TYPES.get(failed.error, RunError)
    return error_type(failed.message, run_id=run_id, usage=failed.usage, **failed.details)


def outcome_unknown(task: InvokeTool, what_happened: str) -> ToolOutcomeUnknown:
    return ToolOutcomeUnknown(
        f"The only attempt of the tool {task.call.name!r} {what_happened}. Its effect happened once or not "
        f"at all; its idempotency key was {task.key}",
        tool=task.call.name,
        idempotency_key=task.key,
    )


def clip(text: str) -> str:
    """An error's text, short enough to store. Redact first: a cut secret is no longer recognised."""
    if len(text) <= limits.ERROR_CHARACTERS:
        return text
    return (
        f"{text[: limits.ERROR_CHARACTERS - 100]}… [cut: the text has {len(text):,} characters, "
        f"and the limit is {limits.ERROR_CHARACTERS:,}]"
    )
