"""From the parameters that say how rows are drawn to a `Sampling` of one data set."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, ClassVar

from .._forest.sampling import Sampling, in_blocks
from .._forest.types import MAX_DRAWS
from .._input import labels

if TYPE_CHECKING:
    from .training_data import TrainingData

#: The share of distinct rows in a bootstrap, and so the default without replacement.
_SUBSAMPLE = 0.632
_FEW_DRAWS = 10  # scikit-learn warns of fewer


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """The first five fields are the forests' parameters of the same names."""

    bootstrap: bool = False
    replace: bool = True
    max_samples: float | None = None
    class_weight: labels.ClassWeights | str | None = None
    warm_start: bool = False
    #: Whether the rows that trees hold out will be scored.
    is_scored: bool = False
    #: For honest trees, which draw from one half of the rows (see `Draw`): the share of the drawn
    #: rows that grow a tree. The others fill its leaves.
    growing_share: float | None = None

    #: Whether trees draw so few rows that only those are ranked, and none is scored out of bag.
    draws_few_rows: ClassVar[bool] = False

    @property
    def balances_each_draw(self) -> bool:
        return self.class_weight == "balanced_subsample" and bool(self.bootstrap)

    def arrange(self, seeds: list[int]) -> list[int]:
        """Turn random seeds into those of the trees. Honest trees come in blocks."""
        return seeds if self.growing_share is None else in_blocks(seeds)

    def sampling(self, data: "TrainingData", must_be_fair: bool) -> Sampling:
        """If it `must_be_fair`, every kind of row is held out often enough for an estimate."""
        weights = data.weights
        if self.class_weight is not None and not self.balances_each_draw:
            classes = data.outcome.classes
            weights = labels.weigh_classes(self.class_weight, weights, data.targets, classes)
        if isinstance(self.class_weight, str) and self.warm_start:
            warnings.warn(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for '
                "warm_start: each fit balances only the data that it is given.",
                stacklevel=4,
            )
        sampling = Sampling(
            data.n_rows,
            None,
            bool(self.replace) and self.growing_share is None,
            weights,
            data.groups,
            sample_weight=data.weights,
            growing_share=self.growing_share,
        )
        is_negative = weights is not None and weights.min() < 0
        n_draws = self.count_draws(sampling.n_drawable, data.groups is not None, is_negative)
        if n_draws is None:
            return sampling
        row_tags = data.row_tags if self.warm_start else None
        sampling = replace(sampling, n_draws=n_draws, row_tags=row_tags)
        return sampling.made_fair(data.copies) if must_be_fair or self.growing_share else sampling

    def count_draws(self, n_units: int, has_groups: bool, has_negative_weights: bool) -> int | None:
        """Return how many of so many rows or groups each tree draws; None if it gets all rows."""
        if not self.bootstrap:
            self._refuse_without_bootstrap(has_groups)
            return None
        if has_negative_weights:
            raise ValueError(
                "Negative weights need bootstrap=False: rows cannot be drawn with them."
            )
        if self.growing_share is not None:
            return self._count_draws_from_half(n_units // 2, has_groups)

        asked = self.max_samples or (1.0 if self.replace else _SUBSAMPLE)
        is_share = not isinstance(asked, Integral)
        n_draws = max(asked * n_units, 1) if is_share else asked
        if n_draws > MAX_DRAWS:
            raise ValueError(
                f"max_samples={asked} asks for {n_draws:.3g} draws, and the limit is {MAX_DRAWS:,}."
            )
        n_draws = int(n_draws)
        if not self.replace and n_draws > n_units:
            raise ValueError(
                f"max_samples={asked} asks for {n_draws} draws without replacement, but there are "
                f"only {n_units} {'groups' if has_groups else 'rows'} with weight."
            )
        is_plain_share = self.max_samples and is_share and self.replace and not has_groups
        if is_plain_share and n_draws < max(_FEW_DRAWS, n_units ** (1 / 3)):
            warnings.warn(
                f"Using the fractional value max_samples={asked} when the number of samples is "
                f"{n_units} results in a low number ({n_draws}) of bootstrap samples. Pass an "
                "integer instead.",
                stacklevel=2,
            )
        return n_draws

    def _count_draws_from_half(self, n_units: int, has_groups: bool) -> int:
        asked = self.max_samples or 1.0
        n_draws = int(asked if isinstance(asked, Integral) else asked * n_units)
        if n_draws > n_units:
            raise ValueError(
                f"max_samples={asked} asks for {n_draws} draws, but an honest tree draws from half "
                f"of the {'groups' if has_groups else 'rows'} with weight, which are {n_units}."
            )
        return max(n_draws, 1)

    def _refuse_without_bootstrap(self, has_groups: bool) -> None:
        if self.growing_share is not None:
            raise ValueError("honest=True needs bootstrap=True: honest trees draw their own rows.")
        if self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. "
                "Either switch to `bootstrap=True` or set `max_sample=None`."
            )
        if self.is_scored:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if not self.replace or has_groups:
            option = "sample_groups" if self.replace else "replace=False"
            raise ValueError(f"{option} needs bootstrap=True: otherwise every tree gets every row.")


class LoneTreeSampler(Sampler):
    """Unlike a forest, a tree balances the classes by their counts, as scikit-learn's do."""

    def sampling(self, data: "TrainingData", must_be_fair: bool) -> Sampling:
        weights = data.weights
        if self.class_weight is not None:
            factors = labels.weigh_classes(
                self.class_weight, None, data.targets, data.outcome.classes
            )
            weights = factors if weights is None else labels.check_total(weights * factors)
        return Sampling(data.n_rows, None, weights=weights)
