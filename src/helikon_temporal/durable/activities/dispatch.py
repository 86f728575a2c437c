"""From an activity's input to its result.

An activity fails only when its attempt is lost. Whatever user code does wrong is a result, which is
recorded and therefore never retried.
"""

import asyncio
from collections.abc import Awaitable, Callable
from textwrap import shorten
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from helikon_temporal.agents.context import RunContext
from helikon_temporal.durable import names, parts, wire
from helikon_temporal.durable.activities import checks, model, tools
from helikon_temporal.durable.activities.sizing import fitted
from helikon_temporal.durable.activities.work import Services, Work, load_snapshot, log_error
from helikon_temporal.durable.history import patiently
from helikon_temporal.durable.liveness.attempt import Attempt, current_attempt
from helikon_temporal.durable.liveness.user_code import Busy, UserCode
from helikon_temporal.errors import NewerFormat, RunError, SeedRejected, describe
from helikon_temporal.payloads import Body, steps
from helikon_temporal.payloads.entries import Decision, Declined, Entry, Parcel
from helikon_temporal.payloads.failures import as_entry
from helikon_temporal.payloads.steps import Step

_EVENTS_AT_FIRST_TASK = 3


class Activities:
    def __init__(self, services: Services, app_loop: asyncio.AbstractEventLoop) -> None:
        self._services, self._app_loop = services, app_loop

    def definitions(self) -> list[Callable[[RawValue], Awaitable[RawValue]]]:
        """The same function under each name, which is there for people who read a history."""
        return [self._definition(name) for name in names.ACTIVITIES]

    def _definition(self, name: str) -> Callable[[RawValue], Awaitable[RawValue]]:
        @activity.defn(name=name)
        async def perform(step: RawValue) -> RawValue:
            return await self._perform(step, current_attempt.get())

        return perform

    async def _perform(self, value: RawValue, attempt: Attempt) -> RawValue:
        redactor, lost = self._services.redactor, attempt.info.attempt - 1
        try:
            step = wire.unpack(value).body
            assert isinstance(step, Step)
            return await self._carry_out(step, attempt)
        except Busy:
            message = "The application's event loop is blocked"
            return wire.pack(Declined(reason="busy", message=message, attempts_lost=lost))
        except NewerFormat as error:
            log_error(redactor, attempt, "Leaving the step for another worker", error)
            return wire.pack(Declined(reason="newer_format", message=str(error), attempts_lost=lost))
        except RunError as error:
            return wire.pack(as_entry(error, redactor))
        except ApplicationError:
            raise
        except Exception as error:
            log_error(redactor, attempt, "The step could not go on", error)
            failure = RunError(f"The step {attempt.info.activity_id} could not go on: {describe(error)}")
            return wire.pack(as_entry(failure, redactor))

    async def _carry_out(self, step: Step, attempt: Attempt) -> RawValue:
        if isinstance(step.task, steps.TakePart | steps.RollOver | steps.ExpireApproval):
            return wire.pack(await self._keep_house(step, attempt))
        if attempt.info.is_local and step.event_id > _EVENTS_AT_FIRST_TASK:
            # User code that kills the worker here loses a workflow task, which Temporal repeats uncounted.
            # The workflow cannot make this choice, since replay may see another history length.
            return wire.pack(Declined(reason="lost", message="The first workflow task was not this one"))
        if (agent := self._services.registry.find(step.agent)) is None:
            message = (
                f"No worker on the task queue {attempt.info.task_queue!r} has the agent {step.agent!r}. "
                f"The last one asked has: {shorten(', '.join(self._services.registry.names), 500)}"
            )
            lost = attempt.info.attempt - 1
            return wire.pack(Declined(reason="unknown_agent", message=message, attempts_lost=lost))
        run_id = step.root_run_id or attempt.info.workflow_id or ""
        call = UserCode(self._app_loop, step.timeout, f"{_subject(step)} of run {run_id!r}")
        ctx = RunContext(
            user_ctx=await self._user_ctx(step, attempt, call),
            run_id=run_id,
            agent=agent.name,
            idempotency_key=step.task.key
            if isinstance(step.task, steps.InvokeTool | steps.FinishTool)
            else "",
            attempt=step.earlier_attempts + attempt.info.attempt,
            cancel_event=call.cancel_event,
        )
        work = Work(services=self._services, step=step, attempt=attempt, agent=agent, ctx=ctx, call=call)
        return await fitted(work, await _agent_step(work))

    async def _user_ctx(self, step: Step, attempt: Attempt, call: UserCode) -> Any:
        if self._services.ctx_factory is None:
            return None
        try:
            return await call(self._services.ctx_factory, step.seed)
        except Exception as error:
            log_error(self._services.redactor, attempt, "The seed was rejected", error)
            what = "a run that was given no ctx_seed" if step.seed is None else "the seed"
            raise SeedRejected(f"The worker's ctx_factory rejected {what}: {describe(error)}") from None

    async def _keep_house(self, step: Step, attempt: Attempt) -> Body:
        """The steps that need no agent and run no user code."""
        client, info = self._services.client, attempt.info
        run_id = info.workflow_id or ""
        match step.task:
            case steps.TakePart(holder=holder):
                return await parts.fetch_part(client, holder)
            case steps.ExpireApproval(id=approval_id, after=after):
                denial = Decision(
                    id=approval_id, approved=False, by="timeout", reason=f"no decision in {after}."
                )
                handle = client.get_workflow_handle(run_id, run_id=info.workflow_run_id)
                await patiently(lambda: handle.signal(names.DECIDE_SIGNAL, wire.pack(denial)))
                return denial
            case _:
                snapshot = await load_snapshot(self._services, attempt, step)
                whole = Parcel(conversation=snapshot.conversation)
                if not parts.needs_parts(client, snapshot.progress.size):
                    return whole
                return await patiently(lambda: parts.hand_to_holders(client, info.task_queue, run_id, whole))


async def _agent_step(work: Work) -> Entry:
    match task := work.step.task:
        case steps.InvokeTool():
            return await tools.invoke_tool(work, task)
        case steps.CallModel():
            return await model.call_model(work, task)
        case steps.Brief():
            return await checks.brief(work)
        case steps.FinishTool():
            return await tools.finish_tool(work, task)
        case steps.CheckInput():
            return await checks.check_input(work, task)
        case steps.CheckOutput():
            return await checks.check_output(work, task)
        case _:
            return await model.compact(work)


def _subject(step: Step) -> str:
    return f"the tool {step.task.call.name}" if isinstance(step.task, steps.InvokeTool) else step.task.kind
