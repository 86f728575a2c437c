"""The guarantees hold when the network or the server fails."""

import pytest

from helikon_chaos import (
    BlackHole,
    Latency,
    NarrowBandwidth,
    Partition,
    PauseServer,
    Reset,
    RestartServer,
    after,
    during,
)
from helikon_temporal.testing import call
from tests.chaos.shop import SECOND, shop

pytestmark = pytest.mark.chaos


@pytest.mark.parametrize(
    "fault",
    [Partition(during("charge")), BlackHole(during("charge"), direction="to server")],
    ids=["partition", "black hole"],
)
async def test_a_worker_that_cannot_reach_the_server_loses_its_work(chaos, fault):
    outcome = await chaos.run(shop(call("charge")), fault)

    assert [call.worker for call in outcome.calls("charge")] == ["worker-1", "worker-2"]
    assert outcome.held("G1", "G2", "G7")


async def test_a_result_counts_even_if_the_worker_never_hears_that_it_arrived(chaos):
    outcome = await chaos.run(shop(call("charge")), BlackHole(after("charge"), direction="from server"))

    assert outcome.observed == ["charge"]
    assert outcome.held("G1", "G7")


@pytest.mark.parametrize("of", ["worker", "caller"])
@pytest.mark.parametrize("fault", [Reset, Latency, NarrowBandwidth])
async def test_a_run_gets_through_a_bad_connection(chaos, fault, of):
    outcome = await chaos.run(shop(call("lookup"), call("lookup")), fault(during("lookup"), of=of))

    assert outcome.result.final_output == "order 42 | order 42"
    assert outcome.held("G1", "faults")


@pytest.mark.parametrize("fault", [Partition, BlackHole])
async def test_a_caller_that_is_cut_off_still_gets_the_answer(chaos, fault):
    outcome = await chaos.run(shop(), fault(during("charge"), of="caller", until=SECOND))

    assert outcome.result.final_output == "order 42 | charged in attempt 1"


async def test_secrets_are_looked_for_after_a_network_fault_too(chaos):
    outcome = await chaos.run(shop(secrets=["hunter2-hunter2"]), Latency(during("charge")))

    assert outcome.held("G9")


@pytest.mark.parametrize("fault", [RestartServer, PauseServer])
@pytest.mark.parametrize("seconds", [4, pytest.param(60, marks=pytest.mark.chaos_gate)])
async def test_a_server_outage_repeats_no_finished_work(chaos, fault, seconds):
    outcome = await chaos.run(shop(), fault(during("charge"), until=seconds * SECOND), patience=240 * SECOND)

    assert outcome.observed == ["lookup", "charge"]
    assert outcome.result.final_output == "order 42 | charged in attempt 1"
    assert outcome.held("G1")


@pytest.mark.chaos_gate
async def test_a_long_pause_straight_after_a_restart_does_not_end_the_server(chaos):
    async with chaos.trial(shop(), PauseServer(during("lookup"), until=60 * SECOND)) as trial:
        trial.stack.server.kill()
        trial.stack.server.start()
        trial.stack.wait_until_serving()
        await trial.start()

    assert trial.outcome.observed == ["lookup", "charge"]
