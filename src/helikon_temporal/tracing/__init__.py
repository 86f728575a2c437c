"""OpenTelemetry spans for runs, model calls and tools, by the GenAI semantic conventions."""

from helikon_temporal.errors import needs_extra

with needs_extra("otel"):
    from helikon_temporal.tracing.interceptor import Tracing

__all__ = ["Tracing"]
