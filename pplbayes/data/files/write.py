"""Tables as CSV that a spreadsheet opens without running anything."""

from pathlib import Path

import pandas as pd

from pplbayes.data.files.numbers import number_pattern


def write_csv(table: pd.DataFrame, path: Path) -> bool:
    """Write UTF-8 CSV without the index. Returns whether any text had to be marked with an apostrophe."""
    table, marked = table.copy(deep=False), False
    for name in table.select_dtypes(exclude=["number", "bool"]):
        text = table[name].astype("str")
        table[name] = _as_text(text)
        marked |= not table[name].equals(text)
    header = _as_text(pd.Series(table.columns, dtype="str")).tolist()
    table.to_csv(path, header=header, index=False, encoding="utf-8")
    return marked or header != table.columns.tolist()


def _as_text(cells: pd.Series) -> pd.Series:
    """Numbers such as -1 and a lone sign are no formulas, so they stay as they are."""
    formula = cells.str.match(r"\s*[-+=@]") & ~cells.str.fullmatch(f"[-+]|{number_pattern('.')}")
    return cells.mask(formula, "'" + cells)
