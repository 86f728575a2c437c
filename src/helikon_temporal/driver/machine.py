"""Every transition of a run.

    opening → parts → briefed → input checked ─┬→ compacted → replied ─┬→ output checked → answer
                                               └── calls settled ←─────┘

Between turns the state is a `Progress`, from which a driver can be rebuilt. Inside a turn it is that and
an `OpenTurn`. An entry that does not belong where the run stands changes nothing.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from helikon_temporal import limits
from helikon_temporal.agents.events import (
    ConversationCompacted,
    HandedOff,
    ModelResponded,
    PendingApproval,
    RunStarted,
)
from helikon_temporal.agents.items import Item, estimate_tokens
from helikon_temporal.agents.output import repair_request
from helikon_temporal.agents.usage import NO_USAGE, Usage
from helikon_temporal.driver.consequences import Append, Consequence, Instruct
from helikon_temporal.driver.turn import OpenTurn
from helikon_temporal.errors import InvalidOutput, MaxTurnsExceeded, RunError, TokenBudgetExceeded, too_large
from helikon_temporal.payloads import Recorded, chain, decode
from helikon_temporal.payloads.entries import (
    Answer,
    Briefed,
    Briefing,
    Compacted,
    Failed,
    Opening,
    Parcel,
    Part,
    Passed,
    Replied,
)
from helikon_temporal.payloads.failures import as_entry
from helikon_temporal.payloads.state import Conversation, Progress, Request
from helikon_temporal.payloads.steps import Brief, CallModel, CheckInput, CheckOutput, Compact, TakePart

_COMPACTION_ADVICE = "Give the agent a `compaction` with a lower budget, or the client a payload store."


class Driver:
    def __init__(self, request: Request, progress: Progress) -> None:
        self.request, self.progress = request, progress
        self.outcome: Answer | Failed | None = None
        self.turn: OpenTurn | None = None
        self._holders: tuple[str, ...] = ()
        self._parts: list[Recorded] = []
        self._wasted = NO_USAGE

    @classmethod
    def open(cls, recorded: Recorded, root: str) -> tuple["Driver", list[Consequence]]:
        """Begin with a workflow's input. `root` names the run, so that no two runs share a digest."""
        opening = recorded.body
        if not isinstance(opening, Opening):
            raise ValueError(f"A run begins with an opening, not with {opening.kind!r}")
        progress = opening.progress or Progress(agent=opening.request.agent, digest="")
        driver = cls(opening.request, replace(progress, digest=chain(root, recorded.digest)))
        if opening.parcel.conversation is not None:
            return driver, list(driver._restore(opening.parcel.conversation, recorded.size))
        driver._holders = opening.parcel.holders
        return driver, [TakePart(index=0, holder=driver._holders[0])]

    @property
    def usage(self) -> Usage:
        return self.progress.usage + self._wasted + (self.turn.usage if self.turn else NO_USAGE)

    @property
    def pending_approvals(self) -> list[PendingApproval]:
        return self.turn.pending_approvals if self.turn and not self.outcome else []

    def unfinished_items(self) -> tuple[Item, ...]:
        """What a run that ends now leaves of its last turn. An answer that did not pass is not among it."""
        return self.turn.items() if self.turn and self.turn.reply.message.calls else ()

    def apply(self, recorded: Recorded) -> list[Consequence]:
        entry = recorded.body
        if isinstance(entry, Failed):
            self._wasted += entry.usage
            self.outcome = self.outcome or entry
            return []
        if self.turn:
            # Even in a run that has failed: the results of calls that still finish are kept.
            return list(self._inside(self.turn, recorded))
        return [] if self.outcome else list(self._between_turns(recorded))

    def _between_turns(self, recorded: Recorded) -> Iterator[Consequence]:
        match entry := recorded.body:
            case Part() if self._holders:
                yield from self._take(recorded)
            case Briefed() if self.progress.settings is None:
                self._advance(recorded.digest, settings=entry.settings, input_unchecked=entry.checks_input)
                yield self._brief(entry.briefing, recorded.size)
                yield from self._next()
            case Passed() if self.progress.input_unchecked:
                self._advance(recorded.digest, input_unchecked=False)
                yield from self._next()
            case Compacted():
                yield from self._compact(entry, recorded)
            case Replied():
                self.turn = OpenTurn(entry, recorded, self.progress, self.request.config)
                yield from self._begin(self.turn)

    def _take(self, recorded: Recorded) -> Iterator[Consequence]:
        self._parts.append(recorded)
        if (index := len(self._parts)) < len(self._holders):
            yield TakePart(index=index, holder=self._holders[index])
            return
        packed = b"".join(part.body.data for part in self._parts if isinstance(part.body, Part))
        whole = decode(zlib.decompressobj().decompress(packed, limits.CONVERSATION_WITH_STORE))
        if not isinstance(whole.body, Parcel) or whole.body.conversation is None:
            raise ValueError("The parts do not hold a conversation")
        self._holders, self._parts = (), []
        self._advance(whole.digest)
        yield from self._restore(whole.body.conversation, whole.size)

    def _restore(self, conversation: Conversation, size: int) -> Iterator[Consequence]:
        yield conversation
        if self.progress.settings is None:
            self._update(size=size, tokens=sum(map(estimate_tokens, conversation.items)))
            new = conversation.items[self.request.earlier_items :]
            yield RunStarted(agent=self.progress.agent, turn=0, input=new)
        yield from self._next()

    def _brief(self, briefing: Briefing, size: int = 0) -> Instruct:
        self._update(agent=briefing.agent, compact_at=briefing.compact_at, size=self.progress.size + size)
        return Instruct(briefing.instructions)

    def _compact(self, compacted: Compacted, recorded: Recorded) -> Iterator[Consequence]:
        before = self.progress
        self._advance(
            recorded.digest,
            usage=before.usage + compacted.usage,
            size=compacted.size,
            tokens=compacted.tokens,
            tokens_after_compaction=compacted.tokens,
            compacted=True,
        )
        yield compacted.cut
        yield ConversationCompacted(
            agent=before.agent,
            turn=before.turn,
            tokens_before=before.tokens,
            tokens_after=compacted.tokens,
            usage=compacted.usage,
        )
        yield from self._next()

    def _next(self) -> Iterator[Consequence]:
        progress, config = self.progress, self.request.config
        if progress.settings is None:
            yield Brief()
            return
        most = limits.conversation(offloads=progress.settings.offloads)
        spent = progress.usage.total_tokens
        if progress.input_unchecked:
            yield CheckInput(earlier_items=self.request.earlier_items)
        elif progress.turn >= config.max_turns:
            self._fail(MaxTurnsExceeded(f"The run has no answer after {config.max_turns} turns (max_turns)"))
        elif config.token_budget is not None and spent >= config.token_budget:
            self._fail(TokenBudgetExceeded(f"The run spent {spent:,} tokens of {config.token_budget:,}"))
        elif _should_compact(progress, most):
            yield Compact()
        elif progress.size > most:
            self._fail(too_large("The conversation", progress.size, most, _COMPACTION_ADVICE))
        else:
            yield CallModel(agent_turn=progress.turns_by_agent.get(progress.agent, 0), stream=config.stream)

    def _begin(self, turn: OpenTurn) -> Iterator[Consequence]:
        reply = turn.reply
        if reply.needs_check:
            yield CheckOutput(text=reply.message.text)
            return
        yield self._responded(reply)
        if reply.message.calls:
            yield from turn.begin()
            yield from self._close_if_complete(turn)
        elif reply.problems is None:
            yield from self._answer(turn)
        elif self.progress.repaired or self.progress.turn + 1 >= self.request.config.max_turns:
            yield self._close(turn)
            self._fail(InvalidOutput(f"The answer does not fit the output type: {reply.problems}"))
        else:
            yield self._close(turn, repair_request(reply.problems))
            self._update(repaired=True)
            yield from self._next()

    def _inside(self, turn: OpenTurn, recorded: Recorded) -> Iterator[Consequence]:
        if not turn.reply.needs_check:
            yield from turn.apply(recorded)
            yield from self._close_if_complete(turn)
        elif isinstance(recorded.body, Passed):
            yield self._responded(turn.reply)
            yield from self._answer(turn)

    def _responded(self, reply: Replied) -> ModelResponded:
        agent, turn = self.progress.agent, self.progress.turn
        return ModelResponded(agent=agent, turn=turn, message=reply.message, usage=reply.usage)

    def _answer(self, turn: OpenTurn) -> Iterator[Consequence]:
        yield self._close(turn)
        limit = self.request.answer_limit
        if limit is not None and turn.recorded.size > limit:
            self._fail(too_large("The nested agent's answer", turn.recorded.size, limit))
        else:
            reply, agent = turn.reply, self.progress.agent
            self.outcome = Answer(
                text=reply.message.text, agent=agent, usage=self.usage, structured=reply.structured
            )

    def _close_if_complete(self, turn: OpenTurn) -> Iterator[Consequence]:
        if not turn.complete or self.outcome:
            return
        before = self.progress
        yield self._close(turn)
        if handoff := next(filter(None, (call.outcome.handoff for call in turn.settled())), None):
            yield self._brief(handoff)
            yield HandedOff(agent=before.agent, turn=before.turn, target=handoff.agent)
        yield from self._next()

    def _close(self, turn: OpenTurn, *more: Item) -> Append:
        before, calls, items = self.progress, turn.settled(), (*turn.items(), *more)
        turns = before.turns_by_agent
        self.turn = None
        self._advance(
            chain(turn.recorded.digest, *(call.digest for call in calls)),
            turn=before.turn + 1,
            turns_by_agent=turns | {before.agent: turns.get(before.agent, 0) + 1},
            usage=before.usage + turn.usage,
            size=before.size + turn.recorded.size + sum(call.size for call in calls),
            # The provider's count covers what the estimate cannot: instructions, schemas, dense scripts.
            tokens=max(before.tokens, turn.reply.usage.input_tokens) + sum(map(estimate_tokens, items)),
            compacted=False,
        )
        return Append(items)

    def _advance(self, digest: str, **changes: Any) -> None:
        self._update(digest=chain(self.progress.digest, digest), **changes)

    def _update(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)

    def _fail(self, error: RunError) -> None:
        self.outcome = as_entry(error)


def _should_compact(progress: Progress, most_bytes: int) -> bool:
    if progress.compact_at is None or progress.compacted:
        return False
    # A conversation that could not be brought under its budget must grow again before the next try.
    threshold = max(progress.compact_at, progress.tokens_after_compaction + progress.compact_at // 4)
    return progress.tokens > threshold or progress.size > most_bytes
