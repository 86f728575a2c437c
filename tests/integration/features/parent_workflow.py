"""An application's own workflow, in Temporal's sandbox."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow

from helikon_temporal import ModelCallFailed, RunConfig, run_agent


@dataclass
class Order:
    agent_queue: str
    input: str = "go"
    repeat: int = 1
    catches: bool = False
    run_id: str | None = None
    timeout_seconds: float | None = None


@workflow.defn
class Fulfil:
    @workflow.run
    async def run(self, order: Order) -> str:
        try:
            result = await run_agent(
                "a",
                order.input * order.repeat,
                task_queue=order.agent_queue,
                run_id=f"{workflow.info().workflow_id}-agent" if order.run_id is None else order.run_id,
                config=RunConfig(timeout=order.timeout_seconds and timedelta(seconds=order.timeout_seconds)),
                ctx_seed={"tenant": "acme"},
            )
        except ModelCallFailed as error:
            if not order.catches:
                raise
            return f"caught {error.status}: {error}"
        return f"{result.final_output} for {result.usage.requests}"
