"""The library's logger, and the run's id on log records."""

import logging

from temporalio import activity

__all__ = ["add_run_id"]


def add_run_id(record: logging.LogRecord) -> bool:
    """A logging filter that sets `run_id` on every record: that of the step that logs, or else `None`."""
    if not hasattr(record, "run_id"):
        record.run_id = activity.info().workflow_id if activity.in_activity() else None
    return True


logger = logging.getLogger("helikon_temporal")
logger.addFilter(add_run_id)
