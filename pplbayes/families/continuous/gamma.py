"""Independent Gamma columns. Given the shape, the mean is conjugate, so only shapes need quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.errors import PplbayesError
from pplbayes.families.base import Family, Stack, Step
from pplbayes.families.continuous import models
from pplbayes.families.continuous.cells import POSITIVE
from pplbayes.families.continuous.summed import Summed
from pplbayes.families.gaussian.summary import VARIANCE_FLOOR
from pplbayes.kernels import gamma
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, spans
from pplbayes.kernels.gamma import Belief, Sums
from pplbayes.kernels.lattice import interpolated
from pplbayes.kernels.moments import ratio

_STATISTICS = ("count", "mean", "gap")
_TINY = 1e-200  # on the model's scale, so that quotients stay finite
_DRAWING_NODES = 800


class Gamma(Family):
    """Independent positive columns such as waiting times: p(x) ∝ x^(shape − 1) exp(−x · shape / mean).

    Parameters
    ----------
    strength
        How many rows it is worth that a class's shape resembles the shape pooled over all classes; 1 or more.

    Examples
    --------
    >>> import pplbayes as pb
    >>> clf = pb.BayesClassifier(pb.Gamma(), "ml").fit([[1], [2], [6], [20], [30], [40]], list("aaabbb"))
    >>> clf.params_["mean"].values.round(6).ravel()
    array([ 3., 30.])
    """

    def __init__(self, strength: float = 4.0) -> None:
        self.strength = strength

    @property
    def name(self) -> str:
        return "gamma"

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedGamma":
        if not isinstance(self.strength, Real) or not 1 <= float(self.strength) < np.inf:
            raise PplbayesError(f"strength must be a number of at least 1, not {self.strength!r}.")
        blank = self.restore(data.rows.columns, data.classes, Scaling.identity(len(data.rows.columns)), {})
        return blank.adapted(blank.statistics(data))

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "ResolvedGamma":
        return ResolvedGamma(
            columns, classes, _Positive(**vars(scaling)), self.name, state, float(self.strength)
        )


class _Positive(Scaling):
    def apply(self, values: NDArray[np.floating]) -> Floats:
        """PyMC gives 0 a density, and an infinite one if the shape is below 1."""
        return super().apply(np.where(values == 0, -self.scale, values))


@dataclass(frozen=True, eq=False)
class ResolvedGamma(Summed):
    """Columns are divided by their means. The hyperparameters are the statistics themselves."""

    strength: float

    def conclude(self, statistics: Stack, method: str) -> Step:
        count, mean, gap = (statistics[name][:, self.scaling.used] for name in _STATISTICS)
        sums = Sums(count, np.where(count > 0, mean / self.units.scale, 1.0), gap)
        if method == "posterior":
            return Step({name: part[None] for name, part in zip(_STATISTICS, sums, strict=True)}, 0.0)
        if method == "mode":
            shape, mean = gamma.mode(sums, self._belief())
            return Step({"shape": shape[None], "mean": mean[None]}, 0.0)
        floor = VARIANCE_FLOOR * self.numbers["column_gap"]
        shape = gamma.likeliest_shape(np.where(count > 0, np.maximum(gap, floor), self.numbers["column_gap"]))
        findings = self._likelihood_findings(gap < floor, count == 0, "its values vary too little")
        return Step({"shape": shape[None], "mean": sums.mean[None]}, 0.0, findings)

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        sums, belief = Sums._make(hyperparameters[name][0] for name in _STATISTICS), self._belief()
        shape = rng.random((len(which), *sums.mean.shape))
        for label, own in enumerate(zip(*sums, strict=True)):
            logs, terms = gamma.shape_posterior(Sums(*own), belief, _DRAWING_NODES)
            reached = cumulative_trapezoid(np.exp(terms - terms.max(axis=1, keepdims=True)), initial=0)
            for feature, (ladder, levels) in enumerate(zip(logs, reached, strict=True)):
                shape[:, label, feature] = np.exp(
                    np.interp(shape[:, label, feature] * levels[-1], levels, ladder)
                )
        total = sums.number * shape
        return {"shape": shape, "mean": (total * sums.mean + belief.mean) / rng.standard_gamma(total + 1)}

    def _belief(self, feature: int | slice = slice(None)) -> Belief:
        return Belief(
            self.numbers["prior_shape"][feature], self.numbers["prior_mean"][feature], self.strength
        )

    def _model(self) -> Callable[..., object]:
        return partial(models.gamma, self._belief())

    def _support(self) -> tuple[float, str]:
        return POSITIVE, "pb.Gamma() takes positive values only"

    def _of_cells(self, cells: Floats, weights: Floats) -> Stack:
        return dict(zip(_STATISTICS, gamma.sums_of(cells, weights), strict=True))

    def _join(self, first: Stack, second: Stack) -> Stack:
        mine, theirs = (Sums._make(part[name] for name in _STATISTICS) for part in (first, second))
        return dict(zip(_STATISTICS, mine.joined(theirs), strict=True))

    def _choose(self, statistics: Stack) -> tuple[Scaling, Stack]:
        count, mean, gap = (statistics[name] for name in _STATISTICS)
        whole = reduce(Sums.joined, map(Sums, count, mean, gap))
        used = whole.gap > 1e-29
        scaling = _Positive(np.where(used, 0.0, whole.mean), np.where(used, whole.mean, 1.0), used)
        column_gap, count, mean = whole.gap[used], count[:, used], mean[:, used] / whole.mean[used]
        dof, within = np.maximum(count - 1, 0.0).sum(axis=0), (count * gap[:, used]).sum(axis=0)
        # One more row, whose spread goes from the column's own to that within classes as rows accrue.
        share = np.minimum(ratio(within, dof) / column_gap, 1.0)
        extra = column_gap * np.where(share > VARIANCE_FLOOR**2, share ** (dof / (dof + 2)), 1.0)
        return scaling, {
            "column_gap": column_gap,
            "prior_shape": gamma.likeliest_shape((within + extra) / (dof + 1)),
            "prior_mean": np.where(count > 0, mean, np.inf).min(axis=0),
        }

    def _terms(self, parameters: Stack, features: slice, cells: Floats) -> Floats:
        x = np.maximum(cells, _TINY)
        terms = gamma.excess(x / parameters["mean"])
        terms *= -parameters["shape"]
        terms += gamma.log_peak(parameters["shape"])
        terms -= np.where(cells > 0, np.log(x), np.inf)
        return terms

    def _predictive(self, hyperparameters: Stack, label: int, feature: int, x: Floats) -> Floats:
        sums, belief = _sums_of(hyperparameters, label, feature), self._belief(feature)
        detail = min(float(np.sqrt(sums.gap + 1 / (belief.shape * (sums.number + 1)))), 0.5)
        logs = np.log(np.maximum(x, _TINY) / sums.mean)

        def at(knots: Floats) -> Floats:
            return gamma.log_predictive(sums, belief, sums.mean * np.exp((detail * knots).clip(-600, 400)))[
                None
            ]

        return np.where(x > 0, interpolated(at, logs[None] / detail)[0], -np.inf)

    def _left_out(
        self, hyperparameters: Stack, label: int, feature: int, x: Floats, weights: Floats
    ) -> Floats:
        sums, scores = _sums_of(hyperparameters, label, feature), np.empty(len(x))
        for some in spans(len(x), BLOCK_CELLS // 64):
            others = sums.joined(Sums(-weights[some], x[some], np.zeros(1)))
            scores[some] = gamma.log_predictive(others, self._belief(feature), x[some])
        return scores

    def _simulate(self, parameters: Stack, rng: np.random.Generator) -> Floats:
        return np.maximum(rng.gamma(parameters["shape"], parameters["mean"] / parameters["shape"]), _TINY)

    def _in_units(self, parameters: Stack) -> Stack:
        shape, mean = parameters["shape"], parameters["mean"] * self.units.scale
        return {"shape": shape, "mean": mean, "rate": shape / mean}


def _sums_of(hyperparameters: Stack, label: int, feature: int) -> Sums:
    return Sums._make(hyperparameters[name][0, label, feature] for name in _STATISTICS)
