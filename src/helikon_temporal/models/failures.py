"""From a provider's ways of failing to `ModelError`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from types import ModuleType

from helikon_temporal.errors import ModelError, describe

_LONGEST_MESSAGE = 2000
_SHORTEST_SECRET = 6
# An error inside a stream arrives under status 200, and is known by its name.
_STATUS_OF = {
    "api_error": 500,
    "overloaded_error": 529,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "server_error": 500,
    "server_is_overloaded": 503,
    "timeout_error": 504,
    # Bedrock's.
    "internalServerException": 500,
    "modelStreamErrorException": 500,
    "modelTimeoutException": 408,
    "serviceUnavailableException": 503,
    "throttlingException": 429,
}


def from_exception(error: Exception, sdk: ModuleType) -> ModelError:
    """`sdk` is `openai` or `anthropic`, whose exceptions have the same names and attributes."""
    if isinstance(error, ModelError):
        return error
    if isinstance(error, sdk.APIConnectionError):
        cause = describe(error.__cause__ or error)
        return ModelError(f"The connection to the provider failed: {cause}", retryable=True)
    if isinstance(error, sdk.APIStatusError):
        return reported(error.body or error.message, error.status_code, error.response.headers)
    if isinstance(error, sdk.APIError):
        return reported(error.body or error.message)
    return ModelError(f"The request could not be made, or its reply not read: {describe(error)}")


def reported(body: object, http_status: int = 200, headers: Mapping[str, str] | None = None) -> ModelError:
    """An error that the provider described, in a response's body or in a stream."""
    headers = headers or {}
    detail = body.get("error") or body if isinstance(body, dict) else body
    fields = detail if isinstance(detail, dict) else {}
    names = [str(fields.get("code")), str(fields.get("type"))]
    status = http_status if http_status >= 300 else next(filter(None, map(_named_status, names)), None)
    passes = status in (408, 409, 429) or (status is not None and status >= 500 and status != 501)
    advice = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passes)
    return ModelError(
        f"The provider answered {status or 'with an error'}: {fields.get('message') or detail}",
        status=status,
        retryable=advice and "insufficient_quota" not in names,
        retry_after=_retry_after(headers),
    )


def refusal(reason: str | None) -> ModelError:
    return ModelError(f"The model refused to answer: {reason or 'no reason was given'}")


def unfinished(reason: str = "the stream ended early") -> ModelError:
    return ModelError(f"The provider did not finish its reply: {reason}", retryable=True)


def fit_to_store(error: ModelError, secrets: Iterable[str]) -> ModelError:
    """A short copy without credentials, which providers and HTTP libraries quote when they refuse them."""
    message = str(error)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, "[redacted]")
    return ModelError(
        message[:_LONGEST_MESSAGE],
        status=error.status,
        retryable=error.retryable,
        retry_after=error.retry_after,
    )


def _named_status(name: str) -> int | None:
    return int(name) if len(name) == 3 and name.isdecimal() else _STATUS_OF.get(name)


def _retry_after(headers: Mapping[str, str]) -> timedelta | None:
    for name, unit in (("retry-after-ms", "milliseconds"), ("retry-after", "seconds")):
        with suppress(KeyError, ValueError, OverflowError):
            return timedelta(**{unit: max(float(headers[name]), 0)})
    with suppress(KeyError, ValueError, OverflowError):
        moment = parsedate_to_datetime(headers["retry-after"])
        return max(moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC), timedelta(0))
    return None
