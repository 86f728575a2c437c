"""A parent span in Temporal's headers. Ids only: by default no codec covers a header."""

from collections.abc import Mapping
from typing import TypeAlias

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadConverter

Headers: TypeAlias = Mapping[str, Payload]

_OURS = "helikon-trace"
# Temporal's own tracing writes this one, also when an application's workflow starts a run.
_TEMPORALS = "_tracer-data"
_STARTED = "started"
_W3C = TraceContextTextMapPropagator()


def with_parent(headers: Headers, span: trace.Span, *, started: int | None = None) -> Headers:
    carrier = {} if started is None else {_STARTED: str(started)}
    _W3C.inject(carrier, trace.set_span_in_context(span))
    return {**headers, _OURS: PayloadConverter.default.to_payload(carrier)} if carrier else headers


def parent(headers: Headers) -> trace.Span:
    """`INVALID_SPAN` if there is none."""
    return trace.get_current_span(_W3C.extract(_carrier(headers), Context()))


def started(headers: Headers) -> int | None:
    """In nanoseconds, for a run that has rolled over."""
    return int(_carrier(headers).get(_STARTED, 0)) or None


def _carrier(headers: Headers) -> dict[str, str]:
    payload = headers.get(_OURS) or headers.get(_TEMPORALS)
    return PayloadConverter.default.from_payload(payload) if payload else {}
