"""Every contract between a family and the inference layer.

A family must supply its PyMC model. Each protocol below is an optional shortcut, which gives the same
answer as the PyMC model, only sooner; ``pplbayes.testing.check_family`` holds them to that. Shortcuts take
rows in the user's units, missing cells included, and return densities in those units.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import BOOLEAN, SparseTable, Table
from pplbayes.errors import DataError, listing
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition
from pplbayes.kernels.racing import Runs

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

    reads_categories: ClassVar[bool] = False
    """Whether columns of strings or categories make sense to it. Booleans always pass, as 0 and 1."""
    reads_sparse: ClassVar[bool] = False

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

    def check_reads(self, rows: Table) -> None:
        """Refuse a kind of table that the family has no density for."""
        if isinstance(rows, SparseTable) and not self.reads_sparse:
            raise DataError(
                f"The model {self.name!r} does not take sparse input. Use pb.Multinomial() or "
                "pb.Bernoulli(), or convert X with toarray()."
            )
        text = [name for name, levels in rows.categories.items() if levels != BOOLEAN]
        if text and not self.reads_categories:
            raise DataError(
                f"The model {self.name!r} takes numbers, but the column {listing(text)} holds categories "
                f"({listing(rows.categories[text[0]], 3)}). Leave the model out, and each column gets a "
                "family that suits it; or assign them with pb.Columns; or drop those columns."
            )


@dataclass(frozen=True, eq=False)
class Resolved(ABC):
    """A family with its scales, prior and sizes fixed. It pickles, and holds no training rows.

    ``scaling`` is the bridge to the PyMC model's ``x``; a subclass of ``Scaling`` may recode or bin.
    """

    columns: tuple[str, ...]
    classes: NDArray[Any]
    scaling: Scaling

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the columns that the model sees."""
        return tuple(self.columns[column] for column in np.flatnonzero(self.scaling.used))

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(str, self.classes))

    @property
    @abstractmethod
    def definition(self) -> Definition:
        """The PyMC model, over the columns that ``scaling`` uses."""

    @property
    def factors(self) -> list[NDArray[np.intp]]:
        """The groups of columns over which the density of a class is a product."""
        return [np.arange(len(self.columns))]

    def state(self) -> dict[str, NDArray[Any]]:
        """The further numbers that ``Family.restore`` needs."""
        return {}

    def findings(self) -> list[Finding]:
        """What the user should know about the choices made."""
        return [] if self.scaling.used.all() else constant_findings(np.array(self.columns), self.scaling.used)


def constant_findings(columns: NDArray[np.str_], used: NDArray[np.bool_]) -> list[Finding]:
    if not used.any():
        message = "Every column is constant or empty, so every row gets the class prior."
        return [Finding("constant_columns", "warning", message, "Check that X holds the features.")]
    message = f"Ignored, because constant or empty in the training rows: {listing(columns[~used], 20)}."
    return [] if used.all() else [Finding("constant_columns", "note", message)]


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
        """For an exact posterior, each training row's predictive without its whole weight: (row, label)."""


LABEL_FREE = "label_free"


@runtime_checkable
class Restarts(Protocol):
    """A model with several peaks, and with components whose numbering means nothing."""

    def runs(self, data: Labelled, seed: int, *, use_prior: bool) -> list[Iterator[Runs]]:
        """For each independent part of the model, EM from several starts side by side."""

    def started_at(self, states: list[Stack]) -> Self:
        """The family whose ``estimate`` and ``update`` go on from these states of the parts' runs.

        ``update`` then runs a chain from each of the S states and yields S sets at a time. Its entry
        ``LABEL_FREE``, of shape (S, number), holds what convergence is judged on.
        """


@runtime_checkable
class ByColumn(Protocol):
    def log_density_by_column(
        self, stack: Stack, rows: Table, *, conjugate: bool
    ) -> NDArray[np.float64] | None:
        """Each column's part of the log density or predictive (S = 1): (column, row, label).

        They sum to the whole, but for terms that are the same for all classes. A missing or ignored cell
        has 0. None means that this fit is no product over columns.
        """


@runtime_checkable
class Linear(Protocol):
    def linear_rule(self, parameters: Stack) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """Weights (label, column) and intercepts (label,) in the user's units, or None if there are none.

        For a complete row, ``weights @ row + intercepts`` is the log density up to a term common to all classes.
        """


@runtime_checkable
class Smoothed(Protocol):
    def with_smoothing(self, factor: float) -> "Resolved | None":
        """The same family with a prior that is ``factor`` times as strong, or None if the user fixed it."""


@runtime_checkable
class Alphabets(Protocol):
    def unseen(self, rows: Table) -> NDArray[np.bool_]:
        """The rows with a value that training neither showed nor declared, and that counts as missing."""


@runtime_checkable
class Accumulates(Protocol):
    """Sufficient statistics, for data that arrive in batches. Any batch may lack some classes."""

    def statistics(self, data: Labelled) -> Stack | None:
        """Those of the rows that the family was resolved on, or None if missing cells rule them out."""

    def absorb(self, statistics: Stack, data: Labelled) -> "tuple[Resolved, Stack]":
        """The family and statistics of all rows so far. What was given or tuned of the prior stays.

        Scales, constant columns and alphabets follow the rows. New levels come last in the categories.
        """

    def conclude(self, statistics: Stack, method: str) -> Step:
        """The ``"ml"`` or ``"mode"`` estimate, or the ``"posterior"``'s hyperparameters."""
