"""From the user's array or DataFrame to a checked table."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_bool_dtype, is_hashable, is_numeric_dtype
from scipy import sparse
from sklearn.utils import check_array

from pplbayes.data.table import BOOLEAN, Categories, SparseTable, Table, row_name
from pplbayes.errors import DataError, listing

_MOST_NUMERALS = (
    10  # text with more distinct numbers than this, such as "1", "2", "5 or more", is a measurement
)
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def as_table(
    X: Any,
    columns: tuple[str, ...] | None = None,
    categories: Categories | None = None,
    *,
    extend: bool = False,
) -> Table:
    """Check the rows. Strings, categories and booleans become codes.

    New rows for a fitted model come with its ``columns``, to which a DataFrame is matched by name, and its
    ``categories``. A level that those lack becomes a missing cell or, with ``extend``, a further level.
    """
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if getattr(X, "shape", ())[:1] == (0,):
        raise DataError(f"X has no rows: found 0 sample(s) (shape={X.shape}).")
    if sparse.issparse(X):
        values = sparse.csr_array(_checked(X, accept_sparse="csr"))
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        table: Table = SparseTable(values, _made_up_names(values.shape[1]), named=False)
    elif isinstance(X := _as_frame_if_mixed(X, columns, categories), pd.DataFrame):
        table = _from_frame(_select(X, columns, is_new=categories is not None), categories, extend)
    else:
        is_ready = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        values = X if is_ready else _checked(X)
        table = Table(values, _made_up_names(values.shape[1]), named=False)
    if infinite := table.first_infinite():
        row, column = infinite
        raise DataError(
            f"Column {table.columns[column]!r} is infinite in {row_name(X, row)}. "
            "Give a finite number, or NaN if the value is missing."
        )
    return table


@lru_cache(maxsize=4)
def _made_up_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))


def _checked(X: Any, **options: Any) -> Any:
    try:
        return check_array(X, dtype="numeric", ensure_all_finite=False, input_name="X", **options)
    except ValueError as error:
        raise DataError(str(error)) from error


def _as_frame_if_mixed(X: Any, columns: tuple[str, ...] | None, categories: Categories | None) -> Any:
    """Rows that hold text, or must be coded by the levels of earlier ones, are read column by column."""
    if isinstance(X, pd.DataFrame):
        return X
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    try:
        cells = np.asarray(X)
    except ValueError as error:
        raise DataError(f"The rows of X differ in length: {error}") from error
    has_text = cells.dtype.kind == "U" or (
        cells.dtype == object and any(isinstance(cell, str) or cell is pd.NA for cell in cells.flat)
    )
    if cells.ndim != 2 or not (has_text or categories):
        return cells
    # NumPy would have turned a list's numbers and NaNs into text.
    return pd.DataFrame(X if isinstance(X, list | tuple) else cells).infer_objects()


def _has_names(frame: pd.DataFrame) -> bool:
    return not frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def _select(frame: pd.DataFrame, columns: tuple[str, ...] | None, is_new: bool) -> pd.DataFrame:
    numbers = pd.RangeIndex(frame.shape[1])
    if columns is None and is_new:  # the fit knows positions only, which integer labels may spell out
        is_numbered = frame.columns.dtype.kind == "i" and frame.columns.sort_values().equals(numbers)
        return (frame[numbers] if is_numbered else frame).set_axis(numbers, axis=1)
    if not _has_names(frame) and not (columns and set(columns) <= set(map(str, numbers))):
        return frame.set_axis(list(columns), axis=1) if columns and len(columns) == frame.shape[1] else frame
    names = pd.Index(map(str, frame.columns))
    if names.has_duplicates:
        raise DataError(
            f"X repeats the column name {listing(names[names.duplicated()].unique())}. Rename one."
        )
    if columns is None or tuple(names) == columns:
        return frame
    positions = names.get_indexer(pd.Index(columns))
    if (positions < 0).any():
        raise DataError(
            f"X lacks the column {listing(np.array(columns)[positions < 0])}, which the model was fitted on; "
            f"it has {listing(names)}. If a column was not measured, add it filled with NaN."
        )
    return frame.iloc[:, positions].set_axis(list(columns), axis=1)


def _from_frame(frame: pd.DataFrame, known: Categories | None, extend: bool) -> Table:
    named = _has_names(frame)
    names = tuple(map(str, frame.columns)) if named else _made_up_names(frame.shape[1])
    if not known and all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes):
        return Table(frame.to_numpy() if names else _checked(frame.to_numpy()), names, named)
    values, categories, unseen = np.empty(frame.shape, order="F"), {}, np.zeros(len(frame), dtype=bool)
    for position, (name, (_, column)) in enumerate(zip(names, frame.items(), strict=True)):
        if column.dtype.kind == "c":
            raise DataError(f"Complex data not supported: column {name!r}.")
        levels = _levels(column) if known is None else known.get(name)
        if levels is None:
            values[:, position] = _numbers(column, name)
            continue
        if known is not None and not levels:  # a column that the model ignores, whatever it holds
            values[:, position], categories[name] = np.nan, ()
            continue
        codes, seen = pd.factorize(column)
        found = _positions(seen, levels)
        if extend and (found < 0).any():
            levels = (*levels, *_sorted(seen[found < 0]))
            found = _positions(seen, levels)
        values[:, position] = np.append(np.where(found < 0, np.nan, found), np.nan)[codes]
        unseen |= np.append(found < 0, False)[codes]
        categories[name] = levels
    return Table(values, names, named, categories, unseen if categories else None)


def _levels(column: pd.Series) -> tuple[Any, ...] | None:
    """The column's levels, or None if it holds numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(map(_plain, column.cat.categories))
    kind = infer_dtype(column)
    if is_bool_dtype(column.dtype) or kind == "boolean":
        return BOOLEAN
    if (
        is_numeric_dtype(column.dtype)
        or column.dtype.kind == "m"
        or kind in _NUMBER_KINDS
        or column.isna().all()
    ):
        return None
    if kind == "mixed" and not all(map(is_hashable, column)):
        raise DataError(f"Column {column.name!r} holds lists or the like. Give each cell one value.")
    seen = pd.Series(column.dropna().unique())
    numerals = pd.to_numeric(seen.astype(str).str.replace(",", ""), errors="coerce").notna().sum()
    return None if numerals > max(_MOST_NUMERALS, len(seen) / 2) else _sorted(seen)


