"""Draw the README's chart from a file that `compare.py --json` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

NAMES = {"sklearn": "scikit-learn", "intelex": "scikit-learn-intelex", "ydf": "YDF"}
ROOM_FOR_LABELS = 1.7  # times the longest bar


def draw(table: dict[str, dict[str, dict[str, float]]]) -> Figure:
    peers = [peer for peer in NAMES if all(peer in row for row in table.values())]
    size = 9, 1.2 + len(table) * (0.12 + 0.11 * len(peers))
    figure, panels = plt.subplots(1, 2, figsize=size, sharey=True, layout="constrained")
    places, height = np.arange(len(table)), 0.8 / len(peers)
    for method, ax in zip(("fit", "predict"), panels, strict=True):
        ratios = np.array(
            [[row[p][method] / row["rforest"][method] for row in table.values()] for p in peers]
        )
        for index, (peer, lengths) in enumerate(zip(peers, ratios, strict=True)):
            centres = places + (index + 0.5) * height - 0.4
            bars = ax.barh(centres, lengths - 1, height, left=1, label=f"over {NAMES[peer]}")
            ax.bar_label(bars, [f"{ratio:.1f}" for ratio in lengths], padding=2, size=8)
        ax.set(title=method, xlabel="Times faster (log scale)", xscale="log")
        ax.set_xlim(min(1, ratios.min() / ROOM_FOR_LABELS), ratios.max() * ROOM_FOR_LABELS)
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
        ax.xaxis.set_major_formatter("{x:g}")
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(places, list(table), parse_math=False)
    panels[0].invert_yaxis()
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(peers), frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    draw(json.loads(options.results.read_text())).savefig(options.picture, dpi=110)
