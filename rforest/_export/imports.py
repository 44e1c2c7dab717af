"""Act when another package is imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


def when_imported(name: str, action: Callable[[], None]) -> None:
    """Call `action` once the top-level package `name` is loaded, which it may be already."""
    if sys.modules.get(name) is None:
        sys.meta_path.insert(0, _Watcher(name, action))
    else:
        action()


class _Watcher:
    """A finder that lets the others find one package, and adds a step to its loader."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self.name, self.action, self.is_searching = name, action, False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _ActingLoader(spec, spec.loader, self.action)
        return spec


class _ActingLoader(Loader):
    def __init__(self, spec: ModuleSpec, loader: Loader, action: Callable[[], None]) -> None:
        self.spec, self.loader, self.action = spec, loader, action

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.spec.loader = self.loader  # the package sees only its own
        self.loader.exec_module(module)
        self.action()
