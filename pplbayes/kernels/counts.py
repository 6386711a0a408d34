"""Sums over matrices of counts, dense or sparse: by class for fitting, and by row for scoring."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, issparse
from scipy.special import gammaln

from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, spans

type Matrix = Any
"""A float64 array or a CSR array, which may store zeros."""

COMPILED_FROM = 4_000_000
"""The number of entries from which compiled loops are worth loading numba."""

_MOST_COMPILED = 1e8  # beyond it, their plain difference of log-gammas loses digits
_STIRLING_FROM = 1e5
_TABLE_CELLS, _DEEPEST_TABLE = 1 << 22, 256
_NEVER = -1e200


def stored(matrix: Matrix) -> NDArray[Any]:
    return matrix.data if issparse(matrix) else matrix


def csr_view(numbers: NDArray[Any], columns: NDArray[Any], starts: NDArray[Any], width: int) -> csr_array:
    """A CSR array on these very arrays: SciPy's constructor copies any that is a slice of a larger one."""
    matrix = csr_array((len(starts) - 1, width))
    matrix.data, matrix.indices, matrix.indptr = numbers, columns, starts
    return matrix


def with_stored(matrix: Matrix, numbers: NDArray[Any]) -> Matrix:
    """A matrix of the same layout with other numbers in it."""
    return csr_view(numbers, matrix.indices, matrix.indptr, matrix.shape[1]) if issparse(matrix) else numbers


def entries(matrix: Matrix) -> csr_array:
    """The matrix as CSR. A dense one keeps its zeros, which is many times quicker than looking for them."""
    if issparse(matrix):
        return matrix
    n_rows, width = matrix.shape
    columns = np.tile(np.arange(width, dtype=np.int32), n_rows)
    return csr_array((matrix.ravel(), columns, np.arange(n_rows + 1, dtype=np.int32) * width), matrix.shape)


def rows_of(matrix: csr_array) -> Positions:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def nonzero(matrix: Matrix) -> tuple[Positions, Positions, Floats]:
    """The row, column and value of each cell that is not 0."""
    matrix = entries(matrix)
    kept = np.flatnonzero(matrix.data)
    return rows_of(matrix)[kept], matrix.indices[kept], matrix.data[kept]


def row_sums(matrix: Matrix) -> Floats:
    if not issparse(matrix):
        return matrix @ np.ones(matrix.shape[1])
    sums, is_filled = np.zeros(matrix.shape[0]), matrix.indptr[1:] > matrix.indptr[:-1]
    sums[is_filled] = np.add.reduceat(matrix.data, matrix.indptr[:-1][is_filled])
    return sums


def class_sums(matrix: Matrix, y: Positions, weights: Floats, n_classes: int) -> Floats:
    """The weighted sum of each class's rows, in a time that does not grow with the number of classes."""
    n_rows, width = matrix.shape
    if not issparse(matrix):
        return csc_array((weights, y, np.arange(n_rows + 1)), (n_classes, n_rows)) @ matrix
    places = np.repeat((y * width).astype(matrix.indices.dtype), np.diff(matrix.indptr))
    places += matrix.indices
    spread = csc_array((matrix.data, places, matrix.indptr), (n_classes * width, n_rows))
    return (spread @ weights).reshape(n_classes, width)


def fingerprints(matrix: Matrix, *, is_binary: bool = False) -> Floats:
    """A number that equal rows share exactly, wherever they stand, and that other rows almost never do."""
    # BLAS adds in any order, which is exact only for these whole numbers times 0 or 1.
    return (matrix if is_binary else entries(matrix)) @ _multipliers(matrix.shape[1])


@lru_cache(maxsize=2)
def _multipliers(width: int) -> Floats:
    return (scramble(np.arange(1.0, width + 1)) >> np.uint64(11 + width.bit_length())).astype(np.float64)


def scramble(numbers: NDArray[Any]) -> NDArray[np.uint64]:
    """SplitMix64's one-to-one mixing of the bits of 8-byte numbers."""
    bits = numbers.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def lookup_sums(slots: NDArray[np.integer], table: Floats) -> Floats:
    """``table[slots].sum(axis=1)``, without the array of shape (row, column, component)."""
    n_rows, width = slots.shape
    starts = np.arange(n_rows + 1, dtype=slots.dtype) * width
    return csr_array((np.ones(slots.size), slots.ravel(), starts), (n_rows, len(table))) @ table


def tally(
    counts: Matrix, y: Positions, weights: Floats, n_classes: int, n_entries: int
) -> tuple[Floats, Floats, Floats]:
    """The ``class_sums``, ``row_sums`` and ``fingerprints`` of a block, one of ``n_entries`` in all."""
    if n_entries < COMPILED_FROM:
        return class_sums(counts, y, weights, n_classes), row_sums(counts), fingerprints(counts)
    from pplbayes.kernels import count_loops

    return count_loops.tally(*_parts(counts), y, weights, _multipliers(counts.shape[1]), n_classes)


