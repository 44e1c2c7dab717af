"""The compiled kernels. The hot ones exist once per instruction set, and one is chosen here."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

if find_spec(f"{__name__}.base.cpu") is None:
    raise ImportError(
        "rforest was imported from its source folder, which holds no compiled modules. "
        "Install it with 'pip install .' and run Python from another folder, "
        "or make an editable install (see docs/development.md)."
    )

from .base.cpu import compiled_builds, instruction_sets


def chosen_build(package: str, name: str) -> ModuleType:
    """Import a hot module's build for the chosen instruction set."""
    return import_module(f"{package}.{name}_{BUILD}")


def available_builds() -> list[str]:
    """Return the builds that this installation can run here, fastest last."""
    return [name for name in instruction_sets() if name in compiled_builds()]


BUILD = os.environ.get("RFOREST_BUILD") or available_builds()[-1]
if BUILD not in available_builds():
    raise ImportError(f"RFOREST_BUILD is {BUILD!r}; this machine can run {available_builds()}.")
