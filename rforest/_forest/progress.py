"""The progress bar of anything that is verbose."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would start a thread that outlives the call


@contextmanager
def progress(total: int, task: str, unit: str, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a progress bar, from any thread."""
    if not shown:
        yield lambda _: None
        return
    with _Bar(total=total, desc=task, unit=unit, miniters=1) as bar:

        def advance(n_units: int) -> None:
            with bar.get_lock():
                bar.update(n_units)

        yield advance
