"""Times, memory and tables for the comparison scripts."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


def timed(work: Callable[..., Result], *arguments: object) -> tuple[float, Result]:
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def processor_timed(work: Callable[..., Result], *arguments: object) -> tuple[float, Result]:
    """The same in processor time, which other programs on the machine disturb less."""
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def best_time(work: Callable[[], object], budget: float = 1.0) -> float:
    """Return the fastest of as many runs as start within `budget` seconds."""
    deadline = time.perf_counter() + budget
    best = timed(work)[0]
    while time.perf_counter() < deadline:
        best = min(best, timed(work)[0])
    return best


def peak_bytes() -> int:
    """Return the most memory that this process has held. Needs Linux."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def format_cell(cell: object) -> str:
    """Show a fraction to three digits, and a larger number whole."""
    if not isinstance(cell, int | float):
        return str(cell)
    return f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) > 99.9 else f"{cell:#.3g}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(format_cell, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))
