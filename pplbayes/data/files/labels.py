"""A column of text as class labels."""

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from pplbayes.data.files.numbers import ANY_NUMBER
from pplbayes.data.files.sheet import Sheet
from pplbayes.data.spelling import meant, spelling, suggestion
from pplbayes.errors import DataError, listing

LabelCase = Literal["check", "keep", "merge"]

_WHOLE_NUMBER = r"(?:0|-?[1-9][0-9]{0,17})(?:[.,]00?)?"  # not 007, which is a code
_FEW_CLASSES = 20
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean")


def read_labels(
    sheet: Sheet, column: str, case: LabelCase = "check", classes: Sequence[Any] | None = None
) -> pd.Series:
    """Integers if every label is a whole number, and otherwise text. "NA" is a label like any other.

    Labels that differ only in letter case are refused, kept apart or merged, as ``case`` says.
    Given the ``classes`` of another file, labels are matched to those.
    """
    cells = sheet.cells[column]
    empty = cells.index[cells == ""]
    if len(empty):
        raise DataError(
            f"{sheet.path} has no label in column {column!r} on line {listing(empty)}. "
            "Label such rows or remove them; a row of units or totals does not belong in the table."
        )
    seen = pd.Series(cells.value_counts(sort=False).sort_values(ascending=False, kind="stable").index)
    names = seen.str.normalize("NFC").tolist()  # an accent can be encoded in two ways
    if seen.str.fullmatch(_WHOLE_NUMBER).all():
        names = [int(name.replace(",", ".").partition(".")[0]) for name in names]
    if classes is None:
        _refuse_non_classes(sheet, column, seen)
        if case != "keep":
            names = _one_spelling(sheet, column, names, merge=case == "merge")
    else:
        exact = {str(label): label for label in classes}
        names = [
            exact.get(text, name if case == "keep" else meant(str(name), classes))
            for text, name in zip(seen, names, strict=True)
        ]
        for text in seen[[name not in classes for name in names]]:
            raise DataError(
                f"{sheet.place((cells == text).idxmax(), column)}: {text!r} is not among the classes "
                f"{listing(classes, 12)}.{suggestion(text, classes)}"
            )
    return cells.map(dict(zip(seen, names, strict=True)))


def _refuse_non_classes(sheet: Sheet, column: str, seen: pd.Series) -> None:
    cells = sheet.cells[column]
    if spelling(last := cells.iloc[-1]).rstrip(":") in _SUMMARIES and (cells == last).sum() == 1:
        raise DataError(
            f"{sheet.place(cells.index[-1], column)}: {last!r} is a summary, not a class. Remove it."
        )
    if len(seen) <= _FEW_CLASSES:
        return
    measured = (
        seen.str.fullmatch(ANY_NUMBER).all() and not seen.str.fullmatch(f"{_WHOLE_NUMBER}|[0-9]+").all()
    )
    if measured or len(seen) == len(sheet.cells):
        raise DataError(
            f"Column {column!r} of {sheet.path} looks like {'a measurement' if measured else 'an identifier'}"
            f", not classes: it has {len(seen)} different values ({listing(seen, 3)}). Check --label."
        )


def _one_spelling(sheet: Sheet, column: str, names: list[Any], *, merge: bool) -> list[Any]:
    """``names`` come commonest first, so the commonest spelling stands for the others."""
    usual: dict[str, Any] = {}
    for name in names:
        first = usual.setdefault(spelling(name), name)
        if first != name and not merge:
            cells = sheet.cells[column].str.normalize("NFC")
            lines = [(cells == label).idxmax() for label in (first, name)]
            raise DataError(
                f"In column {column!r} of {sheet.path}, the labels {first!r} (line {lines[0]}) and {name!r} "
                f"(line {lines[1]}) differ only in letter case or spelling. Add --label-case merge if they "
                "are one class, or --label-case keep if they are two."
            )
    return [usual[spelling(name)] for name in names]
