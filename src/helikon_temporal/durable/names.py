"""The names that Temporal knows us by. They are stored in histories, so they never change."""

WORKFLOW = "HelikonRun"
HOLDER_WORKFLOW = "HelikonPart"

TAKE_PART = "take_part"
RENDER_INSTRUCTIONS = "render_instructions"
CHECK_INPUT = "check_input"
COMPACT = "compact"
CALL_MODEL = "call_model"
INVOKE_TOOL = "invoke_tool"
FINISH_TOOL = "finish_tool"
EXPIRE_APPROVAL = "expire_approval"
CHECK_OUTPUT = "check_output"
ROLL_OVER = "roll_over"

ACTIVITIES = (
    TAKE_PART,
    RENDER_INSTRUCTIONS,
    CHECK_INPUT,
    COMPACT,
    CALL_MODEL,
    INVOKE_TOOL,
    FINISH_TOOL,
    EXPIRE_APPROVAL,
    CHECK_OUTPUT,
    ROLL_OVER,
)

DECIDE_SIGNAL = "decide"
RELEASE_SIGNAL = "release"

DEFAULT_TASK_QUEUE = "helikon-agents"
