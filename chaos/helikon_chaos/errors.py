"""What the harness raises.

ChaosError
├── StackUnavailable    no server could be started or reached
├── Unsupported         this stack cannot inject that fault; pytest skips the test
├── WorkerFailed        a worker did not start, or workflow code raised
├── OutOfPatience       a trial did not end in time
├── NotDeterministic    runs without any fault differ, so there is nothing to compare with
└── ChecksFailed        a guarantee was violated, or a fault did not fire
"""


class ChaosError(Exception):
    """The base of everything that the harness raises on purpose."""


class StackUnavailable(ChaosError):
    """No server could be started or reached."""


class Unsupported(ChaosError):
    """This stack cannot inject that fault."""


class WorkerFailed(ChaosError):
    """A worker did not start, or workflow code raised. The message holds the traceback."""


class OutOfPatience(ChaosError):
    """A trial did not end in time."""


class NotDeterministic(ChaosError):
    """Runs without any fault differ. The message holds the difference."""


class ChecksFailed(ChaosError, AssertionError):
    """A guarantee was violated, or a fault did not fire. The message holds the timeline."""
