"""A loss file: a matrix of costs, or a list of them."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from pplbayes.data.files.numbers import ANY_NUMBER, read_numbers
from pplbayes.data.files.sheet import Format, Sheet, read_sheet
from pplbayes.data.spelling import matching, meant, spelling, suggestion
from pplbayes.errors import DataError, listing

_LIST_COLUMNS = ("true", "action", "cost")
_ACTION_TITLE = r"(action|decision|predict(ed|ion))s?( class| label)?"


def read_loss(
    path: Path, classes: Sequence[Any], form: Format
) -> pd.DataFrame | dict[tuple[Any, Any], float]:
    """The costs, with names matched to ``classes`` in any letter case.

    A matrix has the true classes in its first column, or in one named ``true``, and the actions in its
    header. A list has the columns ``true``, ``action`` and ``cost``.
    """
    sheet = read_sheet(path, form, lambda rows: _find_header(path, rows, classes))
    if _is_list(list(sheet.cells.columns)):
        true, action, cost = (sheet.column(name, "in a list of costs") for name in _LIST_COLUMNS)
        for line in sheet.cells.index[sheet.cells[action] == ""]:
            raise DataError(f"{sheet.place(line, action)}: the action is empty.")
        actions = [meant(name, classes) for name in sheet.cells[action]]
        pairs = list(zip(_true_classes(sheet, true, classes), actions, strict=True))
        for at in pd.Series(pairs).duplicated().loc[lambda repeated: repeated].index:
            raise DataError(f"{path}, line {sheet.cells.index[at]} gives the cost of {pairs[at]} again.")
        return dict(zip(pairs, _costs(sheet, [cost])[cost], strict=True))

    titled = None if matching("true", classes) else sheet.find("true")
    corner = titled or sheet.cells.columns[0]
    columns = [name for name in sheet.cells.columns if name != corner]
    if re.fullmatch(_ACTION_TITLE, spelling(corner)):
        raise DataError(
            f"The first column of {path} is headed {corner!r}, but a loss has the true classes as its rows "
            "and the actions as its columns. Transpose it."
        )
    for name in set(columns) & set(sheet.unnamed):
        raise DataError(f"In {path}, {name} has costs but no action's name in the header.")
    trues = _true_classes(sheet, corner, classes)
    return pd.DataFrame(_costs(sheet, columns).to_numpy(), trues, [meant(name, classes) for name in columns])


def _is_list(names: list[str]) -> bool:
    return set(_LIST_COLUMNS) <= set(map(spelling, names))


def _find_header(path: Path, rows: list[list[str]], classes: Sequence[Any]) -> int:
    """A matrix's header is its first row that has something above every column of costs."""
    for at, row in enumerate(rows):
        if _is_list(row):
            return at
    ends = [max(j + 1 for j, cell in enumerate(row) if cell) for row in rows]
    usual = mode(reversed(ends))
    at = next(at for at, end in enumerate(ends) if end >= usual)
    corner, *names = rows[at][: ends[at]]
    if matching(corner, classes) and all(re.fullmatch(ANY_NUMBER, name) for name in names):
        raise DataError(f"{path} needs a header: a first cell such as 'true', then each action's name.")
    return at


def _true_classes(sheet: Sheet, column: str, classes: Sequence[Any]) -> list[Any]:
    trues = [meant(name, classes) for name in sheet.cells[column]]
    for line, true in zip(sheet.cells.index, trues, strict=True):
        if true not in classes:
            raise DataError(
                f"{sheet.path}, line {line}: the true class {true!r} is not among the classes "
                f"{listing(classes, 12)}."
                + (suggestion(true, classes) or " Each row of a loss starts with a true class.")
            )
    return trues


def _costs(sheet: Sheet, columns: list[str]) -> pd.DataFrame:
    costs = read_numbers(sheet, columns)
    for name in columns:
        for line in costs.index[costs[name].isna()]:
            raise DataError(f"{sheet.place(line, name)}: the cost is missing. Write 0 if there is none.")
    return costs
