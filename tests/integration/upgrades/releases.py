"""Two releases of one application, whose answers tell which release took each step."""

from helikon_temporal import LlmAgent, RunConfig, ToolResult, UserMessage, tool
from helikon_temporal.testing import FunctionModel, call
from tests.support import noise, until

ROLLING_OVER = RunConfig(rollover_turns=1)
# Too large for one request, so that "HelikonPart" workflows carry it: at the start, and at each rollover.
LARGE_INPUT = [UserMessage(noise(1_100_000))]


def release(name):
    @tool
    def which() -> str:
        return name

    @tool(needs_approval=True)
    def wait() -> str:
        return name

    def taking(*steps):
        def respond(request):
            if request.turn < len(steps):
                return steps[request.turn]
            results = [item.text for item in request.items if isinstance(item, ToolResult)]
            return f"{request.instructions}({' '.join(results)})"

        return FunctionModel(respond)

    inner = LlmAgent(name="inner", instructions=name, model=taking(call("which")), tools=[which])
    model = taking(call("which"), call("wait"), call("inner", input="go"))
    return LlmAgent(name="outer", instructions=name, model=model, tools=[which, wait, inner.as_tool()])


async def start_and_pause(runner, input="go", **options):
    handle = await runner.start("outer", input, config=ROLLING_OVER, **options)
    await until(handle.pending_approvals)
    return handle


async def finish(handle):
    [pending] = await handle.pending_approvals()
    await handle.approve(pending.id)
    return (await handle.result()).final_output


async def count(client, query):
    return (await client.count_workflows(query)).count


async def until_count(client, query, expected):
    async def reached():
        return await count(client, query) == expected

    await until(reached)
