"""Weighted quantiles of each feature. Cells come as (feature, row), with NaN where missing."""

import numpy as np

from pplbayes.kernels.blocks import Floats

_ROUNDING = 1e-10  # sums of weights that differ by a smaller share are equal


def quantile_ends(cells: Floats, weights: Floats, level: float = 0.5) -> Floats:
    """The least and the greatest value that splits the weight at ``level``: (2, feature).

    >>> quantile_ends(np.array([[0.0, 4.0, 9.0]]), np.array([3.0, 1.0, 2.0])).ravel()
    array([0., 4.])
    """
    is_missing = np.isnan(cells)
    if level == 0.5 and (weights == weights[0]).all() and not is_missing.any():
        half, is_odd = divmod(len(weights), 2)
        parted = np.partition(cells, half, axis=1)
        return np.stack([parted[:, : half + is_odd].max(axis=1), parted[:, half]])
    order = np.argsort(np.where(is_missing, np.inf, cells), axis=1)
    ascending = np.take_along_axis(cells, order, axis=1)
    reached = np.where(np.isnan(ascending), 0.0, weights[order]).cumsum(axis=1)
    ends = [
        (reached >= (level + slack) * reached[:, -1:]).argmax(axis=1) for slack in (-_ROUNDING, _ROUNDING)
    ]
    return ascending[np.arange(len(cells)), ends]


def median(cells: Floats, weights: Floats) -> Floats:
    """Where a whole interval splits the weight in half, its midpoint. NaN for a feature with no value."""
    return quantile_ends(cells, weights).mean(axis=0)


def present_sum(terms: Floats, weights: Floats) -> Floats:
    """Each feature's weighted sum of the terms that are not NaN."""
    total = terms @ weights
    return np.where(np.isnan(terms), 0.0, terms) @ weights if np.isnan(total).any() else total


def present_weight(cells: Floats, weights: Floats) -> Floats:
    is_missing = np.isnan(cells)
    return ~is_missing @ weights if is_missing.any() else np.full(len(cells), weights.sum())
