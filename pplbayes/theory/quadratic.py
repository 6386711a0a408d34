"""Two Gaussian classes: the log likelihood ratio is a quadratic form, whose distribution is known."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.optimize import brentq
from scipy.special import ndtr

from pplbayes.kernels.blocks import Floats
from pplbayes.theory.elliptical import Elliptical
from pplbayes.theory.population import Policy
from pplbayes.theory.results import CLOSED_FORM, QUADRATURE, ROUNDING, Rates

_FINE, _COARSE = leggauss(14), leggauss(9)
_FRACTIONS = (np.concatenate([_FINE[0], _COARSE[0]]) + 1) / 2
_FLAT = 1e-13
_FARTHEST_SADDLE, _MOST_STEPS = 1e14, 400


class Form(NamedTuple):
    """Q = Σ (square z² + linear z) + constant, for independent standard normal z."""

    square: Floats
    linear: Floats
    constant: float

    def sides(self, threshold: float) -> tuple[float, float, float]:
        """P(Q ≤ threshold), P(Q > threshold), and their error. The smaller has a small relative error too."""
        square, linear, constant = self.square, self.linear, self.constant - threshold
        spread = float(np.sqrt(2 * square @ square + linear @ linear))
        if spread == 0:
            return float(constant <= 0), float(constant > 0), 0.0
        if not square.any():
            return float(ndtr(-constant / spread)), float(ndtr(constant / spread)), 0.0
        sign = 1 if constant + square.sum() < 0 else -1
        tail, error = _upper_tail(sign * square / spread, linear / spread, sign * constant / spread)
        return (1 - tail, tail, error) if sign == 1 else (tail, 1 - tail, error)


def _upper_tail(a: Floats, b: Floats, c: float) -> tuple[float, float]:
    """P(Q > 0) = Im ∫ M(s) / s ds / π, for the moment generating function M, from the real axis upwards.

    On a vertical line the integrand oscillates and may fall only as a power. All its singularities are real, so
    the path is free to leave the saddle point by steepest descent, along which it does neither.
    """
    b2 = b * b

    def log_integrand(s: Floats) -> Floats:
        u = 1 - 2 * a * s[:, None]
        return c * s - np.log(s) + (b2 * s[:, None] ** 2 / u - np.log(u)).sum(axis=1) / 2

    def slope(s: complex) -> complex:
        u = 1 - 2 * a * s
        return c - 1 / s + ((a + b2 * s * (1 - a * s) / u) / u).sum()

    limit = (1 - 1e-12) / max(2 * a.max(), 1 / _FARTHEST_SADDLE)
    if slope(limit).real > 0:
        limit = np.exp(
            brentq(lambda t: slope(np.exp(t)), np.log(1e-3 / (1 + abs(c))), np.log(limit), xtol=1e-6)
        )
    s, poles = complex(limit), np.append(0.5 / a[a != 0], 0.0)
    start = (log_integrand(np.array([s]))[0] + np.log(s)).real
    if start < -740:  # M(s) bounds the tail
        return 0.0, 0.0
    total, error, direction = 0.0, 0.0, 1j
    for _ in range(_MOST_STEPS):
        u = 1 - 2 * a * s
        curvature = abs(1 / s**2 + ((2 * a * a + b2 / u) / u**2).sum())
        step = direction * min(0.6 * np.abs(s - poles).min(), 3 / (abs(slope(s)) + 2 * curvature**0.5))
        values = np.exp(log_integrand(s + step * _FRACTIONS)) * step / 2
        fine, coarse = values[: len(_FINE[1])] @ _FINE[1], values[len(_FINE[1]) :] @ _COARSE[1]
        total, error, s = total + fine.imag, error + abs(fine - coarse), s + step
        left = abs(values[-1] * s / step) * 8
        if left < 1e-13 * np.exp(start) or abs(s) > 10 * _FARTHEST_SADDLE:
            break
        descent = -slope(s).conjugate()
        direction = np.exp(
            1j * np.clip(np.arctan2(abs(descent.imag), descent.real), np.pi / 6, 5 * np.pi / 6)
        )
    return float(np.clip(total / np.pi, 0, 1)), float(error + left)


class Quadratic(NamedTuple):
    """g(x) = (x - origin)ᵀ matrix (x - origin) + weights · (x - origin) + constant."""

    matrix: Floats
    weights: Floats
    constant: float
    origin: Floats

    def __call__(self, x: Floats) -> Floats:
        x = x - self.origin
        return ((x @ self.matrix + self.weights) * x).sum(axis=1) + self.constant

    def under(self, normal: Elliptical) -> Form:
        square, axes = np.linalg.eigh(normal.root.T @ self.matrix @ normal.root)
        gradient = 2 * self.matrix @ (normal.mean - self.origin) + self.weights
        return Form(square, gradient @ normal.root @ axes, float(self(normal.mean[None])[0]))


class GaussianPair:
    """In common axes the first class is N(0, I), and the second N(shift, diag(scale²))."""

    def __init__(self, first: Elliptical, second: Elliptical) -> None:
        self._first, self._second = first, second
        self._shift, self._scale = first.whitener @ (second.mean - first.mean), np.ones(len(first.mean))
        ratio = first.whitener @ second.root
        self.is_linear = np.allclose(ratio, np.eye(len(ratio)), rtol=0, atol=_FLAT) or np.array_equal(
            first.root, second.root
        )
        self._rounding = ROUNDING
        if not self.is_linear:
            axes, self._scale, _ = np.linalg.svd(ratio)
            self._shift = self._shift @ axes
            self._rounding *= len(ratio)

    def log_overlap(self, s: float) -> float:
        """log ∫ first ** s · second ** (1 - s)."""
        blended = 1 - s + s * self._scale**2
        terms = s * (1 - s) * self._shift**2 / blended + np.log(blended) - 2 * s * np.log(self._scale)
        return -float(terms.sum()) / 2

    def log_ratio(self) -> Quadratic:
        """log first(x) - log second(x)."""
        first, second = (normal.whitener.T @ normal.whitener for normal in (self._first, self._second))
        matrix = np.zeros_like(first) if self.is_linear else (second - first) / 2
        constant = np.log(self._scale).sum() + ((self._shift / self._scale) ** 2).sum() / 2
        return Quadratic(matrix, second @ (self._first.mean - self._second.mean), constant, self._first.mean)

    def rates(self, policy: Policy) -> Rates:
        m, scale, log_scale = self._shift, self._scale, np.log(self._scale).sum()
        forms = [  # of log second(x) - log first(x)
            Form((1 - scale**-2) / 2, m / scale**2, -log_scale - ((m / scale) ** 2).sum() / 2),
            Form((scale**2 - 1) / 2, m * scale, m @ m / 2 - log_scale),
        ]
        if self.is_linear and not m.any():
            table = np.eye(policy.costs.shape[1])[policy.choose(np.zeros((2, 2)))]
            return Rates(table[None], np.zeros(2), CLOSED_FORM)
        return rates_by_threshold(forms, policy, self._rounding)


def rates_by_threshold(forms: list[Form], policy: Policy, rounding: float) -> Rates:
    """``forms`` give, under each true class, the log likelihood ratio on which a two-class policy acts."""
    cuts, actions = policy.cuts()
    table, slack = np.zeros((len(forms), policy.costs.shape[1])), np.full(len(forms), rounding)
    for label, form in enumerate(forms):
        below, above, errors = np.array([(0, 1, 0), *map(form.sides, cuts), (1, 0, 0)], float).T
        masses = np.where(below[:-1] < 0.5, np.diff(below), -np.diff(above)).clip(0)
        np.add.at(table[label], actions, masses)
        slack[label] += errors.sum()
    return Rates(table[None], slack, QUADRATURE if any(form.square.any() for form in forms) else CLOSED_FORM)
