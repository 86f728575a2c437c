"""One worker serves two tenants, and only one of them may run Bash.

The seed says who is calling. What each tenant may do is the worker's business alone: every attempt of
every call rebuilds the tenant from the recorded seed, so the decision is the same after a crash.

    temporal server start-dev &
    python examples/two_tenants.py
"""

import asyncio
import os
import subprocess
from dataclasses import dataclass
from typing import Any

from temporalio.client import Client

from helikon_temporal import (
    Deny,
    LlmAgent,
    Model,
    ModelRequest,
    RunContext,
    TemporalAgentWorker,
    TemporalRunner,
    WorkerPosture,
    tool,
)
from helikon_temporal.testing import FunctionModel, call


@dataclass(frozen=True)
class Tenant:
    name: str
    may_run_bash: bool


TENANTS = {"acme": Tenant("acme", may_run_bash=True), "globex": Tenant("globex", may_run_bash=False)}


def tenant_from_seed(seed: Any) -> Tenant:
    """Raises for a missing or unknown tenant, which ends the run with `SeedRejected`."""
    return TENANTS[seed["tenant"]]


def policy(ctx: RunContext[Tenant], tool_name: str, arguments: dict[str, Any]) -> Deny | None:
    if tool_name == "Bash" and not ctx.user_ctx.may_run_bash:
        return Deny(f"{ctx.user_ctx.name} may not run Bash.")
    return None


@tool(name="Bash")
def bash(command: str) -> str:
    """Run a shell command."""
    finished = subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=60)
    return (finished.stdout + finished.stderr).strip()


def build_worker(client: Client, model: Model, **options: Any) -> TemporalAgentWorker:
    return TemporalAgentWorker(
        client,
        agents=[LlmAgent(name="assistant", model=model, tools=[bash])],
        ctx_factory=tenant_from_seed,
        posture=WorkerPosture(permission_policy=policy),
        **options,
    )


def greet_through_bash(request: ModelRequest) -> Any:
    """Stands in for a model: it tries one command, and repeats what it is told."""
    return request.items[-1].text if request.turn else call("Bash", command="echo hello")


async def main() -> None:
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    runner = TemporalRunner(client, task_queue="two-tenants")
    async with build_worker(client, FunctionModel(greet_through_bash), task_queue="two-tenants"):
        for tenant in TENANTS:
            result = await runner.run("assistant", "Say hello.", ctx_seed={"tenant": tenant})
            print(f"{tenant}: {result.final_output}")


if __name__ == "__main__":
    asyncio.run(main())
