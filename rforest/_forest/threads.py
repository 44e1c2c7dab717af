"""Share work between threads that live for one call, so that a fork never inherits any."""

import _thread
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Kernels call this now and then. It raises when the work should stop.
InterruptCheck: TypeAlias = Callable[[], None]

# On shorter arrays, a call of NumPy's ends before another thread has woken up.
_LEAST_SHARED_LENGTH = 1 << 15


class _Cancelled(Exception):
    """Another thread has failed."""


class pinned_property(cached_property):
    """A cached property that is never replaced, so that kernels may keep pointers into it.

    From Python 3.12 on, each of several threads that compute a `cached_property` at once
    overwrites it, and so frees what another may be reading.
    """

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return instance.__dict__.setdefault(self.attrname, self.func(instance))


def allow_signals() -> None:
    """The interrupt check of a lone thread: merely running Python code lets Ctrl-C through."""


def count_worth_starting(n_threads: int, n_pieces: int) -> int:
    """Limit the threads for so many pieces of work, each about as long as a thread's start.

    Threads start one after another, so the job ends soonest with about the square root.
    """
    return max(min(n_threads, n_pieces, math.isqrt(2 * n_pieces)), 1)


def map_in_threads(
    start_worker: Callable[[InterruptCheck], Callable[[Item], Result]],
    items: Sequence[Item],
    n_threads: int,
) -> list[Result]:
    """Apply a worker to each item. Each thread, the caller's too, starts a worker of its own.

    The first exception, Ctrl-C included, stops all threads and is raised once they have stopped.
    No item may wait for one that has not begun: a thread that fails to start leaves its items to
    the others.
    """
    n_threads = min(n_threads, len(items))
    if n_threads <= 1:
        return list(map(start_worker(allow_signals), items))
    return _SharedWork(start_worker, items).finish(n_threads - 1)


def map_columns(
    work: Callable[[Item], Result], columns: Sequence[Item], n_rows: int, n_threads: int
) -> list[Result]:
    """Share work on columns between threads, if they are long enough to free the GIL for long.

    If any is refused, one thread starts over, so that the error is always that of the first.
    """
    if n_threads > 1 and n_rows >= _LEAST_SHARED_LENGTH:
        n_pieces = len(columns) * n_rows // _LEAST_SHARED_LENGTH
        with suppress(TypeError, ValueError):
            return map_in_threads(
                lambda _: work, columns, count_worth_starting(n_threads, n_pieces)
            )
    return list(map(work, columns))


class _SharedWork(Generic[Item, Result]):
    """The caller waits only for helpers that are at work, and never for one to start.

    `threading.Thread.start` would wait for ever if the new thread ran out of memory at once.
    """

    def __init__(
        self,
        start_worker: Callable[[InterruptCheck], Callable[[Item], Result]],
        items: Sequence[Item],
    ) -> None:
        self._start_worker = start_worker
        self._waiting = list(enumerate(items))[::-1]
        self._results: dict[int, Result] = {}
        self._failure: BaseException | None = None

    def finish(self, n_helpers: int) -> list[Result]:
        at_work = [_thread.allocate_lock() for _ in range(n_helpers)]
        try:
            for lock in at_work:
                self._start_helper(lock)
            self._work()
            _wait_for(at_work)
        except BaseException as error:
            self._failure = self._failure or error
            _wait_for(at_work)
        if self._failure is not None:
            try:
                raise self._failure
            finally:
                self._failure = _Cancelled()  # a cycle through the traceback would pin the scratch
        return [self._results.pop(index) for index in range(len(self._results))]

    def _start_helper(self, at_work: _thread.LockType) -> None:
        try:
            _thread.start_new_thread(self._help, (at_work,))
        except RuntimeError as error:
            raise MemoryError("there is no room for another thread; lower n_jobs") from error

    def _help(self, at_work: _thread.LockType) -> None:
        with at_work:
            try:
                self._work()
            except BaseException as error:
                self._failure = self._failure or error

    def _work(self) -> None:
        worker = None
        while self._failure is None:
            try:
                index, item = self._waiting.pop()
            except IndexError:
                return
            if worker is None:
                worker = self._start_worker(self._check_interrupt)
            self._results[index] = worker(item)

    def _check_interrupt(self) -> None:
        if self._failure is not None:
            raise _Cancelled


def _wait_for(locks: list[_thread.LockType]) -> None:
    for lock in locks:
        with lock:
            pass
