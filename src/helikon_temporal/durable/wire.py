"""Our payloads inside Temporal's.

They travel as raw JSON, so that a client's own payload converter has no say in their form, while its
codec and external storage apply as to any other.
"""

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError

from helikon_temporal import limits, payloads
from helikon_temporal.errors import NewerFormat, PayloadUnavailable
from helikon_temporal.payloads import Body, Recorded
from helikon_temporal.payloads.entries import Decision, Failed


def pack(body: Body) -> RawValue:
    return raw_json(payloads.encode(body))


def raw_json(data: bytes) -> RawValue:
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=data))


def unpack(value: RawValue) -> Recorded:
    return payloads.decode(value.payload.data)


def unpack_decision(value: RawValue) -> Recorded | None:
    """Anyone can signal a workflow, so nothing but a decision is believed.

    Every release must skip the same signals, so a later format of decision needs another signal name.
    """
    try:
        recorded = unpack(value)
    except (ValueError, NewerFormat):
        return None
    return recorded if isinstance(recorded.body, Decision) else None


async def decode(converter: DataConverter, payload: Payload) -> RawValue:
    """A payload from a fetched history, out of the store and through the codec."""
    try:
        [value] = await converter.decode([payload], [RawValue])
    except Exception as error:
        if isinstance(error.__cause__, PayloadUnavailable):
            raise error.__cause__ from None
        raise
    return value  # type: ignore[no-any-return]


def offloads(converter: DataConverter) -> bool:
    """Whether every payload too large for Temporal goes to a store."""
    storage = converter.external_storage
    return storage is not None and storage.payload_size_threshold <= limits.PART


def summary(text: str) -> str:
    """A line for Temporal's UI, which refuses one over 400 bytes once the codec has had it."""
    return text.encode(errors="replace")[:100].decode(errors="ignore")


def as_failure(failed: Failed) -> ApplicationError:
    # No codec covers a failure's message, so the text goes into the details.
    message = f"The agent run ended with {failed.error}"
    return ApplicationError(message, pack(failed), type=failed.error, non_retryable=True)


def from_failure(error: BaseException | None) -> Failed | None:
    """What `as_failure` was given, if it made this error."""
    if not isinstance(error, ApplicationError) or not error.details:
        return None
    body = payloads.reread(error.details[0])
    return body if isinstance(body, Failed) else None
