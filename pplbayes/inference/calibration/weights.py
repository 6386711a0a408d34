"""Weights for the factors of a log density, by penalised class log loss on held-out rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from pplbayes.kernels.blocks import Floats, Positions

_FAITH = 2.0  # the temperature's prior is Gamma(1 + this, this), whose mode is 1
_SPREADS = np.array([0.1, 0.25, 0.5, 1.0])  # of the weights about their mean, as multiples of the temperature
_LARGEST_EVIDENCE = 1e12
_WILD = 5.0  # times the evidence that 95% of rows stay below
_NEWTON_STEPS = 100
_SETTLED = 1e-9  # nats


@dataclass(frozen=True, eq=False)
class Evidence:
    """``against[factor, label, row]`` is each class's log density less that of the row's own class.

    ``offset[label, row]`` is the same for the class prior, and -inf where a class is impossible.
    """

    against: Floats
    offset: Floats
    weights: Floats

    @classmethod
    def of(cls, log_densities: Floats, y: Positions, weights: Floats, log_prior: Floats) -> Self:
        """From (factor, row, label). No weight can change a row that is impossible in its own class: it is dropped."""
        own = log_densities[:, np.arange(len(y)), y]
        usable = np.isfinite(own).all(axis=0) & (log_densities < np.inf).all(axis=(0, 2))
        against = np.ascontiguousarray((log_densities[:, usable] - own[:, usable, None]).mT)
        is_possible = (against > -np.inf).all(axis=0)
        offset = np.where(is_possible, log_prior[:, None] - log_prior[y[usable]], -np.inf)
        against = np.where(is_possible, against.clip(-_LARGEST_EVIDENCE, _LARGEST_EVIDENCE), 0.0)
        if usable.any():  # one wild row would otherwise set the temperature for all
            largest = np.abs(against).max(axis=(0, 1))
            against *= np.minimum(
                1.0, _WILD * np.quantile(largest, 0.95, method="lower") / np.maximum(largest, 1e-300)
            )
        return cls(against, offset, weights[usable])

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def summed(self) -> "Evidence":
        return Evidence(self.against.sum(axis=0, keepdims=True), self.offset, self.weights)

    def row_losses(self, weights: Floats) -> Floats:
        return self._predict(weights)[0]

    def mean_loss(self, weights: Floats) -> float:
        return float(np.average(self.row_losses(weights), weights=self.weights))

    def derivatives(self, weights: Floats) -> tuple[float, Floats, Floats]:
        """The total loss, its gradient and its Hessian."""
        losses, proba = self._predict(weights)
        slopes = np.einsum("flr,lr->fr", self.against, proba)
        spread = ((self.against - slopes[:, None]) * np.sqrt(proba * self.weights)).reshape(len(weights), -1)
        return float(losses @ self.weights), slopes @ self.weights, spread @ spread.T

    def _predict(self, weights: Floats) -> tuple[Floats, Floats]:
        odds = np.tensordot(weights, self.against, 1) + self.offset
        top = odds.max(axis=0)
        odds = np.exp(np.maximum(odds - top, -200.0))
        total = odds.sum(axis=0)
        return top + np.log(total), odds / total


def fit_temperature(evidence: Evidence) -> tuple[float, float]:
    """The one weight for all factors, and its penalised loss. The prior keeps it finite if the classes separate."""
    summed, low, high, at = evidence.summed, -40.0, 10.0, 0.0
    for _ in range(_NEWTON_STEPS):  # Newton's method on the log, kept inside a bracket
        weight = np.exp(at)
        loss, (slope,), ((curvature,),) = summed.derivatives(np.array([weight]))
        slope, loss = weight * (slope + _FAITH) - _FAITH, loss + _FAITH * (weight - 1 - at)
        low, high = (low, at) if slope > 0 else (at, high)
        step = np.clip(-slope / (weight**2 * curvature + _FAITH + max(slope, 0.0)), -3.0, 1.0)
        if abs(step) < 1e-8:
            break
        at = at + step if low < at + step < high else (low + high) / 2
    return float(weight), float(loss)


def fit_weights(evidence: Evidence) -> Floats:
    """A weight for each factor, none negative, shrunk towards their mean as far as the marginal likelihood asks."""
    temperature, size = fit_temperature(evidence)[0], len(evidence.against)
    weights = np.full(size, temperature)
    if size == 1:
        return weights
    fits, costs = [], []
    for spread in _SPREADS * temperature:
        # The mean is held near the temperature, whose prior has already had its say.
        precision = (np.eye(size) - 1 / size) / spread**2 + _FAITH / (size * temperature) ** 2
        weights, loss, hessian = minimise(evidence, np.full(size, temperature), precision, weights)
        fits.append(weights)
        costs.append(loss + (np.linalg.slogdet(hessian)[1] - np.linalg.slogdet(precision)[1]) / 2)
    return np.average(fits, axis=0, weights=np.exp(np.min(costs) - costs))


def minimise(
    evidence: Evidence, centre: Floats, precision: Floats, start: Floats
) -> tuple[Floats, float, Floats]:
    """The non-negative weights of least loss under a normal prior, with that loss and its Hessian."""

    def penalty(at: NDArray[np.float64]) -> float:
        return float((at - centre) @ precision @ (at - centre) / 2)

    weights = start
    for _ in range(_NEWTON_STEPS):
        loss, gradient, hessian = evidence.derivatives(weights)
        loss, gradient = loss + penalty(weights), gradient + precision @ (weights - centre)
        hessian = hessian + precision + 1e-12 * np.diag(np.diag(hessian))
        root = np.linalg.cholesky(hessian)
        step = nnls(root.T, root.T @ weights - np.linalg.solve(root, gradient))[0] - weights
        while (gain := -gradient @ step) > _SETTLED:
            if (
                evidence.row_losses(weights + step) @ evidence.weights + penalty(weights + step)
                < loss - gain / 1e4
            ):
                break
            step /= 2
        else:
            break
        weights = weights + step
    return weights, loss, hessian
