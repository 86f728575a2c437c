"""G6: a rejected seed ends the run at once, and nothing runs under it."""

import pytest

from helikon_chaos import Kill, before
from helikon_temporal import SeedRejected
from tests.chaos.shop import shop

pytestmark = pytest.mark.chaos


def tenants(world):
    def tenant_from_seed(seed):
        if seed != {"tenant": "acme"} or (world / "revoked").exists():
            raise PermissionError("no such tenant")
        return seed["tenant"]

    return {"ctx_factory": tenant_from_seed}


@pytest.mark.parametrize("seed", [{"tenant": "initech"}, None], ids=["stranger", "missing"])
async def test_a_rejected_seed_gets_no_model_or_tool_call(chaos, seed):
    outcome = await chaos.run(shop(ctx_seed=seed, worker=tenants))

    assert isinstance(outcome.error, SeedRejected)
    assert outcome.calls() == []
    assert outcome.held("G6")


async def test_a_seed_that_the_next_worker_rejects_stops_the_run_there(chaos):
    async with chaos.trial(shop(ctx_seed={"tenant": "acme"}, worker=tenants)) as trial:
        trap = trial.trap(before("charge"))
        await trial.start()
        stop = await trap
        (trial.world / "revoked").touch()
        await Kill(before("charge")).inject(trial, stop)

    assert isinstance(trial.outcome.error, SeedRejected)
    assert trial.outcome.observed == ["lookup"]
    assert trial.outcome.held("G6")
