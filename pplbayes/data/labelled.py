"""Training data: rows, each with its class and weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from pplbayes.data.table import Table, row_name
from pplbayes.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class Labelled:
    """``y`` indexes the sorted ``classes``. Weights are positive: 3 means that the row was seen three times."""

    rows: Table
    y: NDArray[np.intp]
    weights: NDArray[np.float64]
    classes: NDArray[Any]

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(self.rows.take(rows), self.y[rows], self.weights[rows], self.classes)

    def select(self, positions: Sequence[int] | NDArray[np.intp]) -> Self:
        """Some of the columns."""
        rows = self.rows.select(positions)
        return self if rows is self.rows else replace(self, rows=rows)

    @cached_property
    def counts(self) -> NDArray[np.float64]:
        """The total weight of each class."""
        return np.bincount(self.y, self.weights, len(self.classes)).astype(np.float64)

    @cached_property
    def digest(self) -> str:
        """A hash by which a fit recognises its training rows without holding them."""
        hasher = xxhash.xxh3_128()
        for part in (self.y.astype(np.int64), self.weights):
            hasher.update(np.ascontiguousarray(part).data)
        for chunk in self.rows.chunks():
            hasher.update(chunk.data)
        return hasher.hexdigest()


def as_labelled(
    rows: Table, y: Any, sample_weight: Any = None, classes: NDArray[Any] | None = None
) -> Labelled:
    """Check labels and weights against the rows. Rows of weight zero are left out, as if never seen.

    Without ``classes`` they are found in ``y``; with them, any other label is refused.
    """
    labels = as_labels(y, len(rows))
    weights = as_weights(sample_weight, len(rows))
    if not weights.all():
        rows, labels, weights = rows.take(weights > 0), labels[weights > 0], weights[weights > 0]
    if classes is None:
        codes, classes = encode_labels(labels)
    else:
        codes = pd.Index(classes).get_indexer(pd.Index(labels))
        if (codes < 0).any():
            raise DataError(
                f"The label {listing(pd.unique(labels[codes < 0]))} is not among the classes {listing(classes)}."
            )
    return Labelled(rows, codes, weights, classes)


def as_labels(y: Any, n_rows: int) -> NDArray[Any]:
    """One label for each row, none of them missing."""
    if y is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    # NumPy would turn the NaN in ["a", nan] into the text "nan".
    given = pd.Series(y) if isinstance(y, list | tuple) and np.ndim(y) == 1 else y
    labels = np.asarray(given) if getattr(given, "ndim", 0) == 1 else column_or_1d(given, warn=True)
    if len(labels) != n_rows:
        raise DataError(f"X has {n_rows} rows but y has {len(labels)} labels.")
    unlabelled = np.flatnonzero(pd.isna(labels))
    if len(unlabelled):
        raise DataError(
            f"There is no label (y contains NaN) in {row_name(y, unlabelled[0])}; {len(unlabelled)} of "
            f"{n_rows} rows lack one. Label them or leave them out."
        )
    return labels


def encode_labels(labels: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Each label's position among the sorted classes, and those classes, of which there must be two or more."""
    codes, seen = pd.factorize(labels)
    if seen.dtype == object:
        if len({isinstance(label, str) for label in seen}) > 1:
            raise DataError(f"The labels mix text and numbers: {listing(seen)}. Use one type.")
        seen = pd.Series(seen, dtype=object).infer_objects().to_numpy()
    if seen.dtype.kind == "f" and not (np.isfinite(seen) & (seen == np.round(seen))).all():
        raise DataError(
            f"Unknown label type: the labels look continuous ({listing(seen, 3)}). "
            "A classifier needs classes; if these are classes, pass them as text."
        )
    if len(seen) < 2:
        raise DataError(
            f"Every row has the label {listing(seen)}: one class only. A classifier needs two or more."
        )
    order = np.argsort(seen)
    return np.argsort(order)[codes], seen[order]


def as_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise DataError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows: give one weight a row."
        )
    invalid = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(invalid):
        raise DataError(
            f"The weight of {row_name(sample_weight, invalid[0])} is {weights[invalid[0]]}. "
            "Weights must be finite and not negative."
        )
    if not weights.any():
        raise DataError("Every weight is zero: at least one must be positive.")
    return weights
