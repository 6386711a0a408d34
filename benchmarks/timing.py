"""Timing, memory and table printing shared by the benchmarks."""

import os
import platform
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence

from threadpoolctl import threadpool_info


def seconds(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    """The least wall time of ``repeats`` runs, after one that is not timed."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(work: Callable[[], object]) -> int:
    """The most memory that Python and NumPy held at once during a run, its result included."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def machine() -> str:
    """One line on where the figures were taken."""
    kernels = {
        library.get("architecture", library["internal_api"])
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    return (
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"BLAS kernels: {', '.join(sorted(kernels)) or 'none loaded'}"
    )


def print_table(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Print rows as a Markdown table, with floats to three significant digits."""
    header = list(dict.fromkeys(name for row in rows for name in row))
    body = [[_cell(row.get(name)) for name in header] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    print(f"\n{title}\n")
    for line in (header, ["-" * width for width in widths], *body):
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
