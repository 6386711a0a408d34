"""Work through a large array in cache-sized blocks, on as many threads as BLAS may use."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cached_property
from threading import Lock
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type Floats = NDArray[np.float64]
type Positions = NDArray[np.intp]

BLOCK_CELLS = 1 << 18


class Units(NamedTuple):
    """A kernel sees ``(values[:, columns] - center) / scale``, one block at a time."""

    columns: Positions
    center: Floats
    scale: Floats

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        return cls(np.arange(n_columns), np.zeros(n_columns), np.ones(n_columns))

    def transposed(self, values: NDArray[np.floating], out: Floats) -> Floats:
        """Write the rows into ``out``, of shape (feature, row), in these units."""
        cells = values.T if len(self.columns) == values.shape[1] else values.T[self.columns]
        if (cells.strides[0] < cells.strides[1]) != (out.strides[0] < out.strides[1]):
            out[:] = cells  # a plain copy transposes faster than arithmetic does
            cells = out
        with np.errstate(over="ignore"):
            np.subtract(cells, self.center[:, None], out=out)
            out *= 1 / self.scale[:, None]
        return out


def spans(length: int, step: int) -> list[slice]:
    """Consecutive slices of at most ``step`` (but at least one) positions."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def map_blocks[Block, Result](work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """``[work(block) for block in blocks]``. The results do not depend on the number of threads."""
    if len(blocks) < 2:
        return [work(block) for block in blocks]
    with serial_blas:
        if serial_blas.threads == 1:
            return [work(block) for block in blocks]
        with ThreadPoolExecutor(serial_blas.threads) as pool:
            return list(pool.map(work, blocks))


class _SerialBlas(ContextDecorator):
    """Holds BLAS to one thread, and remembers how many ``threads`` it had.

    After a threaded call BLAS's workers spin for tens of milliseconds, on the cores that ours need. The
    limit is global to the process, so the first caller in sets it and the last one out lifts it.
    """

    def __init__(self) -> None:
        self.threads, self._callers, self._lock = 1, 0, Lock()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                allowed = (library.num_threads for library in self._libraries.lib_controllers)
                self.threads = min(allowed, default=1)
                self._limit = self._libraries.limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()
