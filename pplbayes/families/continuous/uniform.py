"""Independent uniform columns, in closed form. Nothing is rescaled, so the ends are the user's own values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.families.base import Family, Stack, Step
from pplbayes.families.continuous import models
from pplbayes.families.continuous.columnwise import SCALE_FLOOR
from pplbayes.families.continuous.summed import Summed
from pplbayes.families.gaussian.prior import _by_column
from pplbayes.findings import Finding
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.medians import present_weight

_STATISTICS = ("count", "low", "high")
_ROUNDING = 4 * np.finfo(np.float64).eps


class Uniform(Family):
    """Independent columns, each flat between two ends: x | class ~ Uniform(lower[class], upper[class]).

    A plug-in fit rules out any value beyond the ends. The predictive density only falls off there.

    Parameters
    ----------
    lower
        The lower end, if it is known and the same for all classes: one number, one for each column, or a
        mapping from column names.

    Examples
    --------
    >>> import pplbayes as pb
    >>> clf = pb.BayesClassifier(pb.Uniform(lower=0), "ml").fit([[1], [3], [2], [8]], list("aabb"))
    >>> clf.params_["upper"].values.ravel()
    array([3., 8.])
    """

    def __init__(self, lower: Any = None) -> None:
        self.lower = lower

    @property
    def name(self) -> str:
        return "uniform"

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedUniform":
        blank = self.restore(data.rows.columns, data.classes, Scaling.identity(len(data.rows.columns)), {})
        return blank.adapted(blank.statistics(data))

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "ResolvedUniform":
        known = None if self.lower is None else np.array(_by_column(self.lower, "lower end", columns, None))
        return ResolvedUniform(columns, classes, scaling, self.name, state, known)


@dataclass(frozen=True, eq=False)
class ResolvedUniform(Summed):
    """width ~ Pareto(1, least width), and the lower end is flat. The hyperparameters are the statistics."""

    known: Floats | None

    @property
    def _lower(self) -> Floats | None:
        return None if self.known is None else self.known[self.scaling.used]

    def conclude(self, statistics: Stack, method: str) -> Step:
        seen, low, high = (statistics[name][:, self.scaling.used] for name in _STATISTICS)
        count, low, high = self._or_whole_column(seen, low, high, slice(None))
        if method == "posterior":
            return Step({"count": count[None], "low": low[None], "high": high[None]}, 0.0)
        span = high - low
        findings: tuple[Finding, ...] = ()
        if method == "ml":
            floor = SCALE_FLOOR * (self.numbers["high"] - self.numbers["low"])
            findings = self._likelihood_findings(span < floor, seen == 0, "its values vary too little")
            width = np.maximum(span, floor)
        else:
            least = np.maximum(span, self.numbers["least_width"])
            width = least * _mode_stretch(count + 1, span / least if self.known is None else None)
        return Step(self._parameters(width[None], low, high, 0.5), 0.0, findings)

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        count, low, high = (hyperparameters[name][which] for name in _STATISTICS)
        least = np.maximum(high - low, self.numbers["least_width"])
        shrink = rng.beta(count + 1, 1)
        if self.known is None:  # the posterior (width − span) / width^(count + 2) is a mixture of two betas
            is_tapered = rng.random(count.shape) * (1 + count * (1 - (high - low) / least)) < 1
            shrink = np.where(is_tapered, rng.beta(count, 2), shrink)
        return self._parameters(least / np.maximum(shrink, 1e-12), low, high, rng.random(count.shape))

    def _parameters(self, width: Floats, low: Floats, high: Floats, share_below: Floats | float) -> Stack:
        """Place each width around the values, so that not even rounding leaves one out."""
        lower = low if self.known is not None else low - share_below * (width - (high - low))
        while (is_short := lower + width < high).any():
            width = np.where(is_short, np.maximum(np.nextafter(width, np.inf), high - lower), width)
        return {"width": width} if self.known is not None else {"width": width, "lower": lower}

    def _or_whole_column(
        self, count: Floats, low: Floats, high: Floats, features: int | slice
    ) -> tuple[Floats, Floats, Floats]:
        """A flat prior says nothing alone, so a class with no value gets the column's range as one row."""
        has_rows = count > 0
        low, high = (
            np.where(has_rows, end, self.numbers[name][features])
            for name, end in (("low", low), ("high", high))
        )
        if self._lower is not None:
            low = np.full_like(low, self._lower[features])
        return np.where(has_rows, count, 1.0), low, high

    def _model(self) -> Callable[..., object]:
        return partial(models.uniform, self.numbers["least_width"], self._lower)

    def _support(self) -> tuple[Floats, str] | None:
        return (
            None if self.known is None else (self.known, "that is below the lower end given to pb.Uniform()")
        )

    def _of_cells(self, cells: Floats, weights: Floats) -> Stack:
        low, high = np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)
        return {"count": present_weight(cells, weights), "low": low, "high": high}

    def _join(self, first: Stack, second: Stack) -> Stack:
        return {
            name: join(first[name], second[name])
            for name, join in zip(_STATISTICS, (np.add, np.fmin, np.fmax), strict=True)
        }

    def _choose(self, statistics: Stack) -> tuple[Scaling, Stack]:
        low, high = np.fmin.reduce(statistics["low"]), np.fmax.reduce(statistics["high"])
        used = high - low > _ROUNDING * np.abs(high)
        scaling = Scaling(np.where(used, 0.0, np.nan_to_num(low)), np.ones(len(used)), used)
        if self.known is None:
            widths = statistics["high"] - statistics["low"]
        else:
            widths, low = statistics["high"] - self.known, self.known
        least = np.where(widths > _ROUNDING * np.abs(statistics["high"]), widths, high - low).min(axis=0)
        return scaling, {"low": low[used], "high": high[used], "least_width": least[used]}

    def _ends(self, parameters: Stack, known: Floats | None) -> tuple[Floats, Floats]:
        lower = parameters["lower"] if known is None else np.broadcast_to(known, parameters["width"].shape)
        return lower, lower + parameters["width"]

    def _terms(self, parameters: Stack, features: slice, cells: Floats) -> Floats:
        lower, upper = self._ends(parameters, None if self._lower is None else self._lower[features, None])
        return np.where((cells >= lower) & (cells <= upper), -np.log(upper - lower), -np.inf)

    def _predictive(self, hyperparameters: Stack, label: int, feature: int, x: Floats) -> Floats:
        count, low, high = (hyperparameters[name][0, label, feature] for name in _STATISTICS)
        return self._evidence_ratio(count, low, high, feature, x)

    def _left_out(
        self, hyperparameters: Stack, label: int, feature: int, x: Floats, weights: Floats
    ) -> Floats:
        ascending = np.sort(x)
        second = min(1, len(x) - 1)
        low = np.where(x == ascending[0], ascending[second], ascending[0])
        high = np.where(x == ascending[-1], ascending[-1 - second], ascending[-1])
        return self._evidence_ratio(
            *self._or_whole_column(weights.sum() - weights, low, high, feature), feature, x
        )

    def _evidence_ratio(self, count: Floats, low: Floats, high: Floats, feature: int, x: Floats) -> Floats:
        """The evidence is ∫ width^−(count + 2) over the widths that cover the values, times their leeway."""
        ranges = (high - low, np.maximum(high, x) - np.minimum(low, x))
        before, after = (np.maximum(span, self.numbers["least_width"][feature]) for span in ranges)
        scores = np.log((count + 1) / (count + 2) / after) - (count + 1) * np.log(after / before)
        if self.known is not None:
            return np.where(x >= low, scores, -np.inf)
        return scores + np.log(
            (after / (count + 1) + (after - ranges[1])) / (before / count + (before - ranges[0]))
        )

    def _simulate(self, parameters: Stack, rng: np.random.Generator) -> Floats:
        return rng.uniform(*self._ends(parameters, self._lower))

    def _in_units(self, parameters: Stack) -> Stack:
        return dict(zip(("lower", "upper"), self._ends(parameters, self._lower), strict=True))


def _mode_stretch(power: Floats, filled: Floats | None) -> Floats:
    """The peak of (w − 1) (w − filled) / w^(power + 1) for w > 1. A known lower end drops w − filled."""
    if filled is None:
        return 1 + 1 / power
    middle = power * (1 + filled) / 2
    return (middle + np.sqrt((power * (1 - filled) / 2) ** 2 + filled)) / (power - 1)
