import dask
import pytest

from rforest._cluster.grow import rounds


@pytest.fixture
def small_buckets(monkeypatch):
    """Run in this thread, and give even a few hundred rows a top, a shuffle and subtrees."""
    monkeypatch.setattr(rounds, "_FEWEST_BUCKET_ROWS", 1)
    monkeypatch.setattr(rounds, "_FEWEST_ROUNDS", 2)
    with dask.config.set(scheduler="sync"):
        yield
