"""Model files: NumPy's npz container, with JSON and arrays inside and no pickle."""

import errno
import io
import json
import os
import stat
import sys
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np

from . import feature_selection, impute
from ._estimators.base import Estimator
from ._estimators.transformer import TableTransformer
from ._forest.types import Array
from ._persist import plain, state
from ._persist.migrations import FORMAT_VERSION

__all__ = ["load", "save"]

_HEADER = "rforest"

Model: TypeAlias = Estimator | TableTransformer
_Path: TypeAlias = str | bytes | os.PathLike[str]


def save(model: Model, path: _Path | BinaryIO) -> None:
    """Write an rforest estimator, fitted or not, in a form whose loading runs no code.

    Parameters
    ----------
    model : rforest estimator
    path : path or open binary file
        A path is used exactly as given. A file that exists is replaced only once the new one is
        whole, and keeps its permissions and, where the system allows, its owner. A pipe or a
        device is written to, not replaced.

    Raises
    ------
    ValueError
        For a parameter or label that is not plain data, such as a callable `oob_score`.
    """
    content, arrays = plain.encode(_state_of(model))
    header = {"format_version": FORMAT_VERSION, "class": type(model).__name__, "state": content}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with _writing(path) as file:
        np.savez(_Stream(file), **arrays)  # type: ignore[arg-type]


def load(path: _Path | BinaryIO) -> Model:
    """Read a model that `save` wrote, in this release or an earlier one. No code in it is run.

    Parameters
    ----------
    path : path or open binary file
        An open file is read from its position to its end.

    Returns
    -------
    model : rforest estimator

    Raises
    ------
    ValueError
        If the file is truncated or damaged, is not an rforest model, or has a newer format.
    """
    if isinstance(path, str | bytes | os.PathLike):
        with open(path, "rb") as opened:
            return load(opened)
    name, file = getattr(path, "name", "The input"), _binary(path)
    if file.read(2) != b"PK":
        raise ValueError(f"{name} is not an rforest model file: it is not an npz archive.")
    with _parsing(name):
        can_seek = isinstance(file, io.IOBase) and file.seekable()
        arrays = _read_arrays(file if can_seek else io.BytesIO(b"PK" + file.read()))
    if _HEADER not in arrays:
        raise ValueError(f"{name} is not an rforest model file: it has no {_HEADER!r} entry.")
    with _parsing(name):
        header = json.loads(arrays[_HEADER].tobytes())
    with state.reading(header):
        kind, stored = _public_classes()[header["class"]], plain.decode(header["state"], arrays)
    return _restored(kind, stored)


def _state_of(model: Model) -> state.State:
    """A selector's forest, which a pickle holds as it is, becomes its class and its own state."""
    if _public_classes().get(type(model).__name__) is not type(model):
        raise TypeError(
            f"save takes rforest's own estimators, not {type(model).__name__}. Convert a "
            "scikit-learn model with from_sklearn, save a search's best_estimator_, and pickle a "
            "pipeline or a subclass."
        )
    stored = model.__getstate__()
    if (inner := stored["attributes"].pop("estimator", None)) is not None:
        stored["estimator"] = {"class": type(inner).__name__, "state": _state_of(inner)}
    return stored


def _restored(kind: type[Model], stored: state.State) -> Model:
    model = object.__new__(kind)
    model.__setstate__(stored)
    if "estimator" in stored:
        with state.reading(stored):
            inner = stored["estimator"]
            inner_kind, inner_state = _public_classes()[inner["class"]], inner["state"]
        model.estimator = _restored(inner_kind, inner_state)
    return model


def _public_classes() -> dict[str, type[Model]]:
    modules = sys.modules[__package__], feature_selection, impute
    return {
        name: value
        for module in modules
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Model)
    }


def _binary(file: BinaryIO) -> BinaryIO:
    if isinstance(file, io.TextIOBase):
        raise TypeError("A model file is binary: open it with mode 'wb' or 'rb'.")
    return file


@contextmanager
def _writing(path: _Path | BinaryIO) -> Iterator[BinaryIO]:
    if not isinstance(path, str | bytes | os.PathLike):
        yield _binary(path)
    elif os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            yield file
    else:
        target = Path(os.fsdecode(path)).resolve()
        if not target.parent.is_dir():  # the error would otherwise name the draft
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(target.parent))
        draft = target.with_name(f".{uuid.uuid4().hex}.rforest")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    _copy_access(target.stat(), draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        # One who may not give a file away may still give it to a group.
        for owner in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(OSError):
                os.chown(draft, *owner)
    draft.chmod(stat.S_IMODE(old.st_mode))


class _Stream(io.RawIOBase):
    """Hides a file's `seek`, which misleads zipfile if the file appends, compresses or discards."""

    def __init__(self, file: BinaryIO) -> None:
        self.write = file.write  # type: ignore[method-assign]


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    """The zip, npy and JSON parsers raise a dozen kinds of error for bad bytes."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{name} is truncated or damaged: {error}") from error


def _read_arrays(file: BinaryIO) -> dict[str, Array]:
    """Read each entry whole before trusting its header, so that its checksum is checked first."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith(".npy"):
                arrays[entry.filename.removesuffix(".npy")] = _parse_array(archive.read(entry))
    return arrays


def _parse_array(content: bytes) -> Array:
    """Unlike `np.load`, this never allocates what a false header claims."""
    header = io.BytesIO(content)
    np.lib.format.read_magic(header)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
    cells = np.frombuffer(content, dtype, offset=header.tell())  # refuses pickled objects
    return cells.reshape(shape, order="F" if fortran_order else "C")
