"""What the discrete families share: every estimate is a prior plus weighted counts."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import Table
from pplbayes.errors import DataError, PplbayesError, listing
from pplbayes.families.base import Resolved, Stack, Step
from pplbayes.families.discrete.cells import MOST_NUMBERS, row_blocks
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition
from pplbayes.kernels.blocks import Floats

if TYPE_CHECKING:
    import xarray as xr


_HEAVY_ALPHA = 16


class Smoothing(NamedTuple):
    """``alpha`` pseudo-counts a level, of which the share ``pooling`` follows the pooled frequencies."""

    alpha: float = 1.0
    pooling: float = 0.0
    is_tuned: bool = False


class Survey(NamedTuple):
    """One pass over the training rows: their sufficient statistics, and a fingerprint of each row."""

    statistics: Stack
    keys: NDArray[Any]


# Resolving, estimating and keeping the statistics all start from the same counts.
_last_counted: WeakKeyDictionary[Labelled, tuple[Scaling, Stack]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Counted(Resolved):
    """``margins`` is what all classes show together, towards which the prior can lean."""

    smoothing: Smoothing
    margins: Floats

    name: ClassVar[str]
    has_pooling: ClassVar[bool] = True

    @abstractmethod
    def survey(self, data: Labelled) -> Survey:
        """Count the rows, refusing cells that the family cannot hold."""

    @abstractmethod
    def following(self, statistics: Stack) -> Self:
        """The family with the margins of these statistics."""

    @abstractmethod
    def posterior(self, statistics: Stack) -> Stack:
        """The hyperparameters, with S = 1."""

    @abstractmethod
    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats: ...

    @abstractmethod
    def varies(self, statistics: Stack) -> bool:
        """Whether any column could tell classes apart, so that there is something to tune on."""

    @abstractmethod
    def _declare(self, x: Any) -> None:
        """The PyMC model of one class."""

    @abstractmethod
    def _mode(self, hyperparameters: Stack) -> Stack: ...

    @abstractmethod
    def _most_likely(self, statistics: Stack) -> Step: ...

    @abstractmethod
    def _own_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        """Each row's log predictive under its own class, once its weight is taken out of that class."""

    @abstractmethod
    def _by_column(self, stack: Stack, rows: Table, conjugate: bool) -> Floats:
        """Of shape (column, row, label)."""

    @property
    def definition(self) -> Definition:
        return Definition(self.name, self._declare, False, self.features, self.labels)

    @property
    def factors(self) -> list[NDArray[np.intp]]:
        return list(np.arange(len(self.columns))[:, None])

    def state(self) -> dict[str, NDArray[Any]]:
        return {"smoothing": np.array(self.smoothing, dtype=np.float64), "margins": self.margins}

    def findings(self) -> list[Finding]:
        if not self.smoothing.is_tuned:
            return []
        chosen = (
            f"alpha={self.smoothing.alpha:g}" + self.has_pooling * f", pooling={self.smoothing.pooling:g}"
        )
        message = f"The {self.name} smoothing was set from the training rows: {chosen}."
        if self.smoothing.alpha >= _HEAVY_ALPHA:
            message += " A large alpha tempers the probabilities, and also flattens parameters and samples."
        return [Finding("tuned_prior", "note", message, f"Pass that to pb.{self.name.title()}() to fix it.")]

    def with_smoothing(self, factor: float) -> Self | None:
        if not self.smoothing.is_tuned:
            return None
        return replace(self, smoothing=self.smoothing._replace(alpha=self.smoothing.alpha * factor))

    def remember(self, data: Labelled, statistics: Stack) -> None:
        _last_counted[data] = self.scaling, statistics

    def statistics(self, data: Labelled) -> Stack | None:
        return self._counts(data)

    def absorb(self, statistics: Stack, data: Labelled) -> tuple[Resolved, Stack]:
        total = {name: statistics[name] + more for name, more in self._counts(data).items()}
        return self.following(total), total

    def conclude(self, statistics: Stack, method: str) -> Step:
        if method == "ml":
            return self._most_likely(statistics)
        posterior = self.posterior(statistics)
        return Step(self._mode(posterior) if method == "mode" else posterior, 0.0)

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        yield self.conclude(self._counts(data), "mode" if use_prior else "ml")

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        yield self.posterior(self._counts(data))

    def log_mass(self, hyperparameters: Stack, rows: Table) -> Floats:
        """The log probability, never a density, of what is counted of each row (S = 1): (row, label)."""
        return self.log_predictive(hyperparameters, rows)[0]

    def log_predictive_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        scores = self.log_predictive(hyperparameters, data.rows)[0]
        for block in row_blocks(data.rows):
            part = data if block.stop - block.start == len(data) else data.take(block)
            scores[np.arange(block.start, block.stop), part.y] = self._own_left_out(hyperparameters, part)
        return scores

    def log_density_by_column(self, stack: Stack, rows: Table, *, conjugate: bool) -> Floats:
        if len(rows) * len(self.columns) * len(self.classes) > MOST_NUMBERS:
            raise DataError(
                f"The evidence of {len(self.columns):,} columns for {len(self.classes):,} classes in "
                f"{len(rows):,} rows passes the limit of {MOST_NUMBERS:,} numbers. Give fewer rows at a time."
            )
        return self._by_column(stack, rows, conjugate)

    def _counts(self, data: Labelled) -> Stack:
        scaling, statistics = _last_counted.get(data, (None, {}))
        if scaling is not self.scaling:
            statistics = self.survey(data).statistics
            self.remember(data, statistics)
        return statistics

    def _per_feature(self, name: str, values: Floats) -> "xr.Dataset":
        import xarray as xr

        coords = {"label": self.classes, "feature": list(self.features)}
        return xr.Dataset({name: (("sample", "label", "feature"), values)}, coords)

    def _unobserved(self, is_empty: NDArray[np.bool_]) -> tuple[Finding, ...]:
        """Say where maximum likelihood has nothing to go on, given a mask of shape (label, column)."""
        is_empty = is_empty & ~is_empty.all(axis=0) & self.scaling.used
        if not is_empty.any():
            return ()
        message = (
            f"The class {listing(self.classes[is_empty.any(axis=1)])} has no value in the column "
            f"{listing(np.array(self.columns)[is_empty.any(axis=0)])}, so maximum likelihood says nothing "
            "there. The estimate is that of all classes together."
        )
        return (Finding("unobserved_column", "warning", message, 'Use inference="posterior" or "mode".'),)


def restored(state: dict[str, NDArray[Any]]) -> tuple[Smoothing, Floats]:
    """The fields of ``Counted`` from its ``state``."""
    alpha, pooling, is_tuned = state["smoothing"].tolist()
    return Smoothing(alpha, pooling, bool(is_tuned)), state["margins"]


def given_smoothing(alpha: Any, pooling: Any = None) -> Smoothing:
    """The user's settings, checked, with Laplace's rule for what they leave out."""
    if alpha is not None and not (is_number(alpha) and 1e-100 <= alpha <= 1e100):
        raise PplbayesError(
            f"alpha must be a positive number, or None to tune it, not {alpha!r}. "
            'For no smoothing at all, use inference="ml".'
        )
    if pooling is not None and not (is_number(pooling) and 0 <= pooling <= 1):
        raise PplbayesError(f"pooling must lie between 0 and 1, or be None, not {pooling!r}.")
    return Smoothing(float(alpha or 1), float(pooling or 0))


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
