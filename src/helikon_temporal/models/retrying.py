"""Retries for provider errors that pass."""

import random
from datetime import timedelta

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_exponential

from helikon_temporal.agents.model import Model, ModelRequest, ModelResponse
from helikon_temporal.errors import ModelError
from helikon_temporal.logs import logger


class RetryingModel:
    """Calls `model` again after a `ModelError` that is `retryable`.

    Waits double from `initial_delay` up to `max_delay`, with jitter, and are never shorter than the
    provider's Retry-After. If that is longer than `max_delay`, the error is raised at once: an earlier
    attempt would only be refused again.
    """

    def __init__(
        self,
        model: Model,
        *,
        max_attempts: int = 3,
        initial_delay: timedelta = timedelta(seconds=1),
        max_delay: timedelta = timedelta(seconds=60),
    ) -> None:
        if max_attempts < 1:
            raise ValueError(f"max_attempts must be at least 1, not {max_attempts}")
        if not timedelta(0) <= initial_delay <= max_delay:
            raise ValueError(f"initial_delay ({initial_delay}) must be between 0 and max_delay ({max_delay})")
        self.model = model
        self._max_attempts = max_attempts
        self._max_delay = max_delay
        self._backoff = wait_exponential(multiplier=initial_delay.total_seconds(), max=max_delay)

    async def respond(self, request: ModelRequest) -> ModelResponse:
        def start_over(state: RetryCallState) -> None:
            # The status only: an error's text may quote the conversation.
            status = _error_of(state).status
            logger.info("A model call failed (status %s); retrying in %.1f s", status, state.upcoming_sleep)
            if request.stream is not None:
                request.stream.discard()

        retrying = AsyncRetrying(
            retry=retry_if_exception(self._may_pass),
            stop=stop_after_attempt(self._max_attempts),
            wait=self._delay,
            before_sleep=start_over,
            reraise=True,
        )
        async for attempt in retrying:
            with attempt:
                response = await self.model.respond(request)
        return response

    def __repr__(self) -> str:
        return f"RetryingModel({self.model!r}, max_attempts={self._max_attempts})"

    def _may_pass(self, error: BaseException) -> bool:
        return isinstance(error, ModelError) and error.retryable and _asked_wait(error) <= self._max_delay

    def _delay(self, state: RetryCallState) -> float:
        # Jitter comes on top of Retry-After too, or all refused callers would return together.
        half = self._backoff(state) / 2
        return max(half, _asked_wait(_error_of(state)).total_seconds()) + random.uniform(0, half)


def _asked_wait(error: ModelError) -> timedelta:
    return error.retry_after or timedelta(0)


def _error_of(state: RetryCallState) -> ModelError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, ModelError)
    return error
