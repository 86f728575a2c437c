"""What can be done to a run from outside. Bad payloads and errors need no fault: a scenario produces them."""

from helikon_chaos.faults.base import Fault, Until
from helikon_chaos.faults.network import BlackHole, Latency, NarrowBandwidth, Partition, Reset
from helikon_chaos.faults.processes import Freeze, HoldGil, Kill, KillCaller, Starve, Terminate, Upgrade
from helikon_chaos.faults.server import PauseServer, RestartServer

__all__ = [
    "BlackHole",
    "Fault",
    "Freeze",
    "HoldGil",
    "Kill",
    "KillCaller",
    "Latency",
    "NarrowBandwidth",
    "Partition",
    "PauseServer",
    "Reset",
    "RestartServer",
    "Starve",
    "Terminate",
    "Until",
    "Upgrade",
]
