"""From whatever `helikon worker` is pointed at to a worker."""

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.cli.connection import Connection
from helikon_temporal.cli.failures import CommandError
from helikon_temporal.cli.loading import application_error
from helikon_temporal.durable.names import DEFAULT_TASK_QUEUE
from helikon_temporal.worker import TemporalAgentWorker


@asynccontextmanager
async def worker_of(
    reference: str, target: Any, connection: Connection, task_queue: str | None
) -> AsyncIterator[TemporalAgentWorker]:
    async with AsyncExitStack() as resources:
        client = None
        if callable(target):
            client = await connection.open() if inspect.signature(target).parameters else None
            target = await _made(reference, target, client, resources)
        if isinstance(target, TemporalAgentWorker):
            if task_queue not in (None, target.task_queue):
                raise CommandError(f"{reference} serves {target.task_queue!r}, so --task-queue cannot apply")
            if client is None:
                connection.require_no_server_options(reference)
            yield target
        elif isinstance(target, LlmAgent | list | tuple):
            yield TemporalAgentWorker(
                client or await connection.open(),
                agents=[target] if isinstance(target, LlmAgent) else target,
                task_queue=DEFAULT_TASK_QUEUE if task_queue is None else task_queue,
            )
        else:
            raise CommandError(
                f"{reference} must give an agent, a list of agents or a TemporalAgentWorker, "
                f"not {type(target).__name__}"
            )


async def require_namespace(client: Client) -> None:
    """The SDK checks too, but only once the worker serves, and answers with a dump of the response."""
    try:
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise CommandError(error.message) from None


async def _made(
    reference: str, function: Callable[..., Any], client: Client | None, resources: AsyncExitStack
) -> Any:
    if inspect.isasyncgenfunction(function):
        function = asynccontextmanager(function)
    try:
        made = function(client) if client else function()
        if inspect.isawaitable(made):
            return await made
        if isinstance(made, AbstractAsyncContextManager) and not isinstance(made, TemporalAgentWorker):
            return await resources.enter_async_context(made)
        return made
    except Exception as error:
        raise application_error(reference, error) from error
