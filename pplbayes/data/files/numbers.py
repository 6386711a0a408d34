"""Columns of text as numbers, with one decimal mark for the whole file."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.data.files.sheet import Sheet
from pplbayes.errors import DataError, listing

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")

TRUTH = {"true": 1.0, "false": 0.0}
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f'\u2019"
_MINUS = "\u2212"


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, whose thousands may be set off by the other mark or a space."""
    mark = re.escape(decimal)
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[decimal]}{_SPACERS}][0-9]{{3}})+)"
    return f"[-+{_MINUS}]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"


ANY_NUMBER = f"(?:{number_pattern('.')}|{number_pattern(',')})"


def read_numbers(sheet: Sheet, columns: Sequence[str], advice: str = "") -> pd.DataFrame:
    """The columns as floats, NaN where missing. A column of TRUE and FALSE becomes 1 and 0.

    ``advice`` ends the message about a word among the numbers; ``{0}`` in it is the column.
    """
    values = np.full((len(sheet.cells), len(columns)), np.nan, order="F")
    present: dict[str, NDArray[np.bool_]] = {}
    for j, name in enumerate(columns):
        lowered = sheet.cells[name].str.lower()
        if lowered.isin((*MISSING, *TRUTH)).all():
            values[:, j] = lowered.map(TRUTH)
        else:
            present[name] = ~lowered.isin(MISSING).to_numpy()

    decimal = sheet.form.decimal or ("," if sheet.separator == ";" else ".")
    unread = _unread(sheet, present, decimal)
    if sheet.form.decimal is None and unread:
        other = _unread(sheet, present, _OTHER_MARK[decimal])
        if sum(map(len, other.values())) < sum(map(len, unread.values())):
            decimal, unread = _OTHER_MARK[decimal], other
    for name, cells in unread.items():
        raise DataError(_not_a_number(sheet, name, cells, decimal, advice))
    if sheet.form.decimal is None:
        _refuse_ambiguous_mark(sheet, present, decimal)

    for j, name in enumerate(columns):
        if name in present:
            values[present[name], j] = _floats(sheet, name, sheet.cells[name][present[name]], decimal)
    return pd.DataFrame(values, sheet.cells.index, list(columns), copy=False)


def _unread(sheet: Sheet, present: dict[str, NDArray[np.bool_]], decimal: str) -> dict[str, pd.Series]:
    """By column, the cells that are neither missing nor a number with this decimal mark."""
    unread = {}
    for name, filled in present.items():
        bad = filled & ~sheet.cells[name].str.fullmatch(number_pattern(decimal)).to_numpy()
        if bad.any():
            unread[name] = sheet.cells[name][bad]
    return unread


def _floats(sheet: Sheet, name: str, cells: pd.Series, decimal: str) -> NDArray[np.float64]:
    plain = cells
    if cells.str.contains(f"[,{_OTHER_MARK[decimal]}{_SPACERS}{_MINUS}]").any():
        plain = cells.str.replace(f"[{_OTHER_MARK[decimal]}{_SPACERS}]", "", regex=True)
        plain = plain.str.replace(",", ".").str.replace(_MINUS, "-")
    numbers = plain.to_numpy(dtype=object).astype(np.float64)
    for line, cell in cells[np.isinf(numbers)].items():
        raise DataError(f"{sheet.place(line, name)}: {cell} is too large to be held as a number.")
    return numbers


def _not_a_number(sheet: Sheet, name: str, cells: pd.Series, decimal: str, advice: str) -> str:
    cell = cells.iloc[0]
    more = f" The column has more such cells, on line {listing(cells.index[1:])}." if len(cells) > 1 else ""
    opening = f"{sheet.place(cells.index[0], name)}: {_shown(cell)}"
    if re.fullmatch(number_pattern(_OTHER_MARK[decimal]), cell):
        return f"{opening} does not fit the file's decimal mark, {decimal!r}. Use one mark throughout.{more}"
    return (
        f"{opening} is not a plain, finite number. Correct it; a missing value is written as an empty cell."
        f"{more}{advice.format(shlex.quote(name))}"
    )


def _refuse_ambiguous_mark(sheet: Sheet, present: dict[str, NDArray[np.bool_]], decimal: str) -> None:
    """1,234 is a thousand or about one, unless another cell, or the custom of the separator, settles it."""
    unusual = "." if sheet.separator == ";" else ","
    for name in present:
        cells = sheet.cells[name]
        marked = cells[cells.str.contains(unusual, regex=False)]
        if len(marked):
            if _unread(sheet, present, _OTHER_MARK[decimal]):
                return
            raise DataError(
                f"{sheet.place(marked.index[0], name)}: in {marked.iloc[0]!r}, the {unusual!r} may mark "
                "decimals or thousands. Give the decimal mark with --decimal . or --decimal ,"
            )


def _shown(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else f"{cell[:40]}...")
