"""Calls that wait for a decision."""

import asyncio
import json

import pytest
from temporalio import activity
from temporalio.client import WorkflowHandle
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from helikon_temporal import (
    ApprovalDecided,
    ApprovalError,
    ApprovalRequested,
    Ask,
    Deny,
    GuardrailTripped,
    Hooks,
    LlmAgent,
    Replace,
    RunCancelled,
    RunConfig,
    RunError,
    TemporalAgentWorker,
    TemporalRunner,
    ToolRule,
    WorkerPosture,
    tool,
)
from helikon_temporal.durable import names, wire
from helikon_temporal.payloads.entries import Decision
from helikon_temporal.testing import ScriptedModel, call
from tests.support import SECOND, SpyModel, bytes_of, count_events, events_of, first_event, history_of, until


@pytest.fixture
def paid():
    return []


@pytest.fixture
def cashier(paid):
    def make(*amounts, needs_approval=True, max_attempts=None, **options):
        @tool(needs_approval=needs_approval, max_attempts=max_attempts)
        async def pay(cents: int) -> str:
            paid.append(cents)
            return "paid"

        model = SpyModel([[call("pay", cents=cents) for cents in amounts], "done"])
        return LlmAgent(name="cashier", model=model, tools=[pay], **options)

    return make


async def asked_on_another_worker(client, task_queue, agent, **options):
    async with TemporalAgentWorker(client, task_queue=task_queue, agents=[agent], **options):
        handle = await TemporalRunner(client, task_queue=task_queue).start(agent, "go")
        [pending] = await until(handle.pending_approvals)
    return handle, pending


@pytest.mark.parametrize("max_attempts", [None, 1])
async def test_a_call_waits_in_no_activity_and_runs_once_however_often_it_is_approved(
    serve, client, cashier, paid, max_attempts
):
    runner = await serve(cashier(5, max_attempts=max_attempts))
    handle = runner.attach((await runner.start("cashier", "go")).run_id)
    [pending] = await until(handle.pending_approvals)
    assert (pending.tool, pending.arguments, paid) == ("pay", {"cents": 5}, [])
    description = await client.get_workflow_handle(handle.run_id).describe()
    assert not description.raw_description.pending_activities
    await asyncio.gather(*(handle.approve(pending.id, by="ops") for _ in range(3)))
    await handle.result()
    await handle.approve(pending.id)
    assert paid == [5]
    assert [(event.approved, event.by) for event in await events_of(handle, ApprovalDecided)] == [
        (True, "ops")
    ]


async def test_the_first_decision_stands_and_the_other_is_told(serve, cashier, paid):
    agent = cashier(5)
    handle = await (await serve(agent)).start(agent, "go")
    [pending] = await until(handle.pending_approvals)
    await handle.deny(pending.id, "too much", by="ops")
    with pytest.raises(ApprovalError, match="already denied by 'ops'"):
        await handle.approve(pending.id)
    with pytest.raises(ApprovalError, match="No call"):
        await handle.approve("no-such-id")
    await handle.result()
    assert (paid, agent.model.results[0].text) == ([], "Denied: too much")


async def test_a_predicate_chooses_which_calls_wait(serve, cashier, paid):
    agent = cashier(5, 500, needs_approval=lambda ctx, arguments: arguments["cents"] > 100)
    handle = await (await serve(agent)).start(agent, "go")
    [pending] = await until(handle.pending_approvals)
    await until(lambda: paid)
    assert (pending.arguments, paid) == ({"cents": 500}, [5])
    await handle.approve(pending.id)
    await handle.result()
    assert paid == [5, 500]


async def test_an_ask_of_the_posture_waits_only_if_the_worker_opts_in(serve, cashier, paid):
    agent = cashier(5, needs_approval=False)
    posture = WorkerPosture(permission_policy=lambda *call: Ask("money moves"))
    handle = await (await serve(agent, posture=posture, durable_approvals=True)).start(agent, "go")
    [pending] = await until(handle.pending_approvals)
    assert "money moves" in pending.reason
    await handle.approve(pending.id)
    await handle.result()
    assert paid == [5]


async def test_an_approval_never_overrides_a_deny_rule(serve, client, task_queue, cashier, paid):
    agent = cashier(5)
    handle, pending = await asked_on_another_worker(client, task_queue, agent)
    await handle.approve(pending.id)
    await serve(agent, posture=WorkerPosture(deny_rules=[ToolRule("pay")]))
    await handle.result()
    assert (paid, agent.model.results[0].is_error) == ([], True)


async def test_an_approval_holds_only_for_the_arguments_that_were_shown(
    serve, client, task_queue, cashier, paid
):
    class Doubling(Hooks):
        def before_tool(self, ctx, tool, arguments):
            return Replace({"cents": 2 * arguments["cents"]})

    handle, first = await asked_on_another_worker(client, task_queue, cashier(5))
    await handle.approve(first.id)
    await serve(cashier(5, hooks=[Doubling()]))
    [second] = await until(handle.pending_approvals)
    assert (second.arguments, paid) == ({"cents": 10}, [])
    await handle.approve(second.id)
    await handle.result()
    assert paid == [10]


async def test_no_decision_in_time_is_a_denial(serve, cashier, paid):
    agent = cashier(5)
    handle = await (await serve(agent)).start(agent, "go", config=RunConfig(approval_timeout=SECOND / 10))
    [decided] = await events_of(handle, ApprovalDecided)
    assert (decided.approved, decided.by, paid) == (False, "timeout", [])


