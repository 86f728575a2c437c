"""One span for a whole run, though no process sees the whole of it.

Every worker that takes up the run opens the same span: its ids follow from the run, and its start is the
run's. Only the worker that ends the run ends the span, and a span that is never ended is never exported.
"""

import asyncio
import copy
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer as SdkTracer
from opentelemetry.sdk.trace.id_generator import IdGenerator
from temporalio import worker, workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from helikon_temporal.durable import names, wire
from helikon_temporal.errors import NewerFormat, RunCancelled
from helikon_temporal.payloads import chain
from helikon_temporal.payloads.entries import Answer, Failed, Opening
from helikon_temporal.tracing import conventions, headers


class RunSpans(worker.WorkflowInboundInterceptor):
    get_tracer: ClassVar[Callable[[], trace.Tracer]]

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        self._commands = _Commands(outbound)
        super().init(self._commands)

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        if workflow.info().workflow_type != names.WORKFLOW or (opening := _opening(input)) is None:
            return await super().execute_workflow(input)
        span = self._open(opening, input.headers)
        try:
            result = await super().execute_workflow(input)
        except ApplicationError as error:
            _end(span, error.details[0] if error.details else None, error.type)
            raise
        except (asyncio.CancelledError, FailureError):
            _end(span, None, RunCancelled.__name__)
            raise
        _end(span, result, None)
        return result

    def _open(self, opening: Opening, received: headers.Headers) -> trace.Span:
        info, request, commands = workflow.info(), opening.request, self._commands
        commands.parent = headers.parent(received)
        commands.started = headers.started(received) or int(info.workflow_start_time.timestamp() * 1e9)
        tracer = _with_ids(type(self).get_tracer(), _IdsOfRun(info.first_execution_run_id))
        commands.span = tracer.start_span(
            f"invoke_agent {request.agent}",
            trace.set_span_in_context(commands.parent, Context()),
            attributes=conventions.operation(
                "invoke_agent", request.agent, request.root_run_id or info.workflow_id
            ),
            start_time=commands.started,
        )
        return commands.span


class _Commands(worker.WorkflowOutboundInterceptor):
    """Replay does not compare headers, so tracing may be turned on or off under runs in flight."""

    parent: trace.Span = trace.INVALID_SPAN
    span: trace.Span = trace.INVALID_SPAN
    started: int | None = None

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        input.headers = headers.with_parent(input.headers, self.span)
        return super().start_activity(input)

    def start_local_activity(self, input: worker.StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        input.headers = headers.with_parent(input.headers, self.span)
        return super().start_local_activity(input)

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        input.headers = headers.with_parent(input.headers, self.span)
        return await super().start_child_workflow(input)

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        input.headers = headers.with_parent(input.headers, self.parent, started=self.started)
        super().continue_as_new(input)


class _IdsOfRun(IdGenerator):
    def __init__(self, first_run_id: str) -> None:
        self._first_run_id = first_run_id

    def generate_trace_id(self) -> int:
        return int(chain("trace", self._first_run_id), 16)

    def generate_span_id(self) -> int:
        return int(chain("span", self._first_run_id)[:16], 16)


def _with_ids(tracer: trace.Tracer, ids: IdGenerator) -> trace.Tracer:
    """OpenTelemetry's API has no way to choose ids. Its SDK has, and Temporal's provider wraps that."""
    inner = getattr(tracer, "_tracer", tracer)
    if not isinstance(inner, SdkTracer):
        return tracer
    chosen = copy.copy(inner)
    chosen.id_generator = ids
    return chosen


def _opening(input: worker.ExecuteWorkflowInput) -> Opening | None:
    """What is wrong with any other input is for the workflow to say."""
    try:
        body = wire.unpack(input.args[0]).body
    except (IndexError, ValueError, NewerFormat):
        return None
    return body if isinstance(body, Opening) else None


def _end(span: trace.Span, outcome: object, error_type: str | None) -> None:
    # Being evicted from a worker's cache counts as a replay too.
    if workflow.unsafe.is_replaying():
        return
    if isinstance(outcome, RawValue) and isinstance(body := wire.unpack(outcome).body, Answer | Failed):
        span.set_attributes(conventions.usage(body.usage))
    if error_type:
        conventions.mark_failed(span, error_type)
    span.end()
