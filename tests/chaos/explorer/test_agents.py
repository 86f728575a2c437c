"""The explorer under all that an agent can be made of."""

import uuid
from dataclasses import replace

import pytest

from helikon_temporal import Hooks, LlmAgent, RunConfig, RunContext, ToolResult, tool
from helikon_temporal.codecs import Encryption, data_converter, generate_key
from helikon_temporal.testing import FunctionModel, ScriptedModel, call
from tests.chaos.explorer import gallery
from tests.chaos.explorer.specimens import Files, agent_of, files, on_files, scenario_of

pytestmark = pytest.mark.chaos


def everything(*, planted):
    def agent(world):
        class Audit(Hooks):
            def before_tool(self, ctx, tool, arguments):
                (world / f"audit-{tool}").write_text(ctx.agent)

            async def on_handoff(self, ctx, target):
                (world / "handoff").write_text(target)

        def guardrail(ctx, text):
            (world / f"checked-by-{ctx.agent}").write_text(str(text))

        @tool(needs_approval=True)
        async def reserve(ctx: RunContext):
            """Reserve."""
            (world / f".reserved-{uuid.uuid4() if planted else ctx.idempotency_key}").touch()

        clerk = agent_of(reserve, name="clerk", hooks=[Audit()])
        billing = LlmAgent(
            name="billing",
            model=ScriptedModel([call("clerk", input="Reserve it"), "All is done."]),
            tools=[clerk.as_tool()],
            hooks=[Audit()],
            output_guardrails=[guardrail],
        )
        script = [call("transfer_to_billing")]
        return agent_of(script=script, handoffs=[billing], hooks=[Audit()], input_guardrails=[guardrail])

    return on_files(
        agent,
        observe=lambda world: files(world) | {"reserved": len(list(world.glob(".reserved-*")))},
        config=RunConfig(stream=True, token_budget=10_000),
    )


@pytest.mark.parametrize("faults", [["kill"], pytest.param(["freeze"], marks=pytest.mark.chaos_gate)])
async def test_hooks_guardrails_handoffs_nesting_approvals_streaming_and_a_budget_survive_together(
    chaos, faults
):
    report = await chaos.explore(everything(planted=False), faults=faults)

    assert not report.findings, report
    assert not report.caveats
    assert {sighting.point.step for sighting in report.points} == {
        *("turn-0", "turn-0-call-0", "turn-1", "turn-1-call-0", "turn-2"),
        *(f"turn-1-call-0/{step}" for step in ("turn-0", "turn-0-call-0", "turn-1")),
    }


async def test_a_bug_in_a_nested_agents_tool_is_found(chaos):
    [finding] = (await chaos.explore(everything(planted=True), tools=["reserve"], faults=["kill"])).findings

    assert (finding.tool, str(finding.schedule)) == ("reserve", "kill@turn-1-call-0/turn-0-call-0:after")
    assert (finding.expected["reserved"], finding.observed["reserved"]) == (1, 2)
    assert {"handoff", "audit-reserve", "checked-by-shop", "checked-by-billing"} <= finding.expected.keys()


async def test_it_works_through_encryption_and_a_payload_store_and_keeps_secrets(chaos):
    key = generate_key()

    def client(world):
        return {"data_converter": data_converter(encryption=Encryption({"k": key}), store=world / ".store")}

    scenario = replace(scenario_of(gallery.appends, Files()), client=client, input="Order " * 100_000)
    report = await chaos.explore(replace(scenario, secrets=["charge"]), tools=["appends"])

    [finding] = report.findings
    assert finding.observed == {"ledger": "charge\n" * 2}
    assert {schedule.crashes[0].fault for schedule in finding.schedules} == {"kill", "freeze"}
    assert "[secret]" in finding.diff
    assert "charge" not in str(report)


async def test_the_model_is_asked_once_and_its_replies_follow_each_runs_own_ids(chaos, tmp_path):
    def agent(world):
        def model(request):
            (tmp_path / f"asked-{uuid.uuid4()}").touch()
            results = [item.text for item in request.items if isinstance(item, ToolResult)]
            if request.turn == 1:
                return call("close", path=str(world / f".{results[0].split()[-1]}"))
            return "done" if results else call("open")

        @tool(name="open")
        def open_ticket(ctx: RunContext):
            """Open."""
            (world / f".T-1{ctx.idempotency_key[:8]}").touch()
            return f"{'Found' if ctx.attempt > 1 else 'Opened'} T-1{ctx.idempotency_key[:8]}"

        @tool
        def close(path: str):
            """Close."""
            (world / path).write_text("closed")

        return agent_of(open_ticket, close, model=FunctionModel(model))

    scenario = on_files(agent, observe=lambda world: [ticket.read_text() for ticket in world.iterdir()])
    report = await chaos.explore(scenario, faults=["kill"])

    assert not report.findings, report
    assert len(report.tried) == 13
    assert len(list(tmp_path.glob("asked-*"))) == 3


async def test_a_retry_that_raises_is_pointed_out_and_a_live_model_shows_what_comes_of_it(chaos):
    def agent(world):
        @tool
        def charge(ctx: RunContext):
            """Charge."""
            (world / ctx.idempotency_key).mkdir()

        def model(request):
            return call("charge") if getattr(request.items[-1], "is_error", True) else "done"

        return agent_of(charge, model=FunctionModel(model))

    scenario, schedule = on_files(agent, observe=lambda w: len(list(w.iterdir()))), "kill@turn-0-call-0:after"
    with pytest.warns(UserWarning, match=f"charge raised FileExistsError under {schedule}"):
        assert not (await chaos.replay(scenario, schedule)).findings
    [finding] = (await chaos.replay(scenario, schedule, replay_model=False)).findings
    assert (finding.expected, finding.observed) == (1, 2)
