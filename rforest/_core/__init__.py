"""The compiled kernels. The hot ones exist once per instruction set, and one is chosen here."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if find_spec(f"{__name__}.cpu") is None:
    raise ImportError(
        "rforest was imported from its source folder, which holds no compiled modules. "
        "Install it with 'pip install .' and run Python from another folder, "
        "or make an editable install (see docs/development.md)."
    )

from .cpu import has_avx2


def available_builds() -> list[str]:
    """Return the builds that this installation can run here, fastest last."""
    avx2 = has_avx2() and find_spec(f"{__name__}.builder_avx2") is not None
    return ["baseline", "avx2"] if avx2 else ["baseline"]


BUILD = os.environ.get("RFOREST_BUILD") or available_builds()[-1]
if BUILD not in available_builds():
    raise ImportError(f"RFOREST_BUILD is {BUILD!r}; this machine can run {available_builds()}.")

if TYPE_CHECKING or BUILD == "baseline":
    from . import builder, ranks, walk
else:
    builder, ranks, walk = (
        import_module(f"{__name__}.{name}_{BUILD}") for name in ("builder", "ranks", "walk")
    )

Builder = builder.Builder
Walker = walk.Walker
COLUMN = ranks.COLUMN
Ranker = ranks.Ranker
