"""What trials share: a stack, a nursery and a scratch folder."""

import tempfile
import threading
import uuid
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, closing, suppress
from datetime import timedelta
from pathlib import Path
from typing import Self

from helikon_chaos.faults import Fault
from helikon_chaos.fleet import Instrument
from helikon_chaos.fleet.nursery import Nursery
from helikon_chaos.janitor import Janitor
from helikon_chaos.scenario import Scenario
from helikon_chaos.stack import open_stack
from helikon_chaos.trial import Trial

PATIENCE = timedelta(minutes=2)


class Lab:
    """`with Lab() as lab:` blocks while the server starts. A lab serves any number of event loops."""

    def __init__(self, stack: str = "auto", *, ui: bool = False) -> None:
        self._choice, self._ui = stack, ui

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            self.janitor = resources.enter_context(closing(Janitor()))
            self.folder = Path(tempfile.mkdtemp(prefix="helikon-chaos-"))
            self.janitor.remove_folder_later(self.folder)
            self.nursery = resources.enter_context(closing(Nursery()))
            self.stack = resources.enter_context(
                open_stack(self._choice, self.folder, self.janitor, ui=self._ui)
            )
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def linger(self) -> None:
        """Block until Ctrl-C, so that the runs can be looked at."""
        with suppress(KeyboardInterrupt):
            where = self.stack.ui_url or self.stack.address
            print(f"Temporal stays up at {where} until Ctrl-C.", flush=True)
            threading.Event().wait()

    def trial(
        self,
        scenario: Scenario,
        *faults: Fault,
        workers: int = 1,
        supervised: bool = True,
        proxied: bool = False,
        instruments: Sequence[Instrument] = (),
        patience: timedelta | None = PATIENCE,
    ) -> AbstractAsyncContextManager[Trial]:
        """A new world and task queue, with workers up and faults armed. Trials may run side by side.

        With `supervised`, a worker that exits or is disabled gets a replacement. `proxied` puts Toxiproxy
        between everyone and the server even if no fault needs it. Past `patience` the trial is abandoned.
        """
        trial = Trial(
            folder=self.folder / f"trial_{uuid.uuid4().hex[:12]}",
            stack=self.stack,
            nursery=self.nursery,
            scenario=scenario,
            faults=faults,
            instruments=instruments,
            supervised=supervised,
            proxied=proxied,
        )
        return trial.running(workers, patience)
