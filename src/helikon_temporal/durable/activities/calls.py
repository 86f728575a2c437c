"""From the calls that a model wrote to calls that are safe to record, run and send back to it."""

from collections.abc import Mapping

from pydantic_core import from_json

from helikon_temporal.agents.agent import HandoffTool
from helikon_temporal.agents.items import ToolCall
from helikon_temporal.agents.model import ModelResponse
from helikon_temporal.agents.tools import Tool
from helikon_temporal.durable.activities.toolbox import no_such_tool
from helikon_temporal.payloads import chain
from helikon_temporal.payloads.entries import CallPlan
from helikon_temporal.payloads.state import Policy
from helikon_temporal.registry import policy_of

_CUT_OFF = "The reply was cut off by the token limit, so this call was not run. Make it again, shorter."
_SECOND_HANDOFF = "Only the first handoff of a turn counts, so this one was not made."
_USUAL = CallPlan()


def plan_calls(
    response: ModelResponse, tools: Mapping[str, Tool], usual: Policy, nonce: str
) -> tuple[tuple[ToolCall, ...], dict[int, CallPlan]]:
    """The calls with unique ids and valid JSON, and a plan for each that is out of the ordinary."""
    calls: dict[str, ToolCall] = {}
    plans: dict[int, CallPlan] = {}
    handed_off = False
    for index, call in enumerate(response.message.calls):
        arguments, refusal = _arguments(call.arguments)
        call_id = (
            call.id if call.id and call.id not in calls else f"call_{chain(nonce, 'id', str(index))[:24]}"
        )
        calls[call_id] = ToolCall(call.name, arguments, call_id)
        tool = tools.get(call.name)
        if response.cut_off:
            plan = CallPlan(refusal=_CUT_OFF)
        elif tool is None:
            plan = CallPlan(refusal=no_such_tool(call.name, tools))
        elif refusal:
            plan = CallPlan(refusal=refusal)
        elif isinstance(tool, HandoffTool):
            plan, handed_off = CallPlan(refusal=_SECOND_HANDOFF if handed_off else None), True
        else:
            plan = CallPlan(policy=policy_of(tool, usual), needs_approval=tool.needs_approval is True)
        if plan != _USUAL:
            plans[index] = plan
    return tuple(calls.values()), plans


def _arguments(text: str) -> tuple[str, str | None]:
    """The arguments to record, and why the call is refused if it is."""
    if not text.strip():
        return "{}", None
    try:
        value = from_json(text.encode(errors="surrogatepass"), allow_inf_nan=False)
    except ValueError as error:
        return "{}", f"Invalid arguments: they are not valid JSON ({error}). The tool was not run."
    if not isinstance(value, dict):
        return "{}", "Invalid arguments: they must be a JSON object. The tool was not run."
    return text, None
