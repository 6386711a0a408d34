"""Which rows train and which are scored, and what a reader should know about that choice."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from pplbayes.errors import DataError, listing
from pplbayes.evaluation.rows import Rows
from pplbayes.findings import Finding

_MOST_POSITIONS = 100_000_000  # held by all splits together: 800 MB
_MANY_COPIES = 0.02  # a share of the scored rows


class Split(NamedTuple):
    train: NDArray[np.intp]
    test: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Folds:
    """Each split takes its ``train`` from ``training`` and its ``test`` from ``scored``.

    These are the same rows unless there is a test set. A *case* is one row scored in one split.
    """

    training: Rows
    scored: Rows
    splits: list[Split]
    description: str

    @property
    def has_test_set(self) -> bool:
        return self.scored is not self.training

    @cached_property
    def all_training(self) -> Rows:
        """The rows of the final fit: all but those of weight zero."""
        weights = self.training.weights
        return self.training if weights.all() else self.training.take(np.flatnonzero(weights))

    @cached_property
    def case_row(self) -> NDArray[np.intp]:
        return np.concatenate([split.test for split in self.splits])

    @cached_property
    def case_split(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.splits)), [len(split.test) for split in self.splits])

    @cached_property
    def case_unseen(self) -> NDArray[np.bool_]:
        """Whether each case's class was absent from its training rows."""
        return np.concatenate(
            [~np.isin(self.scored.y[test], self.training.y[train]) for train, test in self.splits]
        )

    @cached_property
    def training_size(self) -> float:
        return float(np.mean([len(split.train) for split in self.splits]))


def with_test_set(training: Rows, test: Rows) -> Folds:
    split = Split(np.flatnonzero(training.weights), np.arange(len(test)))
    return Folds(training, test, [split], f"a test set of {len(test):,} rows")


def cross_validation(rows: Rows, cv: Any, groups: Any, seed: int) -> Folds:
    """Splits from a number of folds, a scikit-learn splitter, or a list of (train, test) positions."""
    if isinstance(cv, Integral):
        pairs: Iterable[Any] = stratified(rows.y, rows.unit, _checked_count(int(cv), rows), seed)
        description = f"{cv}-fold cross-validation" + (" by group" if groups is not None else "")
    elif isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise DataError(
            f"cv is {cv!r}. Give a number of folds, a scikit-learn splitter, or (train, test) pairs."
        )
    else:
        pairs = _ask(cv, rows, groups) if hasattr(cv, "split") else list(cv)
        description = f"cross-validation by {type(cv).__name__ if hasattr(cv, 'split') else 'given splits'}"
    splits = [_checked_split(rows, number, *pair) for number, pair in enumerate(pairs, 1)]
    splits = [split for split in splits if len(split.test)]
    if not splits:
        raise DataError("cv gave no split with a row to score. A generator of splits can be used only once.")
    return Folds(rows, rows, splits, description)


