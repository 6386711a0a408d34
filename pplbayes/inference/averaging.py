"""Averaging densities over draws, with the Monte Carlo error of the result and what it does to probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

# With fewer effective draws than this, the draws have missed the region that matters, and cannot tell by how much.
_STARVED = 15.0
_BATCHES = 20
_AUTOCORRELATION = 1.5  # NUTS draws of a density are worth about this many times fewer independent ones


@dataclass
class Estimate:
    """Estimates of log E[p], with their ``variance``, and how much higher (``slack``) a starved one may truly be."""

    value: Floats
    variance: Floats
    slack: Floats

    @classmethod
    def from_draws(cls, log_values: Floats) -> Self:
        """Average along the last axis. ``log_values`` is used as working space."""
        size = log_values.shape[-1]
        peak = log_values.max(axis=-1)
        if np.isnan(peak).any():
            peak = np.fmax(log_values, -np.inf, out=log_values).max(axis=-1)
        is_possible = peak > -np.inf
        log_values -= np.where(is_possible, peak, 0.0)[..., None]
        weights = np.exp(log_values)
        edges = np.linspace(0, size, _BATCHES + 1).astype(np.intp)
        batches = np.add.reduceat(weights, edges[:-1], axis=-1)
        total = np.where(is_possible, batches.sum(axis=-1), 1.0)
        squares = np.vecdot(weights, weights) / total**2
        value, slack = np.log(total / size), np.zeros(peak.shape)
        is_starved = squares > 1 / min(_STARVED, size / 4)
        if is_starved.any():
            # Were the log values normal, the answer would be their mean plus half their variance. Log densities
            # have a shorter upper tail than that.
            starved = log_values[is_starved].clip(min=-1e6)
            slack[is_starved] = np.maximum(
                starved.mean(axis=-1) + starved.var(axis=-1) / 2 - value[is_starved], 1.0
            )
        # Chains that mix slowly, or disagree, show in the scatter between stretches of draws.
        between = np.square(batches / total[..., None] - np.diff(edges) / size).sum(axis=-1) * is_possible
        return cls(value + peak, np.maximum(_AUTOCORRELATION * (squares - 1 / size), between), slack)

    def __getitem__(self, index: object) -> Self:
        return type(self)(self.value[index], self.variance[index], self.slack[index])  # type: ignore[call-overload]

    def __setitem__(self, index: object, other: Self) -> None:
        self.value[index], self.variance[index], self.slack[index] = other.value, other.variance, other.slack  # type: ignore[call-overload]

    def total(self) -> Self:
        """The product over independent blocks, which lie along the last axis."""
        return type(self)(self.value.sum(axis=-1), self.variance.sum(axis=-1), self.slack.sum(axis=-1))

    @property
    def ceiling(self) -> Floats:
        return self.value + 2 * np.sqrt(self.variance) + self.slack


def probability_shifts(estimate: Estimate, log_prior: Floats) -> Floats:
    """How far each class's probability moves when its own estimate is off by two standard errors: (..., label)."""
    log_joint = estimate.value + log_prior
    before = np.logaddexp.accumulate(log_joint, axis=-1)
    after = np.logaddexp.accumulate(log_joint[..., ::-1], axis=-1)[..., ::-1]
    others = np.full(log_joint.shape, -np.inf)
    others[..., 1:] = before[..., :-1]
    others[..., :-1] = np.logaddexp(others[..., :-1], after[..., 1:])
    with np.errstate(invalid="ignore"):
        odds, margin = log_joint - others, 2 * np.sqrt(estimate.variance)
        now, high, low = (
            np.tanh((odds + shift) / 2) / 2 for shift in (0.0, margin + estimate.slack, -margin)
        )
    return np.nan_to_num(np.maximum(high - now, now - low))


def doubt(estimate: Estimate, log_prior: Floats) -> Floats:
    """A bound of about two standard errors on the error of any of a row's class probabilities."""
    return np.linalg.norm(probability_shifts(estimate, log_prior), axis=-1)
