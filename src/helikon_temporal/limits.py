"""Every size limit, in bytes of JSON unless its name says otherwise.

Temporal refuses a payload over 2 MiB and a request over 4 MiB, and terminates a workflow whose history
passes 50 MiB or 51,200 events. These keep a run clear of all four, with room for a codec that inflates.
The workflow decides by some of them, so changing one needs `workflow.patched`.
"""

RESULT = 1_500_000
"""One tool result or model reply."""
RESULT_WITH_STORE = 64_000_000
ENCODED_PAYLOAD = 2_000_000
"""A payload as the server gets it, after the client's codec."""

CONVERSATION = 20_000_000
CONVERSATION_WITH_STORE = 128_000_000
PART = 1_000_000
"""A conversation that is larger travels between workflows in parts of this size."""

SEED = 8_000
RUN_ID = 500
DECISION = 8_000
ERROR_CHARACTERS = 16_000

CALLS_PER_TURN = 2_000
CALLS_IN_FLIGHT = 100
NESTING_DEPTH = 8

COMMANDS_PER_WORKFLOW_TASK = 2_500_000
HISTORY_FOR_RESULTS = 38_000_000
HISTORY = 46_000_000
HISTORY_EVENTS = 48_000


def result(*, offloads: bool) -> int:
    return RESULT_WITH_STORE if offloads else RESULT


def conversation(*, offloads: bool) -> int:
    return CONVERSATION_WITH_STORE if offloads else CONVERSATION
