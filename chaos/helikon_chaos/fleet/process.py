"""The programs that the harness's processes run."""

import asyncio
import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client

import helikon_temporal
from helikon_chaos.fleet.channel import Channel
from helikon_chaos.fleet.interceptor import ChaosInterceptor
from helikon_chaos.fleet.probe import Instrument, Probe, Ready
from helikon_chaos.fleet.shipping import loaded_libraries
from helikon_chaos.fleet.watch import Watcher
from helikon_chaos.record import Record
from helikon_chaos.scenario import Scenario, resolve

_HEARTBEAT_INTERVAL = timedelta(seconds=1)
_inherited = frozenset(sys.modules)


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where a trial takes place."""

    address: str
    namespace: str
    task_queue: str
    world: Path
    record: Path

    async def connect(self, scenario: Scenario, identity: str = "caller") -> Client:
        options = resolve(scenario.client, self.world)
        options.setdefault("namespace", self.namespace)
        options["identity"] = identity
        return await Client.connect(self.address, **options)


def run_worker(
    name: str, site: Site, scenario: Scenario, instruments: Sequence[Instrument], channel: Channel
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    asyncio.run(_serve(Probe(channel, Record(site.record), name, site.world), site, scenario, instruments))


async def _serve(probe: Probe, site: Site, scenario: Scenario, instruments: Sequence[Instrument]) -> None:
    for instrument in instruments:
        instrument.prepare(probe)
    agent = scenario.agent(site.world)
    if not isinstance(agent, helikon_temporal.LlmAgent):
        raise TypeError(f"The scenario's `agent` must return an LlmAgent, not {type(agent).__name__}")
    watcher = Watcher(probe, instruments)
    watcher.watch(agent)

    options = {"heartbeat_interval": _HEARTBEAT_INTERVAL, **resolve(scenario.worker, site.world)}
    if options.get("ctx_factory"):
        options["ctx_factory"] = watcher.ctx_factory(options["ctx_factory"])
    options["interceptors"] = [
        ChaosInterceptor(),
        *(interceptor for instrument in instruments for interceptor in instrument.interceptors()),
        *options.get("interceptors", ()),
    ]
    options |= {"task_queue": site.task_queue, "identity": probe.worker}
    client = await _connect_patiently(site, scenario, probe.worker)
    worker = helikon_temporal.TemporalAgentWorker(client, agents=[agent], **options)
    libraries = [name for name in loaded_libraries() if name not in _inherited]
    # One turn of the loop later, so that `run` has taken over SIGTERM before anyone can send it.
    asyncio.get_running_loop().call_soon(probe.channel.send, Ready(agent.name, agent.output_type, libraries))
    await worker.run()


async def _connect_patiently(site: Site, scenario: Scenario, identity: str) -> Client:
    """A replacement may be started while the server is down. The trial's deadline bounds the wait."""
    while True:
        try:
            return await site.connect(scenario, identity)
        except RuntimeError as error:
            if "Failed client connect" not in str(error):
                raise
            logging.getLogger(__name__).info("Waiting for the server: %s", error)
        await asyncio.sleep(0.25)


def run_caller(run_id: str, agent: str, site: Site, scenario: Scenario, channel: Channel) -> None:
    """An application that starts a run and waits for it, there to be killed."""

    async def call() -> None:
        runner = helikon_temporal.TemporalRunner(await site.connect(scenario), task_queue=site.task_queue)
        handle = await runner.start(
            agent, scenario.input, run_id=run_id, ctx_seed=scenario.ctx_seed, config=scenario.config
        )
        channel.send("started")
        await handle.result()

    asyncio.run(call())
