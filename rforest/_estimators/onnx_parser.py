"""How skl2onnx comes to know our classes, although importing rforest does not import it."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any


class KnownToSkl2onnx:
    def onnx_parser(self) -> Callable[..., list[Any]] | None:
        """Tell skl2onnx, which calls this, how to convert the model."""
        from .skl2onnx import REGISTERED, parse_unknown

        return None if type(self) in REGISTERED else partial(parse_unknown, self)

    def _register_with_skl2onnx(self) -> None:
        """skl2onnx looks up the members of an ensemble, such as a stack, without asking them."""
        if sys.modules.get("skl2onnx"):
            from .skl2onnx import register

            register(type(self))