def _parts(matrix: Matrix) -> tuple[NDArray[Any], ...]:
    matrix = entries(matrix)
    return matrix.data, matrix.indices, matrix.indptr


class PowerSums:
    """Σ_j log(bases[j, component] ** x[row, j] / x[row, j]!), and Σ_j x[row, j], as a function of x."""

    def __init__(self, bases: Floats, n_entries: int, largest: float) -> None:
        with np.errstate(divide="ignore"):  # a finite stand-in for log 0, so that 0 times it is 0
            self._table = np.maximum(np.log(bases, order="C"), _NEVER)
        self._has_zeros = not bases.all()
        self._is_compiled = n_entries >= COMPILED_FROM and largest < _MOST_COMPILED

    def __call__(self, counts: Matrix) -> tuple[Floats, Floats]:
        if self._is_compiled and issparse(counts):
            from pplbayes.kernels import count_loops

            sums, totals = count_loops.power_sums(*_parts(counts), self._table)
        else:
            log_divisors = row_sums(with_stored(counts, log_factorials(stored(counts))))
            sums, totals = counts @ self._table - log_divisors[:, None], row_sums(counts)
        if self._has_zeros:
            sums[sums < -np.sqrt(-_NEVER)] = -np.inf
        return sums, totals


def log_factorials(numbers: Floats) -> Floats:
    largest = numbers.max(initial=0.0)
    if largest < numbers.size and ((whole := numbers.astype(np.intp)) == numbers).all():
        return gammaln(np.arange(1, largest + 2)).take(whole)
    return gammaln(numbers + 1)


def log_rising(start: Floats, steps: Floats) -> Floats:
    """log Γ(start + steps) - log Γ(start)"""
    result = gammaln(start + steps) - gammaln(start)
    if start.max(initial=0) > _STIRLING_FROM:  # the two terms nearly cancel
        is_large = np.broadcast_to(start > _STIRLING_FROM, result.shape)
        start, steps = (np.broadcast_to(part, result.shape)[is_large] for part in (start, steps))
        end = start + steps
        result[is_large] = (
            (start - 0.5) * np.log1p(steps / start) + steps * (np.log(end) - 1) - steps / (12 * start * end)
        )
    return result


def log_multisets(kinds: Floats, count: Floats) -> Floats:
    """log C(kinds + count - 1, count), of which the Dirichlet-multinomial and negative binomial are made."""
    if kinds.shape != count.shape:
        return log_rising(kinds, count) - gammaln(count + 1)
    result, is_other = np.log(kinds), count != 1  # most words occur once
    result[is_other] = log_rising(kinds[is_other], count[is_other]) - gammaln(count[is_other] + 1)
    return result


class MultisetSums:
    """Σ_j log_multisets(kinds[j, component], x[row, j]), and Σ_j x[row, j], as a function of x.

    Small whole counts are looked up, in a table that is only as deep as ``n_entries`` in all can pay for.
    """

    def __init__(self, kinds: Floats, n_entries: int, largest: float) -> None:
        affordable = min(n_entries // max(len(kinds), 1), max(1, _TABLE_CELLS // max(kinds.size, 1)))
        depth = int(min(largest, affordable, _DEEPEST_TABLE))
        self._kinds, self._table = kinds, np.zeros((depth + 1, *kinds.shape))
        for count in range(1, len(self._table)):
            np.log((kinds + (count - 1)) / count, out=self._table[count])
            self._table[count] += self._table[count - 1]
        self._is_compiled = n_entries >= COMPILED_FROM and kinds.max(initial=largest) < _MOST_COMPILED

    def __call__(self, counts: Matrix) -> tuple[Floats, Floats]:
        numbers, columns, starts = _parts(counts)
        if self._is_compiled:
            from pplbayes.kernels import count_loops

            sums, totals, rest, rows = count_loops.multiset_sums(numbers, columns, starts, self._table)
            if len(rest):
                count_loops.add_multisets(
                    sums, rows, columns[rest], numbers[rest], self._kinds, self._log_gamma
                )
            return sums, totals
        table = self._table.reshape(-1, self._kinds.shape[1])
        places = np.minimum(numbers, len(self._table) - 1).astype(columns.dtype)
        rest = np.flatnonzero(places != numbers)
        places[rest] = 0
        sums = csr_view(np.ones(len(places)), places * len(self._kinds) + columns, starts, len(table)) @ table
        for block in spans(len(rest), BLOCK_CELLS // sums.shape[1]):
            which = rest[block]
            terms = log_multisets(self._kinds.take(columns[which], axis=0), numbers[which, None])
            by_row = np.searchsorted(which, starts)
            sums += csr_view(np.ones(len(which)), np.arange(len(which)), by_row, len(which)) @ terms
        return sums, row_sums(counts)

    @cached_property
    def _log_gamma(self) -> Floats:
        return gammaln(self._kinds)
