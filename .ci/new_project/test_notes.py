import pytest

from helikon_chaos import Scenario
from helikon_temporal import LlmAgent, RunContext, tool
from helikon_temporal.testing import ScriptedModel, call


def make_agent(world):
    @tool
    def note(ctx: RunContext, text: str) -> None:
        (world / f"{ctx.idempotency_key}.note").write_text(text)

    return LlmAgent(name="notes", model=ScriptedModel([call("note", text="hi"), "Noted."]), tools=[note])


@pytest.mark.chaos
async def test_a_note_is_written_once(chaos):
    scenario = Scenario(agent=make_agent, input="Note it", observe=lambda world: len([*world.glob("*.note")]))
    report = await chaos.explore(scenario)
    assert not report.findings, report