def _numbers(column: pd.Series, name: str) -> NDArray[np.float64]:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if is_numeric_dtype(column.dtype):
        return column.to_numpy(np.float64, na_value=np.nan)
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    unread = np.flatnonzero(np.isnan(numbers) & column.notna().to_numpy())
    if len(unread):
        raise DataError(
            f"Column {name!r} holds numbers, but has {listing([column.iloc[unread[0]]])} in "
            f"{row_name(column, unread[0])}. Correct the cell, or make it NaN if the value is missing. "
            'If the column holds categories, convert it with astype("category").'
        )
    return numbers


def _plain(level: Any) -> Any:
    """A level as something that a saved model can hold."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else str(level)


def _sorted(seen: Any) -> tuple[Any, ...]:
    return tuple(sorted(dict.fromkeys(map(_plain, seen)), key=str))


def _positions(seen: Any, levels: tuple[Any, ...]) -> NDArray[np.intp]:
    """A reader may give the level "2" as 2 or 2.0, if the file at hand has no text in that column."""
    position = {str(level): code for code, level in enumerate(levels)} | {
        level: code for code, level in enumerate(levels)
    }

    def find(level: Any) -> int:
        text = str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)
        return position.get(level, position.get(text, -1))

    return np.array([find(_plain(level)) for level in seen], dtype=np.intp)
