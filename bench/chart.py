"""Draw the README's chart from a file that `compare.py --json` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

PEERS = {"sklearn": "over scikit-learn", "intelex": "over scikit-learn-intelex"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=Path)
parser.add_argument("picture", type=Path)
options = parser.parse_args()
table = json.loads(options.results.read_text())

figure, panels = plt.subplots(1, 2, figsize=(9, 4.6), sharey=True, layout="constrained")
places = np.arange(len(table))
for method, ax in zip(("fit", "predict"), panels, strict=True):
    for offset, (peer, label) in zip((-0.2, 0.2), PEERS.items(), strict=True):
        ratios = [row[peer][method] / row["rforest"][method] for row in table.values()]
        ax.bar_label(
            ax.barh(places + offset, ratios, 0.4, label=label), fmt="%.1f", padding=2, size=8
        )
    ax.set(title=method, xlabel="Times faster (log scale)", xscale="log", xlim=(1, 250))
    ax.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    ax.spines[["top", "right"]].set_visible(False)
panels[0].set_yticks(places, list(table), parse_math=False)
panels[0].invert_yaxis()
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
figure.savefig(options.picture, dpi=110)
