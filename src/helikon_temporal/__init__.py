"""LLM agent runs that survive crashes, on Temporal."""

from temporalio.workflow import unsafe as _sandbox

# An application's sandboxed workflow that imports this package would otherwise load all of it for every run.
with _sandbox.imports_passed_through():
    from helikon_temporal.agents.agent import LlmAgent
    from helikon_temporal.agents.compaction import DropOldResults, Summarize
    from helikon_temporal.agents.config import RunConfig
    from helikon_temporal.agents.context import RunContext
    from helikon_temporal.agents.decisions import Allow, Ask, Deny, Replace
    from helikon_temporal.agents.events import (
        ApprovalDecided,
        ApprovalRequested,
        ConversationCompacted,
        Event,
        HandedOff,
        ModelResponded,
        PendingApproval,
        RunCompleted,
        RunFailed,
        RunStarted,
        TextDelta,
        TextDiscarded,
        ToolDenied,
        ToolFinished,
    )
    from helikon_temporal.agents.hooks import Guardrail, Hooks
    from helikon_temporal.agents.items import (
        AssistantMessage,
        Attachment,
        Item,
        ToolCall,
        ToolResult,
        UserMessage,
    )
    from helikon_temporal.agents.model import Model, ModelRequest, ModelResponse, TextStream, ToolSpec
    from helikon_temporal.agents.results import ToolOutput
    from helikon_temporal.agents.signature import ArgumentRole, FilePath, InvalidArguments, ShellCommand
    from helikon_temporal.agents.tools import Tool, ToolEffect, Toolset, tool
    from helikon_temporal.agents.usage import Usage
    from helikon_temporal.child import run_agent
    from helikon_temporal.errors import (
        ApprovalError,
        AttemptsExhausted,
        GuardrailTripped,
        HelikonError,
        HookFailed,
        InvalidOutput,
        MaxTurnsExceeded,
        MissingExtra,
        ModelCallFailed,
        ModelError,
        NewerFormat,
        PayloadTooLarge,
        PayloadUnavailable,
        RegistrationError,
        ReplayFailed,
        RunCancelled,
        RunError,
        RunIdConflict,
        RunNotFound,
        RunTimedOut,
        SeedRejected,
        ServerUnavailable,
        SessionError,
        TokenBudgetExceeded,
        ToolOutcomeUnknown,
        UnknownAgent,
    )
    from helikon_temporal.handle import RunHandle
    from helikon_temporal.models.retrying import RetryingModel
    from helikon_temporal.posture import CommandRule, Guard, PathRule, PermissionMode, ToolRule, WorkerPosture
    from helikon_temporal.replay import replay_histories, replay_runs
    from helikon_temporal.result import RunResult
    from helikon_temporal.runner import TemporalRunner
    from helikon_temporal.sessions import InMemorySession, Session
    from helikon_temporal.worker import TemporalAgentWorker

__all__ = [
    "Allow",
    "ApprovalDecided",
    "ApprovalError",
    "ApprovalRequested",
    "ArgumentRole",
    "Ask",
    "AssistantMessage",
    "Attachment",
    "AttemptsExhausted",
    "CommandRule",
    "ConversationCompacted",
    "Deny",
    "DropOldResults",
    "Event",
    "FilePath",
    "Guard",
    "Guardrail",
    "GuardrailTripped",
    "HandedOff",
    "HelikonError",
    "HookFailed",
    "Hooks",
    "InMemorySession",
    "InvalidArguments",
    "InvalidOutput",
    "Item",
    "LlmAgent",
    "MaxTurnsExceeded",
    "MissingExtra",
    "Model",
    "ModelCallFailed",
    "ModelError",
    "ModelRequest",
    "ModelResponded",
    "ModelResponse",
    "NewerFormat",
    "PathRule",
    "PayloadTooLarge",
    "PayloadUnavailable",
    "PendingApproval",
    "PermissionMode",
    "RegistrationError",
    "Replace",
    "ReplayFailed",
    "RetryingModel",
    "RunCancelled",
    "RunCompleted",
    "RunConfig",
    "RunContext",
    "RunError",
    "RunFailed",
    "RunHandle",
    "RunIdConflict",
    "RunNotFound",
    "RunResult",
    "RunStarted",
    "RunTimedOut",
    "SeedRejected",
    "ServerUnavailable",
    "Session",
    "SessionError",
    "ShellCommand",
    "Summarize",
    "TemporalAgentWorker",
    "TemporalRunner",
    "TextDelta",
    "TextDiscarded",
    "TextStream",
    "TokenBudgetExceeded",
    "Tool",
    "ToolCall",
    "ToolDenied",
    "ToolEffect",
    "ToolFinished",
    "ToolOutcomeUnknown",
    "ToolOutput",
    "ToolResult",
    "ToolRule",
    "ToolSpec",
    "Toolset",
    "UnknownAgent",
    "Usage",
    "UserMessage",
    "WorkerPosture",
    "replay_histories",
    "replay_runs",
    "run_agent",
    "tool",
]
