"""Draw the race's results: each engine's speed as a multiple of the fastest peer's.

python benchmarks/race.py --rounds 3 --json race.json
python benchmarks/chart.py race.json [docs/performance.svg]
"""

import json
from pathlib import Path

import matplotlib
import race
from harness import parser_for
from matplotlib.figure import Figure

ENGINES = {
    "torch": ("PyTorch, eager", "#bbbbbb"),
    "torch.compile": ("torch.compile", "#777777"),
    "jax": ("JAX", "#4477aa"),
    "rushlight": ("Rushlight", "#ee7733"),
}


def speeds(row):
    """By engine. One that failed or was wrong has none."""
    times = {engine: each["step_ms"] for engine, each in row.items() if "error" not in each}
    best = min((time for engine, time in times.items() if engine in race.PEERS), default=None)
    return {engine: best / time for engine, time in times.items()} if best else {}


def draw(table):
    engines = [engine for engine in ENGINES if any(engine in row for row in table.values())]
    rows, width = list(map(speeds, table.values())), 0.8 / len(engines)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    for index, engine in enumerate(engines):
        label, color = ENGINES[engine]
        places = [position + (index + 0.5) * width - 0.4 for position in range(len(rows))]
        bars = axes.bar(places, [row.get(engine, 0) for row in rows], width, label=label, color=color)
        notes = ["n/a" if engine not in row else f"{row[engine]:.2f}" * (engine == "rushlight") for row in rows]
        axes.bar_label(bars, notes, fontsize=9, padding=2)
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set_xticks(range(len(rows)), list(table))
    axes.set_ylabel("training speed / fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(engines), frameon=False)
    return figure


def main():
    parser = parser_for(__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, nargs="?", default=Path(__file__).parents[1] / "docs" / "performance.svg")
    arguments = parser.parse_args()
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rushlight"}):
        draw(json.loads(arguments.results.read_text())).savefig(arguments.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
