"""The Temporal interceptor that records attempts, and puts points around steps and in workflow tasks."""

import asyncio
import traceback
from typing import Any, NoReturn

from temporalio import activity, worker, workflow
from temporalio.exceptions import FailureError

from helikon_chaos.fleet.probe import Attempt, Probe, WorkflowBug, current_attempt
from helikon_chaos.points import Step
from helikon_chaos.record import Kind
from helikon_temporal.durable import names
from helikon_temporal.errors import NewerFormat

# These reach their "before" point later, in `watch`, when the tool's name is known and heartbeats flow.
_CALLS = (names.CALL_MODEL, names.INVOKE_TOOL)


def _probe() -> Probe:
    assert Probe.current, "only the harness's worker processes have this interceptor"
    return Probe.current


class ChaosInterceptor(worker.Interceptor):
    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Activity(next)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Workflow


class _Activity(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        probe, info = _probe(), activity.info()
        probe.heartbeat_loop = asyncio.get_running_loop()
        current_attempt.set(Attempt.of(info))
        probe.note(Kind.TAKEN, local=info.is_local)
        try:
            if info.activity_type not in _CALLS:
                await probe.pause("before")
            result = await super().execute_activity(input)
            await probe.pause("after")
        except BaseException as error:
            probe.note(Kind.RELEASED, error=type(error).__name__)
            raise
        probe.note(Kind.RELEASED)
        return result


class _Workflow(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Commands(outbound))

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        try:
            return await super().execute_workflow(input)
        except (FailureError, NewerFormat):
            raise
        except Exception:
            # Temporal would retry the workflow task for ever, and the test would merely time out.
            _probe().channel.send(WorkflowBug(traceback.format_exc()))
            raise


class _Commands(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        _stop("scheduling", input.activity_id or "", input.activity)
        return super().start_activity(input)

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        _stop("rolling over", "rollover", "")
        super().continue_as_new(input)


def _stop(moment: str, step_id: str, activity_type: str) -> None:
    if not workflow.unsafe.is_replaying():
        info = workflow.info()
        step = Step(workflow=info.workflow_id, execution=info.run_id, id=step_id, activity=activity_type)
        _probe().stop(moment, attempt=Attempt(step))
