import json

import pytest

from helikon_chaos.explore.tape import Turn
from helikon_temporal import AssistantMessage, ModelRequest, ModelResponse, ToolResult, UserMessage
from helikon_temporal.agents.model import ToolSpec
from helikon_temporal.testing import call


def request(result, tool="next"):
    items = [UserMessage("Refund order 777777"), ToolResult("1", result)]
    return ModelRequest(items=items, tools=[ToolSpec(tool, "", {})])


def recorded(result, arguments):
    response = ModelResponse(AssistantMessage(calls=(call("next", **arguments),)))
    return Turn.of(request(result), response, "trial_old")


@pytest.mark.parametrize(
    ("then", "arguments", "now", "expected"),
    [
        ("Made ch_1a2b", {"charge": "ch_1a2b"}, "Already have ch_9z8y", {"charge": "ch_9z8y"}),
        ("Made ch_1a2b", {"all": [{"text": "see ch_1a2b."}]}, "ch_9z8y", {"all": [{"text": "see ch_9z8y."}]}),
        ('{"id": 1}', {"row_id": 1, "count": 1}, '{"id": 2}', {"row_id": 2, "count": 1}),
        ("Made ch_1a2b", {"charge": "ch_1a2b"}, "ch_9z8y, attempt 2", {"charge": "ch_9z8y"}),
        ("Made ch_1a2b", {"charge": "ch_1a2b"}, "Already made", {"charge": "ch_1a2b"}),
        ("Order 777777", {"order_id": 777777}, "Order 888888", {"order_id": 777777}),
        ("ok", {"path": "/tmp/trial_old/a"}, "ok", {"path": "/tmp/trial_new/a"}),
    ],
)
def test_a_replayed_call_quotes_this_runs_ids_and_changes_nothing_else(then, arguments, now, expected):
    [played] = recorded(then, arguments).played(request(now), "trial_new").message.calls
    assert json.loads(played.arguments) == expected


def test_a_turn_does_not_answer_an_agent_with_other_tools():
    turn = recorded("ok", {})
    assert (turn.answers(request("else")), turn.answers(request("ok", tool="renamed"))) == (True, False)
