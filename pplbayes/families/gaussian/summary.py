"""The one pass over the training rows, shared by everything that a fit does with them."""

from dataclasses import dataclass, fields
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.errors import DataError, listing
from pplbayes.families.base import Stack
from pplbayes.kernels.blocks import Floats, Positions, Units
from pplbayes.kernels.gaps import Gaps
from pplbayes.kernels.moments import Moments, Scatter, ratio, take_rows, weighted_moments

VARIANCE_FLOOR = 1e-9
"""The least variance that maximum likelihood gives in any direction, as a share of the columns' own."""

SCATTER: dict[str, Scatter] = {
    "full": "each",
    "tied": "pooled",
    "diagonal": "diagonal",
    "spherical": "diagonal",
}

_SAFE_MAGNITUDE = 1e100
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Summary:
    """The moments of the complete rows, and of every column's present cells, for ``values / unit``."""

    complete: Moments
    by_column: Moments
    unit: Floats

    @classmethod
    def from_arrays(cls, arrays: Stack) -> Self:
        complete, by_column = (
            Moments(*(arrays[f"{part}_{field.name}"] for field in fields(Moments)))
            for part in ("complete", "by_column")
        )
        return cls(complete, by_column, arrays["unit"])

    def to_arrays(self) -> Stack:
        parts = {"complete": self.complete, "by_column": self.by_column}
        return {"unit": self.unit} | {
            f"{part}_{name}": value for part in parts for name, value in vars(parts[part]).items()
        }

    def __add__(self, other: Self) -> Self:
        """The summary of both sets of rows, in the units of whichever has the larger values."""
        unit = np.where(self._magnitude() >= other._magnitude(), self.unit, other.unit)
        common = Scaling(np.zeros(len(unit)), unit, np.ones(len(unit), dtype=bool))
        with np.errstate(over="ignore"):
            mine, theirs = self.scaled(common), other.scaled(common)
        return type(self)(mine[0] + theirs[0], mine[1] + theirs[1], unit)

    def _magnitude(self) -> Floats:
        return (np.abs(self.by_column.mean) + np.sqrt(np.abs(self.by_column.scatter))).max(axis=0) * self.unit

    def order(self, scaling: Scaling) -> Positions:
        """The used columns by falling share of variance within classes."""
        within = ratio(self.by_column.scatter.sum(axis=0), self.by_column.count.sum(axis=0))
        share = within[scaling.used] / (scaling.scale / self.unit)[scaling.used] ** 2
        return np.argsort(-share.round(10), kind="stable")

    def scaling(self) -> Scaling:
        """Each column's mean and standard deviation. One that varies by no more than rounding is not used."""
        count, mean = self.by_column.count, self.by_column.mean
        total = count.sum(axis=0)
        origin = np.take_along_axis(mean, count.argmax(axis=0)[None], axis=0)[0]
        offsets = np.where(count > 0, mean - origin, 0.0)
        shift = ratio((count * offsets).sum(axis=0), total)
        squares = (self.by_column.scatter + count * (offsets - shift) ** 2).sum(axis=0)
        spread = np.sqrt(ratio(np.maximum(squares, 0.0), total))
        used = spread > _ROUNDING * np.abs(origin)
        return Scaling((origin + shift) * self.unit, np.where(used, spread * self.unit, 1.0), used)

    def scaled(self, scaling: Scaling) -> tuple[Moments, Moments]:
        """Both sets of moments, as the model sees them."""
        columns, center, scale = units_of(scaling)
        units = Units(columns, center / self.unit[columns], scale / self.unit[columns])
        return self.complete.in_units(units), self.by_column.in_units(units)


_summaries: WeakKeyDictionary[Labelled, dict[Scatter, Summary]] = WeakKeyDictionary()


def summarise(data: Labelled, kind: Scatter) -> Summary:
    """The summary of these rows, which is remembered for as long as they exist."""
    known = _summaries.setdefault(data, {})
    if kind not in known:
        known[kind] = _summarise(data, kind)
    return known[kind]


def units_of(scaling: Scaling) -> Units:
    return Units(np.flatnonzero(scaling.used), scaling.center[scaling.used], scaling.scale[scaling.used])


def gaps_of(data: Labelled, scaling: Scaling, complete: Moments) -> tuple[Moments, Gaps | None]:
    """The moments of the rows that have every used cell, and the other rows. An empty row says nothing."""
    rows = data.rows.incomplete
    if not len(rows):
        return complete, None
    values, y, weights = scaling.apply(take_rows(data.rows.values, rows)), data.y[rows], data.weights[rows]
    n_missing = np.isnan(values).sum(axis=1)
    n_classes = len(data.classes)
    kind: Scatter = "pooled" if len(complete.scatter) == 1 else "each"
    whole = weighted_moments(values, y, weights, n_classes, kind, rows=np.flatnonzero(n_missing == 0))
    partial = (n_missing > 0) & (n_missing < values.shape[1])
    gaps = Gaps(values[partial], y[partial], weights[partial], n_classes) if partial.any() else None
    return complete + whole, gaps


def _summarise(data: Labelled, kind: Scatter) -> Summary:
    values, incomplete = data.rows.values, data.rows.incomplete
    unit = np.ones(values.shape[1])
    sizes = np.fmax.reduce(np.abs(values[:: max(len(values) // 64, 1)], dtype=np.float64))
    is_extreme = (sizes > _SAFE_MAGNITUDE) | ((sizes > 0) & (sizes < 1 / _SAFE_MAGNITUDE))
    if is_extreme.any():  # the squares would leave the range of a float
        unit[is_extreme] = sizes[is_extreme]
        values = values / unit

    def moments(kind: Scatter, rows: Positions | None, has_gaps: bool = False) -> Moments:
        return weighted_moments(
            values, data.y, data.weights, len(data.classes), kind, rows=rows, has_gaps=has_gaps
        )

    complete = moments(kind, np.delete(np.arange(len(data)), incomplete) if len(incomplete) else None)
    with np.errstate(over="ignore", invalid="ignore"):
        by_column = complete.diagonal()
        if len(incomplete):
            by_column += moments("diagonal", incomplete, has_gaps=True)
        overflows = ~np.isfinite((by_column.scatter + by_column.count * by_column.mean**2).sum(axis=0))
    if overflows.any():
        raise DataError(
            f"Column {listing(np.array(data.rows.columns)[overflows])} holds a value too large to square. "
            "If it stands for a missing value, replace it with NaN."
        )
    return Summary(complete, by_column, unit)
