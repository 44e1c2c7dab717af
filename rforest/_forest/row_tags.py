"""Know a fit's rows again in the table of a warm start, which may add, drop, move or revise rows.

A false match only costs a row the say of some trees, but a missed one would flatter its score.
"""

import zlib

import numpy as np

from .copies import count_earlier, hash_rows, hash_targets
from .targets import Targets
from .types import Array, Matrix


def tag_rows(
    X: Matrix, targets: Targets, groups: Array | None, group_labels: Array | None
) -> Array:
    """Return lines of hashes, as uint32: of the rows' features, their targets and any groups."""
    lines = [hash_rows(X), hash_targets(targets)]
    if group_labels is not None:
        of_label = [zlib.crc32(ascii(label).encode()) for label in group_labels.tolist()]
        lines.append(np.array(of_label, np.uint64)[groups])
    return np.array(lines).astype(np.uint32)


def find_rows(tags: Array, earlier: Array) -> Array:
    """Return lines with places among earlier rows, or -1: of each row, and of one of its group.

    A row that has changed gets the next of the lost rows with its features, and with its targets.
    """
    same = _find(_numbered(tags[0] ^ tags[1]), _numbered(earlier[0] ^ earlier[1]))
    is_new, lost = same < 0, np.setdiff1d(np.arange(earlier.shape[1]), same)
    places = np.array([same, same, *map(_find, tags[2:], earlier[2:])])
    for line in (0, 1) if len(lost) else ():
        found = _find(_numbered(tags[line, is_new]), _numbered(earlier[line, lost]))
        places[line, is_new] = np.append(lost, -1)[found]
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
