"""The terms of a row's log density: which cells each covers, and how missing ones are integrated out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.multivariate import MvStudentTRV
from pytensor.graph import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.basic import MvNormalRV

from pplbayes.errors import ModelError, listing
from pplbayes.graph.declare import Declared
from pplbayes.graph.definition import Definition
from pplbayes.graph.functions import numpy_function


@dataclass(frozen=True)
class Observed:
    """One observed variable. ``cells[term]`` are the columns that each of its terms is a density of."""

    name: str
    cells: NDArray[np.intp]
    is_discrete: bool
    has_marginals: bool


def observed_columns(declared: Declared, definition: Definition) -> list[NDArray[np.intp]]:
    """For each observed variable, the column behind each entry of one row. Every column must occur once."""
    model, width, n_rows = declared.model, len(definition.columns), 3
    x = declared.x.type()
    # Far from 0 and 1 and unevenly spaced, so that no transformation maps the cells onto each other.
    marks = 1009.0 + np.arange(n_rows * width, dtype=np.float64).reshape(n_rows, width) ** 2
    found = []
    for variable in model.observed_RVs:
        value = model.rvs_to_values[variable]
        roots = list(graph_inputs([value]))
        if declared.x not in roots:
            raise ModelError(
                f"The variable {variable.name!r} in {definition.name!r} observes something other than x. "
                "Observe the function's argument x, or columns of it such as x[:, 0]; leave y unobserved."
            )
        (seen,) = numpy_function([x], [graph_replace(value, {declared.x: x})])(marks)
        position = np.searchsorted(marks.ravel(), seen).clip(max=marks.size - 1)
        if not np.array_equal(marks.ravel()[position], seen):
            raise ModelError(
                f"The variable {variable.name!r} in {definition.name!r} observes a function of x, whose density "
                "is not that of x: the Jacobian is missing. Observe x itself under the matching distribution "
                "(pm.LogNormal for log(x); pm.CustomDist(dist=...) in general), or transform the table first."
            )
        if (
            np.shape(seen)[:1] != (n_rows,)
            or (np.moveaxis(position // width, 0, -1) != np.arange(n_rows)).any()
        ):
            raise ModelError(
                f"The variable {variable.name!r} in {definition.name!r} must observe every row, along its first "
                "axis. Select columns only, as in x[:, :2], and index parameters by class, as in mu[y]."
            )
        found.append(position[0] % width)
    times = np.bincount(np.concatenate([columns.ravel() for columns in found]), minlength=width)
    names = np.array(definition.columns)
    if (times == 0).any():
        raise ModelError(
            f"Nothing in {definition.name!r} observes the column {listing(names[times == 0])}. "
            "Give every column a likelihood, or leave it out of X."
        )
    if (times > 1).any():
        raise ModelError(
            f"The model {definition.name!r} observes the column {listing(names[times > 1])} more than once, "
            "which counts its evidence twice. Give each column one likelihood."
        )
    return found


def describe_observed(
    variable: Any, columns: NDArray[np.intp], log_density: Any, model_name: str
) -> Observed:
    joint_axes = variable.ndim - log_density.ndim
    if not 0 <= joint_axes < variable.ndim or log_density.type.shape[0] is not None:
        raise ModelError(
            f"The log density of {variable.name!r} in {model_name!r} does not have one value for each row. "
            "Check that nothing fixes the number of rows. A logp function must not sum over rows: "
            "return a value for each cell, or sum over axis=-1 only."
        )
    cells = columns.reshape(-1, int(np.prod(columns.shape[columns.ndim - joint_axes :])))
    is_elliptical = isinstance(variable.owner.op, MvNormalRV | MvStudentTRV)
    return Observed(variable.name, cells, variable.dtype.startswith(("int", "uint", "bool")), is_elliptical)


def marginal_log_density(value: Any, parameters: list[Any], patterns: Any, pattern: Any) -> Any:
    """A multivariate normal's or Student-t's log density over the cells that are present.

    Row i has the cells where ``patterns[pattern[i]]`` is 1. Giving the others no deviation, unit variance
    and no covariance leaves the Mahalanobis distance and the determinant of the marginal.
    """
    *dof, mean, scale = parameters
    identity = pt.eye(patterns.type.shape[-1])
    is_shared = value.ndim == 2 and all(scale.type.broadcastable[:-2])
    present = (
        patterns if is_shared else patterns[pattern]
    )  # one factorisation for each pattern, if that serves
    root = pt.linalg.cholesky(
        scale * present[..., :, None] * present[..., None, :] + identity * (1 - present[..., None, :])
    )
    whitener = pt.linalg.solve_triangular(root, identity, lower=True, b_ndim=2)
    log_root = pt.log((root * identity).sum(axis=-1)).sum(axis=-1)
    if is_shared:
        whitener, log_root, present = whitener[pattern], log_root[pattern], present[pattern]
    distance = pt.sqr((whitener * ((value - mean) * present)[..., None, :]).sum(axis=-1)).sum(axis=-1)
    size = present.sum(axis=-1)
    if not dof:
        return -0.5 * (size * np.log(2 * np.pi) + distance) - log_root
    (nu,) = dof
    constant = pt.gammaln((nu + size) / 2) - pt.gammaln(nu / 2) - size / 2 * pt.log(nu * np.pi)
    return constant - (nu + size) / 2 * pt.log1p(distance / nu) - log_root
