"""What a real run's history gives an exploration: its request, its model turns and its retried steps."""

from dataclasses import dataclass, field, replace
from typing import Self

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHistory
from temporalio.converter import DataConverter

from helikon_chaos.errors import ChaosError
from helikon_chaos.explore.schedule import step_address
from helikon_chaos.explore.tape import Turn
from helikon_chaos.scenario import Scenario
from helikon_temporal import PendingApproval
from helikon_temporal.agents.items import Item, ToolResult
from helikon_temporal.agents.model import ModelRequest, ModelResponse
from helikon_temporal.durable import names
from helikon_temporal.durable.history import EntryDecoder, History
from helikon_temporal.durable.reading import chain
from helikon_temporal.errors import describe
from helikon_temporal.payloads import Body
from helikon_temporal.payloads.entries import Asked, Decision, Opening, Replied, Returned


@dataclass
class Incident:
    run_id: str
    opening: Opening | None = None
    tape: dict[str, Turn] = field(default_factory=dict)
    retried: set[str] = field(default_factory=set)
    denied: list[PendingApproval] = field(default_factory=list)
    nested: list[str] = field(default_factory=list)
    """The workflows of nested agents that have not been read."""

    @classmethod
    async def fetch(cls, client: Client, run_id: str, converter: DataConverter) -> Self:
        incident = cls(run_id, nested=[run_id])
        while incident.nested:
            workflow_id = incident.nested.pop()
            runs = await chain.workflow_runs(History(client, workflow_id))
            events = [event for run in runs async for event in run.events()]
            await _Reading(incident, workflow_id).read(events, converter, client.namespace)
        return incident

    @classmethod
    async def of(cls, history: WorkflowHistory, converter: DataConverter, namespace: str) -> Self:
        """An exported history holds no nested agent's turns, so those go to the scenario's model."""
        incident = cls(history.workflow_id)
        await _Reading(incident, history.workflow_id).read(list(history.events), converter, namespace)
        return incident

    def staged(self, scenario: Scenario) -> Scenario:
        """The scenario, asked what the real run was asked."""
        if not self.opening or self.opening.progress:
            raise ChaosError(f"This history of {self.run_id!r} lacks the run's start. Try the run's id")
        if not (conversation := self.opening.parcel.conversation):
            raise ChaosError(f"The input of {self.run_id!r} was too large to be kept in its own history")
        request = self.opening.request
        config = replace(request.config, timeout=None)
        return replace(scenario, input=list(conversation.items), ctx_seed=request.seed, config=config)

    def approves(self, approval: PendingApproval) -> bool:
        return not any((d.tool, d.arguments) == (approval.tool, approval.arguments) for d in self.denied)


class _Reading:
    """Of one workflow's events."""

    def __init__(self, incident: Incident, workflow_id: str) -> None:
        self._incident, self._workflow_id = incident, workflow_id
        self._steps: dict[int, str] = {}
        self._items: list[Item] = []
        self._first_result = 0
        self._asked: dict[str, PendingApproval] = {}

    async def read(self, events: list[HistoryEvent], converter: DataConverter, namespace: str) -> None:
        started = events[0].workflow_execution_started_event_attributes
        if started.workflow_type.name != names.WORKFLOW:
            raise ChaosError(f"{self._workflow_id!r} is a {started.workflow_type.name!r}, not an agent run")
        decoder = EntryDecoder(converter, namespace, self._workflow_id, started.task_queue.name)
        for event in events:
            step = self._follow(event)
            try:
                found = await decoder.entry(event)
            except Exception as error:
                raise ChaosError(
                    f"Event {event.event_id} of {self._workflow_id!r} cannot be read. If it used a codec, "
                    f"give its converter as the scenario's `client` or as --client. {describe(error)[:300]}"
                ) from error
            if found:
                self._take(found[0].body, step)
                if found[1].attempt > 1:
                    self._incident.retried.add(step)

    def _follow(self, event: HistoryEvent) -> str:
        """The step that the event ends, if any."""
        kind = event.WhichOneof("attributes") or ""
        attributes = getattr(event, kind, None)
        match kind.removesuffix("_event_attributes"), attributes:
            case "activity_task_scheduled", scheduled if scheduled:
                nested = self._workflow_id.removeprefix(self._incident.run_id)
                self._steps[event.event_id] = step_address(nested, scheduled.activity_id)
            case "activity_task_completed", completed if completed:
                return self._steps.get(completed.scheduled_event_id, "")
            case "activity_task_timed_out" | "activity_task_failed", lost if lost:
                self._incident.retried.add(self._steps[lost.scheduled_event_id])
            case "child_workflow_execution_started", child if child:
                if child.workflow_type.name == names.WORKFLOW:
                    self._incident.nested.append(child.workflow_execution.workflow_id)
        return ""

    def _take(self, body: Body, step: str) -> None:
        incident = self._incident
        match body:
            case Opening():
                incident.opening = incident.opening or body
                self._items = (
                    list(body.parcel.conversation.items) if body.parcel.conversation else self._items
                )
            case Replied(message=message, usage=usage):
                incident.tape[step] = Turn.of(
                    ModelRequest(items=self._items), ModelResponse(message, usage), None
                )
                self._first_result = len(self._items)
                self._items += [ToolResult(call.id, "") for call in message.calls]
            case Returned(index=index, result=result):
                self._items[self._first_result + index] = result
            case Asked(approval=approval):
                self._asked[approval.id] = approval
            case Decision(id=decided, approved=approved) if decided in self._asked:
                approval = self._asked.pop(decided)
                incident.denied += [] if approved else [approval]
