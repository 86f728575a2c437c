"""Temporal's Worker Versioning, by the steps in docs/deploying.md."""

import pytest
from temporalio.api.enums.v1 import RoutingConfigUpdateState
from temporalio.api.workflowservice import v1 as service
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import WorkerDeploymentConfig

from helikon_temporal import RegistrationError, TemporalAgentWorker, TemporalRunner, replay_runs
from tests.integration.upgrades.releases import (
    LARGE_INPUT,
    count,
    finish,
    release,
    start_and_pause,
    until_count,
)
from tests.support import until

NOT_KNOWN_YET = (RPCStatusCode.NOT_FOUND, RPCStatusCode.FAILED_PRECONDITION, RPCStatusCode.RESOURCE_EXHAUSTED)


class Deployment:
    def __init__(self, client, name):
        self.runner = TemporalRunner(client, task_queue=name)
        self._client, self._name = client, name

    def worker(self, build, behavior):
        config = WorkerDeploymentConfig(WorkerDeploymentVersion(self._name, build), True, behavior)
        return TemporalAgentWorker(
            self._client, task_queue=self._name, agents=[release(build)], deployment_config=config
        )

    def on(self, build):
        return f"TemporalWorkerDeploymentVersion = '{self._name}:{build}'"

    async def make_current(self, build):
        api, ours = self._client.workflow_service, {"namespace": "default", "deployment_name": self._name}

        async def accepted():
            request = service.SetWorkerDeploymentCurrentVersionRequest(
                **ours, build_id=build, identity="test"
            )
            try:
                return await api.set_worker_deployment_current_version(request)
            except RPCError as error:
                if error.status not in NOT_KNOWN_YET:
                    raise

        async def in_force():
            described = await api.describe_worker_deployment(service.DescribeWorkerDeploymentRequest(**ours))
            state = described.worker_deployment_info.routing_config_update_state
            return state == RoutingConfigUpdateState.ROUTING_CONFIG_UPDATE_STATE_COMPLETED

        await until(accepted)
        await until(in_force)


@pytest.fixture
def deployment(client, task_queue):
    return Deployment(client, task_queue)


async def test_a_pinned_run_ends_on_its_version_which_then_drains(client, deployment, task_queue):
    pinned = VersioningBehavior.PINNED
    async with deployment.worker("v1", pinned):
        await deployment.make_current("v1")
        old = await start_and_pause(deployment.runner, LARGE_INPUT)
        async with deployment.worker("v2", pinned):
            await deployment.make_current("v2")
            assert await finish(await start_and_pause(deployment.runner)) == "v2(v2 v2 v2(v2))"
            await until_count(client, f"{deployment.on('v1')} AND ExecutionStatus = 'Running'", 1)

            assert await finish(old) == "v1(v1 v1 v1(v1))"

            await until_count(client, f"TaskQueue = '{task_queue}' AND ExecutionStatus = 'Running'", 0)
    # The parts of the old run's later rollovers were held on the current version.
    await until(lambda: count(client, f"{deployment.on('v2')} AND WorkflowType = 'HelikonPart'"))
    assert await replay_runs(client, deployment.on("v1")) > 4


async def test_an_auto_upgrade_run_moves_on_without_its_old_workers(client, deployment, task_queue):
    moving = VersioningBehavior.AUTO_UPGRADE
    async with deployment.worker("v1", moving):
        await deployment.make_current("v1")
        handle = await start_and_pause(deployment.runner, LARGE_INPUT)
    async with deployment.worker("v2", moving):
        await deployment.make_current("v2")

        assert await finish(handle) == "v1(v1 v2 v2(v2))"

        await until_count(client, f"TaskQueue = '{task_queue}' AND ExecutionStatus = 'Running'", 0)


async def test_a_run_from_before_versioning_joins_the_first_current_version(client, deployment, task_queue):
    async with TemporalAgentWorker(client, task_queue=task_queue, agents=[release("v0")]):
        handle = await start_and_pause(deployment.runner)
    async with deployment.worker("v1", VersioningBehavior.PINNED):
        await deployment.make_current("v1")

        assert await finish(handle) == "v0(v0 v1 v1(v1))"


def test_versioning_without_a_behavior_is_refused_when_the_worker_is_built(deployment):
    with pytest.raises(RegistrationError, match="PINNED or AUTO_UPGRADE"):
        deployment.worker("v1", VersioningBehavior.UNSPECIFIED)
