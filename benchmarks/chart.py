"""Draws time and history against turns, from the 38-turn workload of `compare`.

It needs the `bench` dependency group: `uv pip install --group bench`.
"""

import json
from argparse import ArgumentParser
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.rig import ROOT
from benchmarks.rig.report import RESULTS

Growth = dict[str, dict[str, list[float]]]

PANELS = {"seconds": "Time since the start (s)", "megabytes": "History (MB)"}
LINES = {
    "pydantic-ai": {"label": "Pydantic AI", "color": "#cc79a7"},
    "openai-agents": {"label": "OpenAI Agents", "color": "#009e73", "linestyle": "-."},
    "langgraph": {"label": "LangGraph", "color": "#e69f00", "linestyle": "--"},
    "ours": {"label": "helikon-temporal", "color": "#0072b2", "linewidth": 3},
    "floor": {"label": "A bare workflow", "color": "black", "linestyle": ":"},
}


def growth_in(file: Path) -> Growth:
    return json.loads(file.read_text()).get("growth", {})


def latest_complete_results() -> Path | None:
    files = sorted(RESULTS.glob("compare-*.json"), reverse=True)
    return next((file for file in files if growth_in(file).keys() >= LINES.keys()), None)


def draw(growth: Growth) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (quantity, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for who, style in LINES.items():
            axes.plot([0, *growth[who][quantity]], **style)
        axes.set(title=title, xlabel="Turns, with a 50 KB tool output each", xlim=0, ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    figure.axes[0].legend(frameon=False)
    return figure


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, help="default: the latest that has every contestant")
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "performance.svg")
    options = parser.parse_args()
    results = options.results or latest_complete_results()
    if results is None or not growth_in(results).keys() >= LINES.keys():
        parser.error("first run: python -m benchmarks compare --workloads 38-turns")
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "helikon"}):
        draw(growth_in(results)).savefig(options.output, metadata={"Date": None})
    print(f"Drew {options.output} from {results}")


if __name__ == "__main__":
    main()
