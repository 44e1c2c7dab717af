"""From the leaves that rows reach to results that are not sums."""

from typing import TYPE_CHECKING

from .. import chosen_build

if TYPE_CHECKING:
    from . import nearest
else:
    nearest = chosen_build(__name__, "nearest")

find_nearest = nearest.find_nearest
