"""Values that a model stores as their fields, and the checks that make loading them safe."""

from typing import ClassVar

import numpy as np

from .types import Array


class Stored:
    """A dataclass of plain values. With a name, a model stores its fields under that name.

    One without a name, such as a user's, goes into a pickle as it is, and into no model file.
    """

    classes_by_name: ClassVar[dict[str, type["Stored"]]] = {}
    names: ClassVar[dict[type["Stored"], str]] = {}

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            Stored.classes_by_name[name], Stored.names[cls] = cls, name

    def check(self) -> None:
        """Raise ValueError unless the fields, as they were loaded, are sound."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def is_count(value: object, most: float = np.inf) -> bool:
    return isinstance(value, int | np.integer) and value is not True and 0 < int(value) <= most


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and bool(np.isfinite(value))


def is_array(value: object, kinds: str, *shape: int | None) -> bool:
    """Tell whether this is an array of one of NumPy's kinds. A length of None is any but 0."""
    if not (
        isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.ndim == len(shape)
    ):
        return False
    return all(
        0 < found == (wanted or found) for found, wanted in zip(value.shape, shape, strict=True)
    )


def is_rising(values: Array) -> bool:
    """Tell whether finite numbers never fall along the first axis."""
    return bool(np.isfinite(values).all() and (np.diff(values, axis=0) >= 0).all())
