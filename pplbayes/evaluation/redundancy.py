"""Columns that duplicate each other or give the label away."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from pplbayes.data.suspects import unlike_categories
from pplbayes.data.table import SparseTable, Table
from pplbayes.errors import listing
from pplbayes.findings import Finding

type Codes = NDArray[np.intp]

_MOST_ROWS, _MOST_COLUMNS, _MOST_LEVELS = 1500, 500, 40
_FEWEST_ROWS = 10  # that must bear a relation out; fewer could do so by chance
_CORRELATION, _DETERMINED = 0.999, 0.98


def redundant_columns(table: Table, y: Codes) -> list[Finding]:
    """Judged on up to 1,500 rows. Sparse tables and those of over 500 columns are not searched."""
    if isinstance(table, SparseTable) or len(table.columns) > _MOST_COLUMNS:
        return [
            Finding("duplicate columns", "note", "So wide a table is not searched for duplicate columns.")
        ]
    sample = np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS]
    frame, y = pd.DataFrame(table.take(sample).dense(), columns=list(table.columns)), y[sample]
    frame = frame.drop(columns=list(unlike_categories(table)))
    names, levels = frame.columns, frame.nunique().to_numpy()
    numeric = np.flatnonzero(~names.isin(list(table.categories)) & (levels > 2))
    discrete = np.flatnonzero((levels > 1) & (levels <= _MOST_LEVELS))
    codes = frame.iloc[:, discrete].rank(method="dense").fillna(0).to_numpy(np.intp).T

    same = np.zeros((len(names), len(names)), dtype=bool)
    same[np.ix_(numeric, numeric)] = _move_together(frame.iloc[:, numeric])
    for at, column in enumerate(codes[:-1]):
        tables = _cross_tables(codes[at + 1 :], column)
        same[discrete[at], discrete[at + 1 :]] |= _determines(tables) & _determines(tables.swapaxes(1, 2))
    group = connected_components(same, directed=False)[1]
    found = [
        Finding(
            "duplicate columns",
            "warning",
            f"The columns {listing(names[group == each])} duplicate each other.",
            "Keep one: a model that takes them as independent counts their evidence twice.",
        )
        for each in np.flatnonzero(np.bincount(group) > 1)
    ]
    if len(found) > 3:
        rest = f"{len(found) - 2} more sets of columns duplicate each other."
        found[2:] = [Finding("duplicate columns", "warning", rest)]

    leaks = set(discrete[_determines(_cross_tables(codes, y + 1))]) if len(codes) else set()
    leaks |= {at for at in numeric if _separates(frame.iloc[:, at].to_numpy(), y)}
    if leaks:
        message = (
            f"The column {listing(names[sorted(leaks)])} duplicates the label: alone, it tells the class."
        )
        remedy = "Leave it out unless it is known before the class is."
        found.insert(0, Finding("label leak", "warning", message, remedy))
    return found


def _move_together(numbers: pd.DataFrame) -> NDArray[np.bool_]:
    """Pairs whose values or ranks are all but perfectly correlated, over the rows that have both."""
    present = numbers.notna().to_numpy(float)
    together = np.zeros((numbers.shape[1],) * 2, dtype=bool)
    count = present.T @ present
    for frame in (numbers, numbers.rank()):
        values = ((frame - frame.median()) / (frame.max() - frame.min())).fillna(0).to_numpy(float)
        sums = values.T @ present
        spread = count * ((values**2).T @ present) - sums**2
        product = count * (values.T @ values) - sums * sums.T
        varying = (values != 0).T @ present  # two columns that share one outlier are no duplicates
        together |= (
            (product**2 > _CORRELATION**2 * spread * spread.T) & (spread > 0) & (varying >= _FEWEST_ROWS)
        )
    return together & together.T


def _cross_tables(columns: Codes, other: Codes) -> Codes:
    """Counts by (column, its level, the level of ``other``). Code 0 is a missing cell, and is left out."""
    shape = (len(columns), columns.max() + 1, other.max() + 1)
    cells = (np.arange(shape[0])[:, None] * shape[1] + columns) * shape[2] + other
    return np.bincount(cells.ravel(), minlength=shape[0] * shape[1] * shape[2]).reshape(shape)[:, 1:, 1:]


def _determines(tables: Codes) -> NDArray[np.bool_]:
    """Whether a table's row removes nearly all errors in guessing its column (Goodman and Kruskal's λ)."""
    total = tables.sum(axis=(1, 2))
    blind, informed = total - tables.sum(axis=1).max(axis=1), total - tables.max(axis=2).sum(axis=1)
    levels = tables.any(axis=2).sum(axis=1)
    return (informed <= (1 - _DETERMINED) * blind) & (blind - levels >= _FEWEST_ROWS)


def _separates(values: NDArray[np.float64], y: Codes) -> bool:
    """Whether each class has a range of values to itself."""
    ranges = pd.Series(values).groupby(y).agg(["min", "max", "count"]).sort_values("min")
    enough = ranges["count"].all() and ranges["count"].sum() - ranges["count"].max() >= _FEWEST_ROWS
    return bool(enough and (ranges["min"].to_numpy()[1:] > ranges["max"].to_numpy()[:-1]).all())
