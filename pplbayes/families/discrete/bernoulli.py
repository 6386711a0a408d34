"""Independent flags."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import SparseTable, Table
from pplbayes.errors import DataError, PplbayesError, listing
from pplbayes.families.base import Family, Stack
from pplbayes.families.discrete import cells
from pplbayes.families.discrete.counted import Survey, given_smoothing, is_number, restored
from pplbayes.families.discrete.dirichlet import DirichletCounted, Simplices
from pplbayes.families.discrete.tuning import settle
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.counts import stored, with_stored

if TYPE_CHECKING:
    import xarray as xr


class Bernoulli(Family):
    """Each column is a flag: x[j] | class ~ Bernoulli(p[class, j]), with p ~ Beta. Sparse input stays sparse.

    Columns hold 0 and 1, booleans, or two levels of text, of which the later in sorted order is 1.

    Parameters
    ----------
    alpha, pooling
        The smoothing, as in ``Categorical``: ``alpha=1`` is the prior Beta(1, 1).
    threshold
        Numbers above it count as 1 and the others as 0. Without it, any number but 0 and 1 is refused.

    Examples
    --------
    >>> import pplbayes as pb
    >>> clf = pb.BayesClassifier(pb.Bernoulli(alpha=1), class_prior=[0.5, 0.5]).fit([[1]] * 4, list("aaab"))
    >>> clf.predict_proba([[0]]).round(3).tolist()
    [[0.375, 0.625]]
    """

    name = "bernoulli"
    reads_categories = True
    reads_sparse = True

    def __init__(
        self, alpha: float | None = None, pooling: float | None = None, threshold: float | None = None
    ) -> None:
        self.alpha = alpha
        self.pooling = pooling
        self.threshold = threshold

    def check_reads(self, rows: Table) -> None:
        for name, levels in rows.categories.items():
            if len(levels) != 2:
                raise DataError(
                    f"pb.Bernoulli takes flags, but the column {name!r} has {len(levels)} level(s), not two "
                    f"({listing(levels, 4)}). Use pb.Categorical()."
                )

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedBernoulli":
        rows, smoothing = data.rows, given_smoothing(self.alpha, self.pooling)
        scaling = Scaling.identity(len(rows.columns))
        if self.threshold is not None:
            if not is_number(self.threshold):
                raise PplbayesError(f"threshold must be a finite number or None, not {self.threshold!r}.")
            cuts = np.array(
                [0.0 if name in rows.categories else self.threshold for name in rows.columns], float
            )
            scaling = Thresholds(cuts, scaling.scale, scaling.used)
        family = ResolvedBernoulli(rows.columns, data.classes, scaling, smoothing, np.zeros(0))
        return settle(family, family.survey(data), data, needs_prior and self.alpha is None, self.pooling)

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "ResolvedBernoulli":
        if self.threshold is not None:
            scaling = Thresholds(scaling.center, scaling.scale, scaling.used)
        return ResolvedBernoulli(columns, classes, scaling, *restored(state))


class Thresholds(Scaling):
    """The model sees whether a number lies above its column's ``center``."""

    def apply(self, values: NDArray[np.floating]) -> Floats:
        return np.where(np.isnan(values), np.nan, values > self.center)

    def undo(self, scaled: NDArray[np.floating]) -> Floats:
        """0 and 1, or else the nearest whole numbers that fall on the right sides."""
        below = np.floor(self.center)
        return np.where(scaled > 0, np.maximum(below + 1, 1), np.minimum(below, 0))


