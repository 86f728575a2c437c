"""A span for each attempt of a model call or a tool call. Replay runs neither, so it repeats none."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from opentelemetry import trace

from helikon_temporal.agents.items import ToolCall, ToolResult
from helikon_temporal.agents.model import Model, ModelRequest, ModelResponse
from helikon_temporal.durable.activities.observer import Observer
from helikon_temporal.durable.activities.work import Work
from helikon_temporal.errors import ModelCallFailed, describe
from helikon_temporal.payloads.failures import clip
from helikon_temporal.tracing import conventions


class CallSpans(Observer):
    def __init__(self, tracer: trace.Tracer, run: trace.Span, *, content: bool) -> None:
        self._tracer, self._run, self._content = tracer, run, content

    async def model_call(
        self, work: Work, model: Model, request: ModelRequest, proceed: Callable[[], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        attributes = conventions.model_request(model, request)
        name = str(attributes.get("gen_ai.request.model", ""))
        async with self._span(work, "chat", name, attributes, trace.SpanKind.CLIENT) as span:
            if self._shows_content(span):
                span.set_attributes(await conventions.input_content(request, _shown_by(work)))
            response = await proceed()
            span.set_attributes(conventions.model_response(response))
            if self._shows_content(span):
                span.set_attributes(await conventions.output_content(response, _shown_by(work)))
            return response

    async def tool_call(
        self, work: Work, call: ToolCall, proceed: Callable[[], Awaitable[ToolResult]]
    ) -> ToolResult:
        show = _shown_by(work)
        attributes: conventions.Attributes = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": await show(call.id),
        }
        async with self._span(work, "execute_tool", call.name, attributes, trace.SpanKind.INTERNAL) as span:
            if self._shows_content(span):
                span.set_attribute("gen_ai.tool.call.arguments", await show(call.arguments))
            result = await proceed()
            text = await show(result.text) if self._shows_content(span) else None
            if result.is_error:
                conventions.mark_failed(span, "tool_error", text)
            elif text is not None:
                span.set_attribute("gen_ai.tool.call.result", text)
            return result

    @asynccontextmanager
    async def _span(
        self,
        work: Work,
        operation: str,
        subject: str,
        attributes: conventions.Attributes,
        kind: trace.SpanKind,
    ) -> AsyncIterator[trace.Span]:
        step: conventions.Attributes = {
            "helikon.step.id": work.attempt.info.activity_id,
            "helikon.attempt": work.ctx.attempt,
        }
        with self._tracer.start_as_current_span(
            f"{operation} {subject}".strip(),
            trace.set_span_in_context(self._run),
            kind=kind,
            attributes=conventions.operation(operation, work.agent.name, work.ctx.run_id) | step | attributes,
            # Both would store an exception's text as it is, secrets and all.
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except BaseException as error:
                status = error.status if isinstance(error, ModelCallFailed) else None
                text = clip(work.services.redactor(describe(error))) if self._shows_content(span) else None
                conventions.mark_failed(span, str(status or type(error).__name__), text)
                raise

    def _shows_content(self, span: trace.Span) -> bool:
        return self._content and span.is_recording()


def _shown_by(work: Work) -> conventions.Show:
    async def show(text: str) -> str:
        return clip(await work.redact(text))

    return show
