"""The default prior."""

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.families.gaussian.prior import GaussianPrior, Prior, scaled_covariance, scaled_mean
from pplbayes.families.gaussian.summary import Summary
from pplbayes.kernels.blocks import Positions


def choose_prior(
    settings: GaussianPrior, covariance: str, data: Labelled, summary: Summary, scaling: Scaling
) -> Prior:
    by_column = summary.scaled(scaling)[1]
    variances = (by_column.scatter.sum(axis=0) + 1) / (by_column.count.sum(axis=0) + 1)
    target = {"diagonal": variances, "spherical": variances.mean(keepdims=True)}.get(
        covariance, np.diag(variances)
    )
    return Prior(scaled_mean(settings, data.rows.columns, scaling), 0.01, target, 5.0, 1.0)
