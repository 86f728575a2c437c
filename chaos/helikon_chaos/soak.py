"""Many concurrent runs under a seeded mix of faults."""

import asyncio
import math
import random
import re
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

from temporalio.service import RPCError

from helikon_chaos import faults
from helikon_chaos.errors import OutOfPatience, Unsupported
from helikon_chaos.faults import Fault
from helikon_chaos.fleet import Stop
from helikon_chaos.points import Point, after, before, during, scheduling
from helikon_chaos.stack import Stack
from helikon_chaos.trial import Trial
from helikon_temporal import RunError

_RUN_PATIENCE_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class Soak:
    """A seed fixes the requests and the sequence of faults. Which step a fault meets is up to timing."""

    runs: int | None = 100
    duration: timedelta | None = None
    """No run starts after this time. Give `runs=None` for it to be the only limit."""
    concurrency: int = 20
    workers: int = 4
    faults_per_run: float = 0.25
    request: Callable[[random.Random], Mapping[str, Any]] | None = None
    """Gives each run its own `input`, `ctx_seed` or `config`."""

    def __post_init__(self) -> None:
        if self.runs is None and self.duration is None:
            raise ValueError("A soak needs a number of runs or a duration")

    def lasting(self, length: str | None) -> Self:
        """`length` is a number of runs, as in `1000`, or of minutes, as in `30m`."""
        if length is None:
            return self
        if re.fullmatch(r"[1-9]\d*", length):
            return replace(self, runs=int(length), duration=None)
        if re.fullmatch(r"\d+(\.\d+)?m", length):
            return replace(self, runs=None, duration=timedelta(minutes=float(length[:-1])))
        raise ValueError(f"A soak's length is runs, as in 1000, or minutes, as in 30m; not {length!r}")

    def trial_options(self, stack: Stack, *, strict: bool) -> dict[str, Any]:
        """With `strict`, a stack that cannot inject every kind of fault raises `Unsupported`."""
        proxied = False
        try:
            proxied = bool(stack.toxiproxy)
            faults.PauseServer(before()).require(stack)
        except Unsupported as gap:
            if strict:
                raise
            warnings.warn(str(gap), stacklevel=1)
        return {"workers": self.workers, "proxied": proxied, "patience": None}

    async def drive(self, trial: Trial, seed: int) -> None:
        requests = random.Random(f"requests {seed}")
        mix = fault_mix(seed, network=trial.client_link is not None, server=trial.stack.server is not None)
        nemesis = _Nemesis(trial, most=max(1, self.workers - 1))
        load = _Load(trial)
        deadline = time.monotonic() + (self.duration.total_seconds() if self.duration else math.inf)
        while len(trial.endings) < (self.runs or math.inf) and time.monotonic() < deadline:
            await trial.until(lambda: load.going < self.concurrency)
            # New runs wait for the faults, so that a fast machine gets as many faults as a slow one.
            while nemesis.armed < (len(trial.endings) + 1) * self.faults_per_run:
                await trial.until(lambda: nemesis.has_room or not load.going)
                if not nemesis.has_room:
                    break
                nemesis.arm(next(mix))
            await load.start(self.request(requests) if self.request else {})
        await trial.until(lambda: not load.going)
        await nemesis.finish()


def fault_mix(seed: int, *, network: bool, server: bool) -> Iterator[Fault]:
    """Rounds that each hold every kind of fault, shuffled. Kills, the commonest in life, come three times."""
    dice = random.Random(f"faults {seed}")

    def in_a_step() -> Point:
        return dice.choice((before, during, after))()

    def anywhere() -> Point:
        return dice.choice((before, during, after, scheduling))()

    def a_while() -> timedelta:
        return timedelta(milliseconds=dice.randint(200, 3000))

    while True:
        round_: list[Fault] = [
            *(faults.Kill(anywhere()) for _ in range(3)),
            faults.Terminate(anywhere()),
            faults.Freeze(anywhere()),
            faults.Freeze(anywhere(), until=a_while()),
            faults.Starve(in_a_step()),
            faults.HoldGil(in_a_step()),
        ]
        if network:
            round_ += [
                faults.Partition(anywhere()),
                faults.Partition(anywhere(), of="caller", until=a_while()),
                faults.BlackHole(anywhere(), direction="to server"),
                faults.BlackHole(anywhere(), direction="from server"),
                faults.Reset(anywhere()),
                faults.Latency(anywhere(), until=a_while()),
                faults.NarrowBandwidth(anywhere(), until=a_while()),
            ]
        if server:
            round_ += [faults.RestartServer(anywhere()), faults.PauseServer(anywhere(), until=a_while())]
        dice.shuffle(round_)
        yield from round_


class _Load:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._started: dict[str, float] = {}

    @property
    def going(self) -> int:
        self._started = {run: at for run, at in self._started.items() if self._trial.endings.get(run) is None}
        if self._started and time.monotonic() - min(self._started.values()) > _RUN_PATIENCE_SECONDS:
            raise OutOfPatience(f"A run was still going after {_RUN_PATIENCE_SECONDS} s")
        return len(self._started)

    async def start(self, request: Mapping[str, Any]) -> None:
        run_id = f"{self._trial.name}-{len(self._trial.endings) + 1}"
        self._started[run_id] = time.monotonic()
        while self.going:  # until it runs out of patience
            try:
                with suppress(RunError):
                    await self._trial.start(run_id=run_id, **request)
                return
            except RPCError:
                await asyncio.sleep(0.25)  # an outage: ask again, as an application would


class _Nemesis:
    """Keeps a few faults going at once, each with a victim of its own."""

    def __init__(self, trial: Trial, most: int) -> None:
        self.armed = 0
        self._trial, self._most = trial, most
        self._victims: set[str] = set()
        self._open: dict[asyncio.Task[None], asyncio.Future[Stop]] = {}

    @property
    def has_room(self) -> bool:
        return len(self._open) < self._most

    def arm(self, fault: Fault) -> None:
        def claim(stop: Stop) -> bool:
            if (
                not fault.at.matches(stop.moment, stop.step)
                or {fault.victim(stop), stop.worker.name} & self._victims
            ):
                return False
            self._victims.add(fault.victim(stop))
            return True

        async def inject() -> None:
            stop = await trap
            await fault.inject(self._trial, stop)
            if stop.worker.alive or fault.victim(stop) != stop.worker.name:
                self._victims.remove(fault.victim(stop))

        trap = self._trial.trap(claim)
        task = self._trial.background(inject())
        self._open[task] = trap
        task.add_done_callback(self._open.pop)
        self.armed += 1

    async def finish(self) -> None:
        for trap in self._open.values():
            trap.cancel()
        await self._trial.until(lambda: not self._open)
