"""From a task to an activity, and from whatever becomes of that to a journal entry or a typed error."""

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from typing import assert_never

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception
from temporalio.workflow import ActivityCancellationType

from helikon_temporal.driver import Driver
from helikon_temporal.durable import names, wire
from helikon_temporal.durable.receipt import lacks_receipt
from helikon_temporal.durable.workflow.budget import HistoryBudget
from helikon_temporal.errors import AttemptsExhausted, RunError, UnknownAgent
from helikon_temporal.payloads import Recorded, steps
from helikon_temporal.payloads.entries import Declined
from helikon_temporal.payloads.failures import outcome_unknown
from helikon_temporal.payloads.state import Policy, Settings
from helikon_temporal.payloads.steps import InvokeTool, Step, Task

# An attempt enforces its own timeout and records it. Temporal's only has to notice a lost attempt, which
# heartbeats do sooner, and must leave a finished one time to report through an outage.
_TIME_TO_REPORT = timedelta(hours=1)
_TIME_TO_REPORT_WITHOUT_HEARTBEATS = timedelta(seconds=5)

_UNTIL_BRIEFED = Settings(heartbeat_interval=timedelta(seconds=5))
_IMMEDIATE_TRIES = 10
_MOST_UNRECEIVED = 12
_WAIT_FOR_AGENT = timedelta(seconds=8)
_LONGEST_PAUSE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class _Label:
    type: str
    id: str
    summary: str


