"""Fit a forest on data that comes in parts: survey them, mix them, fit each, and merge."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._estimators.base import Classifier, Domain
from .._estimators.forest_base import Forest
from .._estimators.members import give_one_width
from .._forest.types import Array
from .._input import labels
from .._input.containers import as_table
from .._input.survey import Survey


class Part(NamedTuple):
    X: Any
    y: Any
    weights: Any


def survey(model: Forest, part: Part) -> tuple[Survey, list[Array], Any]:
    """Return what a part shows of the columns and classes."""
    outputs = labels.target_columns(part.y) if isinstance(model, Classifier) else []
    classes = [labels.encode_labels(y, "y")[0] for y in outputs]
    return Survey.of(as_table(part.X), model.categorical_features), classes, model.monotonic_cst


def agree(surveys: list[tuple[Survey, list[Array], Any]]) -> Domain:
    """Return the schema and classes of all parts."""
    columns, found, constraints = zip(*surveys, strict=True)
    classes = [labels.encode_labels(np.concatenate(y), "y")[0] for y in zip(*found, strict=True)]
    return Domain(Survey.merge(columns).schema(constraints[0]), classes or None)


def deal(model: Forest, part: Part, n_hands: int, first_hand: int, seed: int) -> list[Part]:
    """Deal a part's rows out like cards, class by class, so that every hand gets its share."""
    random = np.random.default_rng(seed)
    order = random.permutation(part.X.shape[0])
    if isinstance(model, Classifier):
        classes = labels.encode_labels(labels.target_columns(part.y)[0], "y")[1]
        order = np.roll(order[classes[order].argsort(kind="stable")], random.integers(n_hands))
    hands = (order[(hand - first_hand) % n_hands :: n_hands] for hand in range(n_hands))
    return [Part(*(_take(data, rows) for data in part)) for rows in hands]


def _take(data: Any, rows: Array) -> Any:
    if scipy.sparse.issparse(data):
        return data.tocsr()[rows]
    return None if data is None else getattr(data, "iloc", data)[rows]


def _join(pieces: tuple[Any, ...]) -> Any:
    if len(pieces) == 1 or pieces[0] is None:
        return pieces[0]
    if scipy.sparse.issparse(pieces[0]):
        return scipy.sparse.vstack(pieces)
    if hasattr(pieces[0], "iloc"):
        import pandas

        return pandas.concat([piece for piece in pieces if len(piece)])
    return np.ma.concatenate(pieces) if any(map(np.ma.isMA, pieces)) else np.concatenate(pieces)


def fit_share(model: Forest, pieces: list[Part], agreed: Domain, n_trees: int, seed: int) -> Forest:
    X, y, weights = map(_join, zip(*pieces, strict=True))
    share = model._twin().set_params(n_estimators=n_trees, random_state=seed, verbose=0)
    return share._fit_part(X, y, weights, None, agreed)


def merge(draft: Forest, shares: list[Forest]) -> None:
    """Make an unfitted forest the sum of the fitted ones."""
    for name, value in vars(shares[0]).items():
        if name.endswith("_") or name == "_schema":
            setattr(draft, name, value)
    draft.estimators_ = [member for share in shares for member in share.estimators_]
    give_one_width(draft.estimators_)
    for member in draft.estimators_:
        # The rows that a tree drew are numbered within its share, which is gone.
        member._sampling, member._schema = None, draft._schema


def share_out(total: int, sizes: list[int]) -> list[int]:
    """Split a number in proportion to the sizes, giving each at least one."""
    ends = np.rint(np.cumsum(sizes) / sum(sizes) * (total - len(sizes))).astype(int)
    return (1 + np.diff(ends, prepend=0)).tolist()
