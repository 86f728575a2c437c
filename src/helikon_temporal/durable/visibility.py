"""Finding runs with Temporal's visibility queries."""

from helikon_temporal.durable import names


def runs_query(*, task_queue: str | None = None, status: str | None = None) -> str:
    """Matches agent runs, those of nested agents included. `status` is Temporal's, such as `Running`."""
    wanted = {"WorkflowType": names.WORKFLOW, "TaskQueue": task_queue, "ExecutionStatus": status}
    return " AND ".join(f"{name} = {literal(value)}" for name, value in wanted.items() if value is not None)


def literal(text: str) -> str:
    """Queries take no parameters, so this is what keeps a value from being read as more query."""
    if not text.isprintable() or '"' in text or "\\" in text:
        # Escaped or not, the server would find nothing, and say nothing.
        raise ValueError(
            f"Temporal cannot search for {text!r}: it has a quote, a backslash or a control code"
        )
    return "'" + text.replace("'", "''") + "'"
