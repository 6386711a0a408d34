"""A fit's log density split over the columns, or groups of columns, on which it factorises.

A calibrated fit's factors come multiplied by their weights.
"""

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.table import Table
from pplbayes.errors import ModelError
from pplbayes.families.base import ByColumn, Linear
from pplbayes.inference.fit import Fit
from pplbayes.inference.prediction import log_density

type Floats = NDArray[np.float64]
type Factors = list[tuple[NDArray[np.intp], Floats]]
"""The positions of each factor's columns, and its log density of shape (row, label)."""


def factor_densities(fit: Fit, rows: Table, log_prior: Floats) -> Factors:
    """The factors, part after part. They sum to the log density, up to a term that all classes share."""
    weights = _column_weights(fit)
    return [
        (positions[own], weighted(values, weights[positions[own[0]]]))
        for positions, leaf in fit.leaves
        for own, values in _of_leaf(leaf, rows.select(positions), log_prior)
    ]


def conditional_densities(fit: Fit, rows: Table, log_prior: Floats) -> Factors:
    """Each used column's log density given all the others; none if a column cannot be integrated out."""
    whole, weights = log_density(fit, rows, log_prior)[0], _column_weights(fit)
    try:
        with np.errstate(invalid="ignore"):
            return [
                (
                    np.array([j]),
                    weighted(whole - log_density(fit, _without(rows, [j]), log_prior)[0], weights[j]),
                )
                for j in np.flatnonzero(fit.family.scaling.used).tolist()
            ]
    except ModelError:
        return []


def linear_rule(fit: Fit) -> tuple[Floats, Floats] | None:
    """Weights (label, column) and intercepts (label,) of the log density, if it is linear in the row."""
    weights, intercepts = np.zeros((len(fit.counts), len(fit.family.columns))), np.zeros(len(fit.counts))
    for positions, leaf in fit.leaves:
        is_linear = isinstance(leaf.family, Linear) and leaf.method != "posterior"
        if not is_linear or (rule := leaf.family.linear_rule(leaf.stack)) is None:  # type: ignore[attr-defined]
            return None
        own = _column_weights(fit)[positions]
        weights[:, positions] = weighted(rule[0], own)
        if (own == own[0]).all():
            intercepts += weighted(rule[1], own[0])
        else:  # a column's share of the intercept is its density at zero
            origin = Table(np.zeros((1, len(own))), leaf.family.columns, categories=leaf.categories)
            for columns, values in _of_leaf(leaf, origin, intercepts):
                intercepts += weighted(values[0], own[columns[0]])
    return weights, intercepts


def weighted(log_densities: Floats, weights: Floats | float) -> Floats:
    """What is impossible stays so, even at a weight of zero."""
    return log_densities * np.maximum(weights, np.finfo(np.float64).tiny)


def only(rows: Table, columns: NDArray[np.intp] | list[int]) -> Table:
    """The same table with every other column missing."""
    return _without(rows, np.delete(np.arange(len(rows.columns)), columns))


def _column_weights(fit: Fit) -> Floats:
    return np.ones(len(fit.family.columns)) if fit.calibration is None else fit.calibration.by_column


def _of_leaf(fit: Fit, rows: Table, log_prior: Floats) -> Factors:
    family, everything = fit.family, np.arange(len(rows.columns))
    if isinstance(family, ByColumn) and fit.size == 1:
        by_column = family.log_density_by_column(fit.stack, rows, conjugate=fit.conjugate)
        if by_column is not None:
            return [(everything[[column]], values) for column, values in enumerate(by_column)]
    groups = family.factors
    is_independent = fit.size == 1 or (
        fit.term_blocks is not None and fit.term_blocks.max() + 1 == fit.term_blocks.shape[1]
    )
    if len(groups) > 1 and is_independent:
        try:
            return [(own, log_density(fit, only(rows, own), log_prior)[0]) for own in groups]
        except ModelError:  # one column's density reads another
            pass
    return [(everything, log_density(fit, rows, log_prior)[0])]


def _without(rows: Table, columns: NDArray[np.intp] | list[int]) -> Table:
    values = rows.dense().copy()
    values[:, columns] = np.nan
    return Table(values, rows.columns, rows.named, rows.categories)
