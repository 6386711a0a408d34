"""The ways to fit a family, and their options."""

from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar

from pplbayes.errors import PplbayesError, listing


@dataclass(frozen=True)
class PointEstimate:
    """The options that both plug-in estimates share."""

    optimizer: str = "auto"
    max_iter: int = 2000

    def __post_init__(self) -> None:
        _check_choice("optimizer", self.optimizer, ("auto", "lbfgs"))
        _check_count("max_iter", self.max_iter, least=1)


@dataclass(frozen=True)
class ML(PointEstimate):
    """Plug in θ = argmax p(rows | θ): the observed terms alone, with no prior and no Jacobian.

    ``optimizer="auto"`` takes the family's closed form or EM if it has one; ``"lbfgs"`` always climbs the
    PyMC model. A fit that reaches ``max_iter`` is reported as not converged.

    >>> ML(optimizer="lbfgs").name
    'ml'
    """

    name: ClassVar[str] = "ml"


@dataclass(frozen=True)
class PosteriorMode(PointEstimate):
    """Plug in the posterior's mode on PyMC's unconstrained scale, Jacobian included. Options as for ``ML``.

    >>> PosteriorMode().name
    'mode'
    """

    name: ClassVar[str] = "mode"


@dataclass(frozen=True)
class Posterior:
    """The Bayesian predictive rule: p(x | class) = ∫ p(x | class, θ) p(θ | rows) dθ.

    ``sampler="auto"`` takes the family's exact posterior or Gibbs sampler if it has one, and NUTS otherwise.
    ``"nuts"``, ``"laplace"`` and ``"advi"`` go through the PyMC model. ``draws`` and ``tune`` count per chain.

    >>> Posterior(sampler="nuts", draws=2000).name
    'posterior'
    """

    name: ClassVar[str] = "posterior"
    sampler: str = "auto"
    draws: int = 1000
    chains: int = 4
    tune: int = 500
    target_accept: float = 0.8

    def __post_init__(self) -> None:
        _check_choice("sampler", self.sampler, ("auto", "nuts", "laplace", "advi"))
        _check_count("draws", self.draws, least=20)
        _check_count("chains", self.chains, least=1)
        _check_count("tune", self.tune, least=10)
        if not 0 < self.target_accept < 1:
            raise PplbayesError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")


class RoughPosterior(Posterior):
    """For inner folds, where a noisy density matters little: slow Gibbs chains are not run on."""


@dataclass(frozen=True)
class Discriminative:
    """Start from the posterior mode, then fit θ to the classes: the answer to a model that is wrong.

    ``objective="likelihood"`` maximises Σ log P(class | row, θ). ``"error"`` minimises a smoothed count of
    mistakes, or their cost under the classifier's ``loss`` and ``class_prior``. ``prior_weight`` times the
    family's log prior is added, which keeps θ finite when the classes separate. The fitted densities then serve
    the decision and need no longer describe the rows.

    >>> Discriminative(objective="error").name
    'discriminative'
    """

    name: ClassVar[str] = "discriminative"
    objective: str = "likelihood"
    prior_weight: float = 1.0
    max_iter: int = 2000

    def __post_init__(self) -> None:
        _check_choice("objective", self.objective, ("likelihood", "error"))
        _check_count("max_iter", self.max_iter, least=1)
        if not 0 <= self.prior_weight < float("inf"):
            raise PplbayesError(f"prior_weight must be 0 or more, not {self.prior_weight!r}.")


type Inference = ML | PosteriorMode | Posterior | Discriminative

METHODS: dict[str, type[Inference]] = {
    kind.name: kind for kind in (ML, PosteriorMode, Posterior, Discriminative)
}


def as_inference(inference: object) -> Inference:
    """The options object that a string stands for."""
    if isinstance(inference, ML | PosteriorMode | Posterior | Discriminative):
        return inference
    name = inference.lower() if isinstance(inference, str) else None
    if name in METHODS:
        return METHODS[name]()
    if name == "map":
        raise PplbayesError(
            '"MAP" names the decision rule (pick the most probable class), which predict applies after any '
            'inference. To plug in the posterior mode of the parameters, use inference="mode".'
        )
    if name in ("nuts", "laplace", "advi"):
        raise PplbayesError(f"{name!r} is a sampler: use inference=pb.Posterior(sampler={name!r}).")
    raise PplbayesError(
        f"inference must be one of {listing(METHODS)}, or an object such as pb.Posterior(); "
        f"got {inference!r}."
    )


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise PplbayesError(f"{name} must be one of {listing(choices)}, not {value!r}.")


def _check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise PplbayesError(f"{name} must be a whole number of at least {least}, not {value!r}.")
