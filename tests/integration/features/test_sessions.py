"""What a run takes from its session and gives back, whatever stores it."""

import pytest

from helikon_temporal import (
    AssistantMessage,
    InMemorySession,
    LlmAgent,
    ModelCallFailed,
    RunNotFound,
    SessionError,
    UserMessage,
)
from helikon_temporal.testing import FunctionModel, ScriptedModel
from tests.support import events_of

COUNTER = LlmAgent(name="a", model=FunctionModel(lambda request: f"{len(request.items)} items"))


class Broken(InMemorySession):
    def __init__(self, method):
        super().__init__()
        setattr(self, method, self.fail)

    async def fail(self, *args):
        raise OSError("disk full")


async def test_each_run_sees_the_earlier_ones_and_is_appended_once(serve, task_queue):
    runner, session = await serve(COUNTER), InMemorySession()
    for _ in range(2):
        await runner.run("a", "one", run_id=task_queue, session=session)
    await events_of(runner.attach(task_queue, session=session))
    await runner.run("a", "two", session=session)
    assert [item.text for item in await session.load()] == ["one", "1 items", "two", "3 items"]


async def test_a_failed_run_is_appended_too(serve):
    runner, session = await serve(LlmAgent(name="a", model=ScriptedModel([]))), InMemorySession()
    with pytest.raises(ModelCallFailed):
        await runner.run("a", "one", session=session)
    assert await session.load() == [UserMessage("one")]


async def test_a_session_that_does_not_load_starts_no_run(serve, task_queue):
    runner = await serve(COUNTER)
    with pytest.raises(SessionError, match="disk full"):
        await runner.start("a", "one", run_id=task_queue, session=Broken("load"))
    with pytest.raises(RunNotFound):
        await runner.attach(task_queue).result()


async def test_a_failed_append_is_reported_and_attach_finishes_it(serve):
    runner, session = await serve(COUNTER), Broken("append")
    with pytest.raises(SessionError, match="disk full") as failed:
        await runner.run("a", "one", session=session)
    del session.append
    await runner.attach(failed.value.run_id, session=session).result()
    assert await session.load() == [UserMessage("one"), AssistantMessage("1 items")]
