"""Gaussian classes with conjugate priors: full, tied, diagonal or spherical covariance."""

from pplbayes.families.gaussian.family import Gaussian
from pplbayes.families.gaussian.prior import GaussianPrior

__all__ = ["Gaussian", "GaussianPrior"]
