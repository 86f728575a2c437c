"""The entry point for an application's own workflows."""

from functools import cache
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from helikon_temporal import limits
from helikon_temporal.agents.config import RunConfig
from helikon_temporal.durable import names, wire
from helikon_temporal.durable.workflow.nested import run_child
from helikon_temporal.errors import RunError, too_large
from helikon_temporal.payloads.entries import Failed, Opening, Parcel
from helikon_temporal.payloads.failures import as_entry, as_error
from helikon_temporal.payloads.state import Conversation
from helikon_temporal.request import Input, input_items, make_request, require_run_id
from helikon_temporal.result import RunResult, result_of


async def run_agent(
    agent: str,
    input: Input,
    *,
    task_queue: str = names.DEFAULT_TASK_QUEUE,
    run_id: str | None = None,
    ctx_seed: Any = None,
    config: RunConfig | None = None,
    output_type: Any = None,
) -> RunResult:
    """Run an agent as a child of the workflow that calls this, and wait for its answer.

    Cancelling or closing the workflow cancels the run. `TemporalRunner.attach` finds it by its `run_id`.

    Raises:
        RunError: The run could not start, or ended without an answer. Uncaught, it fails the workflow.
    """
    run_id = f"{workflow.info().workflow_id}/agent-{workflow.uuid4().hex[:8]}" if run_id is None else run_id
    try:
        require_run_id(run_id)
        items = input_items(input)
        request = make_request(agent, items, ctx_seed, config)
        opening = wire.pack(Opening(request=request, parcel=Parcel(conversation=Conversation(items=items))))
        if (size := len(opening.payload.data)) > limits.RESULT:
            raise too_large("The input of a child run", size, limits.RESULT)
        outcome = await run_child(
            opening, run_id=run_id, summary=request.agent, config=request.config, task_queue=task_queue
        )
        if not isinstance(outcome, Failed):
            return result_of(outcome, run_id, None, output_type)
    except RunError as error:
        outcome = as_entry(error)
    except WorkflowAlreadyStartedError:
        outcome = as_entry(RunError(f"The run id {run_id!r} is taken"))
    except (TypeError, ValueError) as error:
        outcome = as_entry(RunError(f"The agent cannot be run: {error}"))
    failure = as_error(outcome, run_id)
    error_type: type = type(failure)
    failing = _failing(error_type)(str(failure), run_id=run_id, usage=failure.usage, **failure.details)
    raise failing from wire.as_failure(outcome)


class _FailsTheWorkflow(FailureError):
    """Any other exception fails only the workflow task, which Temporal then tries again for ever."""

    @property
    def message(self) -> str:
        # No codec covers this text. The whole of it is in the details of the cause.
        return f"The agent run ended with {type(self).__name__}"


@cache
def _failing(error_type: type[RunError]) -> type[RunError]:
    return type(error_type.__name__, (error_type, _FailsTheWorkflow), {})
