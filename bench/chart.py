"""Draw the README's chart from the files that compare.py and compare_boosting.py write."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

NAMES = {"sklearn": "scikit-learn", "intelex": "scikit-learn-intelex", "ydf": "YDF"}
ROOM_FOR_LABELS = 1.9  # times the longest bar

Times = dict[str, dict[str, dict[str, float]]]  # by data set, package and method
Means = dict[str, list[float]]  # the skill and the seconds, by model


def draw_ratios(ax: Axes, times: Times, method: str) -> None:
    peers = [peer for peer in NAMES if all(peer in row for row in times.values())]
    places, height = np.arange(len(times)), 0.8 / len(peers)
    ratios = np.array(
        [[row[p][method] / row["rforest"][method] for row in times.values()] for p in peers]
    )
    for index, (peer, lengths) in enumerate(zip(peers, ratios, strict=True)):
        centres = places + (index + 0.5) * height - 0.4
        bars = ax.barh(centres, lengths - 1, height, left=1, label=f"over {NAMES[peer]}")
        ax.bar_label(bars, [f"{ratio:.1f}" for ratio in lengths], padding=2, size=8)
    ax.set(title=f"Random forest: {method}", xlabel="Times faster (log scale)")
    ax.set_xlim(min(1, ratios.min() / ROOM_FOR_LABELS), ratios.max() * ROOM_FOR_LABELS)
    ax.set_yticks(places, list(times), parse_math=False)
    ax.invert_yaxis()


def draw_accuracy(ax: Axes, means: Means) -> None:
    for name, (skill, seconds) in means.items():
        is_ours = name.endswith("forest")
        ax.plot(seconds, skill, "o", color="tab:green" if is_ours else "0.45", markersize=9)
        label = f"rforest's\n{name}" if is_ours else name
        ax.annotate(label, (seconds, skill), (0, 9), textcoords="offset points", ha="center")
    ax.set(title="Defaults, on raw tables", ylabel="Mean R² or Brier skill")
    ax.set_xlabel("Seconds to fit (log scale)")
    ax.margins(0.25)


def draw(times: Times, means: Means) -> Figure:
    figure, panels = plt.subplots(1, 3, figsize=(12, 1.2 + 0.34 * len(times)), layout="constrained")
    for ax in panels:
        ax.set_xscale("log")
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
        ax.xaxis.set_major_formatter("{x:g}")
        ax.spines[["top", "right"]].set_visible(False)
    fit, predict, accuracy = panels
    draw_ratios(fit, times, "fit")
    draw_ratios(predict, times, "predict")
    predict.tick_params(labelleft=False)
    draw_accuracy(accuracy, means)
    legend = fit.get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper left", ncols=len(NAMES), frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path, help="from compare.py --json")
    parser.add_argument("means", type=Path, help="from compare_boosting.py --json")
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    times, means = (json.loads(path.read_text("utf-8")) for path in (options.times, options.means))
    draw(times, means).savefig(options.picture, dpi=100)
