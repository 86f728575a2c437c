"""Failures are classified, are never retried by an SDK, and never hold the key."""

import socket
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from helikon_temporal.errors import ModelError
from helikon_temporal.models.retrying import RetryingModel
from tests.integration.models.dialects import Say
from tests.integration.models.provider import KEY, Pieces, Raw, ask, failure


async def error_of(model, **fields):
    with pytest.raises(ModelError) as raised:
        await model.respond(ask(**fields))
    return raised.value


@pytest.mark.parametrize(
    ("reply", "retryable"),
    [
        (failure(400), False),
        (failure(401), False),
        (failure(408), True),
        (failure(429), True),
        (failure(429, code="insufficient_quota"), False),
        (failure(500, headers={"x-should-retry": "false"}), False),
        (failure(529), True),
        (Raw("<h1>No.</h1>", 502), True),
    ],
)
async def test_a_status_is_classified_after_one_request(provider, reply, retryable):
    error = await error_of(provider.model(reply))

    assert (error.status, error.retryable, error.retry_after) == (reply.status, retryable, None)
    assert "No." in str(error)
    assert len(provider.received) == 1


async def test_retry_after_is_read_in_every_form(provider):
    async def wait(headers):
        return (await error_of(provider.model(failure(429, headers=headers)))).retry_after

    in_an_hour = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert timedelta(minutes=55) < await wait({"Retry-After": in_an_hour}) <= timedelta(hours=1)
    assert await wait({"Retry-After": "2"}) == timedelta(seconds=2)
    assert await wait({"Retry-After": "2", "Retry-After-Ms": "1500"}) == timedelta(seconds=1.5)
    assert await wait({"Retry-After": "-1"}) == timedelta(0)
    for nonsense in ("soon", "nan", "inf"):
        assert await wait({"Retry-After": nonsense}) is None


async def test_a_refused_connection_is_retryable(provider):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        error = await error_of(provider.model_class("test", base_url=url, api_key=KEY))

    assert (error.status, error.retryable) == (None, True)


@pytest.mark.parametrize("ending", ["closed", "torn", "overloaded"])
async def test_half_a_stream_is_never_an_answer_and_is_taken_back(provider, ending):
    half = provider.dialect.events(Say("First try"))[:-2] + [provider.dialect.overloaded()] * (
        ending == "overloaded"
    )
    model = provider.model(*[Raw(half, torn=ending == "torn")] * 2, Say("Second try"))
    stream = Pieces()

    assert (await error_of(model, stream=stream)).retryable
    assert "".join(stream) == "First try"
    await RetryingModel(model, initial_delay=timedelta(0)).respond(ask(stream=stream))
    assert "".join(stream) == "Second try"


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("throttlingException", 429),
        ("internalServerException", 500),
        ("modelStreamErrorException", 500),
        ("serviceUnavailableException", 503),
        ("modelTimeoutException", 408),
        ("validationException", None),
    ],
)
async def test_bedrocks_errors_inside_a_stream_are_classified(start_provider, name, status):
    # As the SDK rewords an exception frame.
    model = start_provider("anthropic").model(
        Raw([{"type": "error", "error": {"type": name, "message": "No."}}])
    )

    error = await error_of(model, stream=Pieces())

    assert (error.status, error.retryable) == (status, status is not None)


@pytest.mark.parametrize("body", ["<html>" + "x" * 100_000, {}, {"error": {"message": "No.", "code": 400}}])
async def test_a_success_that_holds_no_reply_is_a_short_error(provider, body):
    error = await error_of(provider.model(Raw(body)))

    assert not error.retryable
    assert len(str(error)) <= 2000


async def test_credentials_that_a_provider_quotes_are_removed(provider, stream):
    settings = {"extra_headers": {"X-Gateway-Token": "gateway-secret"}}
    model = provider.model(failure(401, f"Neither {KEY} nor gateway-secret is valid"), settings=settings)

    error = await error_of(model, stream=stream)

    assert "Neither [redacted] nor [redacted] is valid" in str(error)
    assert (error.__cause__, error.__context__) == (None, None)
    assert KEY not in "".join(traceback.format_exception(error)) + repr(RetryingModel(model))


async def test_a_key_that_is_no_valid_header_is_not_quoted(provider):
    client = type(provider.model()._client)(base_url=provider.url, api_key=f"{KEY}\r\n# my key")

    error = await error_of(provider.model_class("test", client=client))

    assert KEY not in str(error)
