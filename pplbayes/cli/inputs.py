"""Files and options as the tables, losses and priors that the library takes."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pplbayes.cli import console
from pplbayes.cli.models import split_assignment
from pplbayes.data import files
from pplbayes.data.files import Format, Sheet
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import Labelled, as_labelled
from pplbayes.data.spelling import meant
from pplbayes.data.suspects import row_counters, unlike_categories
from pplbayes.data.table import Categories
from pplbayes.decision import Loss, as_class_prior, as_loss
from pplbayes.decision.labels import refuse_repeats
from pplbayes.errors import DataError, listing

ALREADY_SAID = ("column families", "ignored column", "row number")
"""Kinds of finding that the commands put in their own words, with the option to use."""

_PRIOR_ENTRY = r"\s*(.+?)\s*=\s*([0-9]*\.?[0-9]+(?:[eE]-?[0-9]+)?)\s*(?:[,;]|$)"


@dataclass(frozen=True, eq=False)
class Training:
    """``assigned`` holds the model that ``--column`` names for some groups of columns.

    ``ignored`` says what each column that was left out of ``X`` unasked looks like.
    """

    X: pd.DataFrame
    y: pd.Series
    groups: pd.Series | None
    assigned: dict[tuple[str, ...], str]
    ignored: dict[str, str]

    @cached_property
    def data(self) -> Labelled:
        return as_labelled(as_table(self.X), self.y)

    @property
    def classes(self) -> list[Any]:
        return sorted(self.y.unique().tolist())


def file_format(encoding: str, separator: str | None, decimal: str | None, category_case: Any) -> Format:
    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise DataError(f"--separator must be one character, such as ';', or 'tab'; not {separator!r}.")
    return Format(encoding, separator, decimal, category_case)


def open_sheet(path: Path, form: Format, known_columns: Sequence[str]) -> Sheet:
    sheet = files.read_sheet(path, form, files.header_naming(known_columns))
    for note in sheet.notes:
        console.note(note)
    return sheet


def named_columns(sheet: Sheet, names: Sequence[str] | None, option: str) -> list[str]:
    """The columns of a repeatable option, which also takes several names joined by commas."""
    parts = [part for name in names or () for part in ([name] if sheet.find(name) else name.split(","))]
    return list(dict.fromkeys(sheet.column(part, f"given as {option}") for part in parts))


def read_training(
    path: Path,
    form: Format,
    label: str,
    case: files.LabelCase,
    drop: Sequence[str] | None,
    ids: Sequence[str] | None,
    group: str | None = None,
    assignments: Sequence[str] | None = None,
) -> Training:
    """Every column that no option names is a feature."""
    sheet = open_sheet(path, form, [label])
    label = sheet.column(label, "given as --label")
    id_columns = named_columns(sheet, ids, "--id")
    group = group and sheet.column(group, "given as --group")
    aside = {*named_columns(sheet, drop, "--drop"), *id_columns, group}
    if label in aside:
        raise DataError(f"Column {label!r} is the label, so it cannot also be a --drop, --id or --group.")
    features = [name for name in sheet.cells.columns if name != label and name not in aside]
    for name in [name for name in sheet.unnamed if name in features]:
        if name != sheet.cells.columns[0]:
            raise DataError(f"In {path}, {name} has values but no name. Name it, or add --drop '{name}'.")
        console.note(f"{path}: the first column has no name, so it is taken for row names and ignored.")
        features.remove(name)
    if not features:
        raise DataError(f"{path} has no feature: every column is the label or is left out.")

    assigned = _assigned(sheet, assignments or (), features)
    y = files.read_labels(sheet, label, case)
    for missing in [name for name in y.unique() if str(name).lower() in files.MISSING]:
        console.note(f"The label {missing!r} is read as a class of its own, not as a missing value.")
    categorical = [
        name for names, spec in assigned.items() if spec.lower() == "categorical" for name in names
    ]
    X = _with_notes(sheet, *files.read_features(sheet, features, categorical))
    ignored = _suspects(sheet, X, insisted={name for names in assigned for name in names})
    X = X.drop(columns=list(ignored))
    groups = read_groups(sheet, group) if group else None
    if id_columns:
        X.index = y.index = row_names(sheet, id_columns)
    training = Training(X, y, groups, assigned, ignored)
    gaps = int(X.isna().to_numpy().sum())
    console.note(
        f"{path}: {console.counted(len(X), 'row')}, {console.counted(X.shape[1], 'feature')}, "
        f"{console.counted(len(training.classes), 'class')} ({listing(training.classes)})"
        + (f", {console.counted(gaps, 'missing cell')}." if gaps else ".")
    )
    return training


def read_features(sheet: Sheet, columns: Sequence[str], categories: Categories) -> pd.DataFrame:
    """The columns that a model was fitted on, under the model's names and in its order."""
    ignored = [name for name in categories if not len(categories[name])]  # the file need not have them
    wanted = [name for name in columns if name not in ignored]
    found = [sheet.find(name) for name in wanted]
    # A model may use both 'T' and 't', and then neither can stand in for the other.
    taken = {None, *columns}
    absent = [name for name, match in zip(wanted, found, strict=True) if match != name and match in taken]
    if absent:
        raise DataError(
            f"{sheet.path} lacks the column {listing(absent)}, which the model uses. Its header has "
            f"{listing(sheet.cells.columns, 12)}. If a column was not measured, add it with empty cells."
        )
    spelled = {name: match for name, match in zip(wanted, found, strict=True) if match}
    levels = {spelled[name]: tuple(categories[name]) for name in wanted if name in categories}
    X = _with_notes(sheet, *files.read_features_like(sheet, list(spelled.values()), levels))
    return X.set_axis(wanted, axis="columns").reindex(columns=list(columns))


