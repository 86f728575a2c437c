"""Standard log records carry the run's id."""

import logging
from datetime import timedelta

from helikon_temporal import LlmAgent, ModelError, RetryingModel, tool
from helikon_temporal.logs import add_run_id
from helikon_temporal.testing import FunctionModel, ScriptedModel, call

logger = logging.getLogger("application")


async def test_the_librarys_records_name_their_run(serve, caplog):
    errors = [ModelError("busy", status=503, retryable=True)]

    def respond(request):
        if errors:
            raise errors.pop()
        return "done" if request.turn else call("fail")

    @tool
    def fail() -> None:
        raise ValueError("no")

    caplog.set_level(logging.INFO, "helikon_temporal")
    model = RetryingModel(FunctionModel(respond), initial_delay=timedelta(0))
    result = await (await serve(LlmAgent(name="a", model=model, tools=[fail]))).run("a", "go")

    for text in ("retrying in", "The tool fail raised"):
        assert [record.run_id for record in caplog.records if text in record.getMessage()] == [result.run_id]


async def test_a_filter_names_the_run_on_an_applications_own_records(serve, caplog, monkeypatch):
    @tool
    def blocking() -> None:
        logger.warning("in a thread")

    @tool
    async def waiting() -> None:
        logger.warning("on the loop")

    monkeypatch.setattr(caplog.handler, "filters", [add_run_id])
    model = ScriptedModel([call("blocking"), call("waiting"), "done"])
    result = await (await serve(LlmAgent(name="a", model=model, tools=[blocking, waiting]))).run("a", "go")
    logger.warning("outside")

    assert {record.message: record.run_id for record in caplog.records if record.name == logger.name} == {
        "in a thread": result.run_id,
        "on the loop": result.run_id,
        "outside": None,
    }
