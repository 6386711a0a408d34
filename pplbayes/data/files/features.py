"""Columns of text as features: numbers, flags or categories."""

import re
import shlex
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pplbayes.data.files.numbers import ANY_NUMBER, MISSING, TRUTH, read_numbers
from pplbayes.data.files.sheet import Sheet
from pplbayes.data.spelling import spelling
from pplbayes.data.table import BOOLEAN, Categories
from pplbayes.errors import DataError, listing

_FEW_NUMERALS = 10
_RECURRING_SHARE, _RECURRING_CELLS = 0.05, 3  # a word that is rarer among numbers is a slip
_QUANTITY = re.compile(rf"(-?[$€£¥] ?)?{ANY_NUMBER}( ?[^\d\s.,][^\d]{{0,7}})?")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Features(NamedTuple):
    """``notes`` say how doubtful cells were read."""

    X: pd.DataFrame
    notes: list[str]


def read_features(sheet: Sheet, columns: Sequence[str], categorical: Collection[str] = ()) -> Features:
    """Find each column's type from its cells; those named ``categorical`` hold categories in any case."""
    text, case = {}, sheet.form.category_case
    notes: list[str] = []
    for name in columns:
        cells = sheet.cells[name]
        counts = cells.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        counts = counts[~counts.index.str.lower().isin(MISSING)]
        if len(counts) and counts.index.str.lower().isin(TRUTH).all():
            text[name] = cells.str.lower().map(TRUTH).astype("boolean")
        elif name in categorical or _holds_categories(sheet, name, counts, notes):
            levels = _levels(name, counts.index.tolist(), case, notes)
            text[name] = cells.map(levels).astype("category" if name in categorical else "str")
    if marked := [name for name in text if (sheet.cells[name].str.lower() == "na").any()]:
        notes.append(
            f"In the column {listing(marked)}, NA is a missing value. If it is a category, rename it."
        )
    advice = " To read the column as categories or leave it out, add --column {0}=categorical or --drop {0}"
    numbers = read_numbers(sheet, [name for name in columns if name not in text], advice)
    return Features(_joined(numbers, text, columns), notes)


def read_features_like(sheet: Sheet, columns: Sequence[str], categories: Categories) -> Features:
    """Read the columns as those of another file were: as its ``categories``, and all others as numbers."""
    text, case = {}, sheet.form.category_case
    notes: list[str] = []
    for name, levels in categories.items():
        cells = sheet.cells[name]
        exact = {str(level): level for level in levels}
        alike = pd.Series(levels, [_key(level, case) for level in levels], dtype=object)
        known = _FLAGS if tuple(levels) == BOOLEAN else alike[~alike.index.duplicated(keep=False)].to_dict()
        meanings = {
            cell: exact.get(cell, known.get(_key(cell, "merge" if known is _FLAGS else case), cell))
            for cell in cells.unique()
            if cell in exact or cell.lower() not in MISSING
        }
        text[name] = cells.astype(object).map(pd.Series(meanings, dtype=object))
        if new := [cell for cell, level in meanings.items() if str(level) not in exact]:
            notes.append(
                f"The column {name!r} has {listing(new, 4)} (first on line {cells.isin(new).idxmax()}), "
                "which "
                f"training never showed; it showed {listing(levels, 4)}. Such cells count as missing."
            )
    numbers = read_numbers(sheet, [name for name in columns if name not in text])
    return Features(_joined(numbers, text, columns), notes)


def _holds_categories(sheet: Sheet, name: str, counts: pd.Series, notes: list[str]) -> bool:
    """``counts`` are those of the distinct cells that are not missing."""
    is_number = counts.index.str.fullmatch(ANY_NUMBER)
    numerals, words = counts[is_number], counts[~is_number]
    if words.empty or len(numerals) > max(_FEW_NUMERALS, len(words)):
        return False
    if words.sum() > numerals.sum() and len(numerals) <= max(len(words), 2):
        _refuse_quantities(sheet, name, words)
        return True
    # A short scale with an open end, such as 2, 3, 4, "more".
    recurs = words.max() >= max(_RECURRING_CELLS, _RECURRING_SHARE * counts.sum())
    if not (recurs and numerals.index.str.fullmatch("-?[0-9]+").all()):
        return False
    notes.append(
        f"The column {name!r} has {listing(words.index, 3)} beside a few whole numbers, so it is read as "
        "categories. If it holds measurements, correct those cells or leave them empty."
    )
    return True


def _refuse_quantities(sheet: Sheet, name: str, counts: pd.Series) -> None:
    """As categories, "$12" and "$13" would be no more alike than "$12" and "$900". A few doses may be."""
    words = counts.index[:1000]
    quantities = [match for word in words if (match := _QUANTITY.fullmatch(word))]
    few = np.clip(counts.sum() / 2, 2, _FEW_NUMERALS)
    units = {tuple((part or "").strip(" -") for part in match.groups()) for match in quantities}
    if len(units) == 1 and len(quantities) > max(few, 0.9 * len(words)):
        cell, quoted = quantities[0].string, shlex.quote(name)
        raise DataError(
            f"{sheet.place((sheet.cells[name] == cell).idxmax(), name)}: {cell!r} is a number with a unit, "
            "as "
            f"are the others. Save the column as plain numbers, or add --column {quoted}=categorical or "
            f"--drop {quoted}"
        )


def _levels(name: str, seen: list[str], case: str, notes: list[str]) -> dict[str, str]:
    """``seen`` comes commonest first, so the commonest spelling stands for the others."""
    usual: dict[str, str] = {}
    levels = {cell: usual.setdefault(_key(cell, case), cell) for cell in seen}
    if merged := [f"{cell!r} as {level!r}" for cell, level in levels.items() if cell != level]:
        notes.append(
            f"The column {name!r} has categories that differ only in letter case or spacing. Reading "
            f"{', '.join(merged[:3])}{f' and {len(merged) - 3} more' * (len(merged) > 3)}."
            + " If case matters, add --category-case keep"
            * (case == "merge")
        )
    return levels


def _key(level: Any, case: str) -> str:
    return spelling(level) if case == "merge" else " ".join(str(level).split())


def _joined(numbers: pd.DataFrame, text: dict[str, pd.Series], columns: Sequence[str]) -> pd.DataFrame:
    return pd.concat([numbers, pd.DataFrame(text)], axis="columns")[list(columns)] if text else numbers
