"""The names that Temporal knows us by. They are stored in histories, so they never change."""

WORKFLOW = "HelikonRun"
HOLDER_WORKFLOW = "HelikonConversation"

RENDER_INSTRUCTIONS = "render_instructions"
CHECK_INPUT = "check_input"
COMPACT = "compact"
CALL_MODEL = "call_model"
INVOKE_TOOL = "invoke_tool"
FINISH_TOOL = "finish_tool"
EXPIRE_APPROVAL = "expire_approval"
CHECK_OUTPUT = "check_output"
ROLL_OVER = "roll_over"
TAKE_OVER = "take_over"

RECORD_SIGNAL = "record"
"""Adds one entry to a run's journal from outside: a decision, or a part of the conversation."""
RELEASE_SIGNAL = "release"

DEFAULT_TASK_QUEUE = "helikon-agents"
