"""What a run that ended well gives back."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.output import parse_output
from helikon_temporal.agents.signature import explain
from helikon_temporal.agents.usage import Usage
from helikon_temporal.errors import InvalidOutput
from helikon_temporal.payloads.entries import Answer


@dataclass(frozen=True, slots=True, kw_only=True)
class RunResult:
    final_output: Any
    """Text, or an `output_type`. Plain JSON values when the caller does not know the agent's type."""
    usage: Usage
    run_id: str
    agent: str
    """The one that answered, which after a handoff is not the one that was asked."""


def result_of(answer: Answer, run_id: str, asked: LlmAgent | None, output_type: Any) -> RunResult:
    if output_type is None and asked:
        output_type = next((a.output_type for a in asked.reachable() if a.name == answer.agent), None)
    if output_type is None and answer.structured:
        output_type = Any
    try:
        output = parse_output(output_type, answer.text)
    except ValidationError as error:
        message = f"The answer does not fit the caller's output type: {explain(error)}"
        raise InvalidOutput(message, run_id=run_id, usage=answer.usage) from None
    return RunResult(final_output=output, usage=answer.usage, run_id=run_id, agent=answer.agent)
