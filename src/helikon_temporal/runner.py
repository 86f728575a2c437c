"""The entry point for the side that starts runs."""

import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any

from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from helikon_temporal import limits
from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.config import RunConfig
from helikon_temporal.agents.items import Item
from helikon_temporal.durable import deadline, names, parts, wire
from helikon_temporal.durable.history import History
from helikon_temporal.durable.reading import chain
from helikon_temporal.errors import RunIdConflict, RunNotFound, SessionError, describe, too_large
from helikon_temporal.handle import RunHandle
from helikon_temporal.payloads.entries import Opening, Parcel
from helikon_temporal.payloads.state import Conversation, Request
from helikon_temporal.request import Input, input_items, make_request, require_run_id
from helikon_temporal.result import RunResult
from helikon_temporal.sessions import Session

_CONVERSATION_ADVICE = "Compact or trim the session, or give the client a payload store."


class TemporalRunner:
    """Starts runs on the workers of a task queue, and finds them again."""

    def __init__(self, client: Client, *, task_queue: str = names.DEFAULT_TASK_QUEUE) -> None:
        self.client, self.task_queue = client, task_queue

    async def run(
        self,
        agent: LlmAgent | str,
        input: Input,
        *,
        run_id: str | None = None,
        ctx_seed: Any = None,
        session: Session | None = None,
        config: RunConfig | None = None,
        output_type: Any = None,
    ) -> RunResult:
        """Start a run and wait for its answer. If the wait is cancelled, the run goes on."""
        handle = await self.start(
            agent,
            input,
            run_id=run_id,
            ctx_seed=ctx_seed,
            session=session,
            config=config,
            output_type=output_type,
        )
        return await handle.result()

    async def start(
        self,
        agent: LlmAgent | str,
        input: Input,
        *,
        run_id: str | None = None,
        ctx_seed: Any = None,
        session: Session | None = None,
        config: RunConfig | None = None,
        output_type: Any = None,
    ) -> RunHandle:
        """Start a run. The same `run_id`, agent, input and seed again give the same run, never a second.

        Raises:
            RunIdConflict: The id belongs to another request.
            PayloadTooLarge: The seed or the conversation is over its limit.
            SessionError: The session could not be loaded.
        """
        run_id = f"run-{uuid.uuid4()}" if run_id is None else run_id
        require_run_id(run_id)
        items = input_items(input)
        request = make_request(agent, items, ctx_seed, config)
        earlier = await _load(session, run_id) if session is not None else ()
        request = replace(request, earlier_items=len(earlier))
        if not await self._start_workflow(
            run_id, request, Parcel(conversation=Conversation(items=earlier + items))
        ):
            await self._require_same(run_id, request)
        asked = agent if isinstance(agent, LlmAgent) else None
        return RunHandle(
            self.client, run_id, session=session, output_type=output_type, agent=asked, exists=True
        )

    def attach(self, run_id: str, *, session: Session | None = None, output_type: Any = None) -> RunHandle:
        """A handle on a run that any process started. It checks nobody's right to see the run."""
        require_run_id(run_id)
        return RunHandle(self.client, run_id, session=session, output_type=output_type)

    async def _start_workflow(self, run_id: str, request: Request, whole: Parcel) -> bool:
        """False if the id is taken."""
        opening = wire.pack(Opening(request=request, parcel=whole))
        size = len(opening.payload.data)
        most = limits.conversation(offloads=wire.offloads(self.client.data_converter))
        if size > most or parts.needs_parts(self.client, size):
            with suppress(RunNotFound):
                await History(self.client, run_id).describe()
                return False
            if size > most:
                error = too_large("The conversation", size, most, _CONVERSATION_ADVICE)
                error.run_id = run_id
                raise error
            parcel = await parts.hand_to_holders(self.client, self.task_queue, run_id, whole)
            opening = wire.pack(Opening(request=request, parcel=parcel))
        try:
            await self.client.start_workflow(
                names.WORKFLOW,
                opening,
                id=run_id,
                task_queue=self.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                execution_timeout=deadline.execution_timeout(request.config),
                static_summary=wire.summary(request.agent),
            )
        except WorkflowAlreadyStartedError:
            return False
        return True

    async def _require_same(self, run_id: str, request: Request) -> None:
        with suppress(RunNotFound):
            history = History(self.client, run_id)
            opening, _ = await chain.read_opening(history, await history.first_event())
            if opening.request.fingerprint == request.fingerprint:
                return
        raise RunIdConflict(f"The run id {run_id!r} is taken by a run with another agent, input or seed")


async def _load(session: Session, run_id: str) -> tuple[Item, ...]:
    try:
        return tuple(await session.load())
    except Exception as error:
        raise SessionError(f"The session could not be loaded: {describe(error)}", run_id=run_id) from error
