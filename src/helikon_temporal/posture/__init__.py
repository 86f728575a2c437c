"""What a worker lets tools do, and what it keeps out of history. Nothing here knows about Temporal."""

from helikon_temporal.posture.gate import Gate, Permit
from helikon_temporal.posture.redaction import REDACTED, Redactor
from helikon_temporal.posture.rules import CommandRule, PathRule, Rule, ToolRule
from helikon_temporal.posture.settings import (
    ApprovalHandler,
    Guard,
    PermissionMode,
    PermissionPolicy,
    WorkerPosture,
)

__all__ = [
    "REDACTED",
    "ApprovalHandler",
    "CommandRule",
    "Gate",
    "Guard",
    "PathRule",
    "PermissionMode",
    "PermissionPolicy",
    "Permit",
    "Redactor",
    "Rule",
    "ToolRule",
    "WorkerPosture",
]
