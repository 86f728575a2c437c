"""Keeping one workflow run's history within what Temporal allows."""

from datetime import timedelta

from temporalio import workflow

from helikon_temporal import limits
from helikon_temporal.errors import PayloadTooLarge, too_large
from helikon_temporal.payloads.state import Progress

_SMALLEST_ALLOWANCE = 2_000
_ROLLOVER_EVENTS, _MOST_ROLLOVER_EVENTS = 4_096, 20_000
_ROLLOVER_WASTE, _MOST_ROLLOVER_BYTES = 4_000_000, 30_000_000
_ADVICE = "One turn recorded that much; let the model make fewer or smaller calls at a time."


class HistoryBudget:
    def __init__(self) -> None:
        self._reserved = 0
        self._task, self._command_bytes = 0, 0

    def share(self, calls: int) -> int:
        """The room that each of `calls` calls, about to start together, may reserve for its result."""
        room = limits.HISTORY_FOR_RESULTS - workflow.info().get_current_history_size() - self._reserved
        return min(limits.RESULT, max(_SMALLEST_ALLOWANCE, room // calls))

    def reserve(self, size: int) -> None:
        self._reserved += size

    def release(self, size: int) -> None:
        self._reserved -= size

    async def make_room_for_command(self, size: int) -> None:
        """A workflow task whose commands pass 4 MiB gets the workflow terminated, so wait for the next."""
        while True:
            info = workflow.info()
            events, history = info.get_current_history_length(), info.get_current_history_size()
            if history > limits.HISTORY:
                raise too_large("The run's history", history, limits.HISTORY, _ADVICE)
            if events > limits.HISTORY_EVENTS:
                raise PayloadTooLarge(
                    f"The run's history has {events:,} events, over the limit of {limits.HISTORY_EVENTS:,}",
                    size=events,
                    limit=limits.HISTORY_EVENTS,
                )
            if events != self._task:
                self._task, self._command_bytes = events, 0
            if self._command_bytes == 0 or self._command_bytes + size <= limits.COMMANDS_PER_WORKFLOW_TASK:
                self._command_bytes += size
                return
            await workflow.sleep(timedelta(milliseconds=1), summary="next workflow task")


def rollover_pays(progress: Progress) -> bool:
    """Rolling over copies the conversation, so the larger that is, the more history must be shed."""
    info, size = workflow.info(), progress.size
    events = min(_MOST_ROLLOVER_EVENTS, _ROLLOVER_EVENTS + size // 2_048)
    history = min(_MOST_ROLLOVER_BYTES, size + max(_ROLLOVER_WASTE, size // 2))
    return info.get_current_history_length() >= events or info.get_current_history_size() >= history
