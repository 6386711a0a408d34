"""Labelled rows in whatever form the user gave them, so that any classifier can be handed a part."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing

from pplbayes.data.labelled import as_labels, as_weights, encode_labels
from pplbayes.data.table import BOOLEAN, Table, row_name
from pplbayes.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class Rows:
    """``y`` indexes ``classes``. Rows that share a ``unit`` are not independent: a group, or copies.

    ``X`` is what the user gave. ``typed``, if there is one, holds the same cells with each column's type
    settled on all rows, and ``found`` names its categorical columns whose levels the user did not declare.
    """

    X: Any
    y: NDArray[np.intp]
    classes: NDArray[Any]
    weights: NDArray[np.float64]
    unit: NDArray[np.intp]
    index: pd.Index
    typed: pd.DataFrame | None = None
    found: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: NDArray[np.intp]) -> Self:
        parts: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("y", "weights", "unit", "index")
        }
        typed = None if self.typed is None else self.typed.iloc[rows]
        return replace(self, X=_safe_indexing(self.X, rows), typed=typed, **parts)

    def with_types(self, table: Table) -> Self:
        """Keep the types that ``table``, which was made of all these rows, gave the columns."""
        is_frame = isinstance(self.X, pd.DataFrame)
        if not table.categories and (not is_frame or all(dtype.kind in "iuf" for dtype in self.X.dtypes)):
            return self
        names = self.X.columns if is_frame else pd.RangeIndex(len(table.columns))
        found = tuple(
            name
            for name, own in zip(names, table.columns, strict=True)
            if table.categories.get(own, BOOLEAN) != BOOLEAN
            and not (is_frame and self.X[name].dtype == "category")
        )
        return replace(self, typed=table.to_frame().set_axis(names, axis="columns"), found=found)

    @property
    def features(self) -> Any:
        """What this package's classifiers get. A level that only other rows show is unknown to these."""
        if self.typed is None:
            return self.X
        frame = self.typed.copy(deep=False)
        for name in self.found:
            frame[name] = frame[name].cat.remove_unused_categories()
        return frame

    @property
    def labels(self) -> NDArray[Any]:
        return self.classes[self.y]

    @property
    def sample_weight(self) -> NDArray[np.float64] | None:
        return None if (self.weights == 1).all() else self.weights

    @property
    def shares(self) -> NDArray[np.float64]:
        """Each class's share of the weight."""
        return np.bincount(self.y, self.weights, len(self.classes)) / self.weights.sum()

    @cached_property
    def fingerprint(self) -> NDArray[np.uint64]:
        """A hash of each row with its label."""
        if sparse.issparse(self.X):
            cells = self.X @ np.random.default_rng(0).normal(size=self.X.shape[1])
            return _combine([_hash(cells), _hash(self.y)])
        return _combine([*self._cell_hashes, _hash(self.y)])

    @cached_property
    def has_copies(self) -> bool:
        """Whether rows repeat far more often than their cells' values would make them by chance.

        Two answers to three yes-or-no questions are often equal without either being a copy of the other,
        and holding out all such rows together would hide from a model what it would rightly have seen.
        """
        repeats = len(self) - len(np.unique(self.fingerprint))
        if not repeats or sparse.issparse(self.X):
            return repeats > 0
        rng = np.random.default_rng(0)
        shuffled = [cells[np.lexsort((rng.random(len(self)), self.y))] for cells in self._cell_hashes]
        by_chance = len(self) - len(np.unique(_combine([*shuffled, _hash(np.sort(self.y))])))
        return repeats > 2 * by_chance

    @property
    def _cell_hashes(self) -> list[NDArray[np.uint64]]:
        frame = self.X if isinstance(self.X, pd.DataFrame) else pd.DataFrame(self.X.reshape(len(self), -1))
        columns = sorted(frame.items(), key=lambda item: str(item[0]))
        return [_hash(cells.to_numpy(float) if cells.dtype.kind in "biuf" else cells) for _, cells in columns]


def as_rows(X: Any, y: Any, sample_weight: Any, groups: Any, classes: NDArray[Any] | None = None) -> Rows:
    """Check the parts against each other. Test rows come with the ``classes`` that they may have."""
    X = _indexable(X)
    n_rows = X.shape[0]
    if not n_rows:
        raise DataError(f"{'X' if classes is None else 'The test set'} has no rows.")
    labels, weights = as_labels(y, n_rows), as_weights(sample_weight, n_rows)
    if classes is None:
        classes = encode_labels(labels[weights > 0])[1]
    codes = pd.Index(classes).get_indexer(pd.Index(labels))
    unknown = (codes < 0) & (weights > 0)
    if unknown.any():
        raise DataError(
            f"The test set has the label {listing(pd.unique(labels[unknown]))} (first in "
            f"{row_name(y, int(unknown.argmax()))}), which no training row has; the classes are "
            f"{listing(classes)}. Add training rows for it, or leave its test rows out."
        )
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(n_rows)
    rows = Rows(X, np.maximum(codes, 0), classes, weights, np.arange(n_rows), index)
    if groups is not None:
        return replace(rows, unit=_group_codes(groups, n_rows))
    return replace(rows, unit=pd.factorize(rows.fingerprint)[0]) if rows.has_copies else rows


def _indexable(X: Any) -> Any:
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        return X.tocsr()
    values = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
    if values.dtype.kind == "U" and values.ndim == 2 and not isinstance(X, np.ndarray):
        return np.array(X, dtype=object)  # a list's numbers and NaNs must not turn into text
    if not values.ndim:
        raise DataError(f"X must hold one row for each label, but it is {listing([X])}.")
    return values


def _group_codes(groups: Any, n_rows: int) -> NDArray[np.intp]:
    if np.shape(groups) != (n_rows,):
        raise DataError(
            f"groups has shape {np.shape(groups)}, but there are {n_rows} rows: give each row's group."
        )
    codes = pd.factorize(pd.Series(groups))[0]
    if (codes < 0).any():
        raise DataError(f"There is no group in {row_name(groups, int(codes.argmin()))}. Give every row one.")
    return codes


def _hash(cells: Any) -> NDArray[np.uint64]:
    return pd.util.hash_array(np.asarray(cells))


def _combine(hashes: list[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(hashes))), index=False).to_numpy()
