"""Heavy tails: a few wild values move neither the fit nor the decision much."""

import pymc as pm
from pytensor.tensor import TensorVariable

import pplbayes as pb


@pb.family(standardize=True)
def robust(x: TensorVariable) -> None:
    """Independent Student-t features, with their own location and scale in each class."""
    mu = pm.Normal("mu", 0, 2, dims="feature")
    sigma = pm.HalfNormal("sigma", 1, dims="feature")
    pm.StudentT("x", nu=4, mu=mu, sigma=sigma, observed=x)
