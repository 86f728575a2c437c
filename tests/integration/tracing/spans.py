from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio.client import Client


class Spans:
    """What a provider has exported."""

    def __init__(self, provider):
        self.provider, self._exporter = provider, InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.span = provider.get_tracer("application").start_as_current_span

    def __iter__(self):
        return iter(self._exporter.get_finished_spans())

    def named(self, name):
        return [span for span in self if span.name == name]

    def paths(self):
        """Each span under its ancestors, by when it began. Fails on an orphan or a repeated id."""
        by_id = {(span.context.trace_id, span.context.span_id): span for span in self}
        assert len(by_id) == len([*self])

        def path(span):
            above = span.parent and path(by_id[span.parent.trace_id, span.parent.span_id])
            return f"{above} > {span.name}" if above else span.name

        return [path(span) for span in sorted(self, key=lambda span: span.start_time)]

    def text(self):
        return "".join(span.to_json() for span in self)


def intercepted(client, *interceptors):
    return Client(**{**client.config(), "interceptors": interceptors})
