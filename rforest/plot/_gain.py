"""The gain from treating the rows with the highest effects first."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.utils import Bunch

from ._axes import new_axes


def gain_curve(curve: Bunch, *, ax: Axes | None = None) -> Axes:
    """Draw the result of `rforest.CausalForest.gain_curve`.

    Where the band lies above the dashed line, choosing rows by their effects beats chance.
    """
    ax = ax or new_axes()
    [line] = ax.plot(curve.shares, curve.gain, label="Highest effects first")
    ends = curve.at_random + curve.interval.T
    label = "Interval of the lead over random"
    ax.fill_between(curve.shares, *ends, color=line.get_color(), alpha=0.2, lw=0, label=label)
    ax.plot(curve.shares, curve.at_random, "--", color="grey", label="At random")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Share of the rows treated", ylabel="Change in the mean outcome", xlim=(0, 1))
    ax.legend()
    return ax
