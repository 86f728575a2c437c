"""The steps at a run's two ends: its briefing, and the hooks and guardrails on its input and output."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from helikon_temporal.agents.decisions import Allow, Deny
from helikon_temporal.agents.hooks import Guardrail, overrides
from helikon_temporal.agents.items import UserMessage
from helikon_temporal.agents.output import parse_output
from helikon_temporal.agents.signature import explain
from helikon_temporal.durable.activities.work import Work, name_of
from helikon_temporal.errors import GuardrailTripped, HookFailed, InvalidOutput
from helikon_temporal.payloads.entries import Briefed, Passed
from helikon_temporal.payloads.steps import CheckInput, CheckOutput


async def brief(work: Work) -> Briefed:
    agent = work.agent
    return Briefed(
        briefing=await work.brief(agent),
        settings=work.services.settings,
        checks_input=bool(agent.input_guardrails or overrides(agent.hooks, "on_run_start")),
    )


async def check_input(work: Work, task: CheckInput) -> Passed:
    items = (await work.snapshot()).conversation.items[task.earlier_items :]
    text = "\n\n".join(item.text for item in items if isinstance(item, UserMessage))
    await work.notify("on_run_start", text)
    await _guard(work, work.agent.input_guardrails, "input", text)
    return Passed()


async def check_output(work: Work, task: CheckOutput) -> Passed:
    try:
        output = await work.call(parse_output, work.agent.output_type, task.text)
    except ValidationError as error:
        raise InvalidOutput(f"The answer does not fit the output type: {explain(error)}") from None
    await _guard(work, work.agent.output_guardrails, "output", output)
    await work.notify("on_run_end", output)
    return Passed()


async def _guard(work: Work, guardrails: Sequence[Guardrail], stage: str, value: Any) -> None:
    for guardrail in guardrails:
        name, decision = name_of(guardrail), await work.consult(guardrail, value)
        if isinstance(decision, Deny):
            message = f"The {stage} guardrail {name} tripped: {decision.reason}"
            raise GuardrailTripped(message, guardrail=name, stage=stage)
        if not isinstance(decision, Allow | None):
            # `False` could mean "not tripped" or "not allowed", and a guardrail must not be guessed at.
            raise HookFailed(f"{name} returned {type(decision).__name__}, not Allow, Deny or None")
