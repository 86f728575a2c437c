import asyncio
from datetime import timedelta

import pytest

from helikon_temporal.agents.model import ModelRequest
from helikon_temporal.errors import ModelError
from helikon_temporal.models.retrying import RetryingModel
from helikon_temporal.testing import FunctionModel

BUSY = ModelError("busy", status=503, retryable=True)


def failing(*errors):
    waiting = list(errors)

    def step(request):
        if waiting:
            raise waiting.pop(0)
        return "answer"

    return FunctionModel(step)


@pytest.fixture
def waits(monkeypatch):
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    return asked


async def test_waits_double_with_jitter_up_to_the_cap(waits):
    model = RetryingModel(failing(*[BUSY] * 5), max_attempts=6, max_delay=timedelta(seconds=4))

    assert (await model.respond(ModelRequest())).message.text == "answer"
    assert all(top / 2 <= wait <= top for wait, top in zip(waits, [1, 2, 4, 4, 4], strict=True))
    assert len(set(waits)) == 5


async def test_a_wait_is_never_shorter_than_retry_after(waits):
    await RetryingModel(failing(ModelError("slow down", retryable=True, retry_after=30))).respond(
        ModelRequest()
    )

    assert 30 <= waits[0] <= 31


async def test_the_last_error_is_raised_after_three_attempts(waits):
    with pytest.raises(ModelError, match="third"):
        await RetryingModel(failing(BUSY, BUSY, ModelError("third", retryable=True))).respond(ModelRequest())

    assert len(waits) == 2


@pytest.mark.parametrize(
    "error",
    [
        ModelError("no", status=401),
        ModelError("tomorrow", retryable=True, retry_after=86_400),
        KeyError("bug"),
    ],
)
async def test_what_waiting_cannot_mend_gets_one_attempt(waits, error):
    with pytest.raises(type(error)):
        await RetryingModel(failing(error)).respond(ModelRequest())

    assert waits == []


@pytest.mark.parametrize("setting", [{"max_attempts": 0}, {"initial_delay": timedelta(hours=1)}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        RetryingModel(failing(), **setting)
