import pytest
from opentelemetry.sdk.trace import TracerProvider

from helikon_temporal.tracing import Tracing
from tests.integration.tracing.spans import Spans, intercepted


@pytest.fixture
def spans():
    return Spans(TracerProvider(shutdown_on_exit=False))


@pytest.fixture
def traced(client, spans):
    return intercepted(client, Tracing(spans.provider))
