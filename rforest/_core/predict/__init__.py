"""Walks from rows to leaves."""

from typing import TYPE_CHECKING

from .. import chosen_build

if TYPE_CHECKING:
    from . import walk
else:
    walk = chosen_build(__name__, "walk")

Walker = walk.Walker
