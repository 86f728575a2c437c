"""The workflow definition: a run's input, its signal, and the three ways in which it closes."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.worker import Interceptor, WorkflowInterceptorClassInput

from helikon_temporal.agents.usage import NO_USAGE
from helikon_temporal.driver import Driver
from helikon_temporal.durable import names, wire
from helikon_temporal.durable.cache import ConversationCache
from helikon_temporal.durable.history import root_digest
from helikon_temporal.durable.parts import HoldPart
from helikon_temporal.durable.workflow.execution import Execution
from helikon_temporal.errors import NewerFormat, RunError
from helikon_temporal.payloads.entries import Answer, Failed, Opening
from helikon_temporal.payloads.failures import as_entry

_CACHE = "helikon_conversation_cache"


class ShareCache(Interceptor):
    """Lets the workflow feed its worker's cache. It only writes there, so replay cannot depend on it."""

    def __init__(self, cache: ConversationCache) -> None:
        self._get_cache: Callable[[], ConversationCache] = lambda: cache

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[_CACHE] = self._get_cache


@workflow.defn(name=names.WORKFLOW, sandboxed=False)
class AgentRun:
    def __init__(self) -> None:
        get_cache = workflow.extern_functions().get(_CACHE)
        self._cache: ConversationCache | None = get_cache() if get_cache else None
        self._driver: Driver | None = None
        self._execution: Execution | None = None

    @workflow.run
    async def run(self, opening: RawValue) -> RawValue:
        try:
            outcome = await self._execute(opening)
        except NewerFormat:
            # Fails only this workflow task, which leaves the run for a newer worker.
            raise
        except RunError as error:
            outcome = as_entry(error)
        except Exception:
            # Temporal would try the task again for ever, while the caller waits.
            outcome = as_entry(RunError(f"The workflow could not go on:\n{traceback.format_exc()}"))
        if self._cache:
            self._cache.forget(workflow.info().run_id)
        if isinstance(outcome, Failed):
            recorded = self._driver.usage if self._driver else NO_USAGE
            nested = NO_USAGE if self._driver and outcome is self._driver.outcome else outcome.usage
            raise wire.as_failure(replace(outcome, usage=recorded + nested))
        if isinstance(outcome, Opening):
            workflow.continue_as_new(wire.pack(outcome))
        return wire.pack(outcome)

    @workflow.signal(dynamic=True)
    def signal(self, name: str, values: Sequence[RawValue]) -> None:
        # Dynamic, because a named handler that is given the wrong arguments blocks the run for ever.
        is_decision = name == names.DECIDE_SIGNAL and len(values) == 1
        if is_decision and self._execution and (decision := wire.unpack_decision(values[0])):
            self._execution.record(decision)

    async def _execute(self, value: RawValue) -> Answer | Failed | Opening:
        info, recorded = workflow.info(), wire.unpack(value)
        opening = recorded.body
        if not isinstance(opening, Opening) or (opening.progress and not info.continued_run_id):
            raise RunError("The workflow's input was not made by TemporalRunner")
        root = root_digest(info.namespace, info.first_execution_run_id)
        self._driver, consequences = Driver.open(recorded, root)
        self._execution = Execution(self._driver, self._cache, opening.parcel.holders)
        return await self._execution.run(consequences)


WORKFLOWS = (AgentRun, HoldPart)
