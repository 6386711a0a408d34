"""Work through a large array in cache-sized blocks, on as many threads as BLAS may use."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type Floats = NDArray[np.float64]
type Positions = NDArray[np.intp]

BLOCK_CELLS = 1 << 17
_FEWEST_FOR_THREADS = 4
_blas_limit = Lock()  # the limit is global to the process: overlapping callers would restore it wrongly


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
        out[:] = values.T if len(self.columns) == values.shape[1] else values.T[self.columns]
        with np.errstate(over="ignore"):
            out -= self.center[:, None]
            out *= 1 / self.scale[:, None]
        return out


def spans(length: int, step: int) -> list[slice]:
    """Consecutive slices of at most ``step`` (but at least one) positions."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def map_blocks[Block, Result](work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """``[work(block) for block in blocks]``. The results do not depend on the number of threads.

    A call made while another is running, from ``work`` or from a user's thread, stays on its own thread.
    """
    if len(blocks) < _FEWEST_FOR_THREADS or not _blas_limit.acquire(blocking=False):
        return [work(block) for block in blocks]
    try:
        threads = min((library.num_threads for library in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, blocks))
    finally:
        _blas_limit.release()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
