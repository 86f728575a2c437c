"""A caller's hold on one run. Nothing here needs a worker."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace
from typing import Any

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from helikon_temporal import limits
from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.events import Event, PendingApproval, RunCompleted, RunFailed
from helikon_temporal.agents.items import Item
from helikon_temporal.durable import names, wire
from helikon_temporal.durable.history import History, patiently
from helikon_temporal.durable.reading import chain, waiting
from helikon_temporal.durable.reading.reader import Reader
from helikon_temporal.errors import ApprovalError, RunError, SessionError, describe, too_large
from helikon_temporal.payloads.entries import Answer, Decision, Failed
from helikon_temporal.payloads.failures import as_error
from helikon_temporal.payloads.state import Progress
from helikon_temporal.result import RunResult, result_of
from helikon_temporal.sessions import Session

_EVENTS_READ_AHEAD = 32
_SIGNAL_LAG_SECONDS = 0.05


class RunHandle:
    """Made by `TemporalRunner`. Every method raises `RunNotFound` for an id that is no agent run's."""

    def __init__(
        self,
        client: Client,
        run_id: str,
        *,
        session: Session | None = None,
        output_type: Any = None,
        agent: LlmAgent | None = None,
        exists: bool = False,
    ) -> None:
        self.run_id = run_id
        self._client, self._latest = client, History(client, run_id)
        self._session, self._output_type, self._agent = session, output_type, agent
        self._exists = exists

    async def result(self) -> RunResult:
        """Wait for the answer, through server outages too, and append the run to the session.

        Raises:
            RunError: The run ended without an answer.
            SessionError: The append failed. Calling again, or through `attach`, finishes it.
        """
        await self._require_run()
        outcome = await waiting.watched(self._latest, waiting.outcome(self._latest))
        reader = None
        if self._session is not None:
            reader = await self._read(from_the_start=True, keep_items=True)
            await self._append_to_session(reader)
        if isinstance(outcome, Answer):
            return result_of(outcome, self.run_id, self._agent, self._output_type)
        # An error of no particular type may be one that reading the history would only meet again.
        if outcome.error != RunError.__name__:
            outcome = replace(outcome, usage=(reader or await self._read()).usage)
        raise as_error(outcome, self.run_id)

    async def cancel(self) -> None:
        """Ask the run to stop. Running tools are told, and a run that has ended stays as it is."""
        await self._require_run()
        await _unless_closed(self._client.get_workflow_handle(self.run_id).cancel)

    async def events(self, *, follow: bool = True) -> AsyncGenerator[Event, None]:
        """All that has happened, and then what happens, up to a last `RunCompleted` or `RunFailed`.

        Without `follow`, only what has happened.
        """
        queue: asyncio.Queue[Event | None] = asyncio.Queue(_EVENTS_READ_AHEAD)
        following = asyncio.create_task(self._follow(queue, follow))
        try:
            while (event := await queue.get()) is not None:
                yield event
            await following
        finally:
            following.cancel()

    async def transcript(self) -> list[Item]:
        """The input and all that the run has added so far. Calls without a result read as interrupted."""
        return (await self._read(from_the_start=True, keep_items=True)).transcript

    async def pending_approvals(self) -> list[PendingApproval]:
        """The calls that wait for a decision, those of nested agents included."""
        return [approval for _, approval in (await self._read()).pending_approvals()]

    async def approve(self, approval_id: str, *, by: str | None = None) -> None:
        """Let the call go ahead. Safe to repeat. `by` is recorded; it defaults to the client's identity.

        Raises:
            ApprovalError: No call waits under this id, or it was denied first.
        """
        await self._decide(Decision(id=approval_id, approved=True, by=by or self._client.identity))

    async def deny(self, approval_id: str, reason: str = "", *, by: str | None = None) -> None:
        """Refuse the call; the model reads `reason`. Otherwise like `approve`."""
        await self._decide(
            Decision(id=approval_id, approved=False, by=by or self._client.identity, reason=reason)
        )

    async def _decide(self, decision: Decision) -> None:
        packed = wire.pack(decision)
        if (size := len(packed.payload.data)) > limits.DECISION:
            raise too_large("The decision", size, limits.DECISION)
        reader = await self._read()
        if workflow_id := reader.waits_for(decision.id):
            waiting_run = self._client.get_workflow_handle(workflow_id)
            await _unless_closed(lambda: waiting_run.signal(names.DECIDE_SIGNAL, packed))
            # Only the history knows which decision was first, and a signal can take a moment to show in it.
            while (reader := await self._read()).waits_for(decision.id):  # noqa: ASYNC110
                await asyncio.sleep(_SIGNAL_LAG_SECONDS)
        if decision.id not in reader.decided:
            reader = await self._read(from_the_start=True, every_child=True)
        if (decided := reader.decided.get(decision.id)) is None:
            raise ApprovalError(f"No call of run {self.run_id!r} waits for the approval {decision.id!r}")
        if decided.approved != decision.approved:
            verdict = "approved" if decided.approved else "denied"
            raise ApprovalError(f"The call {decision.id!r} was already {verdict} by {decided.by!r}")

    async def _read(
        self, *, from_the_start: bool = False, keep_items: bool = False, every_child: bool = False
    ) -> Reader:
        reader = Reader(keep_items=keep_items, every_child=every_child)
        await reader.read(await chain.workflow_runs(self._latest) if from_the_start else [self._latest])
        return reader

    async def _follow(self, queue: asyncio.Queue[Event | None], to_the_end: bool) -> None:
        try:
            reader = Reader(queue.put, keep_items=self._session is not None, follow=to_the_end)
            await waiting.watched(self._latest, reader.read(await chain.workflow_runs(self._latest)))
            if reader.outcome:
                await self._append_to_session(reader)
                await queue.put(self._last_event(reader, reader.outcome))
        except Exception:
            await queue.put(None)
            raise
        await queue.put(None)

    def _last_event(self, reader: Reader, outcome: Answer | Failed) -> Event:
        agent, turn, at = reader.driver.progress.agent, reader.driver.progress.turn, reader.closed_at
        if isinstance(outcome, Answer):
            return RunCompleted(agent=agent, turn=turn, at=at, text=outcome.text, usage=outcome.usage)
        error = as_error(replace(outcome, usage=reader.usage), self.run_id)
        return RunFailed(agent=agent, turn=turn, at=at, error=error)

    async def _append_to_session(self, reader: Reader) -> None:
        # Input that did not get past its guardrails must not reach the model in the session's next run.
        if self._session is None or self._input_may_be_unchecked(reader.driver.progress):
            return
        try:
            await self._session.append(f"{self.run_id}/{reader.first_run_id}", reader.transcript)
        except Exception as error:
            message = f"The run has ended, but could not be appended to its session: {describe(error)}"
            raise SessionError(message, run_id=self.run_id) from error

    def _input_may_be_unchecked(self, progress: Progress) -> bool:
        if progress.settings is None:
            # The run ended before a worker could say whether the agent has guardrails.
            return self._agent is None or bool(self._agent.input_guardrails)
        return progress.input_unchecked

    async def _require_run(self) -> None:
        if not self._exists:
            chain.require_ours(self._latest, await self._latest.first_event())
            self._exists = True


async def _unless_closed(request: Callable[[], Awaitable[None]]) -> None:
    try:
        await patiently(request)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
