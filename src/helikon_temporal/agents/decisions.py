"""The answers that policies, guards, hooks, guardrails and approval handlers give."""

from dataclasses import dataclass

from helikon_temporal.agents.items import JsonObject


@dataclass(frozen=True, slots=True)
class Allow:
    """No objection."""


@dataclass(frozen=True, slots=True)
class Deny:
    """Refuse. For a tool call, the model reads the reason."""

    reason: str


@dataclass(frozen=True, slots=True)
class Ask:
    """Someone has to approve the call first."""

    reason: str


@dataclass(frozen=True, slots=True)
class Replace:
    """Go on with these arguments instead. They are checked like the model's own."""

    arguments: JsonObject
