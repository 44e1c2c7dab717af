import os

import pytest

from rforest._forest.grow import growing

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def threads_at_any_size(monkeypatch):
    """The tests' tables are too small to repay a thread, so none would otherwise start."""
    monkeypatch.setattr(growing, "_MOST_OVERHEAD", 1e9)
