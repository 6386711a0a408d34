"""Rows of numbers with named columns; NaN marks a missing cell, and categories stand as their codes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.errors import listing
from pplbayes.kernels.blocks import BLOCK_CELLS, map_blocks, spans

type Categories = Mapping[str, tuple[Any, ...]]
"""The levels of each categorical column, by name. A cell holds its level's position. An ignored column has none."""

BOOLEAN = (False, True)


@dataclass(frozen=True, eq=False)
class Table:
    """Observations of shape (row, feature).

    ``values`` has any real dtype and memory order, and may be the user's own array: never write to it.
    ``named`` says whether the column names are the user's or were made up. ``unseen`` marks the rows in which
    a level that is not among the ``categories`` has become a missing cell.
    """

    values: Any
    columns: tuple[str, ...]
    named: bool = True
    categories: Categories = field(default_factory=dict)
    unseen: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return replace(
            self, values=self.values[rows], unseen=None if self.unseen is None else self.unseen[rows]
        )

    def select(self, positions: Sequence[int] | NDArray[np.intp]) -> Self:
        """Some of the columns."""
        if np.array_equal(positions, np.arange(len(self.columns))):
            return self
        columns = tuple(self.columns[position] for position in positions)
        categories = {name: self.categories[name] for name in columns if name in self.categories}
        return type(self)(self.values[:, list(positions)], columns, self.named, categories)

    @cached_property
    def incomplete(self) -> NDArray[np.intp]:
        """The positions of the rows that have a cell which is not a finite number."""

        def find(block: slice) -> NDArray[np.intp]:
            is_finite = np.isfinite(self.values[block])
            return np.arange(0) if is_finite.all() else block.start + np.flatnonzero(~is_finite.all(axis=1))

        blocks = self._blocks(4 * BLOCK_CELLS) if self.values.dtype.kind == "f" else []
        return np.concatenate([np.arange(0), *map_blocks(find, blocks)])

    def first_infinite(self) -> tuple[int, int] | None:
        """The row and column of the first infinite cell, if there is one."""
        for block in self._blocks(BLOCK_CELLS) if len(self.incomplete) else ():
            if len(found := np.argwhere(np.isinf(self.values[block]))):
                return block.start + int(found[0, 0]), int(found[0, 1])
        return None

    def dense(self) -> NDArray[np.float64]:
        """The cells as a float64 array, which may be ``values`` itself."""
        return np.asarray(self.values, dtype=np.float64)

    def chunks(self) -> Iterator[NDArray[Any]]:
        """The content in one form, whatever the dtype and memory order, for hashing."""
        for block in self._blocks(BLOCK_CELLS // 4):
            chunk = np.ascontiguousarray(self.values[block], dtype=np.float64)
            # NaNs differ in their bits
            yield np.where(np.isnan(chunk), np.nan, chunk) if len(self.incomplete) else chunk

    def to_frame(self) -> pd.DataFrame:
        """The rows with their levels in place of the codes."""
        frame = pd.DataFrame(self.dense(), columns=list(self.columns))
        for name, levels in self.categories.items():
            column = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), pd.Index(levels))
            frame[name] = column.astype(bool) if levels == BOOLEAN and column.notna().all() else column
        return frame

    def _blocks(self, cells: int) -> list[slice]:
        return spans(len(self), cells // len(self.columns))


class SparseTable(Table):
    """``values`` is a SciPy CSR array without duplicate entries. Absent cells are 0; a stored NaN is missing."""

    @cached_property
    def incomplete(self) -> NDArray[np.intp]:
        if self.values.dtype.kind != "f" or np.isfinite(self.values.data).all():
            return np.arange(0)
        return np.unique(self._rows_of(~np.isfinite(self.values.data)))

    def first_infinite(self) -> tuple[int, int] | None:
        if not len(self.incomplete) or not (is_infinite := np.isinf(self.values.data)).any():
            return None
        return int(self._rows_of(is_infinite)[0]), int(self.values.indices[is_infinite.argmax()])

    def dense(self) -> NDArray[np.float64]:
        return np.asarray(self.values.toarray(), dtype=np.float64)

    def chunks(self) -> Iterator[NDArray[Any]]:
        for part, dtype in (
            (self.values.indptr, np.int64),
            (self.values.indices, np.int32),
            (self.values.data, np.float32),
        ):
            yield from (part[block].astype(dtype, copy=False) for block in spans(len(part), BLOCK_CELLS // 4))

    def _rows_of(self, entries: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.searchsorted(self.values.indptr, np.flatnonzero(entries), side="right") - 1


def row_name(source: Any, position: int) -> str:
    """Name a row as the user knows it: by its index label if it has one."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return f"{source.index.name or 'row'} {listing([source.index[position]])}"
    return f"row {position}"
