"""Positive columns whose logarithms are Gaussian. Everything is the Gaussian family's, with a Jacobian."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import Table
from pplbayes.families.base import ByColumn, Family, Resolved, Stack, Step
from pplbayes.families.continuous.cells import POSITIVE, excused_constants
from pplbayes.families.gaussian import Gaussian, GaussianPrior
from pplbayes.families.gaussian.correlated import CorrelatedGaussian
from pplbayes.families.gaussian.independent import IndependentGaussian
from pplbayes.families.gaussian.summary import Summary
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, map_blocks, spans

if TYPE_CHECKING:
    import xarray as xr

_NEEDS = "pb.LogNormal() takes positive values only"

_logged: WeakKeyDictionary[Labelled, Labelled] = WeakKeyDictionary()


class LogNormal(Family):
    """Positive, right-skewed columns such as incomes and concentrations: log x | class is Gaussian.

    Parameters
    ----------
    covariance, prior
        As for ``Gaussian``, of the natural logarithms. By default the columns are independent.

    Examples
    --------
    >>> import pplbayes as pb
    >>> clf = pb.BayesClassifier(pb.LogNormal(), "ml").fit([[1], [100], [200], [800]], list("aabb"))
    >>> clf.params_["median"].values.round(6).ravel()
    array([ 10., 400.])
    """

    def __init__(self, covariance: str = "diagonal", prior: GaussianPrior | None = None) -> None:
        self.covariance = covariance
        self.prior = prior

    @property
    def name(self) -> str:
        return "lognormal" if self.covariance == "diagonal" else f"lognormal-{self.covariance}"

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedLogNormal":
        excused = excused_constants(data, POSITIVE, _NEEDS)
        return _around(
            Gaussian(self.covariance, self.prior).resolve(logged(data), needs_prior=needs_prior), excused
        )

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "ResolvedLogNormal":
        gaussian = Gaussian(self.covariance, self.prior).restore(columns, classes, scaling, state)
        return _around(gaussian, state["excused"])


class LogScaling(Scaling):
    """The PyMC model sees standardised logarithms. A cell that has none makes its row impossible."""

    def apply(self, values: NDArray[np.floating]) -> Floats:
        return super().apply(logarithms(values))

    def undo(self, scaled: NDArray[np.floating]) -> Floats:
        return np.exp(super().undo(scaled).clip(-700, 700))

    def log_jacobian(self, values: NDArray[np.floating]) -> Floats:
        logs = logarithms(values)
        return super().log_jacobian(logs) + _log_slopes(values, logs, self.used).sum(axis=1)


@dataclass(frozen=True, eq=False)
class ResolvedLogNormal(Resolved):
    """``excused`` holds the constants that are ignored although they are not positive, and otherwise NaN."""

    gaussian: CorrelatedGaussian | IndependentGaussian
    excused: Floats

    @property
    def definition(self) -> Definition:
        return self.gaussian.definition

    @property
    def factors(self) -> list[Positions]:
        return self.gaussian.factors

    def state(self) -> dict[str, NDArray[Any]]:
        return self.gaussian.state() | {"excused": self.excused}

    def findings(self) -> list[Finding]:
        return self.gaussian.findings()

    def with_smoothing(self, factor: float) -> "ResolvedLogNormal | None":
        smoothed = self.gaussian.with_smoothing(factor)
        return None if smoothed is None else replace(self, gaussian=smoothed)

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        return self.gaussian.estimate(logged(data), use_prior=use_prior)

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        return self.gaussian.update(logged(data), rng)

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        return self.gaussian.draw(hyperparameters, which, rng)

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        return self._score(partial(self.gaussian.log_density, parameters), rows)

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        return self._score(partial(self.gaussian.log_predictive, hyperparameters), rows)

    def log_predictive_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        slopes = _log_slopes(data.rows.values, logged(data).rows.values, self.scaling.used)
        return (
            self.gaussian.log_predictive_left_out(hyperparameters, logged(data)) + slopes.sum(axis=1)[:, None]
        )

    def log_density_by_column(self, stack: Stack, rows: Table, *, conjugate: bool) -> Floats | None:
        if not isinstance(self.gaussian, ByColumn):
            return None
        logs = logarithms(rows.values)
        parts = self.gaussian.log_density_by_column(stack, Table(logs, rows.columns), conjugate=conjugate)
        return (
            None if parts is None else parts + _log_slopes(rows.values, logs, self.scaling.used).T[..., None]
        )

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        values = np.exp(self.gaussian.simulate(parameters, draw, y, rng).dense().clip(-700, 700))
        return Table(np.where(np.isnan(self.excused), values, self.excused), self.columns)

    def describe(self, parameters: Stack) -> "xr.Dataset":
        of_logs = self.gaussian.describe(parameters)
        renamed = of_logs.rename({name: f"log_{name}" for name in of_logs.data_vars})
        return renamed.assign(median=np.exp(of_logs["mean"]))

    def statistics(self, data: Labelled) -> Stack | None:
        return self.gaussian.statistics(logged(data))

    def absorb(self, statistics: Stack, data: Labelled) -> tuple["ResolvedLogNormal", Stack]:
        has_positives = Summary.from_arrays(statistics).by_column.count.any(axis=0) & np.isnan(self.excused)
        excused = excused_constants(data, POSITIVE, _NEEDS, np.where(has_positives, np.inf, self.excused))
        gaussian, statistics = self.gaussian.absorb(statistics, logged(data))
        return _around(gaussian, excused), statistics

    def conclude(self, statistics: Stack, method: str) -> Step:
        return self.gaussian.conclude(statistics, method)

    def _score(self, of_logs: Callable[[Table], Floats], rows: Table) -> Floats:
        parts = []
        for block in spans(len(rows), 8 * BLOCK_CELLS // len(self.columns)) or [slice(0)]:
            logs = logarithms(values := rows.values[block])
            slopes = _log_slopes(values, logs, self.scaling.used).sum(axis=1)
            parts.append(of_logs(Table(logs, rows.columns)) + slopes[:, None])
        return np.concatenate(parts, axis=1)


def logarithms(values: NDArray[np.floating], otherwise: float = np.nan) -> Floats:
    """With ``otherwise`` for a value that is not positive."""
    logs = np.empty_like(values, dtype=np.float64)

    def fill(rows: slice) -> None:
        with np.errstate(divide="ignore", invalid="ignore"):
            np.log(values[rows], out=logs[rows], dtype=np.float64)
        np.copyto(logs[rows], otherwise, where=values[rows] <= 0)

    map_blocks(fill, spans(len(values), BLOCK_CELLS // values.shape[1]))
    return logs


def logged(data: Labelled) -> Labelled:
    """The logarithms of the rows, remembered for as long as those exist. Excused constants become 0."""
    if data not in _logged:
        _logged[data] = replace(data, rows=replace(data.rows, values=logarithms(data.rows.values, 0.0)))
    return _logged[data]


def _around(gaussian: Any, excused: Floats) -> ResolvedLogNormal:
    return ResolvedLogNormal(
        gaussian.columns, gaussian.classes, LogScaling(**vars(gaussian.scaling)), gaussian, excused
    )


def _log_slopes(values: NDArray[np.floating], logs: Floats, used: NDArray[np.bool_]) -> Floats:
    """Each cell's −log x: 0 if it is missing or ignored, and −∞ if it is not positive."""
    slopes = -logs
    if (is_undefined := np.isnan(logs)).any():
        slopes[is_undefined] = np.where(values[is_undefined] <= 0, -np.inf, 0.0)
    slopes[:, ~used] = 0.0
    return slopes
