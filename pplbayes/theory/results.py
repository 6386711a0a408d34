"""Numbers that know how far they can be trusted."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pplbayes.errors import PplbayesError
from pplbayes.kernels.blocks import Floats

CLOSED_FORM, ENUMERATION, QUADRATURE = "closed form", "enumeration", "quadrature"
MONTE_CARLO, QUASI_MONTE_CARLO = "Monte Carlo", "quasi-Monte Carlo"

ROUNDING = 1e-12
_STANDARD_ERRORS = 3.5  # covers 99.7% when the spread is itself estimated from 16 batches


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """The true number lies within ``error`` of ``value``; if ``method`` samples, with 99.7% confidence.

    >>> Estimate(0.25, 1e-12, "closed form")
    0.25 ± 1e-12 (closed form)
    """

    value: float
    error: float
    method: str

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"{self.value:.6g} ± {self.error:.1g} ({self.method})"


@dataclass(frozen=True, repr=False, eq=False)
class Risk(Estimate):
    """An error rate or expected cost. ``table[class, action]`` is P(action | class), so each row sums to 1."""

    table: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class Bound(Estimate):
    """An upper bound on the Bayes error: the sum over ``pairs`` of classes of their own bounds.

    ``exponent`` is that of a pair's first class; with more than two classes, a dict with one for each pair.
    """

    exponent: Any
    pairs: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class PosteriorEstimate(Estimate):
    """A quantity under each of the posterior's ``draws``. ``value`` is their mean."""

    draws: Floats = field(repr=False)

    def interval(self, prob: float = 0.9) -> tuple[float, float]:
        """The equal-tailed credible interval."""
        if not 0 < prob < 1:
            raise PplbayesError(f"prob must lie between 0 and 1, not {prob!r}.")
        low, high = np.quantile(self.draws, [(1 - prob) / 2, (1 + prob) / 2])
        return float(low), float(high)

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"{self.value:.3g}, 90% credible interval {low:.3g} to {high:.3g} ({self.method})"


class Rates(NamedTuple):
    """P(action | class) from each of some independent batches, of shape (batch, label, action).

    ``slack[label]`` is the probability that may have gone to a wrong action in all batches alike.
    """

    batches: Floats
    slack: Floats
    method: str

    @property
    def table(self) -> Floats:
        return self.batches.mean(axis=0)

    def expectation(self, values: Floats) -> Estimate:
        """Σ values[label, action] P(action | label)."""
        totals = (self.batches * values).sum(axis=(1, 2))
        error = sampling_error(totals) + self.slack @ np.ptp(values, axis=1)
        return Estimate(float(totals.mean()), float(error), self.method)


def sampling_error(batches: Floats) -> float:
    """How far the mean of independent batches may lie from its expectation."""
    return _STANDARD_ERRORS * float(batches.std(ddof=1)) / len(batches) ** 0.5 if len(batches) > 1 else 0.0


def blend(parts: list[Rates], weights: Floats) -> Rates:
    """The rates of following one of several rules at random."""
    batches = np.tensordot(weights, np.broadcast_arrays(*(part.batches for part in parts)), axes=1)
    return Rates(batches, weights @ np.array([part.slack for part in parts]), parts[0].method)
