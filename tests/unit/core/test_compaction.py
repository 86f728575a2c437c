from hypothesis import given
from hypothesis import strategies as st

from helikon_temporal import AssistantMessage, ToolCall, ToolResult, UserMessage
from helikon_temporal.agents import compaction
from helikon_temporal.agents.output import repair_request

TURNS = st.lists(st.lists(st.integers(0, 3_000), max_size=3), min_size=1, max_size=12)


def conversation(turns):
    """A turn with no results is an answer, and the user's next message."""
    items = [UserMessage("task")]
    for turn, sizes in enumerate(turns):
        calls = tuple(ToolCall("read", id=f"{turn}-{index}") for index in range(len(sizes)))
        results = [ToolResult(call.id, "x" * size) for call, size in zip(calls, sizes, strict=True)]
        items += [AssistantMessage(calls=calls), *(results or [UserMessage(f"task {turn}")])]
    return items


@given(TURNS, st.integers(1, 3_000), st.booleans())
def test_a_cut_keeps_the_task_the_last_item_and_each_call_with_its_result(turns, budget, summarizes):
    before = conversation(turns)
    if summarizes:
        cut = compaction.summarized(before, compaction.recent_turns(before, budget), "summary")
    else:
        cut = compaction.drop_old_results(before, budget)
    after = cut.apply(before)
    calls = [call.id for item in after if isinstance(item, AssistantMessage) for call in item.calls]
    assert calls == [item.call_id for item in after if isinstance(item, ToolResult)]
    assert [item for item in before if isinstance(item, UserMessage)][-1] in after
    assert after[-1] == before[-1]
    assert isinstance(after[0], UserMessage)


def test_a_request_to_repair_the_answer_does_not_displace_the_task():
    before = [*conversation([[3_000]] * 12), AssistantMessage("{"), repair_request("not JSON")]
    after = compaction.drop_old_results(before, 100).apply(before)
    assert (after[0], after[-1]) == (before[0], before[-1])
    assert len(after) < len(before)
