"""Sums over matrices of counts, dense or sparse: by class for fitting, and by row for scoring."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, issparse
from scipy.special import gammaln

from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, spans

type Matrix = Any
"""A float64 array or a CSR array, which may store zeros."""

_STIRLING_FROM = 1e3
_TABLE_CELLS = 1 << 22
_NEVER = -1e200


def stored(matrix: Matrix) -> NDArray[Any]:
    return matrix.data if issparse(matrix) else matrix


def with_stored(matrix: Matrix, numbers: NDArray[Any]) -> Matrix:
    """A matrix of the same layout with other numbers in it."""
    return csr_array((numbers, matrix.indices, matrix.indptr), matrix.shape) if issparse(matrix) else numbers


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
    return matrix @ np.ones(matrix.shape[1])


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
    width = matrix.shape[1]
    multipliers = (scramble(np.arange(1.0, width + 1)) >> np.uint64(11 + width.bit_length())).astype(float)
    # BLAS adds in any order, which is exact only for these whole numbers times 0 or 1.
    return (matrix if is_binary else entries(matrix)) @ multipliers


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


def power_sums(bases: Floats) -> Callable[[Matrix], Floats]:
    """Σ_j x[row, j] log bases[j, component], in which 0 log 0 is 0, as a function of x."""
    with np.errstate(divide="ignore"):
        table = np.maximum(np.log(bases, order="C"), _NEVER)
    has_zeros = not bases.all()

    def sums(counts: Matrix) -> Floats:
        result = counts @ table
        return np.where(result < -np.sqrt(-_NEVER), -np.inf, result) if has_zeros else result

    return sums


def log_factorial_sums(counts: Matrix) -> Floats:
    """Σ_j log x[row, j]!"""
    numbers = stored(counts)
    largest = numbers.max(initial=0.0)
    if largest < numbers.size and ((whole := numbers.astype(np.intp)) == numbers).all():
        return row_sums(with_stored(counts, gammaln(np.arange(1, largest + 2)).take(whole)))
    return row_sums(with_stored(counts, gammaln(numbers + 1)))


def log_rising(start: Floats, steps: Floats) -> Floats:
    """log Γ(start + steps) - log Γ(start), accurate also where the two nearly cancel."""
    start, steps = np.broadcast_arrays(start, steps)
    result = np.log(start, order="C")
    is_other = steps != 1
    start, steps = start[is_other], steps[is_other]
    other = gammaln(start + steps) - gammaln(start)
    if (is_large := start > _STIRLING_FROM).any():
        start, steps = start[is_large], steps[is_large]
        end = start + steps
        other[is_large] = (
            (start - 0.5) * np.log1p(steps / start) + steps * (np.log(end) - 1) - steps / (12 * start * end)
        )
    result[is_other] = other
    return result


def log_multisets(kinds: Floats, count: Floats) -> Floats:
    """log C(kinds + count - 1, count), of which the Dirichlet-multinomial and negative binomial are made."""
    return log_rising(kinds, count) - gammaln(count + 1)


def multiset_sums(kinds: Floats, n_entries: int, largest: float) -> Callable[[Matrix], Floats]:
    """Σ_j log_multisets(kinds[j, component], x[row, j]) as a function of x.

    Small whole counts are looked up, in a table that is only as deep as ``n_entries`` in all can pay for.
    """
    width, n_components = kinds.shape
    affordable = min(n_entries // max(width, 1), max(1, _TABLE_CELLS // max(kinds.size, 1)))
    depth = int(min(largest, affordable))
    table = np.zeros((depth + 1, width, n_components))
    for count in range(1, depth + 1):
        np.log((kinds + (count - 1)) / count, out=table[count])
        table[count] += table[count - 1]

    def sums(counts: Matrix) -> Floats:
        matrix = entries(counts)
        places = np.minimum(matrix.data, depth).astype(matrix.indices.dtype)
        rest = np.flatnonzero(places != matrix.data)
        places[rest] = 0
        places *= width
        places += matrix.indices
        shape = (matrix.shape[0], (depth + 1) * width)
        result = csr_array((np.ones(len(places)), places, matrix.indptr), shape) @ table.reshape(
            -1, n_components
        )
        for block in spans(len(rest), BLOCK_CELLS // n_components):
            which = rest[block]
            terms = log_multisets(kinds[matrix.indices[which]], matrix.data[which, None])
            rows = np.searchsorted(matrix.indptr, which, side="right") - 1
            firsts = np.flatnonzero(np.diff(rows, prepend=-1))
            result[rows[firsts]] += np.add.reduceat(terms, firsts)
        return result

    return sums
