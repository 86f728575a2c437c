"""What a supervisor and its worker tell each other, over a socket pair that only they hold."""

import pickle
import struct
from dataclasses import dataclass
from typing import TypeAlias

from helikon_temporal.supervisor.ledger import Change, Ledger

HEADER = struct.Struct("!I")


@dataclass(frozen=True, slots=True)
class Ready:
    """The worker is built, and waits for `Serve`."""

    identity: str
    seconds_to_stop: float


@dataclass(frozen=True, slots=True)
class Rescued:
    identity: str


@dataclass(frozen=True, slots=True)
class Serve:
    pass


@dataclass(frozen=True, slots=True)
class Rescue:
    identity: str
    """The dead worker's, which no other process has."""
    cause: str
    ledger: Ledger


Note: TypeAlias = Ready | Change | Rescued
Order: TypeAlias = Serve | Rescue


def framed(message: Note | Order) -> bytes:
    body = pickle.dumps(message)
    return HEADER.pack(len(body)) + body
