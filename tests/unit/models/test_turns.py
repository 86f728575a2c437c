from hypothesis import given, settings
from hypothesis import strategies as st

from helikon_temporal.agents.items import AssistantMessage, ToolCall, ToolResult, UserMessage
from helikon_temporal.models.conversation import Author, Call, ModelTurn, UserTurn, turns

AUTHOR = Author("test", "model", "host")
texts = st.sampled_from(["", " ", "words"])


@st.composite
def exchanges(draw):
    ids = draw(st.lists(st.sampled_from(["a", "b", "odd id", "x" * 50]), unique=True))
    reply = AssistantMessage(draw(texts), tuple(ToolCall("f", id=each) for each in ids))
    return [reply, *(ToolResult(each, draw(texts)) for each in ids)]


conversations = st.lists(exchanges() | texts.map(lambda text: [UserMessage(text)])).map(
    lambda groups: [item for group in groups for item in group]
)


@settings(derandomize=True, deadline=None)
@given(conversations)
def test_turns_alternate_and_each_result_answers_one_call(items):
    found = turns(items, AUTHOR, bool)

    assert list(map(type, found)) == [UserTurn, ModelTurn] * (len(found) // 2) + [UserTurn]
    calls = [[part.call.id for part in turn.parts if isinstance(part, Call)] for turn in found[1::2]]
    assert calls == [[result.call_id for result in turn.results] for turn in found[2::2]]
    assert len({each for ids in calls for each in ids}) == sum(isinstance(item, ToolResult) for item in items)


@settings(derandomize=True, deadline=None)
@given(conversations, conversations)
def test_what_a_reply_answered_never_changes_afterwards(earlier, later):
    sent = turns(earlier, AUTHOR, bool)

    assert turns([*earlier, AssistantMessage("reply"), *later], AUTHOR, bool)[: len(sent)] == sent
