import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helikon_chaos import ChaosError, Scenario, Schedule
from helikon_chaos.explore.memory import Memory
from helikon_chaos.explore.schedule import Crash, CrashPoint, FaultKind, Line, step_address
from helikon_chaos.explore.settings import Settings

lines = st.builds(Line, st.text(min_size=1).filter(lambda name: name[-1] != "/"), st.integers(1, 9999))
points = st.builds(
    CrashPoint,
    st.sampled_from(["turn-0", "turn-12-call-3", "turn-1-call-0/turn-0-call-1"]),
    st.sampled_from(["before", "after"]) | lines.map(str),
    st.integers(1, 10**6),
)
crashes = st.lists(st.builds(Crash, st.sampled_from(FaultKind), points), min_size=1, max_size=3)


@given(crashes)
def test_a_schedule_survives_being_printed_whatever_its_files_are_called(crashes):
    schedule = Schedule(tuple(crashes))
    assert Schedule.parse(str(schedule)) == schedule


@pytest.mark.parametrize("typed", ["{}\r\n", " '{}' ", "`{}`"])
def test_a_pasted_schedule_is_understood(typed):
    text = "kill@turn-0-call-0:tools.py:7#2, freeze@turn-1:before"
    assert str(Schedule.parse(typed.format(text))) == text.replace(" ", "")


def test_an_ordinary_schedule_needs_no_quotes():
    text = str(Schedule.at(FaultKind.KILL, CrashPoint("turn-0-call-0/turn-1", str(Line("/app/tools.py", 7)))))
    assert shlex.quote(text) == text == "kill@turn-0-call-0/turn-1:tools.py:7"


@pytest.mark.parametrize(
    "text", ["", "kill", "stop@turn-0:before", "kill@turn-0:a.py", "kill@turn-0:after#0"]
)
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ChaosError, match=r"is not a schedule\. One reads like kill@"):
        Schedule.parse(text)


def test_a_nested_step_has_the_same_address_in_every_run():
    nested = "/turn-1-call-0-9f8e7d6c/turn-0-call-2-01234567"
    assert step_address(nested, "turn-3") == "turn-1-call-0/turn-0-call-2/turn-3"


@pytest.mark.parametrize(
    "option",
    [
        {"faults": "kill"},
        {"faults": []},
        {"faults": ["pause"]},
        {"tools": "pay"},
        {"concurrency": 0},
        {"budget": 5},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} must be"):
        Settings(**option)


def test_failing_schedules_are_remembered_by_scenario_until_none_fails(tmp_path):
    def memory(input):
        return Memory(tmp_path, "test", Scenario(agent=print, input=input))

    failing = [Schedule.parse("kill@turn-0:after")]
    memory("one").keep(failing, {})
    assert (memory("one").recall()[0], memory("another").recall()[0]) == (failing, [])

    [file] = tmp_path.rglob("*.json")
    file.write_text('{"schedules": ["kill@')
    assert memory("one").recall() == ([], {})

    memory("one").keep([], {})
    assert not file.exists()
