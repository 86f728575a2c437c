"""The driver is a fold: the same entries give the same run, however they are cut or ordered."""

from dataclasses import dataclass, field, replace

from hypothesis import given
from hypothesis import strategies as st

from helikon_temporal import (
    AssistantMessage,
    PendingApproval,
    RunConfig,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
    payloads,
)
from helikon_temporal.driver import Delegate, Driver, edited
from helikon_temporal.payloads import entries, steps
from helikon_temporal.payloads.state import Conversation, Request, Settings

COST = Usage(input_tokens=7, output_tokens=3, requests=1)
CALLS = st.sampled_from(["plain", "refused", "approved", "denied", "nested", "handoff"])
SCRIPTS = st.lists(st.lists(CALLS, min_size=1, max_size=4), max_size=5)
CONFIGS = st.builds(RunConfig, max_turns=st.integers(1, 8), token_budget=st.none() | st.integers(1, 100))
ORDERS = st.randoms(use_true_random=False)


def recorded(body):
    return payloads.decode(payloads.encode(body))


@dataclass
class Run:
    """Plays the workflow and the workers: the script names each turn's calls, and then the model answers."""

    script: list
    opening: entries.Opening
    root: str = "root"
    journal: list = field(default_factory=list)
    effects: list = field(default_factory=list)
    between_turns: list = field(default_factory=list)

    def play(self, order):
        self.driver, consequences = Driver.open(recorded(self.opening), self.root)
        self.conversation, waiting = Conversation(), []
        while True:
            self.conversation = edited(self.conversation, consequences)
            new = [each for each in consequences if isinstance(each, steps.Task | Delegate)]
            self.effects += new
            waiting += new
            if any(isinstance(each, steps.CallModel) for each in new):
                self.between_turns.append((self.driver.progress, self.conversation))
            if self.driver.outcome:
                return self
            entry, *follows = self.perform(waiting.pop(order.randrange(len(waiting))))
            waiting += follows
            self.journal.append(recorded(entry))
            consequences = self.driver.apply(self.journal[-1])

    def perform(self, task):
        match task:
            case steps.Brief():
                return [entries.Briefed(briefing=briefing("first"), settings=Settings())]
            case steps.CallModel():
                return [self.reply(self.driver.progress.turn)]
            case Delegate():
                return [entries.Returned(index=task.index, result=ToolResult(task.call.id, "hi"), usage=COST)]
            case steps.InvokeTool():
                return self.invoke(task)
        return [task]

    def reply(self, turn):
        names = self.script[turn] if turn < len(self.script) else []
        calls = tuple(ToolCall(name, id=f"{turn}-{index}") for index, name in enumerate(names))
        plans = {
            index: entries.CallPlan(refusal="no") for index, name in enumerate(names) if name == "refused"
        }
        message = AssistantMessage(f"turn {turn}", calls)
        return entries.Replied(message=message, usage=COST, nonce=f"nonce-{turn}", plans=plans)

    def invoke(self, task):
        name, index = task.call.name, task.index
        if name in ("approved", "denied") and not task.approved:
            approval = PendingApproval(
                id=task.key, agent="", tool=name, call_id=task.call.id, arguments={}, reason=""
            )
            return [
                entries.Asked(index=index, approval=approval),
                entries.Decision(id=task.key, approved=name == "approved"),
            ]
        if name == "nested":
            return [entries.Delegated(index=index, agent="helper", input="help")]
        handoff = briefing(f"after {task.call.id}") if name == "handoff" else None
        return [entries.Returned(index=index, result=ToolResult(task.call.id, name), handoff=handoff)]


def briefing(agent):
    return entries.Briefing(agent=agent, instructions=f"You are {agent}.")


def opening(config):
    parcel = entries.Parcel(conversation=Conversation(items=(UserMessage("go"),)))
    return entries.Opening(request=Request(agent="first", config=config), parcel=parcel)


@given(SCRIPTS, CONFIGS, ORDERS, ORDERS)
def test_the_order_in_which_results_arrive_changes_nothing(script, config, one_order, another):
    one, other = (Run(script, opening(config)).play(order) for order in (one_order, another))
    assert (one.driver.progress, one.driver.outcome) == (other.driver.progress, other.driver.outcome)
    assert one.conversation == other.conversation


@given(SCRIPTS, CONFIGS, ORDERS, st.data())
def test_a_driver_rebuilt_at_any_cut_of_the_journal_finishes_the_same(script, config, order, data):
    run = Run(script, opening(config)).play(order)
    cut = data.draw(st.integers(0, len(run.journal)))
    rebuilt, consequences = Driver.open(recorded(run.opening), run.root)
    for entry in run.journal[:cut]:
        consequences += rebuilt.apply(entry)
    if rebuilt.turn is None and not rebuilt.outcome:
        rebuilt = Driver(rebuilt.request, rebuilt.progress)  # as a worker's cache does
    for entry in run.journal[cut:]:
        consequences += rebuilt.apply(entry)
    assert [each for each in consequences if isinstance(each, steps.Task | Delegate)] == run.effects
    assert (rebuilt.progress, rebuilt.outcome) == (run.driver.progress, run.driver.outcome)
    assert edited(Conversation(), consequences) == run.conversation


@given(SCRIPTS, CONFIGS, ORDERS, st.data())
def test_a_run_continued_as_new_before_any_turn_finishes_the_same(script, config, order, data):
    whole = Run(script, opening(config)).play(order)
    progress, conversation = data.draw(st.sampled_from(whole.between_turns))
    rest = Run(
        script, replace(whole.opening, parcel=entries.Parcel(conversation=conversation), progress=progress)
    )
    rest.play(order)
    assert (rest.driver.outcome, rest.conversation) == (whole.driver.outcome, whole.conversation)


@given(SCRIPTS, CONFIGS, ORDERS)
def test_every_call_has_its_result_in_order_and_a_key_of_its_own(script, config, order):
    run = Run(script, opening(config)).play(order)
    items = run.conversation.items
    calls = [call.id for item in items if isinstance(item, AssistantMessage) for call in item.calls]
    assert calls == [item.call_id for item in items if isinstance(item, ToolResult)]
    keys = {(task.call.id, task.key) for task in run.effects if isinstance(task, steps.InvokeTool | Delegate)}
    assert len(keys) == len(dict(keys)) == len({key for _, key in keys})
    assert run.driver.progress.turn <= config.max_turns


@given(SCRIPTS, CONFIGS, ORDERS)
def test_no_two_states_and_no_two_runs_share_a_digest(script, config, order):
    runs = [Run(script, opening(config), root).play(order) for root in ("one", "other")]
    digests = [progress.digest for run in runs for progress, _ in run.between_turns]
    assert len(set(digests)) == len(digests)
