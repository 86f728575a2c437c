"""A step's result, in a size that Temporal accepts. One that it refuses would be retried, tool and all."""

from dataclasses import replace

from temporalio.common import RawValue

from helikon_temporal import limits
from helikon_temporal.agents.items import ToolResult
from helikon_temporal.agents.usage import NO_USAGE
from helikon_temporal.durable import wire
from helikon_temporal.durable.activities.work import Work
from helikon_temporal.errors import ModelCallFailed, PayloadTooLarge, describe, too_large
from helikon_temporal.payloads.entries import Asked, Compacted, Delegated, Entry, Replied, Returned
from helikon_temporal.payloads.failures import clip
from helikon_temporal.payloads.steps import InvokeTool

_NO_CODEC_INFLATES_PAST_THE_LIMIT = limits.ENCODED_PAYLOAD // 8


async def fitted(work: Work, entry: Entry) -> RawValue:
    """Raises a `RunError` for an entry that does not fit and that the model cannot be told about."""
    try:
        return await _packed(work, entry)
    except (PayloadTooLarge, ValueError) as error:
        problem = str(error) if isinstance(error, PayloadTooLarge) else _unstorable(work, error)
        match entry, work.step.task:
            case Returned(), _:
                assert isinstance(entry, Returned)
                text = f"The tool ran, but its result was dropped. {problem}"
                told = ToolResult(entry.result.call_id, text, is_error=True)
                return wire.pack(replace(entry, result=told, handoff=None))
            case Asked() | Delegated(), InvokeTool(index=index, call=call):
                told = ToolResult(call.id, f"The call was not run. {problem}", is_error=True)
                return wire.pack(Returned(index=index, result=told))
        if not isinstance(error, PayloadTooLarge):
            raise ModelCallFailed(problem) from None
        error.usage = entry.usage if isinstance(entry, Replied | Compacted) else NO_USAGE
        raise


async def _packed(work: Work, entry: Entry) -> RawValue:
    what, limit = _what(entry), work.services.max_result_bytes
    if isinstance(entry, Returned) and len(entry.result.text) > limit:
        raise too_large(what, len(entry.result.text.encode(errors="replace")), limit)
    packed = wire.pack(entry)
    size, converter = len(packed.payload.data), work.services.client.data_converter
    if size > limit:
        raise too_large(what, size, limit)
    if wire.offloads(converter) and size > limits.PART:
        return packed
    if converter.payload_codec and size > _NO_CODEC_INFLATES_PAST_THE_LIMIT:
        size = (await work.attempt.claim.converter.encode([packed]))[0].ByteSize()
        if size > limits.ENCODED_PAYLOAD:
            raise too_large(f"{what}, once encoded,", size, limits.ENCODED_PAYLOAD)
    if work.step.allowance is not None and size > work.step.allowance:
        raise too_large(what, size, work.step.allowance, "That is its share of a turn with this many calls.")
    return packed


def _what(entry: Entry) -> str:
    match entry:
        case Returned():
            return "The result"
        case Asked() | Delegated():
            return "The call"
        case Replied() | Compacted():
            return "The model's reply"
        case _:
            return "The text of the instructions"


def _unstorable(work: Work, error: ValueError) -> str:
    return f"It cannot be stored as JSON: {clip(work.services.redactor(describe(error)))[:500]}"
