"""Scores of class probabilities against the true classes. Lower is better for all of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import entr
from scipy.stats import norm

from pplbayes.decision import Loss

type Floats = NDArray[np.float64]

SMALLEST_PROBABILITY = 1e-15
METRICS = ("error", "log_loss", "brier", "risk")
NEED_PROBABILITIES = ("log_loss", "brier", "calibration_error", "claimed_risk")

_BINS = 10


@dataclass(frozen=True, eq=False)
class Scores:
    """One arm's probabilities (case, label) on cases whose ``weights`` sum to 1."""

    proba: Floats
    y: NDArray[np.intp]
    weights: Floats
    loss: Loss

    @cached_property
    def actions(self) -> NDArray[np.intp]:
        return self.loss.best(self.proba)

    @cached_property
    def costs(self) -> Floats:
        """The cost of every action under each case's true class: (case, action)."""
        return (
            self.loss.costs[np.arange(len(self.y)), self.y] if self.loss.per_row else self.loss.costs[self.y]
        )

    @cached_property
    def surprise(self) -> Floats:
        """The log loss that each case would have under each class: (case, label)."""
        return -np.log(np.maximum(self.proba, SMALLEST_PROBABILITY))

    @cached_property
    def constant_action(self) -> int:
        """The action that would have cost least had it been chosen for every case."""
        return int((self.weights @ self.costs).argmin())

    def pointwise(self, metric: str) -> Floats:
        """Each case's score. A claimed score is the one that the probabilities themselves expect."""
        match metric:
            case "error":
                return (self.proba.argmax(axis=1) != self.y).astype(float)
            case "log_loss":
                return _pick(self.surprise, self.y)
            case "brier":
                return (self.proba**2).sum(axis=1) - 2 * _pick(self.proba, self.y) + 1
            case "risk":
                return _pick(self.costs, self.actions)
            case "constant_risk":
                return self.costs[:, self.constant_action]
            case "claimed_risk":
                return _pick(self.loss.risks(self.proba), self.actions)
            case "claimed_log_loss":
                return entr(self.proba).sum(axis=1)
        raise KeyError(metric)

    def mean(self, metric: str) -> float:
        return float(self.weights @ self.pointwise(metric))

    def summary(self) -> dict[str, float]:
        bins = self.reliability()
        return {
            **{metric: self.mean(metric) for metric in ("error", "log_loss", "brier")},
            "calibration_error": float(bins["weight"] @ (bins["observed"] - bins["claimed"]).abs()),
            **{metric: self.mean(metric) for metric in ("risk", "claimed_risk")},
        }

    def reliability(self, repeats: float = 1.0) -> pd.DataFrame:
        """Claimed probability against observed frequency, in ten equal bins, with 95% Wilson intervals.

        With two classes the claim is the second one's probability; with more, the most probable class's.
        ``repeats`` is the number of cases that make one independent observation.
        """
        event = np.ones_like(self.y) if self.proba.shape[1] == 2 else self.proba.argmax(axis=1)
        claimed = _pick(self.proba, event)
        bins = np.minimum((claimed * _BINS).astype(int), _BINS - 1)
        terms = (1, claimed, event == self.y, self.weights)
        sums = np.array([np.bincount(bins, self.weights * term, _BINS) for term in terms])
        weight, claims, hits, squares = sums[:, sums[0] > 0]
        observed, rows = hits / weight, weight**2 / squares / repeats
        slack = norm.ppf(0.975) ** 2 / rows
        centre = (observed + slack / 2) / (1 + slack)
        reach = np.sqrt(slack * (observed * (1 - observed) + slack / 4)) / (1 + slack)
        columns = {"claimed": claims / weight, "observed": observed, "weight": weight, "rows": rows}
        return pd.DataFrame({**columns, "lower": centre - reach, "upper": centre + reach})

    def confusion(self, counts: Floats) -> pd.DataFrame:
        """The total of ``counts`` for each true class and action."""
        table = np.zeros(self.loss.costs.shape[-2:])
        np.add.at(table, (self.y, self.actions), counts)
        layout = self.loss.to_frame()
        return pd.DataFrame(table, layout.index, layout.columns)


def case_weights(y: NDArray[np.intp], weights: Floats, class_prior: Floats | None) -> Floats:
    """Weights that sum to 1; with a class prior, each class's cases together weigh as much as it says."""
    if class_prior is not None:
        weights = weights * class_prior[y] / np.bincount(y, weights)[y]
    return weights / weights.sum()


def _pick(table: Floats, columns: NDArray[np.intp]) -> Floats:
    return table[np.arange(len(table)), columns]
