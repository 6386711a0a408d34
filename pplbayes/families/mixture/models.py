"""The PyMC model that defines a Gaussian mixture, on standardised columns, with the components summed out."""

from typing import Any

import numpy as np

from pplbayes.families.gaussian.independent import IndependentGaussian
from pplbayes.families.gaussian.models import gamma_precision, mean_prior, wishart_covariance
from pplbayes.families.gaussian.resolved import ResolvedGaussian
from pplbayes.families.mixture.updates import CONCENTRATION
from pplbayes.kernels.blocks import Positions


def equal(gaussian: ResolvedGaussian, n_components: int, x: Any) -> None:
    """One class, when all have as many components."""
    import pymc as pm

    mean, spread = _components(gaussian, np.ones(n_components, dtype=bool), ("component",))
    if n_components > 1:
        weights = pm.Dirichlet("weights", np.full(n_components, CONCENTRATION), dims="component")
        pm.Mixture("x", weights, _normals(gaussian, mean, spread), observed=x)
    elif isinstance(gaussian, IndependentGaussian):
        pm.Normal("x", mean[0], spread[0], observed=x)
    else:
        pm.MvNormal("x", mean[0], cov=spread[0], observed=x)


def unequal(gaussian: ResolvedGaussian, sizes: Positions, x: Any, y: Any) -> None:
    """All classes. Each has room for the most components, and its spare ones touch no row.

    Some of a Dirichlet's entries, divided by their sum, are again Dirichlet.
    """
    import pymc as pm
    import pytensor.tensor as pt

    is_active, dims = np.arange(sizes.max()) < sizes[:, None], ("label", "component")
    mean, spread = _components(gaussian, is_active, dims)
    weights = pm.Dirichlet("weights", np.full(is_active.shape, CONCENTRATION), dims=dims)
    shares = weights / (weights * is_active).sum(axis=1, keepdims=True)
    label, component = np.nonzero(is_active)
    matrix = np.zeros_like(component) if gaussian.covariance == "tied" else component
    of_row = pt.where(pt.eq(y[:, None], label), shares[label, component], 0.0)
    pm.Mixture("x", of_row, _normals(gaussian, mean[label, component], spread[label, matrix]), observed=x)


def _normals(gaussian: ResolvedGaussian, mean: Any, spread: Any) -> Any:
    """A batch of distributions over whole rows, so that all of a row's cells come from one component."""
    import pymc as pm

    if not isinstance(gaussian, IndependentGaussian):
        return pm.MvNormal.dist(mean, cov=spread)
    return pm.CustomDist.dist(mean, spread, logp=_row_logp, random=_random_rows, signature="(d),(d)->(d)")


def _row_logp(value: Any, mean: Any, sigma: Any) -> Any:
    import pymc as pm

    return pm.logp(pm.Normal.dist(mean, sigma), value).sum(axis=-1)


def _random_rows(mean: Any, sigma: Any, rng: np.random.Generator, size: Any = None) -> Any:
    return rng.normal(mean, sigma, None if size is None else (*size, mean.shape[-1]))


def _components(gaussian: ResolvedGaussian, is_active: np.ndarray, dims: tuple[str, ...]) -> tuple[Any, Any]:
    """Means (..., component, feature), and as many deviations or (..., component or 1) covariances."""
    import pymc as pm
    import pytensor.tensor as pt

    size = is_active.shape[-1]
    pm.modelcontext(None).add_coord("component", range(size), length=pt.constant(np.int64(size)))
    prior, identity = gaussian.prior, np.eye(len(gaussian.order))
    center, mean_strength = mean_prior(prior)
    if isinstance(gaussian, IndependentGaussian):
        precision = gamma_precision(prior, gaussian.prior_dof, gaussian.is_spherical, dims)
        precision = precision[..., None] if gaussian.is_spherical else precision
        mean = pm.Normal("mean", center, (mean_strength * precision) ** -0.5, dims=(*dims, "feature"))
        return mean, precision**-0.5 * np.ones(len(identity))
    if gaussian.covariance == "tied":
        covariance = wishart_covariance(prior, gaussian.order, is_active.shape[:-1])[..., None, :, :]
        # A spare mean must not pull on the matrix that the others share.
        of_means = pt.where(is_active[..., None, None], covariance / mean_strength, identity)
    else:
        covariance = wishart_covariance(prior, gaussian.order, is_active.shape)
        of_means = covariance / mean_strength
    return pm.MvNormal("mean", center, cov=of_means, dims=(*dims, "feature")), covariance
