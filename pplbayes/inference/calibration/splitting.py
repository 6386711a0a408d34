"""The factors that get a weight each, and their log densities, of shape (factor, row, label)."""

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.families.base import ByColumn
from pplbayes.inference import prediction
from pplbayes.inference.factors import only
from pplbayes.inference.fit import Fit
from pplbayes.kernels.blocks import Floats

_MOST_COLUMNS = 100


def can_split(leaf: Fit) -> bool:
    """Whether a part's columns are independent, and few enough to be weighed one by one."""
    n_columns = len(leaf.family.columns)
    is_product = 1 < n_columns <= _MOST_COLUMNS and len(leaf.family.factors) == n_columns
    if not (is_product and isinstance(leaf.family, ByColumn) and leaf.size == 1):
        return False
    empty = Table(np.full((1, n_columns), np.nan), leaf.family.columns, categories=leaf.categories)
    return leaf.family.log_density_by_column(leaf.stack, empty, conjugate=leaf.conjugate) is not None


def has_exact_left_out(leaf: Fit) -> bool:
    return leaf.conjugate and leaf.size == 1


def densities(leaf: Fit, rows: Table, log_prior: Floats, split: bool) -> Floats:
    if split and isinstance(leaf.family, ByColumn):
        by_column = leaf.family.log_density_by_column(leaf.stack, rows, conjugate=leaf.conjugate)
        assert by_column is not None
        return by_column
    return prediction.log_density(leaf, rows, log_prior)[0][None]


def left_out_densities(leaf: Fit, data: Labelled, split: bool) -> Floats:
    tables = (only(data.rows, [column]) for column in range(len(data.rows.columns))) if split else [data.rows]
    left_out = prediction.conjugate(leaf).log_predictive_left_out
    return np.stack(
        [left_out(leaf.stack, Labelled(rows, data.y, data.weights, data.classes)) for rows in tables]
    )
