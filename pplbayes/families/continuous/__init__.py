"""Continuous families other than the Gaussian: heavy-tailed, bounded and positive."""

from pplbayes.families.continuous.gamma import Gamma
from pplbayes.families.continuous.heavy import Cauchy, Laplace, StudentT
from pplbayes.families.continuous.lognormal import LogNormal
from pplbayes.families.continuous.uniform import Uniform

__all__ = ["Cauchy", "Gamma", "Laplace", "LogNormal", "StudentT", "Uniform"]
