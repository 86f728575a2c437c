"""The token of a workflow task, rebuilt from history, since the SDK shows Python only those of activities.

Its layout is that of the server's `temporal.server.api.token.v1.Task`, which is no public API. The server
checks every field against the task, so if the layout changes the request is refused and the task times out.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent

_Field = descriptor_pb2.FieldDescriptorProto
_LAYOUT = descriptor_pb2.DescriptorProto(
    name="Task",
    field=[
        _Field(number=1, name="namespace_id", type=_Field.TYPE_STRING),
        _Field(number=2, name="workflow_id", type=_Field.TYPE_STRING),
        _Field(number=3, name="run_id", type=_Field.TYPE_STRING),
        _Field(number=4, name="scheduled_event_id", type=_Field.TYPE_INT64),
        _Field(number=5, name="attempt", type=_Field.TYPE_INT32),
        _Field(number=10, name="started_event_id", type=_Field.TYPE_INT64),
        _Field(number=11, name="version", type=_Field.TYPE_INT64),
    ],
)
_FILE = descriptor_pb2.FileDescriptorProto(name="task_token.proto", message_type=[_LAYOUT])
_Task: Any = message_factory.GetMessages([_FILE])[_LAYOUT.name]


def workflow_task_token(namespace_id: str, run: WorkflowExecution, started: HistoryEvent) -> bytes:
    """For the first attempt of a task, the only one whose start is an event while it runs."""
    token: bytes = _Task(
        namespace_id=namespace_id,
        workflow_id=run.workflow_id,
        run_id=run.run_id,
        scheduled_event_id=started.workflow_task_started_event_attributes.scheduled_event_id,
        attempt=1,
        started_event_id=started.event_id,
        version=started.version,
    ).SerializeToString()
    return token