@dataclass(frozen=True, eq=False)
class ResolvedBernoulli(DirichletCounted):
    """Column j has the slots 2j for 0 and 2j + 1 for 1."""

    name = Bernoulli.name

    @cached_property
    def simplices(self) -> Simplices:
        return Simplices(np.full(len(self.columns), 2))

    def survey(self, data: Labelled) -> Survey:
        ones, sizes, keys = cells.sums_and_sizes(data, self._read, is_binary=True)
        counts = np.stack([cells.remainder(sizes, ones), ones], axis=-1)
        return Survey({"counts": counts.reshape(len(counts), -1)}, keys)

    def in_support(self, rows: Table) -> NDArray[np.bool_]:
        """The rows that the family can produce."""
        values = rows.dense()
        return (np.isnan(values) | (values == self.scaling.undo(self.scaling.apply(values) == 1))).all(axis=1)

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        return self._score(1 - parameters["p"], parameters["p"], rows)

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        off, on = hyperparameters["concentration"][..., ::2], hyperparameters["concentration"][..., 1::2]
        total = off + on
        return self._score(off / total, on / total, rows)

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        p = parameters["p"][draw, y]
        return Table(self.scaling.undo((rng.random(p.shape) < p).astype(np.float64)), self.columns)

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        return {"p": np.minimum(super().draw(hyperparameters, which, rng)["p"], np.nextafter(1, 0))}

    def describe(self, parameters: Stack) -> "xr.Dataset":
        return self._per_feature("probability", parameters["p"])

    def linear_rule(self, parameters: Stack) -> tuple[Floats, Floats] | None:
        p = parameters["p"][0]
        if isinstance(self.scaling, Thresholds) or not (p * (1 - p)).all():
            return None
        return np.log(p) - np.log1p(-p), np.log1p(-p).sum(axis=1)

    def _declare(self, x: Any) -> None:
        import pymc as pm

        ones = pm.Data("prior_ones", self.prior[1::2].copy(), dims="feature")
        zeros = pm.Data("prior_zeros", self.prior[::2].copy(), dims="feature")
        pm.Bernoulli("x", pm.Beta("p", ones, zeros, dims="feature"), observed=x)

    def _parameters(self, probabilities: Floats) -> Stack:
        return {"p": np.ascontiguousarray(probabilities[..., 1::2])}

    def _read(self, rows: Table, block: slice) -> cells.Cells:
        values, holes = cells.read(rows, block)
        numbers = stored(values)
        if not isinstance(self.scaling, Thresholds):
            if (is_other := numbers != (numbers != 0)).any():
                why = (
                    "pb.Bernoulli takes only 0 and 1. Give it a threshold, as in pb.Bernoulli(threshold=0), "
                    "or use pb.Categorical for codes and pb.Multinomial or pb.Poisson for counts."
                )
                cells.refuse(rows, block, values, is_other, why)
            return cells.Cells(values, holes)
        if isinstance(rows, SparseTable) and self.scaling.center.min() < 0:
            raise DataError("A negative threshold would turn every absent cell of a sparse X into 1.")
        is_on = numbers > (self.scaling.center[values.indices] if issparse(values) else self.scaling.center)
        if holes is not None:
            is_on &= stored(holes) == 0
        return cells.Cells(with_stored(values, is_on.astype(np.float64)), holes)

    def _score(self, off: Floats, on: Floats, rows: Table) -> Floats:
        """Infinities would not cancel in the sum, so what is impossible is counted on the side."""
        tables = [cells.by_component(p) for p in (off, on)]
        is_possible = all(table.all() for table in tables)
        finite = _Sums(*(np.log(table if is_possible else table + (table == 0)) for table in tables))
        never = None if is_possible else _Sums(*((table == 0).astype(np.float64) for table in tables))

        def score(block: slice) -> Floats:
            flags = self._read(rows, block)
            return finite(flags) if never is None else np.where(never(flags) > 0, -np.inf, finite(flags))

        return cells.score_blocks(rows, on.shape, score)

    def _own_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        concentration, scores = hyperparameters["concentration"][0], np.empty(len(data))
        values, holes = self._read(data.rows, slice(0, len(data)))
        least = self.prior[::2] + self.prior[1::2]
        for members, label, removed in cells.alike(data):
            own = concentration[label]
            log_total = np.log(np.maximum(own[::2] + own[1::2] - removed, least))
            logs = np.log(np.maximum(own - removed, self.prior))
            flags = cells.Cells(values[members], None if holes is None else holes[members])
            scores[members] = _Sums(logs[::2] - log_total, logs[1::2] - log_total)(flags)
        return scores

    def _by_column(self, stack: Stack, rows: Table, conjugate: bool) -> Floats:
        p = (self._mode(stack) if conjugate else stack)["p"][0].T[:, None]
        values, present = (part.T[..., None] for part in self._read(rows, slice(0, len(rows))).dense())
        with np.errstate(divide="ignore"):
            return np.where(values > 0, np.log(p), np.where(present > 0, np.log1p(-p), 0.0))


class _Sums:
    """Each row's sum of ``on`` over its ones and ``off`` over its zeros, without visiting the zeros."""

    def __init__(self, off: Floats, on: Floats) -> None:
        self._off, self._gain, self._base = off, on - off, off.sum(axis=0)

    def __call__(self, flags: cells.Cells) -> Floats:
        sums = flags.values @ self._gain
        sums += self._base
        return sums if flags.holes is None else sums - flags.holes @ self._off
