"""Model files: NumPy's npz container, with JSON and arrays inside and no pickle."""

import json
import os
import shutil
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ._compat import forests, plain, quantile_forest, state
from ._compat.base import Estimator
from ._compat.members import TREE_CLASSES

__all__ = ["load", "save"]

_HEADER = "rforest"
_CLASSES: dict[str, Any] = TREE_CLASSES | {
    cls.__name__: cls
    for cls in (
        forests.RandomForestClassifier,
        forests.RandomForestRegressor,
        forests.ExtraTreesClassifier,
        forests.ExtraTreesRegressor,
        quantile_forest.RandomForestQuantileRegressor,
    )
}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an rforest estimator to exactly `path`. If that fails, an existing file stays whole.

    Raises ValueError, naming it, for a parameter or label that is not plain data, such as a
    callable `oob_score`.
    """
    if not isinstance(model, Estimator) or _CLASSES.get(type(model).__name__) is not type(model):
        raise TypeError(
            f"save takes rforest's own estimators, not {type(model).__name__}. Convert a "
            "scikit-learn model with from_sklearn, and pickle a pipeline or a subclass."
        )
    content, arrays = plain.encode(model.__getstate__())
    header = {
        "format_version": state.FORMAT_VERSION,
        "class": type(model).__name__,
        "state": content,
    }
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.rforest")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. This runs no code from the file.

    Raises ValueError, naming the cause, for a truncated, damaged, foreign or newer file.
    """
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not an rforest model file: it is not an npz archive.")
        try:
            arrays = _read_arrays(file)
        except _DAMAGE as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from error
    if _HEADER not in arrays:
        raise ValueError(f"{path} is not an rforest model file: it has no {_HEADER!r} entry.")
    try:
        header = json.loads(arrays[_HEADER].tobytes())
    except _DAMAGE as error:
        raise ValueError(f"{path} has a damaged header: {error}") from error
    with state.reading(header):
        model = object.__new__(_CLASSES[header["class"]])
        content = plain.decode(header["state"], arrays)
    model.__setstate__(content)
    return model


def _read_arrays(file: Any) -> dict[str, Any]:
    """Read each entry whole before trusting its header, so that its checksum is checked first."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            if not entry.filename.endswith(".npy"):
                continue
            with archive.open(entry) as member:
                np.lib.format.read_magic(member)
                shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
                cells = np.frombuffer(member.read(), dtype)  # refuses pickled objects
            order: Any = "F" if fortran_order else "C"
            arrays[entry.filename.removesuffix(".npy")] = cells.reshape(shape, order=order)
    return arrays
