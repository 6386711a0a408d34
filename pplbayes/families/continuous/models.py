"""The PyMC models that define the continuous families, each for one class's rows."""

from typing import Any

import numpy as np

from pplbayes.families.gaussian import models as gaussian
from pplbayes.families.gaussian.prior import Prior
from pplbayes.kernels import gamma as gamma_kernel
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.student import Belief


def student(belief: Belief, dof: float, x: Any) -> None:
    import pymc as pm

    scale, centre, breadth = _scale_and_location_prior(belief)
    location = pm.Normal("location", centre, breadth, dims="feature")
    pm.StudentT("x", nu=pm.Data("dof", np.float64(dof)), mu=location, sigma=scale, observed=x)


def laplace(belief: Belief, x: Any) -> None:
    import pymc as pm

    scale, centre, breadth = _scale_and_location_prior(belief)
    pm.Laplace("x", pm.Laplace("location", centre, breadth, dims="feature"), scale, observed=x)


def correlated_student(prior: Prior, order: Positions, dof: float, x: Any) -> None:
    import pymc as pm

    scale = gaussian.wishart_covariance(prior, order)
    centre, mean_strength = gaussian.mean_prior(prior)
    mean = pm.MvNormal("mean", centre, cov=scale / mean_strength, dims="feature")
    pm.MvStudentT("x", nu=pm.Data("dof", np.float64(dof)), mu=mean, scale=scale, observed=x)


def gamma(belief: gamma_kernel.Belief, x: Any) -> None:
    import pymc as pm

    half = pm.Data("prior_strength", np.float64(belief.strength)) / 2
    shape = pm.Gamma(
        "shape", half, half / pm.Data("prior_shape", belief.shape, dims="feature"), dims="feature"
    )
    mean = pm.InverseGamma("mean", 1.0, pm.Data("prior_mean", belief.mean, dims="feature"), dims="feature")
    pm.Gamma("x", shape, shape / mean, observed=x)


def uniform(least_width: Floats, known_lower: Floats | None, x: Any) -> None:
    """The priors ignore x. Only the transforms read it, so that no point leaves a row outside."""
    import pymc as pm
    import pytensor.tensor as pt
    from pymc.distributions.transforms import Interval

    least = pm.Data("least_width", least_width, dims="feature")
    low = x.min(axis=0) if known_lower is None else pm.Data("known_lower", known_lower, dims="feature")
    high = x.max(axis=0)
    narrowest = pt.maximum(high - low, least)
    wider = Interval(bounds_fn=lambda *_: (narrowest, None))
    width = pm.Pareto("width", 1.0, least, default_transform=wider, initval=2 * narrowest, dims="feature")
    if known_lower is None:
        low = pm.CustomDist(
            "lower",
            high - width,
            low,
            logp=lambda value, *_: pt.zeros_like(value),
            support_point=lambda _, size, first, last: (first + last) / 2,
            default_transform=Interval(bounds_fn=lambda *inputs: inputs[-2:]),
            dims="feature",
        )
    pm.Uniform("x", low, low + width, observed=x)


def _scale_and_location_prior(belief: Belief) -> tuple[Any, Any, Any]:
    import pymc as pm

    strength = pm.Data("prior_strength", np.float64(belief.strength))
    scale = pm.InverseGamma(
        "scale", strength, pm.Data("prior_mass", belief.mass, dims="feature"), dims="feature"
    )
    breadth = scale * pm.Data("prior_mean_strength", np.float64(belief.pull)) ** -0.5
    return scale, pm.Data("prior_mean", belief.centre, dims="feature"), breadth
