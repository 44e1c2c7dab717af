"""Know a fit's rows again in the table of a warm start, which may add, drop, move or revise rows.

A false match only costs a row the say of some trees, but a missed one would flatter its score.
"""

import numpy as np

from .copies import count_earlier, hash_rows, hash_targets
from .targets import Targets
from .types import Array, Matrix

_LONG_RUN = 200  # of targets; the same run in two tables is of the same rows


def tag_rows(X: Matrix, targets: Targets, group_tags: Array | None) -> Array:
    """Return lines of hashes, as uint32: of the rows' features, their targets and any groups."""
    with np.errstate(over="ignore"):
        is_number = targets.numbers is not None and not targets.has_times
        of_targets = hash_rows(targets.values.astype("f4")) if is_number else hash_targets(targets)
        lines = [hash_rows(X.astype(np.float32, copy=False)), of_targets * np.uint64(3)]
    return np.array([line.astype(np.uint32) for line in (*lines, group_tags) if line is not None])


def find_rows(tags: Array, earlier: Array) -> Array | None:
    """Return lines with places among earlier rows, or -1: of each row, and of one of its group.

    A row that has changed gets the next of the lost rows with its features, and with its targets.
    The result is None if lost rows may have been of any of the groups.
    """
    same = _find(_numbered(tags[0] ^ tags[1]), _numbered(earlier[0] ^ earlier[1]))
    is_new, lost = same < 0, np.setdiff1d(np.arange(earlier.shape[1]), same)
    places = np.array([same, same, *map(_find, tags[2:], earlier[2:])])
    if not len(lost):
        return places
    if len(tags) > len(earlier):
        return None
    # A window that has moved on lacks the rows before its first.
    first = earlier[1, lost].tobytes().find(tags[1, is_new][:_LONG_RUN].tobytes()) // tags.itemsize
    for line, rows in enumerate((lost, lost[max(first, 0) :])):
        found = _find(_numbered(tags[line, is_new]), _numbered(earlier[line, rows]))
        places[line, is_new] = np.append(rows, -1)[found]
    return places


def _numbered(tags: Array) -> Array:
    """Tell equal tags apart by their order."""
    order, numbered = tags.argsort(kind="stable"), tags.astype(np.int64)
    numbered[order] |= count_earlier(tags[order]) << 32
    return numbered


def _find(tags: Array, among: Array) -> Array:
    order = among.argsort(kind="stable")
    places = order[among[order].searchsorted(tags).clip(max=len(among) - 1)]
    return np.where(among[places] == tags, places, -1)
