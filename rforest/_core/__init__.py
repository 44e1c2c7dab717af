"""The compiled kernels. The hot ones exist once per instruction set, and one is chosen here."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

if find_spec(f"{__name__}.base.runtime") is None:
    raise ImportError(
        "rforest was imported from its source folder, which holds no compiled modules. "
        "Install it with 'pip install .' and run Python from another folder, "
        "or make an editable install (see docs/development.md)."
    )

from .base.runtime import available_builds

BUILD = os.environ.get("RFOREST_BUILD") or available_builds()[-1]
if BUILD not in available_builds():
    raise ImportError(f"RFOREST_BUILD is {BUILD!r}; this machine can run {available_builds()}.")

# The chosen build of a hot module is imported under that module's plain name.
_HOT_MODULES = (
    *("data.draws", "data.ranks", "grow.builder"),
    *("predict.walk", "reduce.neighbours", "explain.shapley"),
)
for _name in _HOT_MODULES:
    sys.modules[f"{__name__}.{_name}"] = import_module(f"{__name__}.{_name}_{BUILD}")
