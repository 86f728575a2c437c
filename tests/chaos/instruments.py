"""Ways to change what happens inside worker processes."""

from dataclasses import dataclass
from typing import Any

from temporalio import activity, worker

from helikon_chaos import Instrument


@dataclass
class Patch(Instrument):
    """In each worker, replaces `owner.name` with `replacement(original)`."""

    owner: Any
    name: str
    replacement: Any

    def prepare(self, probe):
        setattr(self.owner, self.name, self.replacement(getattr(self.owner, self.name)))


@dataclass
class AroundSteps(Instrument):
    """Each attempt of one activity type becomes `around(perform)`."""

    activity_type: str
    around: Any

    def interceptors(self):
        class Inbound(worker.ActivityInboundInterceptor):
            async def execute_activity(inbound, input):
                if activity.info().activity_type != self.activity_type:
                    return await inbound.next.execute_activity(input)
                return await self.around(lambda: inbound.next.execute_activity(input))

        return [type("Steps", (worker.Interceptor,), {"intercept_activity": lambda _, next: Inbound(next)})()]
