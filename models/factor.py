"""Correlated features from a few hidden factors: far fewer parameters than a full covariance."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

import pplbayes as pb

FACTORS = 2


@pb.family(standardize=True)
def factor(x: TensorVariable, y: TensorVariable) -> None:
    """Each class has its own mean, and all share the covariance ``loadings @ loadings.T + diag(noise**2)``.

    A row's factor scores are integrated out, which is what leaves a multivariate normal. The loadings are known
    only up to a rotation; ``covariance`` is the quantity to read.
    """
    pm.modelcontext(None).add_coord("factor", range(FACTORS))
    mu = pm.Normal("mu", 0, 2, dims=("label", "feature"))
    loadings = pm.Normal("loadings", 0, 0.5, dims=("feature", "factor"))
    noise = pm.LogNormal("noise", -0.7, 0.7, dims="feature")
    covariance = pm.Deterministic(
        "covariance", loadings @ loadings.T + pt.diag(noise**2), dims=("feature", "feature")
    )
    pm.MvNormal("x", mu[y], cov=covariance, observed=x)
