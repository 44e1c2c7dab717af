"""Tell how large a graph will be, one tree at a time, before the memory for it is spent."""

from ..._forest.types import Array
from ..._model.fitted import FittedForest
from ..limits import ExportError
from .features import usual_spellings
from .sums import Sums

_MOST_BYTES = 2**31 - 1  # of a protobuf message
_MARGIN = 1.01  # for the graph's other nodes, and the error of the estimate
_BYTES_AROUND_LEVEL = 7  # a tag and a length for its name, and a tag and a float for its code


def checked_size(forest: FittedForest, sums: Sums, n_bytes_before: int) -> int:
    """Return about how many bytes the model adds to a graph, provided that they fit."""
    levels = (str(level) for own in forest.schema.levels.values() for level in own)
    keys = (key for level in levels for key in usual_spellings(level))
    n_bytes = sum(len(key.encode()) + _BYTES_AROUND_LEVEL for key in keys)
    for n_trees, (attributes, tables) in enumerate(sums.by_tree(), 1):
        n_bytes += sum(_attribute_size(*item) for item in attributes.items())
        n_bytes += sum(ranks.nbytes for _, ranks in tables)
        if (n_bytes_before + n_bytes) * _MARGIN > _MOST_BYTES:
            total = n_bytes_before + n_bytes * len(forest.trees) / n_trees
            raise ExportError(
                f"The ONNX graph would take about {total / 2**30:.1f} GiB, and protobuf holds less "
                f"than 2 GiB: only {n_trees - 1} of the {len(forest.trees)} trees fit. Grow "
                "fewer or smaller trees, as with min_samples_leaf, or deploy with rforest.save."
            )
    return n_bytes


def _attribute_size(name: str, values: Array) -> int:
    """Protobuf tags each entry of a list, and writes whole numbers with seven bits to a byte."""
    if name.endswith("_as_tensor"):
        return values.nbytes
    if values.dtype == object:
        return 2 * len(values) + sum(map(len, values.tolist()))
    if values.dtype.kind == "f":
        return 5 * len(values)
    return 2 * len(values) + sum(int((values >= 1 << bits).sum()) for bits in (7, 14, 21, 28))
