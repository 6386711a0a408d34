"""The values that each categorical column can take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.table import Table
from pplbayes.families.discrete.cells import refuse, row_blocks
from pplbayes.families.discrete.tabulated import Coding
from pplbayes.kernels.blocks import Floats, Positions, map_blocks

_MOST_GRID_CELLS = 1 << 20
_MOST_GUESSES = 1 << 14
_LARGEST = 2**53


@dataclass(frozen=True, eq=False)
class Levels(Coding):
    """``values`` holds each column's sorted whole numbers, end to end. A column with none holds one NaN."""

    values: Floats

    @classmethod
    def of(cls, columns: list[Floats]) -> Self:
        filled = [values if len(values) else np.array([np.nan]) for values in columns]
        return cls(*cls.plain(np.array([len(values) for values in filled])), np.concatenate(filled))

    @classmethod
    def covering(cls, rows: Table) -> Self:
        """Every declared level and every value in the rows, and perhaps others in between."""
        ends = np.array(map_blocks(lambda block: _checked_range(rows, block), row_blocks(rows)))
        low, high = np.nan_to_num([np.fmin.reduce(ends[:, 0]), np.fmax.reduce(ends[:, 1])])
        is_narrow = (high - low) * len(rows.columns) <= min(
            _MOST_GUESSES, rows.values.size
        ) or high - low <= 1

        def values_of(position: int, name: str) -> Floats:
            if name in rows.categories:
                return np.arange(float(len(rows.categories[name])))
            if is_narrow:
                return np.arange(low, high + 1)
            seen = np.unique(rows.values[:, position]).astype(np.float64)
            return seen[~np.isnan(seen)]

        return cls.of([values_of(position, name) for position, name in enumerate(rows.columns)])

    @cached_property
    def by_column(self) -> list[Floats]:
        return [own[~np.isnan(own)] for own in np.split(self.values, self.simplices.starts[1:])]

    def keeping(self, is_kept: NDArray[np.bool_]) -> Self:
        values = np.split(np.where(is_kept, self.values, np.nan), self.simplices.starts[1:])
        return self.of([own[~np.isnan(own)] for own in values])

    def union(self, other: "Levels") -> Self:
        return self.of([np.union1d(*pair) for pair in zip(self.by_column, other.by_column, strict=True)])

    def adopt(self, counts: Floats, source: "Levels") -> Floats:
        """Counts of shape (label, slot) over the ``source``'s levels, moved to these."""
        values = np.split(source.values, source.simplices.starts[1:])
        slots = np.concatenate([self._search(column, own) for column, own in enumerate(values)])
        moved = np.zeros((len(counts), self.n_slots + 1))
        moved[:, slots] = counts
        return moved[:, :-1]

    def slots(self, values: NDArray[Any]) -> NDArray[np.integer]:
        if self._grid is None:
            return np.column_stack([self._search(column, cells) for column, cells in enumerate(values.T)])
        grid, low, high = self._grid
        if values.dtype.kind == "f":
            cells = np.fmin(np.fmax(values, np.float64(low)), high)  # NaN goes to the lower end
            whole = cells.astype(np.intp)
            whole[whole != cells] = low
        else:
            whole = values.astype(np.intp, copy=False)
            whole = whole if low <= whole.min() and whole.max() <= high else whole.clip(low, high)
        return grid.take(whole + (np.arange(len(self.sizes)) * (high - low + 1) - low))

    def apply(self, values: NDArray[np.floating]) -> Floats:
        slots = self.slots(values)
        return np.where(slots < self.n_slots, slots - self.simplices.starts, np.nan)[:, self.used]

    def undo(self, scaled: NDArray[np.floating]) -> Floats:
        slots = np.tile(self.simplices.starts, (len(scaled), 1))
        slots[:, self.used] += scaled.astype(np.intp)
        return self.values[slots]

    @cached_property
    def _grid(self) -> tuple[NDArray[np.int32], int, int] | None:
        """The slot of every (column, value) from just below the lowest level to just above the highest."""
        slots = np.flatnonzero(~np.isnan(self.values))
        values = self.values[slots].astype(np.intp)
        low, high = (int(values.min()) - 1, int(values.max()) + 1) if len(slots) else (0, 0)
        if len(self.sizes) * (high - low + 1) > _MOST_GRID_CELLS:
            return None
        grid = np.full((len(self.sizes), high - low + 1), self.n_slots, dtype=np.int32)
        grid[np.repeat(np.arange(len(self.sizes)), self.sizes)[slots], values - low] = slots
        return grid.ravel(), low, high

    def _search(self, column: int, cells: NDArray[Any]) -> Positions:
        start, size = self.simplices.starts[column], self.sizes[column]
        found = start + np.searchsorted(self.values[start : start + size], cells).clip(max=size - 1)
        return np.where(self.values[found] == cells, found, self.n_slots)


def _checked_range(rows: Table, block: slice) -> tuple[float, float]:
    values = rows.values[block]
    if values.dtype == bool:
        return 0.0, 1.0
    low, high = float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
    if values.dtype.kind == "f" and (is_fraction := np.floor(values) < values).any():
        why = (
            "pb.Categorical takes whole numbers, text or booleans. Use pb.Histogram or pb.Gaussian for a "
            'measurement; if these are categories, convert the column with astype("category").'
        )
        refuse(rows, block, values.astype(np.float64), is_fraction, why)
    if max(-low, high) >= _LARGEST:
        cells = values.astype(np.float64)
        why = "codes that large cannot be told apart. Convert the column to text with astype(str)."
        refuse(rows, block, cells, np.abs(cells) >= _LARGEST, why)
    return low, high
