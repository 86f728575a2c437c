"""This library against a bare workflow (the floor) and three other libraries (the peers).

Contestants take turns on one server, each with its worker in a process of its own. `peers`, `stores` (the
peers with external storage) and `eager` each name several. A quick look while tuning:

    python -m benchmarks compare --contestants ours floor --repeats 3
"""

import asyncio
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from benchmarks.compare.arena import Arena, Sample, sample_import
from benchmarks.compare.environments import python_for, versions
from benchmarks.compare.lineup import CONTESTANTS, GROUPS, IMPORT_RATIO, WORKLOADS, Ratio, Workload
from benchmarks.rig.options import add_selection, scaled, suite_parser
from benchmarks.rig.report import Report, judge

Figures = dict[str, float]


class Comparison:
    def __init__(self, options: Namespace) -> None:
        self._options, self._chosen = options, _members(options.contestants)
        self._report = Report("compare")
        self._ratios: list[dict[str, Any]] = []

    async def run(self) -> Report:
        for name in self._among(["peers", "stores"]):
            self._report.keep("versions", name, versions(python_for(CONTESTANTS[name])))
        async with Arena(self._report) as arena:
            for name, workload in WORKLOADS.items():
                if name in self._options.workloads:
                    with self._report.surviving(name):
                        await self._race(arena, name, _resized(workload, self._options.scale))
        if "import" in self._options.workloads:
            with self._report.surviving("import"):
                await self._time_imports()
        self._report.table("Ratios")
        for row in self._ratios:
            self._report.row(row, label_width=62)
        return self._report

    async def _race(self, arena: Arena, name: str, workload: Workload) -> None:
        entrants = await arena.entrants(self._among(workload.groups))
        self._report.table(workload.title)
        samples: dict[str, list[Sample]] = {who: [] for who in entrants}
        for who in _interleaved(list(entrants), self._options.repeats * workload.samples_per_repeat):
            if who in samples:
                # A contestant that fails once has no figures, and is not waited for again.
                so_far = samples.pop(who)
                with self._report.surviving(f"{name}: {who}"):
                    samples[who] = [*so_far, await entrants[who].sample(workload)]
        figures = {who: [sample.figures for sample in samples[who]] for who in entrants if who in samples}
        self._summarize(name, figures, workload.ratios)
        for who in figures if workload.charted else ():
            typical = sorted(samples[who], key=lambda sample: sample.figures["ms"])[len(samples[who]) // 2]
            if not CONTESTANTS[who].store:
                self._report.keep("growth", who, await entrants[who].growth(typical.run_id, workload.turns))

    async def _time_imports(self) -> None:
        self._report.table("Importing the library")
        names, figures = self._among(["ours", "floor", "peers"]), defaultdict(list)
        for who in _interleaved(names, self._options.repeats + 1):
            figures[who].append(await sample_import(CONTESTANTS[who]))
        self._summarize("import", {who: figures[who][1:] for who in names}, [IMPORT_RATIO])

    def _summarize(self, name: str, samples: dict[str, list[Figures]], ratios: Sequence[Ratio]) -> None:
        self._report.keep("samples", name, samples)
        medians = {
            who: {figure: median(sample[figure] for sample in own) for figure in own[0]}
            for who, own in samples.items()
        }
        for who, figures in medians.items():
            times = [sample["ms"] for sample in samples[who]]
            self._report.row(
                {
                    "contestant": who,
                    **figures,
                    "time / floor": figures["ms"] / medians["floor"]["ms"] if "floor" in medians else None,
                    "ms, min to max": f"{min(times):.0f} to {max(times):.0f}",
                }
            )
        for ratio in ratios:
            of, over = (_best(medians, group, ratio.figure) for group in (ratio.of, ratio.over))
            if of and over:
                value = medians[of][ratio.figure] / medians[over][ratio.figure]
                label = f"{name}, {ratio.figure}: {of} / {over}"
                self._ratios.append({"figure": label, "ratio": value, **judge(value, ratio.target)})

    def _among(self, groups: Sequence[str]) -> list[str]:
        return [name for name in _members(groups) if name in self._chosen]


def _members(names: Sequence[str]) -> list[str]:
    return [member for name in names for member in GROUPS.get(name, [name])]


def _best(medians: dict[str, Figures], group: str, figure: str) -> str | None:
    present = [who for who in GROUPS[group] if who in medians]
    return min(present, key=lambda who: medians[who][figure], default=None)


def _interleaved(names: list[str], rounds: int) -> Iterator[str]:
    """Every other round backwards, so that nobody always follows the same contestant."""
    for number in range(rounds):
        yield from reversed(names) if number % 2 else names


def _resized(workload: Workload, scale: float) -> Workload:
    title = workload.title if scale == 1 else f"{workload.title} (scaled by {scale:g})"
    return replace(
        workload, title=title, turns=scaled(workload.turns, scale), runs=scaled(workload.runs, scale)
    )


def main() -> None:
    parser = suite_parser(__doc__)
    add_selection(parser, "--workloads", [*WORKLOADS, "import"])
    add_selection(parser, "--contestants", list(GROUPS | CONTESTANTS))
    asyncio.run(Comparison(parser.parse_args()).run()).finish()


if __name__ == "__main__":
    main()
