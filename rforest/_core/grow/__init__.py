"""The builder, which grows a tree's structure and then fills its leaves."""

from typing import TYPE_CHECKING

from .. import chosen_build

if TYPE_CHECKING:
    from . import builder
else:
    builder = chosen_build(__name__, "builder")

Builder = builder.Builder
Helper = builder.Helper
