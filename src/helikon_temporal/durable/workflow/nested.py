"""Agents as child workflows: of another agent's run, or of an application's own workflow."""

from dataclasses import replace

from temporalio import exceptions, workflow
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import ChildWorkflowError, is_cancelled_exception
from temporalio.workflow import ParentClosePolicy

from helikon_temporal.agents.config import RunConfig
from helikon_temporal.agents.items import ToolResult, UserMessage
from helikon_temporal.driver import Delegate
from helikon_temporal.durable import deadline, names, wire
from helikon_temporal.errors import (
    InvalidOutput,
    MaxTurnsExceeded,
    PayloadTooLarge,
    RunCancelled,
    RunTimedOut,
    TokenBudgetExceeded,
)
from helikon_temporal.payloads.entries import Answer, Failed, Opening, Parcel
from helikon_temporal.payloads.failures import as_entry, as_error
from helikon_temporal.payloads.state import Conversation, Request
from helikon_temporal.payloads.steps import FinishTool

# The calling model can work around these. Any other failure breaks a promise that holds for the whole run.
_TOLD_TO_THE_MODEL = (MaxTurnsExceeded, InvalidOutput, PayloadTooLarge, TokenBudgetExceeded, RunTimedOut)


async def run_child(
    opening: RawValue, *, run_id: str, summary: str, config: RunConfig, task_queue: str | None = None
) -> Answer | Failed:
    try:
        result = await workflow.execute_child_workflow(
            names.WORKFLOW,
            opening,
            id=run_id,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            task_queue=task_queue,
            result_type=RawValue,
            execution_timeout=deadline.execution_timeout(config),
            parent_close_policy=ParentClosePolicy.REQUEST_CANCEL,
            static_summary=wire.summary(summary),
        )
    except ChildWorkflowError as error:
        if is_cancelled_exception(error) and workflow.cancellation_reason() is not None:
            raise
        if isinstance(error.cause, exceptions.TimeoutError):
            return deadline.ended_by_the_server()
        ended = RunCancelled(f"The agent's run {run_id!r} was ended from outside: {error.cause}")
        return wire.from_failure(error.cause) or as_entry(ended)
    answer = wire.unpack(result).body
    assert isinstance(answer, Answer)
    return answer


def nested_opening(parent: Request, delegate: Delegate, answer_limit: int | None) -> Opening:
    # The parent's deadline reaches the child as a cancellation.
    config = replace(parent.config, timeout=delegate.timeout, token_budget=delegate.token_budget)
    request = Request(
        agent=delegate.agent,
        seed=parent.seed,
        config=config,
        root_run_id=parent.root_run_id or workflow.info().workflow_id,
        depth=parent.depth + 1,
        answer_limit=answer_limit,
    )
    conversation = Conversation(items=(UserMessage(delegate.input),))
    return Opening(request=request, parcel=Parcel(conversation=conversation))


def finishing(delegate: Delegate, outcome: Answer | Failed) -> FinishTool:
    """Raises the nested run's error, unless the model is to hear of it."""
    if isinstance(outcome, Answer):
        result = ToolResult(delegate.call.id, outcome.text)
    elif isinstance(error := as_error(outcome), _TOLD_TO_THE_MODEL):
        note = ". The effects of its calls may have happened." if isinstance(error, RunTimedOut) else ""
        result = ToolResult(delegate.call.id, f"{outcome.error}: {outcome.message}{note}", is_error=True)
    else:
        raise error
    return FinishTool(
        index=delegate.index, tool=delegate.call.name, key=delegate.key, result=result, usage=outcome.usage
    )
