"""The interceptor: it carries a trace from the caller to the run, and from the run to each step."""

from typing import Any, ClassVar

from opentelemetry import context, trace
from temporalio import activity, client, worker

from helikon_temporal.durable import names
from helikon_temporal.durable.activities.observer import current_observer
from helikon_temporal.tracing import headers
from helikon_temporal.tracing.calls import CallSpans
from helikon_temporal.tracing.runs import RunSpans

_SCOPE = "helikon_temporal"


class Tracing(client.Interceptor, worker.Interceptor):
    """Give it to `Client.connect(interceptors=[...])`, in callers and workers alike.

    Args:
        tracer_provider: By default, the global one.
        content: Whether spans hold instructions, messages, arguments, results and error texts, redacted.
    """

    def __init__(self, tracer_provider: trace.TracerProvider | None = None, *, content: bool = False) -> None:
        self._provider, self._content = tracer_provider, content

    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Caller(next)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        class Runs(RunSpans):
            get_tracer: ClassVar[Any] = self._tracer

        return Runs

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Step(next, self._tracer(), self._content)

    def _tracer(self) -> trace.Tracer:
        # Looked up at each use, since an application may set the global provider after it connects.
        return trace.get_tracer(_SCOPE, tracer_provider=self._provider)


class _Caller(client.OutboundInterceptor):
    async def start_workflow(self, input: client.StartWorkflowInput) -> client.WorkflowHandle[Any, Any]:
        if input.workflow == names.WORKFLOW:
            input.headers = headers.with_parent(input.headers, trace.get_current_span())
        return await super().start_workflow(input)


class _Step(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, tracer: trace.Tracer, content: bool) -> None:
        super().__init__(next)
        self._tracer, self._content = tracer, content

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        if activity.info().workflow_type != names.WORKFLOW:
            return await super().execute_activity(input)
        run = headers.parent(input.headers)
        current_observer.set(CallSpans(self._tracer, run, content=self._content))
        # What hooks, guardrails and policies trace belongs to the run too.
        token = context.attach(trace.set_span_in_context(run))
        try:
            return await super().execute_activity(input)
        finally:
            context.detach(token)
