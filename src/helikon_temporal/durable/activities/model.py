"""The steps that call a model: a turn, and a compaction."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from helikon_temporal import limits, payloads
from helikon_temporal.agents import compaction
from helikon_temporal.agents.compaction import Cut, Summarize
from helikon_temporal.agents.hooks import overrides
from helikon_temporal.agents.items import estimate_tokens
from helikon_temporal.agents.model import Model, ModelRequest, ModelResponse
from helikon_temporal.agents.output import is_structured, output_schema, parse_output
from helikon_temporal.agents.signature import explain
from helikon_temporal.agents.tools import Tool
from helikon_temporal.agents.usage import NO_USAGE
from helikon_temporal.driver import edited
from helikon_temporal.durable.activities.calls import plan_calls
from helikon_temporal.durable.activities.observer import current_observer
from helikon_temporal.durable.activities.streaming import streaming
from helikon_temporal.durable.activities.toolbox import tools_for_model
from helikon_temporal.durable.activities.work import Work
from helikon_temporal.durable.liveness.user_code import Overdue
from helikon_temporal.errors import ModelCallFailed, ModelError, PayloadTooLarge, RunError, describe
from helikon_temporal.payloads.entries import Compacted, Parcel, Replied
from helikon_temporal.payloads.steps import CallModel


async def call_model(work: Work, task: CallModel) -> Replied:
    agent, conversation = work.agent, (await work.snapshot()).conversation
    tools = await tools_for_model(work)
    await work.notify("on_turn_start", work.step.turn)
    # Text that a guardrail may yet refuse is not shown to anyone.
    async with streaming(work.attempt, enabled=task.stream and not agent.output_guardrails) as stream:
        request = ModelRequest(
            instructions=conversation.instructions,
            items=conversation.items,
            tools=[tool.spec for tool in tools.values()],
            turn=task.agent_turn,
            output_schema=output_schema(agent.output_type),
            stream=stream,
        )
        response = await _respond(work, agent.model, request)
    try:
        await work.notify("on_model_response", response)
        return await (_calls(work, response, tools) if response.message.calls else _answer(work, response))
    except RunError as error:
        error.usage = response.usage
        raise


async def _calls(work: Work, response: ModelResponse, tools: Mapping[str, Tool]) -> Replied:
    count, most = len(response.message.calls), limits.CALLS_PER_TURN
    if count > most:
        message = f"The model made {count:,} calls in one turn, over the limit of {most:,}"
        raise PayloadTooLarge(message, size=count, limit=most)
    nonce = secrets.token_hex(16)
    calls, plans = plan_calls(response, tools, work.services.settings.tool, nonce)
    reply = replace(response.message, calls=calls)
    return Replied(message=reply, usage=response.usage, nonce=nonce, plans=plans)


async def _answer(work: Work, response: ModelResponse) -> Replied:
    if response.cut_off:
        raise ModelCallFailed("The model's answer was cut off by its token limit")
    agent, problems = work.agent, None
    if structured := is_structured(agent.output_type):
        try:
            await work.call(parse_output, agent.output_type, response.message.text)
        except Exception as error:
            problems = await work.redact(
                explain(error) if isinstance(error, ValidationError) else describe(error)
            )
    checked = bool(agent.output_guardrails or overrides(agent.hooks, "on_run_end"))
    return Replied(
        message=replace(response.message, calls=()),
        usage=response.usage,
        nonce=secrets.token_hex(16),
        structured=structured,
        problems=problems,
        needs_check=checked and problems is None,
    )


async def compact(work: Work) -> Compacted:
    snapshot, strategy = await work.snapshot(), work.agent.compaction
    items, cut, usage = snapshot.conversation.items, Cut(), NO_USAGE
    if strategy:
        # Cuts go by our estimate, so the budget is scaled by how far that falls short of the real count.
        estimate = sum(map(estimate_tokens, items))
        budget = min(estimate, strategy.max_tokens * estimate // max(1, snapshot.progress.tokens))
        if not isinstance(strategy, Summarize):
            cut = compaction.drop_old_results(items, budget)
        elif keep_from := compaction.recent_turns(items, budget // 3):
            request = compaction.summary_request(items[:keep_from], strategy)
            response = await _respond(work, strategy.model or work.agent.model, request)
            if response.cut_off or not response.message.text.strip():
                raise ModelCallFailed("The model's summary was empty or cut off", usage=response.usage)
            cut, usage = compaction.summarized(items, keep_from, response.message.text), response.usage
    after = edited(snapshot.conversation, [cut])
    size = len(payloads.encode(Parcel(conversation=after)))
    return Compacted(cut=cut, size=size, tokens=sum(map(estimate_tokens, after.items)), usage=usage)


async def _respond(work: Work, model: Model, request: ModelRequest) -> ModelResponse:
    await work.attempt.confirm()
    return await current_observer.get().model_call(work, model, request, partial(_ask, work, model, request))


async def _ask(work: Work, model: Model, request: ModelRequest) -> ModelResponse:
    try:
        response = await work.call.commit(model.respond, request)
    except Overdue as error:
        raise ModelCallFailed(f"The model call timed out: {error}") from None
    except ModelError as error:
        work.log_error("The model call failed", error)
        status = error.status if isinstance(error.status, int) else None
        raise ModelCallFailed(f"{error}{f' (status {status})' if status else ''}", status=status) from None
    except Exception as error:
        work.log_error("The model raised", error)
        raise ModelCallFailed(describe(error)) from None
    if not isinstance(response, ModelResponse):
        raise ModelCallFailed(f"The model returned {type(response).__name__}, not a ModelResponse")
    return response
