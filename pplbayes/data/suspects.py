"""Columns that look like something other than a feature: identifiers, dates and free text."""

import re

import numpy as np

from pplbayes.data.table import BOOLEAN, Table

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d|\d{{4}})|\d\d?\w*[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?\w*,? \d{{4}})([T ,].*)?",
    re.IGNORECASE,
)
_ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")
_FEW_LEVELS = 20
_FEW_ROWS = 8


def unlike_categories(rows: Table) -> dict[str, str]:
    """For each such column of text, what it looks like."""
    found = {}
    for name, levels in rows.categories.items():
        if levels == BOOLEAN:
            continue
        cells = rows.values[:, rows.columns.index(name)]
        counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp))
        seen, n_cells = [str(levels[code]) for code in np.flatnonzero(counts)], counts.sum()
        is_many = len(seen) > _FEW_LEVELS
        if seen and np.mean([_DATE.fullmatch(level) is not None for level in seen]) > 0.8:
            found[name] = "dates"
        elif is_many and np.mean([len(level.split()) for level in seen]) >= 5 and len(seen) > n_cells / 10:
            found[name] = "free text"
        elif (is_many and (len(seen) > n_cells / 2 or _ID_NAME.search(name))) or len(
            seen
        ) == n_cells >= _FEW_ROWS:
            found[name] = "identifiers"
    return found


def row_counters(rows: Table) -> list[str]:
    """The numeric columns of distinct whole numbers that are nearly consecutive, or are named as identifiers."""
    if len(rows) < _FEW_LEVELS:
        return []
    head, found = rows.take(slice(_FEW_LEVELS)).dense(), []
    is_candidate = (head == head.round()).all(axis=0) & (np.diff(np.sort(head, axis=0), axis=0) > 0).all(
        axis=0
    )
    for position in np.flatnonzero(is_candidate).tolist():
        name, cells = rows.columns[position], rows.select([position]).dense()[:, 0]
        is_telling = np.ptp(cells) < 2 * len(cells) or _ID_NAME.search(name)
        if name not in rows.categories and is_telling and len(np.unique(cells)) == len(cells):
            found.append(name)
    return found
