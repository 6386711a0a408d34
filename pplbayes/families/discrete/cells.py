"""Read a table of flags or counts block by block, keeping a sparse one sparse."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import SparseTable, Table
from pplbayes.errors import DataError
from pplbayes.kernels.blocks import Floats, Positions, map_blocks, spans
from pplbayes.kernels.counts import (
    Matrix,
    class_sums,
    csr_view,
    entries,
    fingerprints,
    rows_of,
    stored,
    with_stored,
)

MOST_NUMBERS = 100_000_000
_BLOCK_ENTRIES = 1 << 18


class Cells(NamedTuple):
    """``values`` has 0 for a missing cell. ``holes`` has 1 there, and is None if no cell is missing."""

    values: Matrix
    holes: Matrix | None

    def dense(self) -> tuple[Floats, Floats]:
        """The values, and 1 for each cell that is present."""
        values = _as_array(self.values)
        return values, np.ones_like(values) if self.holes is None else 1 - _as_array(self.holes)

    def with_holes(self, keys: Floats) -> Floats:
        """The values' fingerprints, changed so as to tell a missing cell from a 0."""
        return keys if self.holes is None else keys - np.pi * fingerprints(self.holes, is_binary=True)


type Reader = Callable[[Table, slice], Cells]


def _as_array(matrix: Matrix) -> Floats:
    return matrix.toarray() if issparse(matrix) else matrix


def read(rows: Table, block: slice) -> Cells:
    if isinstance(rows, SparseTable):
        starts = rows.values.indptr[block.start : block.stop + 1]
        own = slice(starts[0], starts[-1])
        numbers = rows.values.data[own].astype(np.float64, copy=False)
        values = csr_view(numbers, rows.values.indices[own], starts - starts[0], len(rows.columns))
    else:
        values = np.asarray(rows.values[block], dtype=np.float64)
    first, last = np.searchsorted(rows.incomplete, [block.start, block.stop])
    if first == last:
        return Cells(values, None)
    is_missing = np.isnan(stored(values))
    return Cells(
        with_stored(values, np.where(is_missing, 0.0, stored(values))),
        with_stored(values, is_missing.astype(np.float64)),
    )


def refuse(rows: Table, block: slice, values: Matrix, is_wrong: NDArray[np.bool_], why: str) -> NoReturn:
    """Name the first stored cell of a block that ``is_wrong``."""
    matrix, first = entries(values), int(is_wrong.ravel().argmax())
    raise DataError(
        f"Column {rows.columns[matrix.indices[first]]!r} holds {matrix.data[first]:.10g} in row "
        f"{block.start + rows_of(matrix)[first]} (counting from 0), but {why}"
    )


def row_blocks(rows: Table, outputs_per_row: int = 1, least_entries: int = 0) -> list[slice]:
    """Blocks whose stored entries, and whose outputs, stay in the cache."""
    size = max(_BLOCK_ENTRIES, least_entries)
    if not isinstance(rows, SparseTable):
        return spans(len(rows), size // max(len(rows.columns), outputs_per_row))
    by_entries = np.searchsorted(rows.values.indptr, np.arange(size, rows.values.nnz, size))
    by_outputs = np.arange(0, len(rows), max(1, size // outputs_per_row))
    return [slice(*ends) for ends in pairwise(np.union1d(by_entries, [*by_outputs, len(rows)]).tolist())]


def score_blocks(rows: Table, leading: tuple[int, ...], score: Callable[[slice], Floats]) -> Floats:
    """Gather scores of shape (row, component) into (S, row, label), where ``leading`` is (S, label)."""
    scores = np.empty((leading[0] * leading[1], len(rows)))

    def work(block: slice) -> None:
        scores[:, block] = score(block).T

    map_blocks(work, row_blocks(rows, len(scores)))
    return scores.reshape(*leading[:2], len(rows)).mT


def by_component(values: Floats) -> Floats:
    """From (S, label, column) to (column, component): each pair of a set and a class is a component."""
    return np.ascontiguousarray(values.reshape(values.shape[0] * values.shape[1], values.shape[2]).T)


def gather(data: Labelled, width: int, work: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
    """Each result of ``work`` over the blocks, which are long enough to pay for a table of counts each."""
    size = len(data.classes) * width
    if size > MOST_NUMBERS:
        raise DataError(
            f"{len(data.classes):,} classes with {width:,} counts each pass the limit of {MOST_NUMBERS:,} "
            "numbers. Drop or merge rare columns, levels or classes."
        )
    return list(zip(*map_blocks(work, row_blocks(data.rows, least_entries=4 * size)), strict=True))


def sums_and_sizes(data: Labelled, reader: Reader, *, is_binary: bool) -> tuple[Floats, Floats, Floats]:
    """By class and column, the cells' sum and the weight of those present; and the rows' fingerprints."""

    def work(block: slice) -> tuple[Any, ...]:
        cells, members = reader(data.rows, block), (data.y[block], data.weights[block], len(data.classes))
        missing = 0.0 if cells.holes is None else class_sums(cells.holes, *members)
        keys = cells.with_holes(fingerprints(cells.values, is_binary=is_binary))
        return class_sums(cells.values, *members), missing, keys

    sums, missing, keys = gather(data, len(data.rows.columns), work)
    total = np.sum(sums, axis=0)
    return total, remainder(data.counts[:, None], sum(missing, np.zeros_like(total))), np.concatenate(keys)


def remainder(whole: Floats, part: Floats) -> Floats:
    """``whole - part``, and exactly 0 where only rounding tells them apart."""
    rest = whole - part
    return np.where(rest > 1e-12 * whole, rest, 0.0)


def alike(data: Labelled) -> Iterator[tuple[Positions, int, float]]:
    """The rows of each class and weight. Left out, they share the terms of all their absent cells."""
    order = np.lexsort((data.weights, data.y))
    is_new = (np.diff(data.y[order]) != 0) | (np.diff(data.weights[order]) != 0)
    for members in np.split(order, np.flatnonzero(is_new) + 1):
        yield members, data.y[members[0]], data.weights[members[0]]


def extent(rows: Table) -> tuple[int, float]:
    """The number of stored cells, and the largest."""
    numbers = stored(rows.values)
    return numbers.size, float(np.fmax.reduce(numbers, axis=None, initial=0))
