from contextlib import ExitStack, closing

import pytest

from tests.integration.models.provider import APIS, Pieces, Provider


@pytest.fixture
def start_provider():
    with ExitStack() as stack:
        yield lambda api: stack.enter_context(closing(Provider(api)))


@pytest.fixture(params=APIS)
def provider(request, start_provider):
    return start_provider(request.param)


@pytest.fixture(params=["whole", "streamed"])
def stream(request):
    return Pieces() if request.param == "streamed" else None
