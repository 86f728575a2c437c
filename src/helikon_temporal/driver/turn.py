"""One reply's calls, from their being asked for until each has a result.

Results and decisions arrive in any order, and a decision may even overtake its question. What the turn
adds to the run when it closes depends on none of that.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from helikon_temporal.agents.config import RunConfig
from helikon_temporal.agents.events import (
    ApprovalDecided,
    ApprovalRequested,
    PendingApproval,
    ToolDenied,
    ToolFinished,
)
from helikon_temporal.agents.items import Item, ToolResult
from helikon_temporal.agents.usage import NO_USAGE, Usage
from helikon_temporal.driver.consequences import Consequence, Delegate
from helikon_temporal.payloads import Recorded, chain
from helikon_temporal.payloads.entries import Asked, CallPlan, Decision, Delegated, Replied, Returned
from helikon_temporal.payloads.state import Progress
from helikon_temporal.payloads.steps import ExpireApproval, InvokeTool

_USUAL = CallPlan()
_INTERRUPTED = "This call was interrupted before it had a result. Its effect may or may not have happened."


@dataclass(frozen=True, slots=True)
class Settled:
    """A call's outcome, and the entry that it came from."""

    outcome: Returned
    digest: str = ""
    size: int = 0


class OpenTurn:
    def __init__(self, reply: Replied, recorded: Recorded, progress: Progress, config: RunConfig) -> None:
        self.reply, self.recorded = reply, recorded
        self.usage: Usage = reply.usage
        self.asked: dict[str, Asked] = {}
        self.decisions: dict[str, tuple[Decision, Recorded]] = {}
        self._progress, self._config = progress, config
        self._calls = reply.message.calls
        self._settled: dict[int, Settled] = {}
        self._delegations: deque[Delegated] = deque()

    @property
    def complete(self) -> bool:
        return len(self._settled) == len(self._calls)

    @property
    def pending_approvals(self) -> list[PendingApproval]:
        waiting = (asked for asked in self.asked.values() if asked.approval.id not in self.decisions)
        return [asked.approval for asked in sorted(waiting, key=lambda asked: asked.index)]

    def settled(self) -> list[Settled]:
        return [self._settled[index] for index in sorted(self._settled)]

    def items(self) -> tuple[Item, ...]:
        """The reply and a result for every call, as strict providers demand even of an unfinished turn."""
        results = (
            self._settled[index].outcome.result
            if index in self._settled
            else ToolResult(call.id, _INTERRUPTED, is_error=True)
            for index, call in enumerate(self._calls)
        )
        return (self.reply.message, *results)

    def begin(self) -> Iterator[Consequence]:
        for index, call in enumerate(self._calls):
            plan = self.reply.plans.get(index, _USUAL)
            if plan.refusal is None:
                yield self._invoke(index, only_ask=plan.needs_approval)
            else:
                refused = Returned(index=index, result=ToolResult(call.id, plan.refusal, is_error=True))
                yield from self._settle(Settled(refused))

    def apply(self, recorded: Recorded) -> Iterator[Consequence]:
        match entry := recorded.body:
            case Returned():
                yield from self._settle(Settled(entry, recorded.digest, recorded.size))
            case Asked():
                yield from self._ask(entry)
            case Decision() if entry.id not in self.decisions:
                self.decisions[entry.id] = (entry, recorded)
                yield from self._decide(entry.id)
            case Delegated():
                yield from self._delegate(entry)

    def _settle(self, settled: Settled) -> Iterator[Consequence]:
        outcome = settled.outcome
        self._settled[outcome.index] = settled
        self.usage += outcome.usage or NO_USAGE
        yield (ToolDenied if outcome.denied else ToolFinished)(
            agent=self._progress.agent,
            turn=self._progress.turn,
            call=self._calls[outcome.index],
            result=outcome.result,
        )
        if self._delegations and self._delegations[0].index == outcome.index:
            self._delegations.popleft()
            if self._delegations:
                yield self._nested_run(self._delegations[0])

    def _ask(self, asked: Asked) -> Iterator[Consequence]:
        approval = asked.approval
        if approval.id in self.asked:
            # The arguments changed and then changed back. The earlier decision was about these.
            yield from self._decide(approval.id)
            return
        self.asked[approval.id] = asked
        yield ApprovalRequested(agent=self._progress.agent, turn=self._progress.turn, approval=approval)
        if approval.id not in self.decisions and self._config.approval_timeout:
            yield ExpireApproval(index=asked.index, id=approval.id, after=self._config.approval_timeout)
        yield from self._decide(approval.id)

    def _decide(self, approval_id: str) -> Iterator[Consequence]:
        if approval_id not in self.asked or approval_id not in self.decisions:
            return
        asked, (decision, recorded) = self.asked[approval_id], self.decisions[approval_id]
        yield ApprovalDecided(
            agent=self._progress.agent,
            turn=self._progress.turn,
            approval=asked.approval,
            approved=decision.approved,
            by=decision.by,
            reason=decision.reason,
        )
        if decision.approved:
            yield self._invoke(asked.index, approved=approval_id)
        else:
            text = f"Denied: {decision.reason or 'the call was not approved.'}"
            result = ToolResult(asked.approval.call_id, text, is_error=True)
            denial = Returned(index=asked.index, result=result, denied=True)
            yield from self._settle(Settled(denial, recorded.digest, recorded.size))

    def _delegate(self, delegated: Delegated) -> Iterator[Consequence]:
        # Under a budget nested agents take turns, since each may spend all that is left.
        if self._config.token_budget is not None:
            self._delegations.append(delegated)
        if len(self._delegations) <= 1:
            yield self._nested_run(delegated)

    def _nested_run(self, delegated: Delegated) -> Delegate:
        budget, spent = self._config.token_budget, (self._progress.usage + self.usage).total_tokens
        return Delegate(
            index=delegated.index,
            call=self._calls[delegated.index],
            key=self._key(delegated.index),
            agent=delegated.agent,
            input=delegated.input,
            timeout=delegated.timeout,
            token_budget=None if budget is None else budget - spent,
        )

    def _invoke(self, index: int, *, only_ask: bool = False, approved: str | None = None) -> InvokeTool:
        return InvokeTool(
            index=index,
            call=self._calls[index],
            key=self._key(index),
            policy=None if only_ask else self.reply.plans.get(index, _USUAL).policy,
            only_ask=only_ask,
            approved=approved,
        )

    def _key(self, index: int) -> str:
        return chain(self.reply.nonce, str(index))
