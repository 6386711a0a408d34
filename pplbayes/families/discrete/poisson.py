"""Independent counts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import Table
from pplbayes.families.base import Family, Stack, Step
from pplbayes.families.discrete import cells
from pplbayes.families.discrete.counted import Counted, Survey, given_smoothing, restored
from pplbayes.families.discrete.dirichlet import TINY
from pplbayes.families.discrete.tuning import settle
from pplbayes.kernels import counts as kernels
from pplbayes.kernels.blocks import Floats, Positions

if TYPE_CHECKING:
    import xarray as xr


class Poisson(Family):
    """Each column is a count: x[j] | class ~ Poisson(rate[class, j]). Sparse input stays sparse.

    The prior is rate ~ Gamma(alpha, alpha / m), where m is the column's mean over all classes, and the
    predictive is negative binomial. Unlike ``Multinomial``, it takes the size of a row's counts as evidence.

    Parameters
    ----------
    alpha
        How many events the prior is worth. By default, set by leave-one-out class log loss.

    Examples
    --------
    >>> import pplbayes as pb
    >>> clf = pb.BayesClassifier(pb.Poisson(), "ml").fit([[0], [2], [5], [7]], list("aabb"))
    >>> clf.params_["rate"].values.tolist()
    [[1.0], [6.0]]
    """

    name = "poisson"
    reads_sparse = True

    def __init__(self, alpha: float | None = None) -> None:
        self.alpha = alpha

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedPoisson":
        columns = data.rows.columns
        scaling, smoothing = Scaling.identity(len(columns)), given_smoothing(self.alpha)
        family = ResolvedPoisson(columns, data.classes, scaling, smoothing, np.zeros(0))
        return settle(family, family.survey(data), data, needs_prior and self.alpha is None)

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "ResolvedPoisson":
        return ResolvedPoisson(columns, classes, scaling, *restored(state))


@dataclass(frozen=True, eq=False)
class ResolvedPoisson(Counted):
    """Statistics and hyperparameters both hold ``events`` and ``exposure``: a Gamma's shape and rate."""

    name = Poisson.name
    has_pooling = False

    def survey(self, data: Labelled) -> Survey:
        events, exposure, keys = cells.sums_and_sizes(data, _read, is_binary=False)
        return Survey({"events": events, "exposure": exposure}, keys)

    def following(self, statistics: Stack) -> Self:
        # Half an event keeps the mean of a column of zeros positive.
        events, exposure = statistics["events"].sum(axis=0), statistics["exposure"].sum(axis=0)
        return replace(self, margins=np.where(events > 0, events, 0.5) / np.where(exposure > 0, exposure, 1))

    def posterior(self, statistics: Stack) -> Stack:
        return {name: (statistics[name] + prior)[None] for name, prior in self._prior.items()}

    def varies(self, statistics: Stack) -> bool:
        return bool(statistics["events"].any())

    def in_support(self, rows: Table) -> NDArray[np.bool_]:
        """The rows that the family can produce."""
        return ~_is_no_count(rows.dense()).any(axis=1)

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        rate = cells.by_component(parameters["rate"])
        powers, total = kernels.PowerSums(rate, *cells.extent(rows)), rate.sum(axis=0)

        def score(block: slice) -> Floats:
            values, holes = _read(rows, block)
            scores = powers(values)[0] - total
            return scores if holes is None else scores + holes @ rate

        return cells.score_blocks(rows, parameters["rate"].shape, score)

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        events, exposure = (cells.by_component(hyperparameters[name]) for name in ("events", "exposure"))
        multisets = kernels.MultisetSums(events, *cells.extent(rows))
        of_zero, per_event = _log_zero(events, exposure), np.log1p(exposure)
        total = of_zero.sum(axis=0)

        def score(block: slice) -> Floats:
            values, holes = _read(rows, block)
            scores = multisets(values)[0] - values @ per_event + total
            return scores if holes is None else scores - holes @ of_zero

        return cells.score_blocks(rows, hyperparameters["events"].shape, score)

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        rate = rng.gamma(hyperparameters["events"][which]) / hyperparameters["exposure"][which]
        return {"rate": np.maximum(rate, TINY)}

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        return Table(rng.poisson(parameters["rate"][draw, y]).astype(np.float64), self.columns)

    def describe(self, parameters: Stack) -> "xr.Dataset":
        return self._per_feature("rate", parameters["rate"])

    def linear_rule(self, parameters: Stack) -> tuple[Floats, Floats] | None:
        rate = parameters["rate"][0]
        return (np.log(rate), -rate.sum(axis=1)) if rate.all() else None

    @cached_property
    def _prior(self) -> Stack:
        alpha = self.smoothing.alpha
        return {"events": np.full_like(self.margins, alpha), "exposure": alpha / self.margins}

    def _declare(self, x: Any) -> None:
        import pymc as pm

        prior = [pm.Data(f"prior_{name}", values, dims="feature") for name, values in self._prior.items()]
        pm.Poisson("x", pm.Gamma("rate", *prior, dims="feature"), observed=x)

    def _mode(self, hyperparameters: Stack) -> Stack:
        return {"rate": hyperparameters["events"] / hyperparameters["exposure"]}

    def _most_likely(self, statistics: Stack) -> Step:
        events, exposure = statistics["events"], statistics["exposure"]
        rate = np.where(exposure > 0, events / np.maximum(exposure, TINY), self.margins)
        return Step({"rate": rate[None]}, 0.0, self._unobserved(exposure == 0))

    def _own_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        events, exposure = hyperparameters["events"][0], hyperparameters["exposure"][0]
        least, scores = self._prior, np.empty(len(data))
        values, holes = _read(data.rows, slice(0, len(data)))
        for members, label, weight in cells.alike(data):  # as if every cell were 0
            of_zero = _log_zero(events[label], np.maximum(exposure[label] - weight, least["exposure"]))
            scores[members] = of_zero.sum() - (0 if holes is None else holes[members] @ of_zero)
        rows, columns, count = kernels.nonzero(values)
        y, removed = data.y[rows], data.weights[rows]
        time_left = np.maximum(exposure[y, columns] - removed, least["exposure"][columns])
        left = np.maximum(events[y, columns] - removed * count, least["events"][columns])
        terms = _log_negative_binomial(count, left, time_left) - _log_zero(events[y, columns], time_left)
        return scores + np.bincount(rows, terms, len(data))

    def _by_column(self, stack: Stack, rows: Table, conjugate: bool) -> Floats:
        count, present = (part.T[..., None] for part in _read(rows, slice(0, len(rows))).dense())
        own = {name: values[0].T[:, None] for name, values in stack.items()}
        if conjugate:
            return present * _log_negative_binomial(count, own["events"], own["exposure"])
        return xlogy(count, own["rate"]) - present * own["rate"]


def _log_zero(events: Floats, exposure: Floats) -> Floats:
    return -events * np.log1p(1 / exposure)


def _log_negative_binomial(count: Floats, events: Floats, exposure: Floats) -> Floats:
    return kernels.log_multisets(events, count) - count * np.log1p(exposure) + _log_zero(events, exposure)


def _is_no_count(numbers: Floats) -> NDArray[np.bool_]:
    return (numbers < 0) | (np.floor(numbers) < numbers)


def _read(rows: Table, block: slice) -> cells.Cells:
    found = cells.read(rows, block)
    if (is_wrong := _is_no_count(kernels.stored(found.values))).any():
        why = (
            "pb.Poisson takes counts: whole numbers from 0 up. Correct the cell, make it NaN if it is "
            "missing, or use pb.Gamma or pb.Gaussian for a measurement."
        )
        cells.refuse(rows, block, found.values, is_wrong, why)
    return found
