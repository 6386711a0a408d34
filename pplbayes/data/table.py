"""Rows of numbers with named columns; NaN marks a missing cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

from pplbayes.errors import DataError, listing
from pplbayes.kernels.blocks import BLOCK_CELLS, map_blocks, spans


@dataclass(frozen=True, eq=False)
class Table:
    """Observations of shape (row, feature).

    ``values`` is float32 or float64 in any memory order and may be the user's own array: never write to it.
    ``named`` says whether the column names are the user's or were made up.
    """

    values: NDArray[np.floating]
    columns: tuple[str, ...]
    named: bool = True

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(self.values[rows], self.columns, self.named)

    @cached_property
    def incomplete(self) -> NDArray[np.intp]:
        """The positions of the rows that have a cell which is not a finite number."""

        def find(block: slice) -> NDArray[np.intp]:
            is_finite = np.isfinite(self.values[block])
            return np.arange(0) if is_finite.all() else block.start + np.flatnonzero(~is_finite.all(axis=1))

        return np.concatenate([np.arange(0), *map_blocks(find, self._blocks(4 * BLOCK_CELLS))])

    def first_infinite(self) -> tuple[int, int] | None:
        """The row and column of the first infinite cell, if there is one."""
        for block in self._blocks(BLOCK_CELLS) if len(self.incomplete) else ():
            if len(found := np.argwhere(np.isinf(self.values[block]))):
                return block.start + int(found[0, 0]), int(found[0, 1])
        return None

    def chunks(self) -> Iterator[NDArray[np.float64]]:
        """The content in one form, whatever the dtype and memory order, for hashing."""
        for block in self._blocks(BLOCK_CELLS // 4):
            chunk = np.ascontiguousarray(self.values[block], dtype=np.float64)
            # NaNs differ in their bits
            yield np.where(np.isnan(chunk), np.nan, chunk) if len(self.incomplete) else chunk

    def _blocks(self, cells: int) -> list[slice]:
        return spans(len(self), cells // len(self.columns))


def as_table(X: Any, columns: tuple[str, ...] | None = None) -> Table:
    """Check the user's array or DataFrame. A DataFrame is matched to ``columns``, if given, by name."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        X = _numeric(_select(X, columns))
    if getattr(X, "shape", ())[:1] == (0,):
        raise DataError(f"X has no rows: found 0 sample(s) (shape={X.shape}).")
    if np.ma.isMaskedArray(X):
        X = X.astype(float).filled(np.nan)
    values = check_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False, input_name="X")
    names = _names(X)
    table = Table(values, names or tuple(f"x{j}" for j in range(values.shape[1])), names is not None)
    if infinite := table.first_infinite():
        row, column = infinite
        raise DataError(
            f"Column {table.columns[column]!r} is infinite in {row_name(X, row)}. "
            "Give a finite number, or NaN if the value is missing."
        )
    return table


def row_name(source: Any, position: int) -> str:
    """Name a row as the user knows it: by its index label if it has one."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return f"{source.index.name or 'row'} {listing([source.index[position]])}"
    return f"row {position}"


def _names(X: Any) -> tuple[str, ...] | None:
    if not isinstance(X, pd.DataFrame) or X.columns.equals(pd.RangeIndex(X.shape[1])):
        return None
    return tuple(map(str, X.columns))


def _select(frame: pd.DataFrame, columns: tuple[str, ...] | None) -> pd.DataFrame:
    names = _names(frame)
    if names is None:
        return frame
    index = pd.Index(names)
    if index.has_duplicates:
        raise DataError(
            f"X repeats the column name {listing(index[index.duplicated()].unique())}. Rename one."
        )
    if columns is None or names == columns:
        return frame
    positions = index.get_indexer(pd.Index(columns))
    if (positions < 0).any():
        raise DataError(
            f"X lacks the column {listing(np.array(columns)[positions < 0])}, which the model was fitted on; "
            f"it has {listing(names)}. If a column was not measured, add it filled with NaN."
        )
    return frame.iloc[:, positions]


def _numeric(frame: pd.DataFrame) -> pd.DataFrame:
    others = [name for name, dtype in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]
    if not others:
        return frame
    frame, text = frame.copy(deep=False), {}
    for name in others:
        column = frame[name]
        is_loose = pd.api.types.is_string_dtype(column.dtype) or column.isna().all()
        numbers = pd.to_numeric(column, errors="coerce") if is_loose else pd.Series(np.nan, column.index)
        unread = np.flatnonzero(numbers.isna().to_numpy() & column.notna().to_numpy())
        if len(unread):
            text[name] = f"{listing([column.iloc[unread[0]]])} in {row_name(frame, unread[0])}"
        frame[name] = numbers.where(column.notna()).astype(float)
    if text:
        first = next(iter(text))
        raise DataError(
            f"Features must be numbers, and these columns hold something else: {listing(text)} "
            f"({first!r} has {text[first]}). Correct the cell, or leave the column out "
            "(--drop on the command line)."
        )
    return frame
