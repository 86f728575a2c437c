"""A run's events, as text for people or as JSON lines for programs.

In the text, whatever a user, model or tool wrote is indented or kept on one line, so that it cannot pass
for a line of ours.
"""

import json
import textwrap
from contextlib import aclosing
from dataclasses import fields
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client

from helikon_temporal.agents import events
from helikon_temporal.agents.items import Item
from helikon_temporal.agents.usage import Usage
from helikon_temporal.cli.connection import Connection
from helikon_temporal.cli.terminal import duration, inert, one_line, say
from helikon_temporal.durable.history import History
from helikon_temporal.errors import RunError
from helikon_temporal.runner import TemporalRunner

_INDENT = "    "
_MOST_CHARACTERS = 500


async def print_run(
    connection: Connection, client: Client, run_id: str, *, follow: bool, as_json: bool, full: bool
) -> RunError | None:
    """Returns the run's error, if it has failed."""
    transcript, event = Transcript(connection, run_id, full=full), None
    async with aclosing(TemporalRunner(client).attach(run_id).events(follow=follow)) as happened:
        async for event in happened:
            say(_json_line(run_id, event) + "\n" if as_json else transcript.add(event), end="")
    if not as_json and not isinstance(event, events.RunCompleted | events.RunFailed):
        say("still running")
        for step in (await History(client, run_id).describe()).pending_activities:
            waits = step.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
            state = "waits for a worker" if waits else f"on {one_line(step.last_worker_identity)}"
            say(f"{_INDENT}{step.activity_id} ({step.activity_type.name}) {state}")
    return event.error if isinstance(event, events.RunFailed) else None


class Transcript:
    def __init__(self, connection: Connection, run_id: str, *, full: bool) -> None:
        self._connection, self._run_id, self._full = connection, run_id, full
        self._started: datetime | None = None
        self._streaming = False
        self._last_reply = ""

    def add(self, event: events.Event) -> str:
        """What to print next."""
        if isinstance(event, events.TextDelta | events.TextDiscarded):
            # Nested agents write at the same time, so theirs is shown once it is recorded.
            return "" if event.path else self._stream(event)
        text = "".join(f"{line}\n" for line in self._lines(event))
        if self._streaming:
            text, self._streaming = f"\n{text}", False
        return textwrap.indent(text, "  | " * len(event.path), lambda _: True)

    def _stream(self, event: events.TextDelta | events.TextDiscarded) -> str:
        was_streaming, self._streaming = self._streaming, isinstance(event, events.TextDelta)
        if isinstance(event, events.TextDiscarded):
            return "\nthe model call starts over\n"
        text = inert(event.text).replace("\n", f"\n{_INDENT}")
        return text if was_streaming else f"{_turn(event)}\n{_INDENT}{text}"

    def _lines(self, event: events.Event) -> list[str]:
        match event:
            case events.RunStarted():
                return self._opening(event)
            case events.ModelResponded():
                return self._reply(event)
            case events.ToolFinished(call=call, result=result):
                verdict = (
                    "denied" if isinstance(event, events.ToolDenied) else "error" if result.is_error else "ok"
                )
                heading = f"tool {one_line(call.name)} ({one_line(call.id)}): {verdict}  [{_cost(event)}]"
                return [heading, *_block(self._clipped(result.text)), *_attachments(result)]
            case events.ApprovalRequested(approval=approval):
                return self._request(approval)
            case events.ApprovalDecided(approval=approval):
                verdict = "approved" if event.approved else "denied"
                return [one_line(f"{approval.tool} was {verdict} by {event.by}"), *_block(event.reason)]
            case events.HandedOff():
                return [one_line(f"{event.agent} hands off to {event.target}")]
            case events.ConversationCompacted():
                sizes = f"from about {event.tokens_before:,} tokens to {event.tokens_after:,}"
                return [f"compacted {sizes}  [{_cost(event)}, {_tokens(event.usage)}]"]
            case events.RunCompleted():
                answer = "" if event.text == self._last_reply else event.text
                return [f"completed  [{self._total(event, event.usage)}]", *_block(answer)]
            case events.RunFailed(error=error):
                return [f"{type(error).__name__}  [{self._total(event, error.usage)}]", *_block(str(error))]
        return []

    def _opening(self, event: events.RunStarted) -> list[str]:
        lines = []
        if not event.path and event.at:
            self._started = event.at
            lines.append(f"run {one_line(self._run_id)}  [{event.at.astimezone():%Y-%m-%d %H:%M:%S %Z}]")
        for item in event.input:
            lines += [f"{item.kind} to {one_line(event.agent)}", *_block(item.text), *_attachments(item)]
        return lines

    def _reply(self, event: events.ModelResponded) -> list[str]:
        cost, message = f"[{_cost(event)}, {_tokens(event.usage)}]", event.message
        self._last_reply = message.text
        lines = [f"  {cost}"] if self._streaming else [f"{_turn(event)}  {cost}", *_block(message.text)]
        return lines + [
            one_line(f"  calls {call.name} ({call.id}) {self._clipped(call.arguments)}")
            for call in message.calls
        ]

    def _request(self, approval: events.PendingApproval) -> list[str]:
        """Never clipped: the approver must see all that they approve."""
        return [
            one_line(f"{approval.tool} needs approval: {json.dumps(approval.arguments, ensure_ascii=False)}"),
            *_block(approval.reason),
            f"  to allow it: {self._connection.command('approve', self._run_id, approval.id)}",
        ]

    def _total(self, event: events.Event, usage: Usage) -> str:
        took = [duration(event.at - self._started)] if event.at and self._started else []
        return ", ".join([*took, f"model calls: {usage.requests}", _tokens(usage)])

    def _clipped(self, text: str) -> str:
        if self._full or len(text) <= _MOST_CHARACTERS:
            return text
        return f"{text[:_MOST_CHARACTERS]}... ({len(text):,} characters; --full shows all)"


def _turn(event: events.Event) -> str:
    return f"{one_line(event.agent)}, turn {event.turn}"


def _cost(event: events.Event) -> str:
    return f"attempt {event.attempt}" + ("" if event.duration is None else f", {duration(event.duration)}")


def _tokens(usage: Usage) -> str:
    cached = f" ({usage.cached_input_tokens:,} cached)" if usage.cached_input_tokens else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out"


def _block(text: str) -> list[str]:
    return [f"{_INDENT}{line}" for line in inert(text).splitlines()]


def _attachments(item: Item) -> list[str]:
    attached = getattr(item, "attachments", ())
    return [
        one_line(f"  attached: {each.media_type} {each.name or each.url or ''}".rstrip()) for each in attached
    ]


def _json_line(run_id: str, event: events.Event) -> str:
    """All ASCII, so that it is exact and still inert."""
    values = {field.name: getattr(event, field.name) for field in fields(event)}
    record = {"event": type(event).__name__, "run_id": run_id, **values}
    return json.dumps(
        to_jsonable_python(record, bytes_mode="base64", timedelta_mode="float", fallback=_error)
    )


def _error(error: RunError) -> dict[str, Any]:
    return {"type": type(error).__name__, "message": str(error), "usage": error.usage, **error.details}
