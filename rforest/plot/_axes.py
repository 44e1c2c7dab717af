"""What the plots share: new axes, and labels that stay as users wrote them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

#: Properties of a text that keep it literal, even with a dollar sign in it.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_MARKED_POINTS = 20  # on a line
_MOST_LABEL_CHARACTERS = 40
_USUAL_WIDTH, _LEAST_PLOT_WIDTH, _LETTER_WIDTH = 6.4, 5.0, 0.085  # in inches


def new_axes(height: float = 4.0, width: float = _USUAL_WIDTH) -> Axes:
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise ValueError(f"top must be at least 1, or None for all features; got {top}.")


def shortened(label: object) -> str:
    """Leave out the middle, since long names often differ only in their ends."""
    text, n_kept = str(label), _MOST_LABEL_CHARACTERS // 2
    return text if len(text) <= 2 * n_kept else f"{text[:n_kept]}…{text[1 - n_kept :]}"


def short_labels(names: Iterable[object]) -> list[str]:
    """Shorten long names, but for those that could then not be told apart."""
    names = list(names)
    short = list(map(shortened, names))
    counts = Counter(short)
    return [own if counts[own] == 1 else str(name) for name, own in zip(names, short, strict=True)]


def width_for(labels: Iterable[str]) -> float:
    """Return the inches of a figure that has these labels down its side."""
    return max(_USUAL_WIDTH, _LEAST_PLOT_WIDTH + _LETTER_WIDTH * max(map(len, labels), default=0))


def legend_label(name: object) -> str:
    """A legend skips labels that start with an underscore, unless a zero-width space leads."""
    return f"\u200b{name}" if str(name).startswith("_") else str(name)


def add_legend(ax: Axes) -> None:
    for text in ax.legend().get_texts():
        text.set(**LITERAL)
