"""Features with a long tail on one side, such as concentrations, prices and durations."""

import math

import pymc as pm
from pytensor.tensor import TensorVariable

import pplbayes as pb


@pb.family(standardize=True)
def skewed(x: TensorVariable) -> None:
    """Independent skew-normal features.

    The priors are on each feature's mean and standard deviation, which the data fix almost independently of
    the skew. PyMC's own location and scale are tangled with it, and sample poorly.
    """
    mean = pm.Normal("mean", 0, 2, dims="feature")
    sd = pm.HalfNormal("sd", 1, dims="feature")
    # Unbounded, maximum likelihood on a few dozen rows often runs off to an infinite skew.
    alpha = pm.TruncatedNormal("alpha", 0, 3, lower=-8, upper=8, dims="feature")
    shift = alpha * pm.math.sqrt(2 / math.pi / (1 + alpha**2))
    sigma = sd / pm.math.sqrt(1 - shift**2)
    pm.SkewNormal("x", mu=mean - sigma * shift, sigma=sigma, alpha=alpha, observed=x)
