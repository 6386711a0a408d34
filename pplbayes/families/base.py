"""Every contract between a family and the inference layer.

A family must supply its PyMC model. Each protocol below is an optional shortcut, which gives the same
answer as the PyMC model, only sooner; ``pplbayes.testing.check_family`` holds them to that. Shortcuts take
rows in the user's units, missing cells included, and return densities in those units.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import Table
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition

if TYPE_CHECKING:
    import xarray as xr

type Stack = dict[str, NDArray[np.float64]]
"""S sets of numbers along the first axis of each array.

A stack of *parameters* holds the values of the PyMC model's free variables, by name, on the model's scale;
unless the model is pooled, the second axis is the class. A stack of *hyperparameters* describes conjugate
posteriors, in a layout of the family's choice.
"""


class Family(BaseEstimator, ABC):
    """A model's settings, before any data. As in scikit-learn, ``__init__`` only stores its arguments."""

    @property
    @abstractmethod
    def name(self) -> str:
        """A short name for tables and messages."""

    @abstractmethod
    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "Resolved":
        """Make every choice that depends on the data. Maximum likelihood needs no prior, so none is tuned."""

    @abstractmethod
    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "Resolved":
        """Rebuild what ``resolve`` returned, from the numbers that a saved model holds."""


@dataclass(frozen=True, eq=False)
class Resolved(ABC):
    """A family with its scales, prior and sizes fixed. It pickles, and holds no training rows."""

    columns: tuple[str, ...]
    classes: NDArray[Any]
    scaling: Scaling

    @property
    @abstractmethod
    def definition(self) -> Definition:
        """The PyMC model, over the columns that ``scaling`` uses."""

    def state(self) -> dict[str, NDArray[Any]]:
        """The further numbers that ``Family.restore`` needs."""
        return {}

    def findings(self) -> list[Finding]:
        """What the user should know about the choices made."""
        return []


class Step(NamedTuple):
    """One set of parameters (S = 1) and the objective that it reaches, in nats, up to a constant."""

    parameters: Stack
    objective: float
    findings: tuple[Finding, ...] = ()


@runtime_checkable
class Estimates(Protocol):
    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        """Climb to the posterior mode, or without the prior to the maximum likelihood.

        A closed form yields once. EM yields for as long as it is asked to.
        """


@runtime_checkable
class Densities(Protocol):
    def log_density(self, parameters: Stack, rows: Table) -> NDArray[np.float64]:
        """log p(row | class, θ), of shape (S, row, label)."""

    def simulate(
        self, parameters: Stack, draw: NDArray[np.intp], y: NDArray[np.intp], rng: np.random.Generator
    ) -> Table:
        """New rows: the i-th from class ``y[i]`` under parameter set ``draw[i]``."""


@runtime_checkable
class Describes(Protocol):
    def describe(self, parameters: Stack) -> "xr.Dataset":
        """The parameters in the user's units and names, with ``sample`` as the first dimension."""


@runtime_checkable
class Conjugate(Protocol):
    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        """The posterior's hyperparameters (S = 1).

        An exact posterior yields once. Otherwise this is one chain of a Gibbs sampler over what is hidden,
        such as missing cells, and yields after every sweep for as long as it is asked to.
        """

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> NDArray[np.float64]:
        """log ∫ p(row | class, θ) p(θ | hyperparameters) dθ, of shape (S, row, label)."""

    def draw(self, hyperparameters: Stack, which: NDArray[np.intp], rng: np.random.Generator) -> Stack:
        """Parameters: the i-th set drawn exactly from hyperparameter set ``which[i]``."""

    def log_predictive_left_out(self, hyperparameters: Stack, data: Labelled) -> NDArray[np.float64]:
        """For an exact posterior, each training row's predictive with its whole weight removed: (row, label)."""
