"""Mistakes in a test are named at once, and a seed fixes a soak's faults."""

from datetime import timedelta
from itertools import islice
from pathlib import Path

import pytest

from helikon_chaos import (
    BlackHole,
    Kill,
    Lab,
    Partition,
    RestartServer,
    Scenario,
    Soak,
    StackUnavailable,
    Until,
    during,
    faults,
)
from helikon_chaos.images import TEMPORAL, TOXIPROXY
from helikon_chaos.soak import fault_mix
from helikon_temporal import LlmAgent
from helikon_temporal.dev_server import server_flags
from helikon_temporal.testing import ScriptedModel


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: Scenario(agent=LlmAgent(name="a", model=ScriptedModel([])), input=""), "is a function"),
        (lambda: Scenario(agent=print, input="", secrets="hunter2"), "list of strings"),
        (lambda: Kill("charge"), "fires at a point"),
        (lambda: Kill(during(), until=5), "must be a timedelta"),
        (lambda: Partition(during(), of="client"), "'worker' or 'caller'"),
        (lambda: Partition(during(), of="caller"), "as a timedelta"),
        (lambda: BlackHole(during(), direction="up"), "to server"),
        (lambda: RestartServer(during(), until=Until.RUN_ENDS), "as a timedelta"),
        (lambda: Soak(runs=None), "runs or a duration"),
        (lambda: Soak().lasting("1h"), "as in 30m"),
    ],
)
def test_a_mistake_is_named(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()


def test_a_misspelt_stack_is_refused():
    with (
        pytest.raises(StackUnavailable, match="auto, docker, local or HOST:PORT, not 'dokcer'"),
        Lab("dokcer"),
    ):
        pass


def test_a_soak_lasts_for_runs_or_minutes():
    assert Soak().lasting("1000") == Soak(runs=1000)
    assert Soak().lasting("1.5m") == Soak(runs=None, duration=timedelta(seconds=90))


def mix(seed, **stack):
    return list(islice(fault_mix(seed, **{"network": True, "server": True} | stack), 40))


def test_a_seed_fixes_the_sequence_of_faults():
    assert mix(1) == mix(1) != mix(2)


def test_the_mix_has_every_fault_that_the_stack_allows():
    scripted = {"Fault", "Until", "KillCaller", "Upgrade"}
    assert {type(fault).__name__ for fault in mix(1)} == set(faults.__all__) - scripted
    assert not any(fault.needs_proxy for fault in mix(1, network=False))


def test_compose_runs_the_same_stack_as_the_harness():
    compose = (Path(__file__).parents[3] / "compose" / "compose.yaml").read_text()

    assert "=".join(server_flags()) in compose
    for image in (TEMPORAL, TOXIPROXY):
        assert f"${{{image.variable}:-{image.official}}}" in compose
