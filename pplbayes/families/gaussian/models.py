"""The PyMC models that define the Gaussian families, on standardised columns."""

from typing import Any

import numpy as np

from pplbayes.families.gaussian.prior import Prior
from pplbayes.kernels.blocks import Positions


def full(prior: Prior, order: Positions, x: Any) -> None:
    import pymc as pm

    covariance = wishart_covariance(prior, order)
    center, mean_strength = mean_prior(prior)
    mean = pm.MvNormal("mean", center, cov=covariance / mean_strength, dims="feature")
    pm.MvNormal("x", mean, cov=covariance, observed=x)


def tied(prior: Prior, order: Positions, x: Any, y: Any) -> None:
    import pymc as pm

    covariance = wishart_covariance(prior, order)
    center, mean_strength = mean_prior(prior)
    mean = pm.MvNormal("mean", center, cov=covariance / mean_strength, dims=("label", "feature"))
    pm.MvNormal("x", mean[y], cov=covariance, observed=x)


def independent(prior: Prior, dof: float, is_spherical: bool, x: Any) -> None:
    import pymc as pm

    precision = gamma_precision(prior, dof, is_spherical)
    center, mean_strength = mean_prior(prior)
    mean = pm.Normal("mean", center, (mean_strength * precision) ** -0.5, dims="feature")
    pm.Normal("x", mean, precision**-0.5, observed=x)


def gamma_precision(prior: Prior, dof: float, is_spherical: bool, dims: tuple[str, ...] = ()) -> Any:
    import pymc as pm

    nu = pm.Data("prior_dof", np.float64(dof))
    variance = pm.Data("prior_variance", prior.covariance[0] if is_spherical else prior.covariance)
    dims = dims if is_spherical else (*dims, "feature")
    return pm.Gamma("precision", nu / 2, nu * variance / 2, dims=dims or None)


def mean_prior(prior: Prior) -> tuple[Any, Any]:
    import pymc as pm

    center = pm.Data("prior_mean", prior.mean, dims="feature")
    return center, pm.Data("prior_mean_strength", np.float64(prior.mean_strength))


def wishart_covariance(prior: Prior, order: Positions, batch: tuple[int, ...] = ()) -> Any:
    """The inverse of a Wishart precision, whose rows and columns are the features taken in ``order``.

    PyMC's unconstrained scale is a Cholesky factor, so the mode depends on the order of the features.
    Taking them in an order that the data decide makes it the same however the user's columns are arranged.
    """
    import pymc as pm
    import pytensor.tensor as pt

    size = len(order)
    scale = np.linalg.inv(prior.strength * prior.covariance[np.ix_(order, order)])
    # A constant nu would be truncated to an integer.
    nu = pm.Data("prior_dof", np.float64(prior.strength + size - 1))
    scale_chol = pt.specify_shape(pm.Data("prior_scale_chol", np.linalg.cholesky(scale)), (size, size))
    precision = pm.Wishart("sorted_precision", nu=nu, scale_chol=scale_chol, size=batch or None)
    permutation = pt.specify_shape(pm.Data("feature_order", np.eye(size)[order]), (size, size))
    # Neither tau= nor inv(): PyMC then uses a density that is wrong for batches of matrices.
    root = pt.linalg.solve_triangular(pt.linalg.cholesky(precision), permutation, lower=True, b_ndim=2)
    return root.mT @ root