class Scheduler:
    def __init__(self, driver: Driver, budget: HistoryBudget) -> None:
        self._driver, self._budget = driver, budget
        self._closed = False

    def close(self) -> None:
        """The run is ending: not even a step that was declined meanwhile is scheduled again."""
        self._closed = True

    @property
    def settings(self) -> Settings:
        return self._driver.progress.settings or _UNTIL_BRIEFED

    async def perform(self, task: Task, allowance: int | None = None) -> Recorded:
        """Schedule the task until a worker takes it. Raises a `RunError` once that is hopeless."""
        policy = self._policy(task)
        step, label = self._step(task, policy, allowance), self._label(task)
        unknown_since, unreceived = None, count(1)
        for tries in count():
            try:
                recorded = await self._attempt(step, label, policy, local=tries == 0)
            except ActivityError as error:
                if is_cancelled_exception(error):
                    raise
                signs_receipt = isinstance(task, InvokeTool) and step.single_attempt
                if signs_receipt and lacks_receipt(error) and next(unreceived) < _MOST_UNRECEIVED:
                    continue
                raise _lost(step, label, policy, str(error.cause)) from None
            if not isinstance(declined := recorded.body, Declined):
                break
            step = replace(step, earlier_attempts=step.earlier_attempts + declined.attempts_lost)
            if 0 < policy.max_attempts <= step.earlier_attempts:
                raise _lost(step, label, policy, declined.message)
            unknown_since = (unknown_since or workflow.now()) if declined.reason == "unknown_agent" else None
            if unknown_since and workflow.now() - unknown_since >= _WAIT_FOR_AGENT:
                raise UnknownAgent(declined.message)
            if tries >= _IMMEDIATE_TRIES:
                pause = 1 if unknown_since else min(_LONGEST_PAUSE_SECONDS, 1 + tries - _IMMEDIATE_TRIES)
                await workflow.sleep(pause, summary=f"declined: {declined.reason}")
        return recorded

    async def _attempt(self, step: Step, label: _Label, policy: Policy, *, local: bool) -> Recorded:
        if self._closed:
            raise asyncio.CancelledError
        argument = wire.pack(step)
        await self._budget.make_room_for_command(len(argument.payload.data))
        retry_policy = RetryPolicy(
            initial_interval=policy.initial_interval,
            backoff_coefficient=policy.backoff_coefficient,
            maximum_interval=policy.maximum_interval,
            maximum_attempts=policy.max_attempts and policy.max_attempts - step.earlier_attempts,
        )
        interval = self.settings.heartbeat_interval
        time_to_report = _TIME_TO_REPORT if interval else _TIME_TO_REPORT_WITHOUT_HEARTBEATS
        if local and isinstance(step.task, steps.Brief):
            # Only once: it always runs on this worker, which may not be the one to take it.
            running = workflow.start_local_activity(
                label.type,
                argument,
                result_type=RawValue,
                activity_id=label.id,
                summary=wire.summary(label.summary),
                start_to_close_timeout=policy.timeout + time_to_report,
                retry_policy=retry_policy,
            )
        else:
            running = workflow.start_activity(
                label.type,
                argument,
                result_type=RawValue,
                activity_id=label.id,
                summary=wire.summary(label.summary),
                start_to_close_timeout=policy.timeout + time_to_report,
                heartbeat_timeout=2 * interval if interval else None,
                retry_policy=retry_policy,
                # A tool gets to clean up, and its result is kept if it finishes after all.
                cancellation_type=ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
                if isinstance(step.task, InvokeTool)
                else ActivityCancellationType.TRY_CANCEL,
            )
        return wire.unpack(await running)

    def _policy(self, task: Task) -> Policy:
        match task:
            case InvokeTool(only_ask=False):
                return task.policy or self.settings.tool
            case steps.CallModel() | steps.Compact():
                return self.settings.model
            case _:
                return Policy(timeout=self.settings.tool.timeout)

    def _step(self, task: Task, policy: Policy, allowance: int | None) -> Step:
        request, progress = self._driver.request, self._driver.progress
        return Step(
            task=task,
            agent=progress.agent,
            seed=request.seed,
            root_run_id=request.root_run_id,
            depth=request.depth,
            turn=progress.turn,
            digest=progress.digest,
            event_id=workflow.info().get_current_history_length(),
            timeout=policy.timeout,
            single_attempt=policy.max_attempts == 1,
            allowance=allowance,
        )

    def _label(self, task: Task) -> _Label:  # noqa: C901
        agent, turn = self._driver.progress.agent, f"turn-{self._driver.progress.turn}"
        match task:
            case steps.TakePart():
                return _Label(names.TAKE_PART, f"part-{task.index}", "take over the conversation")
            case steps.Brief():
                return _Label(names.RENDER_INSTRUCTIONS, "instructions", f"{agent}: instructions")
            case steps.CheckInput():
                return _Label(names.CHECK_INPUT, "input-check", f"{agent}: check the input")
            case steps.Compact():
                return _Label(names.COMPACT, f"{turn}-compact", f"{agent}: compact")
            case steps.CallModel():
                return _Label(names.CALL_MODEL, turn, f"{agent}: model")
            case InvokeTool():
                return _Label(names.INVOKE_TOOL, f"{turn}-call-{task.index}", f"{agent}: {task.call.name}")
            case steps.FinishTool():
                return _Label(names.FINISH_TOOL, f"{turn}-call-{task.index}-finish", f"{agent}: {task.tool}")
            case steps.ExpireApproval():
                return _Label(names.EXPIRE_APPROVAL, f"expire-{task.id}", "no decision in time")
            case steps.CheckOutput():
                return _Label(names.CHECK_OUTPUT, "output-check", f"{agent}: check the output")
            case steps.RollOver():
                return _Label(names.ROLL_OVER, f"{turn}-rollover", "pack the conversation")
            case _:
                assert_never(task)


def _lost(step: Step, label: _Label, policy: Policy, cause: str) -> RunError:
    if isinstance(step.task, InvokeTool) and step.single_attempt:
        return outcome_unknown(step.task, f"was lost ({cause})")
    return AttemptsExhausted(
        f"All {policy.max_attempts} attempts of step {label.id} ({label.summary}) were lost. "
        f"The last: {cause}",
        step=label.id,
    )
