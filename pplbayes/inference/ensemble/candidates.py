"""The models worth trying on a table of a given shape."""

from typing import NamedTuple

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import SparseTable
from pplbayes.families.base import Family
from pplbayes.families.continuous import StudentT
from pplbayes.families.discrete import Bernoulli, Histogram, Multinomial
from pplbayes.families.gaussian import Gaussian, GaussianPrior
from pplbayes.families.mixture import GaussianMixture
from pplbayes.inference.methods import Posterior, PosteriorMode

_MOST_CORRELATED = 500  # columns
_ROUGH_MODE = PosteriorMode(max_iter=20)  # held-out loss judges the result, converged or not
# How far a class leans towards the pooled covariance, and how much of the pooled correlations is dropped.
_COVARIANCES = {
    "own covariances": (0.6, 1.0),
    "partly pooled covariances": (3.0, 0.3),
    "mostly pooled covariances": (15.0, 0.01),
}


class Candidate(NamedTuple):
    """``warps`` names the warps to try it under; the empty name is none."""

    name: str
    model: Family
    method: Posterior | PosteriorMode
    warps: tuple[str, ...] = ("", "log", "power")


def candidates(data: Labelled) -> list[Candidate]:
    """For the numeric columns. Each has a closed form or a short EM, so none needs PyMC."""
    if isinstance(data.rows, SparseTable):
        return [
            Candidate("multinomial", Multinomial(), PosteriorMode()),
            Candidate("presence", Bernoulli(threshold=0), Posterior()),
        ]
    width, size = len(data.rows.columns), float(np.median(data.counts))
    found = [Candidate("independent columns", Gaussian("diagonal"), Posterior())]
    if size >= 50:
        found.append(Candidate("histograms", Histogram(), Posterior(), ("",)))
    if width > _MOST_CORRELATED:
        return found
    method = _ROUGH_MODE if len(data.rows.incomplete) else Posterior()
    found.insert(0, Candidate("one covariance", Gaussian("tied"), method))
    for name, (lean, shrinkage) in _COVARIANCES.items():
        prior = GaussianPrior(strength=lean * (size + width) ** 0.5, shrinkage=shrinkage, inflation=1)
        found.append(Candidate(name, Gaussian(prior=prior), method))
    if size >= 2 * width:
        found.append(Candidate("heavy tails", StudentT("full"), _ROUGH_MODE, ("",)))
    # With many holes, mixtures would take longer than all the rest together.
    for count in (2, 6) if len(data.rows.incomplete) < len(data) / 10 else ():
        if size >= count * max(2 * width, 15):
            found.append(Candidate(f"mixtures of {count}", GaussianMixture(count), _ROUGH_MODE, ("power",)))
    return found
