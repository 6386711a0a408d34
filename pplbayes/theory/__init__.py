"""Decision theory on known densities: the Bayes error, its bounds, boundaries, and any rule's true risk."""

from pplbayes.theory.distributions import Independent, Mixture, Unnormalised
from pplbayes.theory.limits import Limits, bayes_error_of, model_limits, problem_of
from pplbayes.theory.problem import Problem
from pplbayes.theory.results import Bound, Estimate, PosteriorEstimate, Risk

__all__ = [
    "Bound",
    "Estimate",
    "Independent",
    "Limits",
    "Mixture",
    "PosteriorEstimate",
    "Problem",
    "Risk",
    "Unnormalised",
    "bayes_error_of",
    "model_limits",
    "problem_of",
]
