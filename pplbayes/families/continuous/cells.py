"""Rows as these families read them: class by class, checked against a support, or with outliers tamed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.errors import DataError
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, Units, map_blocks, spans
from pplbayes.kernels.medians import median
from pplbayes.kernels.moments import ratio, take_rows

POSITIVE = float(np.finfo(np.float64).smallest_subnormal)
_FARTHEST = 1e100  # in standard units: squares stay finite
_TAME = 6.0  # median absolute deviations: four standard deviations of a Gaussian


def members_of(data: Labelled) -> list[Positions]:
    """The positions of each class's rows."""
    order = np.argsort(data.y.astype(np.min_scalar_type(len(data.classes))), kind="stable")
    return np.split(order, np.bincount(data.y, minlength=len(data.classes)).cumsum()[:-1])


def map_classes[Result](work: Callable[[Positions], Result], data: Labelled) -> list[Result]:
    """``work`` on the positions of each class's rows, on several threads if the table is large."""
    members = members_of(data)
    return map_blocks(work, members) if data.rows.values.size > BLOCK_CELLS else list(map(work, members))


def cells_of(values: NDArray[np.floating], units: Units, rows: Positions | None = None) -> Floats:
    """These rows, or all, on the model's scale, as (feature, row)."""
    cells = np.empty((len(units.columns), len(values if rows is None else rows)))
    for some in spans(cells.shape[1], BLOCK_CELLS // 8 // values.shape[1] + 64):
        block = np.empty_like(cells[:, some], order="C")  # small enough to stay in the cache
        units.transposed(values[some] if rows is None else take_rows(values, rows[some]), block)
        np.clip(block, -_FARTHEST, _FARTHEST, out=cells[:, some])
    return cells


def by_class[Result](work: Callable[[Floats, Floats], Result], data: Labelled, units: Units) -> list[Result]:
    """``work(cells, weights)`` for each class. One that has no rows gets a row of missing cells."""

    def run(rows: Positions) -> Result:
        if not len(rows):
            return work(np.full((len(units.columns), 1), np.nan), np.ones(1))
        return work(cells_of(data.rows.values, units, rows), data.weights[rows])

    return map_classes(run, data)


def tamed(data: Labelled) -> Labelled:
    """The rows with each wild cell pulled in towards its class's median, to set scales and priors by."""
    values, members = data.rows.dense().copy(), members_of(data)

    def measure(rows: Positions) -> Floats:
        cells, weights = np.ascontiguousarray(values[rows].T), data.weights[rows]
        if not len(rows):
            return np.full((2, len(cells)), np.nan)
        centre = median(cells, weights)
        return np.stack([centre, median(np.abs(cells - centre[:, None]), weights)])

    centres, spreads = np.stack(map_classes(measure, data), axis=1)
    pooled = ratio(data.counts @ np.nan_to_num(spreads), data.counts @ ~np.isnan(spreads))
    # Where most values tie in every class, nothing says which of the others are wild.
    reaches = np.where(pooled > 1e-12 * np.abs(centres), _TAME * np.maximum(spreads, pooled), np.inf)
    for rows, centre, reach in zip(members, centres, reaches, strict=True):
        values[rows] = values[rows].clip(centre - reach, centre + reach)
    return replace(data, rows=replace(data.rows, values=values))


def excused_constants(
    data: Labelled, least: Floats | float, needs: str, earlier: Floats | None = None
) -> Floats:
    """Refuse any cell below ``least``, unless its column is constant and so ignored.

    Returns those constants, and NaN for the other columns. ``earlier`` is that result for the batches so
    far, with infinity for a column that has shown a valid value.
    """
    values = data.rows.values
    if earlier is None and np.fmin.reduce(values, axis=None) >= np.max(least):
        return np.full(values.shape[1], np.nan)
    low, least = np.fmin.reduce(values, axis=0).astype(np.float64), np.broadcast_to(least, values.shape[1])
    earlier = np.full(len(low), np.nan) if earlier is None else earlier
    lowest = np.fmin(low, earlier)
    for column in np.flatnonzero(lowest < least):
        cells = values[:, column].astype(np.float64)
        if np.fmax.reduce(cells, initial=earlier[column]) > lowest[column]:
            rows = np.flatnonzero(cells < least[column])
            place = (
                f"{cells[rows[0]]:g} in row {rows[0]} (counting from 0), and {len(rows)} such values in all"
                if len(rows)
                else f"{lowest[column]:g} in earlier batches"
            )
            raise DataError(
                f"The column {data.rows.columns[column]!r} holds {place}, but {needs}. Replace a code for "
                "a missing value with NaN, or give this column another family with pb.Columns."
            )
    return np.where(lowest < least, lowest, np.nan)
