"""A worker's nine security settings, and the check that they make sense together."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Protocol, TypeAlias

from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.decisions import Allow, Ask, Deny, Replace
from helikon_temporal.agents.hooks import MaybeAwaitable
from helikon_temporal.agents.items import JsonObject
from helikon_temporal.errors import RegistrationError
from helikon_temporal.posture.rules import Rule, as_rule

Guard: TypeAlias = Callable[[RunContext[Any], str, JsonObject], MaybeAwaitable[Allow | Deny | Ask | None]]
PermissionPolicy: TypeAlias = Callable[
    [RunContext[Any], str, JsonObject], MaybeAwaitable[Allow | Deny | Ask | Replace | bool | None]
]
ApprovalHandler: TypeAlias = Callable[
    [RunContext[Any], str, JsonObject, str], MaybeAwaitable[Allow | Deny | bool]
]


class PolicyObject(Protocol):
    """A policy that keeps state of its own."""

    @property
    def check(self) -> PermissionPolicy: ...


def function_of(policy: PermissionPolicy | PolicyObject) -> Any:
    return getattr(policy, "check", policy)


class PermissionMode(Enum):
    """What becomes of a call that no rule decided."""

    DEFAULT = "default"
    """The policy decides. Without one, the call runs."""
    ACCEPT_EDITS = "accept_edits"
    """Like `DEFAULT`, but the policy cannot ask about a tool whose effect is `WRITE`."""
    PLAN = "plan"
    """Only read-only tools run."""
    DONT_ASK = "dont_ask"
    """Denied, without asking."""
    BYPASS = "bypass"
    """It runs. Deny rules and guards still apply."""


@dataclass(frozen=True, kw_only=True)
class WorkerPosture:
    """Fixed when the worker is built. Nothing that a caller sends can change it."""

    permission_mode: PermissionMode = PermissionMode.DEFAULT
    deny_rules: Sequence[Rule | str] = ()
    """A matching call never runs. A string names a tool or program, a command with its words, or a path."""
    allow_rules: Sequence[Rule | str] = ()
    """A matching call runs in any mode, unless a deny rule, a guard or the policy's denial stops it."""
    guard_rules: Sequence[Rule | str | Guard] = ()
    """A matching call needs approval in any mode. A function may also deny."""
    permission_policy: PermissionPolicy | PolicyObject | None = None
    approval_handler: ApprovalHandler | None = None
    default_guards: bool = True
    redact_output: bool = True
    extra_secrets: Sequence[str] = field(default=(), repr=False)


def validate(posture: WorkerPosture) -> None:
    """Raises `RegistrationError`. No message quotes a setting's value, which may be a secret."""
    _expect("posture", posture, WorkerPosture)
    _expect("permission_mode", posture.permission_mode, PermissionMode)
    _expect("default_guards", posture.default_guards, bool)
    _expect("redact_output", posture.redact_output, bool)
    for setting in ("deny_rules", "allow_rules", "guard_rules", "extra_secrets"):
        _validate_list(setting, getattr(posture, setting))

    policy_parameters = ("ctx", "tool_name", "arguments")
    for guard in filter(callable, posture.guard_rules):
        _expect_function("A guard", guard, *policy_parameters)
    if posture.approval_handler is not None:
        _expect_function("approval_handler", posture.approval_handler, *policy_parameters, "reason")
    if posture.permission_policy is not None:
        _expect_function("permission_policy", function_of(posture.permission_policy), *policy_parameters)
        if posture.permission_mode in (PermissionMode.BYPASS, PermissionMode.DONT_ASK):
            raise RegistrationError(
                f"permission_policy is never consulted in {posture.permission_mode.name} mode. "
                "Remove the policy, or use DEFAULT, ACCEPT_EDITS or PLAN."
            )


def _validate_list(setting: str, entries: object) -> None:
    if isinstance(entries, str | bytes | dict) or not isinstance(entries, Collection):
        raise RegistrationError(f"{setting} must be a list, not {type(entries).__name__}.")
    for entry in entries:
        if setting == "extra_secrets":
            _expect("Each of extra_secrets", entry, str)
        elif isinstance(entry, Rule | str):
            as_rule(entry)
        elif setting != "guard_rules" or not callable(entry):
            raise RegistrationError(f"{setting} holds rules and strings, not {type(entry).__name__}.")


def _expect(setting: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise RegistrationError(f"{setting} must be a {kind.__name__}, not {type(value).__name__}.")


def _expect_function(setting: str, function: Any, *parameters: str) -> None:
    try:
        inspect.signature(function).bind(*parameters)
    except (TypeError, ValueError) as error:
        raise RegistrationError(f"{setting} must be a function of ({', '.join(parameters)}).") from error
