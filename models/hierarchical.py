"""Classes that borrow strength from each other, for when some of them have very few rows."""

import pymc as pm
from pytensor.tensor import TensorVariable

import pplbayes as pb


@pb.family(standardize=True)
def hierarchical(x: TensorVariable, y: TensorVariable) -> None:
    """Independent normal features. Each feature's class means and scales shrink towards common ones.

    A feature that does not separate the classes gets a small ``spread`` and drops out of the decision.
    """
    spread = pm.LogNormal("spread", -0.5, 0.6, dims="feature")
    mu = pm.Normal("mu", 0, spread, dims=("label", "feature"))
    typical_sigma = pm.LogNormal("typical_sigma", -0.5, 0.75, dims="feature")
    sigma = pm.LogNormal("sigma", pm.math.log(typical_sigma), 0.3, dims=("label", "feature"))
    pm.Normal("x", mu[y], sigma[y], observed=x)
