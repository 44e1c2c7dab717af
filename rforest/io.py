"""Model files: NumPy's npz container, with JSON and arrays inside and no pickle."""

import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ._estimators import forests, quantile_forest
from ._estimators.base import Estimator
from ._estimators.members import TREE_CLASSES
from ._persist import plain, state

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
        with _parsing(path):
            arrays = _read_arrays(file)
    if _HEADER not in arrays:
        raise ValueError(f"{path} is not an rforest model file: it has no {_HEADER!r} entry.")
    with _parsing(path):
        header = json.loads(arrays[_HEADER].tobytes())
    with state.reading(header):
        model = object.__new__(_CLASSES[header["class"]])
        content = plain.decode(header["state"], arrays)
    model.__setstate__(content)
    return model


@contextmanager
def _parsing(path: str | os.PathLike[str]) -> Iterator[None]:
    """The zip, npy and JSON parsers raise a dozen kinds of error for bad bytes."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from error


def _read_arrays(file: Any) -> dict[str, Any]:
    """Read each entry whole before trusting its header, so that its checksum is checked first."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith(".npy"):
                arrays[entry.filename.removesuffix(".npy")] = _parse_array(archive.read(entry))
    return arrays


def _parse_array(content: bytes) -> Any:
    """Unlike `np.load`, this never allocates what a false header claims."""
    header = io.BytesIO(content)
    np.lib.format.read_magic(header)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
    cells = np.frombuffer(content, dtype, offset=header.tell())  # refuses pickled objects
    return cells.reshape(shape, order="F" if fortran_order else "C")
