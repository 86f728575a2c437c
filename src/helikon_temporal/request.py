"""From a caller's arguments to a workflow's input, refusing what could not be run."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, TypeAlias

from pydantic_core import from_json, to_jsonable_python

from helikon_temporal import limits, payloads
from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.config import RunConfig
from helikon_temporal.agents.items import AssistantMessage, Item, ToolResult, UserMessage
from helikon_temporal.errors import too_large
from helikon_temporal.payloads.entries import Parcel
from helikon_temporal.payloads.state import Conversation, Request
from helikon_temporal.registry import require_agent_name

Input: TypeAlias = str | UserMessage | Sequence[Item]

_SEED_ADVICE = "A seed goes with every step, so it should hold ids and claims, not data."


def input_items(input: Input) -> tuple[Item, ...]:
    if isinstance(input, str):
        return (UserMessage(input),)
    items = tuple(input) if isinstance(input, list | tuple) else (input,)
    if not items or not all(isinstance(item, UserMessage | AssistantMessage | ToolResult) for item in items):
        raise TypeError(f"input must be text, a UserMessage or a list of items, not {type(input).__name__}")
    return items


def make_request(
    agent: LlmAgent | str, items: Sequence[Item], seed: Any, config: RunConfig | None
) -> Request:
    name = agent.name if isinstance(agent, LlmAgent) else agent
    require_agent_name(name)
    if not isinstance(config, RunConfig | None):
        raise TypeError(f"config must be a RunConfig, not {type(config).__name__}")
    seed_json = _seed_json(seed)
    content = payloads.encode(Parcel(conversation=Conversation(items=tuple(items))))
    return Request(
        agent=name,
        seed=json.loads(seed_json),
        config=config or RunConfig(),
        fingerprint=payloads.chain(name, hashlib.sha256(content).hexdigest(), seed_json),
    )


def require_run_id(run_id: object) -> None:
    if not isinstance(run_id, str) or not 0 < len(run_id.encode()) <= limits.RUN_ID:
        raise ValueError(f"run_id must be text of 1 to {limits.RUN_ID} bytes, not {run_id!r:.100}")


def _seed_json(seed: Any) -> str:
    try:
        text = json.dumps(to_jsonable_python(seed), sort_keys=True, allow_nan=False, ensure_ascii=False)
        if len(data := text.encode()) <= limits.SEED:
            # As deep as it will lie in a payload, since the parser has a limit on nesting.
            from_json(b"[[[[%s]]]]" % data)
            return text
    except (ValueError, TypeError) as error:
        raise ValueError(f"ctx_seed must be JSON: {error}") from None
    raise too_large("ctx_seed", len(data), limits.SEED, _SEED_ADVICE)
