"""A result that reaches Temporal late, when the step's next attempt is already on its way."""

import threading

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from helikon_temporal import LlmAgent, RunContext, tool
from helikon_temporal.durable import names
from helikon_temporal.testing import ScriptedModel, call
from tests.support import until


class LateResult(Interceptor):
    """Loses the first attempt's result, and hands it in once the second attempt has reached the worker."""

    def __init__(self, client):
        self.client, self.result, self.retried = client, None, threading.Event()

    def intercept_activity(self, next):
        return Inbound(next, self)


class Inbound(ActivityInboundInterceptor):
    def __init__(self, next, late):
        super().__init__(next)
        self.late = late

    async def execute_activity(self, input):
        info, late = activity.info(), self.late
        if info.activity_type != names.INVOKE_TOOL:
            return await super().execute_activity(input)
        if info.attempt == 1:
            late.result = await super().execute_activity(input)
            raise ApplicationError("lost")
        step = {"workflow_id": info.workflow_id, "run_id": None, "activity_id": info.activity_id}
        await late.client.get_async_activity_handle(**step).complete(late.result)
        try:
            return await super().execute_activity(input)
        finally:
            late.retried.set()


async def test_a_retry_does_not_begin_once_the_earlier_result_is_recorded(serve, client):
    attempts, late = [], LateResult(client)

    @tool
    async def charge(ctx: RunContext) -> str:
        attempts.append(ctx.attempt)
        return "charged"

    agent = LlmAgent(name="a", model=ScriptedModel([call("charge"), "done"]), tools=[charge])
    result = await (await serve(agent, interceptors=[late])).run("a", "go")
    await until(late.retried.is_set)

    assert (result.final_output, attempts) == ("done", [1])
