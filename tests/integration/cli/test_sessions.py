"""`helikon run --session`."""

from helikon_temporal import LlmAgent
from helikon_temporal.sessions.sql import SqlSession
from helikon_temporal.testing import FunctionModel
from tests.commands import assert_refused


async def test_a_run_continues_a_session_and_is_appended_to_it(helikon, serve, task_queue, tmp_path):
    await serve(
        LlmAgent(name="memory", model=FunctionModel(lambda request: f"Began: {request.items[0].text}"))
    )
    database = tmp_path / "chats.db"
    options = ["--task-queue", task_queue, "--session", "ann", "--session-db", database]
    for text in ("One", "Two"):
        command = await helikon("run", "memory", text, *options)
        assert command.status == 0, command.err

    stored = await SqlSession("ann", str(database)).load()
    assert [item.text for item in stored] == ["One", "Began: One", "Two", "Began: One"]


async def test_a_detached_run_cannot_have_a_session(helikon):
    assert_refused(
        await helikon("run", "memory", "One", "--session", "ann", "--detach"), "nobody would append"
    )
