"""Telling a tool call that no worker received from one that may have begun.

A worker that stops, however gracefully, cuts off its polls, and a task that the server was just handing
to one of them is lost. That must not use up a tool's only attempt. So such an attempt begins only once
the server holds a receipt for it, as the details of a heartbeat, which a timeout then shows the workflow.
"""

from temporalio import activity, exceptions

from helikon_temporal.durable import names, wire

RECEIPT = wire.raw_json(b'"received"')


def needs_receipt(info: activity.Info) -> bool:
    may_be_repeated = info.retry_policy is not None and info.retry_policy.maximum_attempts != 1
    return info.activity_type == names.INVOKE_TOOL and not may_be_repeated


def lacks_receipt(error: exceptions.ActivityError) -> bool:
    """For an attempt that needed one, whether it is certain that nothing of it ran or ever will."""
    return isinstance(error.cause, exceptions.TimeoutError) and not error.cause.last_heartbeat_details
