"""Bayesian classifiers whose class-conditional models are PyMC models.

>>> import pplbayes as pb
>>> clf = pb.BayesClassifier(pb.Gaussian(), inference="ml").fit([[-1], [1], [0], [2]], list("aabb"))
>>> clf.predict_proba([[0.5]]).round(2).tolist()
[[0.5, 0.5]]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without importing scikit-learn.
_HOMES = {
    "AutoClassifier": "classifier",
    "BayesClassifier": "classifier",
    "load": "classifier",
    "Comparison": "evaluation",
    "compare": "evaluation",
    "Gaussian": "families.gaussian",
    "GaussianPrior": "families.gaussian",
    **dict.fromkeys(("Bernoulli", "Categorical", "Histogram", "Multinomial", "Poisson"), "families.discrete"),
    **dict.fromkeys(
        ("Cauchy", "Gamma", "Laplace", "LogNormal", "StudentT", "Uniform"), "families.continuous"
    ),
    "GaussianMixture": "families.mixture",
    "Columns": "families.columns",
    "family": "families.custom",
    "Discriminative": "inference.methods",
    "ML": "inference.methods",
    "Posterior": "inference.methods",
    "PosteriorMode": "inference.methods",
    **dict.fromkeys(("Independent", "Mixture", "Problem", "Unnormalised"), "theory"),
    "simulate": "simulation",
    "Finding": "findings",
    "FitWarning": "findings",
    "DataError": "errors",
    "FitError": "errors",
    "ModelError": "errors",
    "PplbayesError": "errors",
    "StorageError": "errors",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from pplbayes.classifier import AutoClassifier, BayesClassifier, load
    from pplbayes.errors import DataError, FitError, ModelError, PplbayesError, StorageError
    from pplbayes.evaluation import Comparison, compare
    from pplbayes.families.columns import Columns
    from pplbayes.families.continuous import Cauchy, Gamma, Laplace, LogNormal, StudentT, Uniform
    from pplbayes.families.custom import family
    from pplbayes.families.discrete import Bernoulli, Categorical, Histogram, Multinomial, Poisson
    from pplbayes.families.gaussian import Gaussian, GaussianPrior
    from pplbayes.families.mixture import GaussianMixture
    from pplbayes.findings import Finding, FitWarning
    from pplbayes.inference.methods import ML, Discriminative, Posterior, PosteriorMode
    from pplbayes.simulation import simulate
    from pplbayes.theory import Independent, Mixture, Problem, Unnormalised


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
