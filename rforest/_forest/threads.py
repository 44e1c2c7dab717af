"""Share work between threads that live for one call, so that a fork never inherits any."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Kernels call this now and then. It raises when the work should stop.
InterruptCheck: TypeAlias = Callable[[], None]


class _Cancelled(Exception):
    """Another thread has failed."""


def allow_signals() -> None:
    """The interrupt check of a lone thread: merely running Python code lets Ctrl-C through."""


def map_in_threads(
    start_worker: Callable[[InterruptCheck], Callable[[Item], Result]],
    items: Sequence[Item],
    n_threads: int,
) -> list[Result]:
    """Apply a worker to each item. Each thread, the caller's too, starts a worker of its own.

    The first exception, Ctrl-C included, stops all threads and is raised once they have ended.
    """
    n_threads = min(n_threads, len(items))
    if n_threads <= 1:
        return list(map(start_worker(allow_signals), items))

    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    waiting = list(reversed(range(len(items))))

    def check_interrupt() -> None:
        if failures:
            raise _Cancelled

    def take() -> int | None:
        try:
            return None if failures else waiting.pop()
        except IndexError:
            return None

    def run() -> None:
        try:
            worker = start_worker(check_interrupt)
            while (index := take()) is not None:
                results[index] = worker(items[index])
        except BaseException as error:
            failures.append(error)

    helpers: list[threading.Thread] = []
    try:
        for _ in range(n_threads - 1):
            helpers.append(_start_thread(run))
        run()
        for helper in helpers:
            helper.join()
    except BaseException as error:
        failures.append(error)
        for helper in helpers:
            helper.join()
    if failures:
        try:
            raise failures[0]
        finally:
            failures[:] = [_Cancelled()]  # a cycle through the traceback would pin the scratch
    return results


def _start_thread(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name="rforest")
    try:
        thread.start()
    except RuntimeError as error:
        raise MemoryError("there is no room for another thread; lower n_jobs") from error
    return thread
