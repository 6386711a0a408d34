"""The uncertainty of a mean difference between two arms that were scored on the same cases.

The plain paired t-interval is too narrow in four ways, and each gets its allowance:

- Cases of one row or group are dependent, so their sum is the observation.
- Another sample would also have trained other models. The variance σ²/m of m scored rows becomes
  σ²(1/m + 1/n) for n training rows (Nadeau and Bengio's correction), and never less than the splits show.
- A few confident mistakes carry most of a log loss, so the limits are those of a skewed (gamma) distribution.
- The mistake that would expose an overconfident arm may not be in the sample. Each limit is therefore
  computed with one more row, which goes against the arm that the limit favours.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from pplbayes.evaluation.metrics import SMALLEST_PROBABILITY, Floats, Scores

LEVEL = 0.95

_MOST_TRAINING_ALLOWANCE = 2.0  # what two folds get; many small training sets average their variation out


class Interval(NamedTuple):
    difference: float
    lower: float
    upper: float

    @property
    def clear(self) -> bool:
        return self.lower > 0 or self.upper < 0


@dataclass(frozen=True, eq=False)
class Sample:
    """Each case's weight (they sum to 1), row, independent unit and split.

    ``training_size`` is ``None`` for a test set, which judges the fitted models and not their training.
    """

    weights: Floats
    row: NDArray[np.intp]
    unit: NDArray[np.intp]
    split: NDArray[np.intp]
    training_size: float | None

    def interval(self, differences: Floats, unseen: tuple[float, float], comparisons: int = 1) -> Interval:
        """Limits that hold for all of ``comparisons`` intervals at once, by Bonferroni's inequality.

        ``unseen`` is how far one more row could plausibly fall below and above zero.
        """
        mean = float(self.weights @ differences)
        residuals = self.weights * (differences - mean)
        by_unit, by_split = self._totals(self.unit, residuals), self._totals(self.split, residuals)
        if len(by_unit) < 2:
            return Interval(mean, -np.inf, np.inf)
        row_weights = self._totals(self.row, self.weights)
        inflation = 1.0
        if self.training_size is not None:
            inflation += min(len(row_weights) / self.training_size, _MOST_TRAINING_ALLOWANCE)
        tail = (1 - LEVEL) / 2 / comparisons
        few_units = stats.t.isf(tail, len(by_unit) - 1) / stats.norm.isf(tail)

        limits = []
        for side, size in zip((-1, 1), unseen, strict=True):
            extra = size * (row_weights @ row_weights)
            terms = np.append(side * by_unit, extra)
            variance = max(inflation * _variance(by_unit), _variance(by_split)) + extra**2
            skew = np.sqrt(inflation) * (terms**3).sum() / (terms @ terms) ** 1.5 if terms.any() else 0.0
            # Skew may lengthen a limit freely, but a few lucky rows must not shorten the other one much.
            reach = stats.pearson3.isf(tail, max(skew, -0.5))
            limits.append(mean + side * (extra + few_units * reach * np.sqrt(variance)))
        return Interval(mean, *map(float, limits))

    def _totals(self, cluster: NDArray[np.intp], values: Floats) -> Floats:
        return np.bincount(cluster, values)[np.bincount(cluster, self.weights) > 0]


def _variance(totals: Floats) -> float:
    return float(totals @ totals * len(totals) / max(len(totals) - 1, 1))


def paired(sample: Sample, first: Scores, second: Scores, metric: str, comparisons: int = 1) -> Interval:
    """The first arm's mean score minus the second's."""
    differences = first.pointwise(metric) - second.pointwise(metric)
    return sample.interval(differences, _unseen(first, second, metric), comparisons)


def decision_stake(scores: Scores) -> float:
    """The typical gap in cost between a case's best and worst action."""
    return float(np.sqrt(scores.weights @ np.ptp(scores.costs, axis=1) ** 2))


def _unseen(first: Scores, second: Scores, metric: str) -> tuple[float, float]:
    """The typical difference on a row that turns out to be of another class, for or against the first arm."""
    if metric in ("error", "risk"):
        stake = 1.0 if metric == "error" else decision_stake(first)
        return stake, stake
    gaps = first.surprise - second.surprise if metric == "log_loss" else 2 * (second.proba - first.proba)
    chance = _likely_mistakes(first) + _likely_mistakes(second)
    below, above = (np.sqrt(np.average(np.maximum(side * gaps, 0) ** 2, weights=chance)) for side in (-1, 1))
    return float(below), float(above)


def _likely_mistakes(scores: Scores) -> Floats:
    """Where an arm thinks that it could go wrong. A sharp arm counts for more than a vague one."""
    chance = (scores.proba + SMALLEST_PROBABILITY) * scores.weights[:, None]
    chance[np.arange(len(chance)), scores.y] = 0
    return chance / chance.sum() ** 2