def stratified(y: NDArray[np.intp], unit: NDArray[np.intp], n_folds: int, seed: int) -> list[Split]:
    """Shuffled folds with about the same class shares, in which each unit stays whole."""
    _, first, unit = np.unique(unit, return_index=True, return_inverse=True)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # rare classes become findings
        if (y[first][unit] != y).any():
            splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
            return [Split(*pair) for pair in splitter.split(y, y, unit)]
        # Units of one class each can be dealt out like rows, which is much quicker.
        dealt = StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(first, y[first])
        held_out = [np.isin(unit, units) for _, units in dealt]
    return [Split(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out]


def most_folds(y: NDArray[np.intp], unit: NDArray[np.intp]) -> int:
    """The number of units in the class that has the most."""
    return int(np.bincount(np.unique(np.column_stack([y, unit]), axis=0)[:, 0]).max())


def _checked_count(n_folds: int, rows: Rows) -> int:
    if n_folds < 2:
        raise DataError(f"cv={n_folds} is too few folds: give 2 or more, or a test set.")
    _check_size(n_folds, rows)
    most = most_folds(rows.y, rows.unit)
    if n_folds > most:
        units = "rows" if len(np.unique(rows.unit)) == len(rows) else "groups or distinct rows"
        fewer = f"Use cv={most}, or" if most > 1 else "Get more data, or"
        raise DataError(
            f"{n_folds} stratified folds cannot be made: the largest class has {most} {units}. "
            f"{fewer} pass a splitter such as LeaveOneOut() or LeaveOneGroupOut()."
        )
    return n_folds


def _check_size(n_splits: int, rows: Rows) -> None:
    if n_splits * len(rows) > _MOST_POSITIONS:
        raise DataError(
            f"{n_splits:,} splits of {len(rows):,} rows are too many: their product may be at most "
            f"{_MOST_POSITIONS:,}. Use fewer folds or a test set; posterior arms report leave-one-out anyway."
        )


def _ask(splitter: Any, rows: Rows, groups: Any) -> list[Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            _check_size(splitter.get_n_splits(rows.X, rows.labels, groups), rows)
            return list(splitter.split(rows.X, rows.labels, groups))
    except (TypeError, ValueError) as error:
        raise DataError(f"The splitter {splitter!r} cannot split these rows: {error}") from error


def _checked_split(rows: Rows, number: int, *parts: Any) -> Split:
    try:
        train, test = (np.arange(len(rows))[np.asarray(part)] for part in parts)
    except (IndexError, ValueError) as error:
        raise DataError(f"Split {number} must be a (train, test) pair of row positions: {error}") from error
    train, test = train[rows.weights[train] > 0], test[rows.weights[test] > 0]
    if np.isin(test, train).any():
        raise DataError(
            f"Split {number} scores rows that it also trains on. Train and test must not overlap."
        )
    present = np.unique(rows.y[train])
    if len(present) < 2:
        raise DataError(
            f"Split {number} trains on fewer than two classes ({listing(rows.classes[present])}), so nothing "
            "can be fitted. Use stratified folds; each class needs at least two rows, in different groups."
        )
    return Split(train, test)


def fold_findings(folds: Folds, groups: Any, test_groups: Any) -> list[Finding]:
    """Classes that training never sees, and rows that it has in effect seen already."""
    training, scored = folds.training, folds.scored
    found = []

    unseen = scored.y[folds.case_row[folds.case_unseen]]
    if len(unseen):
        message = (
            f"The class {listing(training.classes[np.unique(unseen)])} was absent from the training rows "
            f"when {len(unseen):,} of its rows were scored. Every arm gives those rows probability 0, which "
            "counts as a mistake and adds the largest possible log loss."
        )
        found.append(
            Finding("absent class", "warning", message, "Get more rows of it, or merge it into another.")
        )

    if groups is not None and folds.has_test_set and test_groups is None:
        message = "No groups were given for the test rows, so the intervals treat those rows as independent."
        found.append(Finding("test groups", "note", message))
    elif groups is not None:
        ours, theirs = (groups, test_groups) if folds.has_test_set else (training.unit, training.unit)
        if shared := _seen(folds, np.asarray(ours), np.asarray(theirs)):
            message = (
                f"{shared:,} scored rows had rows of their own group in training, which flatters every arm."
            )
            found.append(
                Finding("split groups", "warning", message, "Keep each group on one side of a split.")
            )

    repeats = len(training) - len(np.unique(training.fingerprint))
    leaked = _seen(folds, training.fingerprint, scored.fingerprint)
    copies = training.has_copies or (
        folds.has_test_set and leaked > 2 * repeats * len(scored) / len(training)
    )
    if leaked and copies:
        message = f"{leaked:,} scored rows had an identical row in training, which flatters the scores."
        remedy = "Remove the copies" + (
            "." if folds.has_test_set else ", or give cv as a number to keep them in one fold."
        )
        many = leaked > _MANY_COPIES * len(folds.case_row)
        found.append(Finding("repeated rows", "warning" if many else "note", message, remedy))
    elif leaked:
        message = (
            f"{leaked:,} scored rows had an identical row in training. Columns with so few values repeat "
            "about this often by chance, so the rows were treated as independent."
        )
        found.append(
            Finding("repeated rows", "note", message, "If they are copies, give them the same group.")
        )
    elif repeats:
        fate = "count twice in training" if folds.has_test_set else "were always held out together with it"
        message = f"Rows that repeat an earlier one ({repeats:,} in all) {fate}."
        found.append(Finding("repeated rows", "note", message))
    return found


def _seen(folds: Folds, training_keys: NDArray[Any], scored_keys: NDArray[Any]) -> int:
    """How many scored rows, in some split, share their key with a training row."""
    seen = [test[pd.Index(scored_keys[test]).isin(training_keys[train])] for train, test in folds.splits]
    return len(np.unique(np.concatenate(seen)))
