"""What a tree is grown from: the ranked table, targets, settings and bootstrap draws."""

from typing import TYPE_CHECKING

from .. import chosen_build

if TYPE_CHECKING:
    from . import ranks
else:
    ranks = chosen_build(__name__, "ranks")

COLUMN = ranks.COLUMN
Ranker = ranks.Ranker