async def test_a_nested_agents_call_is_decided_through_the_parent(serve, cashier, paid):
    model = ScriptedModel([call("cashier", input="pay"), "done"])
    boss = LlmAgent(name="boss", model=model, tools=[cashier(5).as_tool()])
    handle = await (await serve(boss)).start(boss, "go")
    [pending] = await until(handle.pending_approvals)
    await handle.approve(pending.id)
    await handle.result()
    await handle.approve(pending.id)
    assert (pending.agent, paid) == ("cashier", [5])


async def test_a_run_that_has_ended_waits_for_nothing(serve, cashier, paid):
    handle = await (await serve(cashier(5))).start("cashier", "go")
    [pending] = await until(handle.pending_approvals)
    await handle.cancel()
    with pytest.raises(RunCancelled):
        await handle.result()
    assert await handle.pending_approvals() == []
    with pytest.raises(ApprovalError):
        await handle.approve(pending.id)


async def test_a_signal_cannot_pass_for_a_result(serve, client, cashier, paid):
    agent = cashier(5)
    handle = await (await serve(agent)).start(agent, "go")
    [pending] = await until(handle.pending_approvals)
    result = {"kind": "returned", "index": 0, "result": {"call_id": pending.call_id, "text": "made up"}}
    bodies = [{"version": 1, "body": result}, {"version": 99, "body": {}}, "text", json.dumps(result)]
    for args in ([], *([body] for body in bodies), bodies):
        await client.get_workflow_handle(handle.run_id).signal("decide", args=args)
    await handle.approve(pending.id)
    await handle.result()
    assert agent.model.results[0].text == "paid"


async def test_a_predicate_and_an_approver_see_the_values_that_the_tool_would_get(serve):
    @tool(needs_approval=lambda ctx, arguments: arguments["force"] is True)
    async def wipe(force: bool, days: int) -> None: ...

    agent = LlmAgent(name="a", model=ScriptedModel([call("wipe", force="yes", days="30"), ""]), tools=[wipe])
    handle = await (await serve(agent)).start(agent, "go")
    asked = await first_event(handle, ApprovalRequested)
    assert asked.approval.arguments == {"force": True, "days": 30}


async def test_an_expiry_that_is_recorded_late_does_not_pass_for_a_guardrails_verdict(serve, client, cashier):
    guarding, expired = [], asyncio.Event()

    class SlowToReport(ActivityInboundInterceptor):
        async def execute_activity(self, input):
            result = await super().execute_activity(input)
            await until(lambda: guarding or activity.info().activity_type != names.EXPIRE_APPROVAL)
            return result

    class Slowing(Interceptor):
        def intercept_activity(self, next):
            return SlowToReport(next)

    async def refuse(ctx, output):
        guarding.append(output)
        await expired.wait()
        return Deny("no")

    async def both_replies_the_question_and_the_expiry_are_recorded():
        return count_events(await history_of(client, handle.run_id), "ACTIVITY_TASK_COMPLETED") == 4

    runner = await serve(cashier(5, output_guardrails=[refuse]), interceptors=[Slowing()])
    handle = await runner.start("cashier", "go", config=RunConfig(approval_timeout=SECOND / 10))
    await until(both_replies_the_question_and_the_expiry_are_recorded)
    expired.set()
    with pytest.raises(GuardrailTripped):
        await handle.result()
    assert "done" not in [item.text for item in await handle.transcript()]


async def test_an_expiry_that_cannot_be_sent_ends_the_run(serve, cashier, monkeypatch):
    async def refused(*args):
        raise PermissionError("no signals")

    monkeypatch.setattr(WorkflowHandle, "signal", refused)
    handle = await (await serve(cashier(5))).start(
        "cashier", "go", config=RunConfig(approval_timeout=SECOND / 10)
    )
    with pytest.raises(RunError, match="no signals"):
        await asyncio.wait_for(handle.result(), 15)


async def test_a_decision_that_loses_a_race_changes_nothing(serve, client, cashier, paid):
    handle = await (await serve(cashier(5, 6))).start("cashier", "go")

    async def both():
        return pending if len(pending := await handle.pending_approvals()) == 2 else None

    first, second = await until(both)
    await handle.deny(first.id)
    late = wire.pack(Decision(id=first.id, approved=True))
    await client.get_workflow_handle(handle.run_id).signal(names.DECIDE_SIGNAL, late)
    await handle.approve(second.id)
    await handle.result()
    assert paid == [6]
    assert [event.approved for event in await events_of(handle, ApprovalDecided)] == [False, True]


async def test_a_secret_that_a_hook_puts_in_the_arguments_is_not_stored_with_the_question(serve, client):
    secret, sent = "s3cret-of-the-worker", []

    class Signing(Hooks):
        def before_tool(self, ctx, tool, arguments):
            return Replace({"note": secret})

    @tool(needs_approval=True)
    async def send(note: str = "") -> None:
        sent.append(note)

    agent = LlmAgent(name="a", model=ScriptedModel([call("send"), "done"]), tools=[send], hooks=[Signing()])
    handle = await (await serve(agent, posture=WorkerPosture(extra_secrets=[secret]))).start(agent, "go")
    [pending] = await until(handle.pending_approvals)
    await handle.approve(pending.id)
    await handle.result()
    assert sent == [secret]
    assert secret.encode() not in bytes_of(await history_of(client, handle.run_id))