def read_labelled(
    sheet: Sheet,
    columns: Sequence[str],
    categories: Categories,
    label: str,
    case: files.LabelCase,
    classes: Sequence[Any],
) -> tuple[pd.DataFrame, pd.Series]:
    """More rows, with the features and classes of those already known."""
    y = files.read_labels(sheet, sheet.column(label, "the label"), case, classes)
    return read_features(sheet, columns, categories), y


def read_test(
    path: Path, form: Format, training: Training, case: files.LabelCase, ids: Sequence[str] | None
) -> tuple[pd.DataFrame, pd.Series, pd.Series | None]:
    label = str(training.y.name)
    sheet = open_sheet(path, form, [label])
    rows = training.data.rows
    X, y = read_labelled(sheet, rows.columns, rows.categories, label, case, training.classes)
    X.index = y.index = row_names(sheet, named_columns(sheet, ids, "--id"))
    if training.groups is None:
        return X, y, None
    return X, y, read_groups(sheet, sheet.column(str(training.groups.name), "given as --group"))


def read_groups(sheet: Sheet, column: str) -> pd.Series:
    groups = sheet.cells[column]
    for line in groups.index[groups == ""]:
        raise DataError(f"{sheet.place(line, column)}: the group is empty. Every row needs one.")
    return groups


def row_names(sheet: Sheet, id_columns: Sequence[str]) -> pd.Index:
    """What messages and reports call each row: its --id cells, or else its line."""
    if not id_columns:
        return sheet.cells.index
    first, *others = (sheet.cells[name] for name in id_columns)
    return pd.Index(first.str.cat(others, sep=" ") if others else first, name=" ".join(id_columns))


def read_loss(
    path: Path | None, form: Format, classes: Sequence[Any], reject_cost: float | None, default: Any = None
) -> Loss:
    """The loss in force, which is said back so that a transposed matrix gets noticed."""
    costs = default if path is None else files.read_loss(path, classes, replace(form, separator=None))
    loss = as_loss(costs, pd.Series(classes).to_numpy(), reject_cost)
    console.note("Loss: " + "\n      ".join(loss.in_words()))
    return loss


def parse_class_prior(text: str | None, classes: Sequence[Any]) -> dict[Any, float] | None:
    if text is None:
        return None
    if text.lower() in ("equal", "uniform"):
        return dict.fromkeys(classes, 1 / len(classes))
    entries = re.findall(_PRIOR_ENTRY, text)
    if not entries or re.sub(_PRIOR_ENTRY, "", text).strip():
        example = ",".join(f"{label}={1 / len(classes):.3g}" for label in classes[:3]) + ",..." * (
            len(classes) > 3
        )
        raise DataError(f"--class-prior takes 'equal', or every probability, as in {shlex.quote(example)}")
    labels = [meant(name, classes) for name, _ in entries]
    refuse_repeats(labels, "--class-prior")
    prior = {label: float(value) for label, (_, value) in zip(labels, entries, strict=True)}
    as_class_prior(prior, pd.Series(classes).to_numpy())
    return prior


def _assigned(sheet: Sheet, assignments: Sequence[str], features: list[str]) -> dict[tuple[str, ...], str]:
    assigned: dict[tuple[str, ...], str] = {}
    for names, spec in map(split_assignment, assignments):
        columns = named_columns(sheet, [names], "--column")
        for name in columns:
            if name not in features:
                raise DataError(f"--column names {name!r}, which is the label or is left out.")
            if any(name in earlier for earlier in assigned):
                raise DataError(f"--column names {name!r} twice. A column has one family.")
        assigned[tuple(columns)] = spec
    return assigned


def _with_notes(sheet: Sheet, X: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    for note in notes:
        console.note(f"{sheet.path}: {note}")
    return X


def _suspects(sheet: Sheet, X: pd.DataFrame, insisted: set[str]) -> dict[str, str]:
    """Identifiers, dates and free text, which go before any model sees them."""
    table = as_table(X)
    suspects = {name: kind for name, kind in unlike_categories(table).items() if name not in insisted}
    for name, kind in suspects.items():
        option, quoted = "--id" if kind == "identifiers" else "--drop", shlex.quote(name)
        console.warn(
            f"The column {name!r} looks like {kind}, and is ignored. Confirm that with {option} {quoted}, "
            f"or use it with --column {quoted}=categorical"
        )
    if len(suspects) == X.shape[1]:
        raise DataError(f"{sheet.path} has no feature: its columns hold identifiers, dates or free text.")
    for name in [name for name in row_counters(table) if name not in insisted]:
        console.warn(
            f"The column {name!r} seems to number the rows, yet is a feature. If the rows are sorted, it "
            f"gives the class away. To leave it out, add: --id {shlex.quote(name)}"
        )
    return suspects
