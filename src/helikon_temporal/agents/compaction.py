"""Keeping a long conversation within a token budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from helikon_temporal.agents.items import AssistantMessage, Item, ToolResult, UserMessage, estimate_tokens
from helikon_temporal.agents.model import Model, ModelRequest
from helikon_temporal.agents.output import REPAIR_HEADING

_CLEARED = "[This result was removed to save space.]"
_DROPPED = "[Earlier turns were removed to save space.]"
_SUMMARY_HEADING = "[Summary of the conversation so far]\n"
_OUR_OWN = (_DROPPED, _SUMMARY_HEADING, REPAIR_HEADING)


@dataclass(frozen=True, kw_only=True)
class DropOldResults:
    """Past `max_tokens`, clear old tool results, and remove the oldest turns if that is not enough."""

    max_tokens: int


@dataclass(frozen=True, kw_only=True)
class Summarize:
    """Past `max_tokens`, replace the older turns with a summary by `model`, or by the agent's own."""

    max_tokens: int
    model: Model | None = None
    instructions: str = (
        "Summarize this conversation for the assistant that will continue it. Keep the goal, decisions, "
        "identifiers, results that are still needed, and every action that was already carried out."
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Cut:
    """A compaction, given by position so that recording it repeats none of the conversation."""

    keep_from: int = 0
    """Earlier items are removed."""
    task: int | None = None
    """A removed item that stays all the same: the request that the agent is working on."""
    note: str | None = None
    """Stands in for what was removed."""
    clear_before: int = 0
    """Earlier tool results lose their content."""

    def apply(self, items: Sequence[Item]) -> tuple[Item, ...]:
        task = () if self.task is None else (items[self.task],)
        note = () if self.note is None else (UserMessage(self.note),)
        cleared = map(_cleared, items[self.keep_from : self.clear_before])
        return (*task, *note, *cleared, *items[max(self.keep_from, self.clear_before) :])


def drop_old_results(items: Sequence[Item], max_tokens: int) -> Cut:
    recent = recent_turns(items, max_tokens // 3)
    older = [_cleared(item) for item in items[:recent]]
    keep_from = recent_turns(older, max_tokens // 4)
    if keep_from == 0:
        return Cut(clear_before=recent)
    return Cut(keep_from=keep_from, task=_task(items, keep_from), note=_DROPPED, clear_before=recent)


def summary_request(older: Sequence[Item], strategy: Summarize) -> ModelRequest:
    # As plain text, since providers refuse calls to tools that a request does not declare.
    transcript = "\n\n".join(map(_as_text, older))
    return ModelRequest(instructions=strategy.instructions, items=(UserMessage(transcript),))


def summarized(items: Sequence[Item], keep_from: int, summary: str) -> Cut:
    return Cut(keep_from=keep_from, task=_task(items, keep_from), note=_SUMMARY_HEADING + summary)


def recent_turns(items: Sequence[Item], tokens: int) -> int:
    """Where the newest turns that fit in `tokens` begin: at least one, and never between call and result."""
    start = len(items)
    for index in reversed(range(len(items))):
        tokens -= estimate_tokens(items[index])
        if tokens < 0 and start < len(items):
            break
        if not isinstance(items[index], ToolResult):
            start = index
    return start


def _task(items: Sequence[Item], keep_from: int) -> int | None:
    for index in reversed(range(len(items))):
        item = items[index]
        if isinstance(item, UserMessage) and not item.text.startswith(_OUR_OWN):
            return index if index < keep_from else None
    return None


def _cleared(item: Item) -> Item:
    if isinstance(item, ToolResult) and (len(item.text) > len(_CLEARED) or item.attachments):
        return replace(item, text=_CLEARED, attachments=())
    return item


def _as_text(item: Item) -> str:
    match item:
        case UserMessage():
            return f"User: {item.text}"
        case AssistantMessage():
            calls = "".join(f"\nCalls {call.name}({call.arguments})" for call in item.calls)
            return f"Assistant: {item.text}{calls}"
        case ToolResult():
            return f"{'Error' if item.is_error else 'Result'}: {item.text}"
