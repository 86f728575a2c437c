"""A tool call, in order: arguments, hooks, posture, approval, the tool, hooks, redaction."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from helikon_temporal import limits
from helikon_temporal.agents.agent import AgentTool, HandoffTool
from helikon_temporal.agents.decisions import Allow, Deny, Replace
from helikon_temporal.agents.events import PendingApproval
from helikon_temporal.agents.hooks import overrides
from helikon_temporal.agents.items import JsonObject, ToolResult
from helikon_temporal.agents.results import ToolOutput, render
from helikon_temporal.agents.signature import InvalidArguments
from helikon_temporal.agents.tools import Tool
from helikon_temporal.durable.activities.observer import current_observer
from helikon_temporal.durable.activities.toolbox import ToolsUnavailable, all_tools, no_such_tool
from helikon_temporal.durable.activities.work import Work, name_of
from helikon_temporal.durable.liveness.user_code import Overdue
from helikon_temporal.errors import HookFailed, describe
from helikon_temporal.payloads import chain
from helikon_temporal.payloads.entries import Asked, Delegated, Returned
from helikon_temporal.payloads.failures import clip, outcome_unknown
from helikon_temporal.payloads.steps import FinishTool, InvokeTool
from helikon_temporal.registry import policy_of

_NEEDS_APPROVAL = "This tool needs approval."


class _NotRun(Exception):
    """The model is told why."""

    def __init__(self, reason: str, *, denied: bool = False) -> None:
        super().__init__(f"Denied: {reason}" if denied else reason)
        self.denied = denied


async def invoke_tool(work: Work, task: InvokeTool) -> Returned | Asked | Delegated:
    try:
        return await _Invocation(work, task, await _find(work, task.call.name)).run()
    except _NotRun as refusal:
        result = ToolResult(task.call.id, clip(await work.redact(str(refusal))), is_error=True)
        return Returned(index=task.index, result=result, denied=refusal.denied)


async def finish_tool(work: Work, task: FinishTool) -> Returned:
    return Returned(index=task.index, result=await _finish(work, task.tool, task.result), usage=task.usage)


class _Invocation:
    def __init__(self, work: Work, task: InvokeTool, tool: Tool) -> None:
        self._work, self._task, self._tool = work, task, tool
        # A deploy may have made the tool single-attempt since the step was scheduled.
        policy = policy_of(tool, work.services.settings.tool)
        self._single_attempt = work.step.single_attempt or (policy is not None and policy.max_attempts == 1)

    async def run(self) -> Returned | Asked | Delegated:
        work, task, tool = self._work, self._task, self._tool
        if self._single_attempt and work.ctx.attempt > 1 and not task.only_ask:
            raise outcome_unknown(task, "was lost")
        call, proposed = await self._bind(json.loads(task.call.arguments))
        # A copy, which user code may change in place.
        arguments = await self._before_hooks(json.loads(json.dumps(proposed)))
        permit = await work.services.gate.check(work.ctx, tool, arguments, work.call)
        if isinstance(permit, Deny):
            raise _NotRun(permit.reason, denied=True)
        if replaced := permit.arguments != proposed:
            call, _ = await self._bind(permit.arguments)
        if asked := await self._approval(permit.arguments, permit.ask, replaced):
            return asked
        if isinstance(tool, AgentTool):
            return await self._delegate(tool, call(), replaced)
        if isinstance(tool, HandoffTool):
            return await self._hand_off(tool, call())
        result = await current_observer.get().tool_call(work, task.call, partial(self._result, call))
        return Returned(index=task.index, result=result)

    async def _result(self, call: Callable[[], Any]) -> ToolResult:
        output = await self._execute(call)
        result = ToolResult(self._task.call.id, output.text, output.is_error, output.attachments)
        return await _finish(self._work, self._tool.name, result)

    async def _bind(self, arguments: JsonObject) -> tuple[Callable[[], Any], JsonObject]:
        """The call, and its arguments as it reads them."""

        def bind() -> tuple[Callable[[], Any], JsonObject]:
            return self._tool.bind(self._work.ctx, arguments), self._tool.understood(arguments)

        try:
            return bind() if self._tool.binds_at_once else await self._work.call(bind)
        except Exception as error:
            problem = str(error) if isinstance(error, InvalidArguments) else describe(error)
            raise _NotRun(f"Invalid arguments: {problem}. The tool was not run.") from None

    async def _before_hooks(self, arguments: JsonObject) -> JsonObject:
        for hook in overrides(self._work.agent.hooks, "before_tool"):
            match await self._work.consult(hook, self._tool.name, arguments):
                case Deny(reason):
                    raise _NotRun(reason, denied=True)
                case Replace(replacement) if isinstance(replacement, dict):
                    arguments = replacement
                case None | Allow():
                    pass
                case other:
                    raise _unexpected(hook, other, "Allow, Deny, Replace with a dict, or None")
        return arguments

    async def _approval(self, arguments: JsonObject, reason: str | None, replaced: bool) -> Asked | None:
        work, task, tool = self._work, self._task, self._tool
        asked_for, rule = reason is not None or task.only_ask or task.approved, tool.needs_approval
        if not asked_for and not rule:
            return None
        text = json.dumps(arguments, sort_keys=True)
        approval_id = chain(task.key, tool.name, text)[:20]
        if task.approved == approval_id:
            return None
        if not asked_for and callable(rule) and not await work.consult(rule, json.loads(text)):
            return None
        # The model's own arguments are in the history already. What replaced them may hold secrets.
        approval = PendingApproval(
            id=approval_id,
            agent=work.agent.name,
            tool=tool.name,
            call_id=task.call.id,
            arguments=json.loads(await work.redact(text)) if replaced else arguments,
            reason=clip(await work.redact(reason or _NEEDS_APPROVAL)),
        )
        return Asked(index=task.index, approval=approval)

    async def _delegate(self, tool: AgentTool, text: str, replaced: bool) -> Delegated:
        if self._work.step.depth >= limits.NESTING_DEPTH:
            raise _NotRun(f"Agents nest at most {limits.NESTING_DEPTH} deep, so {tool.name} was not run.")
        if replaced:
            text = await self._work.redact(text)
        return Delegated(index=self._task.index, agent=tool.agent.name, input=text, timeout=tool.timeout)

    async def _hand_off(self, tool: HandoffTool, text: str) -> Returned:
        await self._work.notify("on_handoff", tool.agent.name)
        briefing = await self._work.brief(tool.agent)
        return Returned(index=self._task.index, result=ToolResult(self._task.call.id, text), handoff=briefing)

    async def _execute(self, call: Callable[[], Any]) -> ToolOutput:
        work, name = self._work, self._tool.name
        await work.attempt.confirm()
        try:
            value = await work.call.commit(call)
        except Overdue as error:
            if self._single_attempt:
                raise outcome_unknown(self._task, f"timed out ({error})") from None
            return ToolOutput(f"The tool timed out: {error}. Its effect may have happened.", is_error=True)
        except Exception as error:
            work.log_error(f"The tool {name} raised", error)
            return ToolOutput(clip(await work.redact(describe(error))), is_error=True)
        try:
            # Anything but a plain value may be large, or run user code when it is read.
            return render(value) if type(value) in (str, int, type(None)) else await work.call(render, value)
        except Exception as error:
            work.log_error(f"The result of {name} could not be read", error)
            problem = clip(await work.redact(describe(error)))
            return ToolOutput(f"The tool ran, but its result could not be read: {problem}", is_error=True)


async def _find(work: Work, name: str) -> Tool:
    tools = work.services.registry.tools_of(work.agent).tools
    if name not in tools:
        try:
            tools = await all_tools(work)
        except ToolsUnavailable as error:
            raise _NotRun(f"{error}. The tool was not run in this attempt.") from None
    if name not in tools:
        raise _NotRun(no_such_tool(name, tools))
    return tools[name]


async def _finish(work: Work, tool: str, result: ToolResult) -> ToolResult:
    for hook in overrides(work.agent.hooks, "after_tool"):
        match await work.consult(hook, tool, result):
            case ToolResult() as replacement:
                result = replace(replacement, call_id=result.call_id)
            case Deny(reason):
                result = ToolResult(
                    result.call_id, f"The tool ran, but its result is withheld: {reason}", True
                )
            case None | Allow():
                pass
            case other:
                raise _unexpected(hook, other, "a ToolResult, Allow, Deny or None")
    if len(result.text) > work.services.max_result_bytes:
        return result  # Refused for its size before anything is stored, so not worth redacting.
    return replace(result, text=await work.redact(result.text))


def _unexpected(hook: Callable[..., Any], value: object, expected: str) -> HookFailed:
    return HookFailed(f"{name_of(hook)} returned {type(value).__name__}, not {expected}")
