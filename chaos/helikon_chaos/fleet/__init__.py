"""Real worker processes, and the harness's hold on them.

    harness                          nursery                  worker process
    Fleet.start() ── Parcel ───────► fork ──────────────────► process.run_worker
    Stop ◄────────── Reached ──────────────────────────────── Probe.stop / Probe.pause (it waits)
    Stop.resume() ── Resume ────────────────────────────────► (it goes on)
    Record.read() ◄─ one append-only file ◄────────────────── Probe.note

`interceptor` and `watch` reach the built-in points. A worker asks the harness at every point, and the trial
resumes it at once unless a trap or a fault wants that point.

To run code of your own in the workers, pass `Instrument`s to the trial. One can add Temporal interceptors,
stand in for models, and wrap each bound tool call, for example to install a trace function. It runs inside
the harness's wrappers, between the `before` and `during` points. From there:

- `probe.stop("line", detail)` is a new point, which blocks the thread; `await probe.pause(...)` does not.
  In the harness, `await trial.trap(Point("line"))`, or a trap with any predicate, gives the `Stop`, with the
  worker, the step, its task token and `detail`.
- `probe.note("kind", **json)` adds to the record; `trial.record.read("kind")` gets it back.
- `current_attempt.get()` says which step the code is serving.

    with Lab() as lab:
        async with lab.trial(scenario, instruments=[Tracer()]) as trial:
            trap = trial.trap(Point("line"))
            handle = await trial.start()
            stop = await trap
            await stop.worker.kill()              # a replacement starts, unless supervised=False
            await handle.result()
            observed = await trial.observe()
"""

from helikon_chaos.fleet.probe import Instrument, Probe, async_checkpoint, checkpoint, current_attempt
from helikon_chaos.fleet.workers import Fleet, Stop, Worker

__all__ = [
    "Fleet",
    "Instrument",
    "Probe",
    "Stop",
    "Worker",
    "async_checkpoint",
    "checkpoint",
    "current_attempt",
]
