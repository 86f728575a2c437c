"""Whether one tool call may run: deny rules, guards, allow rules, mode, policy, approval."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.decisions import Allow, Ask, Deny, Replace
from helikon_temporal.agents.items import JsonObject
from helikon_temporal.agents.tools import Tool, ToolEffect
from helikon_temporal.errors import describe
from helikon_temporal.posture.footprint import footprint_of
from helikon_temporal.posture.guards import objection_to
from helikon_temporal.posture.rules import as_restriction, as_rule, covered
from helikon_temporal.posture.settings import PermissionMode, WorkerPosture, function_of, validate

Call: TypeAlias = Callable[..., Awaitable[Any]]
"""`await call(function, *args)` runs user code, sync or async, where it belongs."""


@dataclass(frozen=True, slots=True)
class Permit:
    """The call may run with these arguments; if `ask` is set, only after a durable approval."""

    arguments: JsonObject
    ask: str | None = None


@dataclass(frozen=True, slots=True)
class _Screening:
    """What rules, guards and mode make of a call that none of them denied."""

    questions: tuple[str, ...]
    preapproved: bool


@dataclass(frozen=True, slots=True)
class _Request:
    ctx: RunContext[Any]
    tool: Tool
    arguments: JsonObject
    call: Call

    async def consult(
        self, who: str, function: Callable[..., Any], answers: tuple[type, ...], *more: str
    ) -> Any:
        """User code's answer. It gets a copy of the arguments, and whatever goes wrong is a denial."""
        try:
            answer = await self.call(function, self.ctx, self.tool.name, _copy(self.arguments), *more)
            if not isinstance(answer, answers):
                return Deny(f"{who} returned {type(answer).__name__}, which is not one of its answers.")
            return Replace(_copy(answer.arguments)) if isinstance(answer, Replace) else answer
        except Exception as error:
            return Deny(f"{who} failed: {describe(error)}")


class Gate:
    """A posture's permissions, ready to apply. Raises `RegistrationError` for a bad one."""

    def __init__(self, posture: WorkerPosture, *, durable_approvals: bool) -> None:
        validate(posture)
        self._posture = posture
        self._durable_approvals = durable_approvals
        self._deny_rules = [as_restriction(rule) for rule in posture.deny_rules]
        self._allow_rules = [as_rule(rule) for rule in posture.allow_rules]
        self._guard_rules = [as_restriction(rule) for rule in posture.guard_rules if not callable(rule)]
        self._guards = [guard for guard in posture.guard_rules if callable(guard)]

    async def check(
        self, ctx: RunContext[Any], tool: Tool, arguments: JsonObject, call: Call
    ) -> Permit | Deny:
        """A reason can quote the arguments or an exception, so redact it before storing it."""
        request = _Request(ctx, tool, arguments, call)
        screening = await self._screen(request)
        if isinstance(screening, Deny):
            return screening

        verdict = None
        if (policy := self._posture.permission_policy) is not None:
            answers = (Allow, Deny, Ask, Replace, bool, type(None))
            verdict = await request.consult("The permission policy", function_of(policy), answers)
        if verdict is False:
            return Deny("This worker's permission policy forbids the call.")
        if isinstance(verdict, Deny):
            return verdict
        if isinstance(verdict, Replace):
            request = _Request(ctx, tool, verdict.arguments, call)
            screening = await self._screen(request)
            if isinstance(screening, Deny):
                return screening

        questions = screening.questions
        if isinstance(verdict, Ask) and not screening.preapproved:
            questions += (verdict.reason,)
        return await self._ask(request, " ".join(questions)) if questions else Permit(request.arguments)

    async def _screen(self, request: _Request) -> _Screening | Deny:
        tool, mode = request.tool, self._posture.permission_mode
        footprint = footprint_of(tool, request.arguments)
        for rule in self._deny_rules:
            if rule.may_match(footprint):
                return Deny(f"This worker forbids {rule}. {footprint.unreadable or ''}".rstrip())

        questions = [f"This worker guards {rule}." for rule in self._guard_rules if rule.may_match(footprint)]
        if self._posture.default_guards and (objection := objection_to(footprint)):
            questions.append(objection)
        for guard in self._guards:
            verdict = await request.consult("A guard", guard, (Allow, Deny, Ask, type(None)))
            if isinstance(verdict, Deny):
                return verdict
            if isinstance(verdict, Ask):
                questions.append(verdict.reason)

        if covered(footprint, self._allow_rules):
            return _Screening(tuple(questions), preapproved=True)
        if mode is PermissionMode.DONT_ASK:
            return Deny("This worker runs only calls that its allow rules cover.")
        if mode is PermissionMode.PLAN and tool.effect is not ToolEffect.READ_ONLY:
            return Deny("This worker is in plan mode, where only read-only tools run.")
        is_accepted_edit = mode is PermissionMode.ACCEPT_EDITS and tool.effect is ToolEffect.WRITE
        return _Screening(tuple(questions), preapproved=is_accepted_edit)

    async def _ask(self, request: _Request, reason: str) -> Permit | Deny:
        reason = reason or "Approval was asked for."
        handler = self._posture.approval_handler
        if self._durable_approvals:
            return Permit(request.arguments, ask=reason)
        if handler is None:
            return Deny(f"{reason} That needs approval, and this worker has nobody to ask.")
        answer = await request.consult("The approval handler", handler, (Allow, Deny, bool), reason)
        if isinstance(answer, Deny):
            return answer
        return Permit(request.arguments) if answer else Deny(f"{reason} Approval was refused.")


def _copy(arguments: JsonObject) -> JsonObject:
    return {**json.loads(json.dumps(arguments))}
