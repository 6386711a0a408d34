"""Gamma densities by their shape and mean, in forms that stay accurate for shapes of 10¹⁵ and more."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln, zeta

from pplbayes.kernels.blocks import Floats
from pplbayes.kernels.lattice import log_sum_exp
from pplbayes.kernels.medians import present_sum, present_weight
from pplbayes.kernels.moments import ratio

_STIRLING = 1e3
_MOST_STEPS = 100
_NO_ROWS = 1e-12


class Sums(NamedTuple):
    """Sufficient statistics: the weight, the mean, and the ``gap`` log(mean) − mean(log) ≥ 0."""

    number: Floats
    mean: Floats
    gap: Floats

    def joined(self, other: Self) -> "Sums":
        """Of both sets of rows. A negative ``number`` takes rows away."""
        number = self.number + other.number
        has_rows = number > 1e-12 * self.number
        mine, theirs = ratio(self.number * has_rows, number), ratio(other.number * has_rows, number)
        mean = np.where(self.mean == other.mean, self.mean, mine * self.mean + theirs * other.mean)
        mean = np.where(has_rows & (mean > 0), mean, self.mean)
        gap = mine * (self.gap + excess(self.mean / mean)) + theirs * (other.gap + excess(other.mean / mean))
        return Sums(number * has_rows, mean, np.maximum(gap, 0.0))


def sums_of(cells: Floats, weights: Floats) -> Sums:
    """Of each feature of cells (feature, row), which it overwrites. NaN is missing."""
    number = present_weight(cells, weights)
    rough = np.where(number > 0, ratio(present_sum(cells, weights), number), 1.0)
    cells /= rough[:, None]
    logs = np.log(cells)
    cells -= 1
    error = ratio(present_sum(cells, weights), number)
    gap = ratio(present_sum(np.subtract(cells, logs, out=logs), weights), number) - (error - np.log1p(error))
    return Sums(number, rough + rough * error, np.maximum(gap, 0.0))


class Belief(NamedTuple):
    """shape ~ Gamma(strength / 2, strength / (2 ``shape``)), and mean ~ InverseGamma(1, ``mean``)."""

    shape: Floats
    mean: Floats
    strength: float


def excess(quotient: Floats) -> Floats:
    return quotient - 1 - np.log(quotient)


def log_peak(shape: Floats) -> Floats:
    """a log a − a − log Γ(a): the log density of log x at its peak, if x has the shape a."""
    stirling = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
    return np.where(shape > _STIRLING, stirling, shape * np.log(shape) - shape - gammaln(shape))


def likeliest_shape(gap: Floats, extra: Floats | float = 0.0) -> Floats:
    """The root of log a − ψ(a) + extra / a = gap, by Newton's method on 1 / a, where it is nearly linear."""
    inverse = gap / (0.5 + extra)
    for _ in range(_MOST_STEPS):
        shape = 1 / inverse
        is_large = shape > _STIRLING
        value = np.where(is_large, inverse * (0.5 + inverse / 12), np.log(shape) - digamma(shape))
        slope = np.where(is_large, 0.5 + inverse / 6, shape * (shape * zeta(2, shape) - 1))
        step = (value + extra * inverse - gap) / (slope + extra)
        inverse = inverse - step
        if (np.abs(step) <= 1e-8 * inverse).all():
            break
    return 1 / inverse


def mode(sums: Sums, belief: Belief) -> tuple[Floats, Floats]:
    """The shape and mean at the peak of the posterior of their logarithms, each in turn given the other."""
    number, mean = np.maximum(sums.number, _NO_ROWS), sums.mean
    pull = belief.strength / (2 * number)
    for _ in range(_MOST_STEPS):
        shape = likeliest_shape(sums.gap + excess(sums.mean / mean) + pull / belief.shape, pull)
        before, mean = mean, (number * shape * sums.mean + belief.mean) / (number * shape + 1)
        if (np.abs(mean / before - 1) < 1e-11).all():
            break
    return shape, mean


def shape_posterior(sums: Sums, belief: Belief, n_nodes: int = 45) -> tuple[Floats, Floats]:
    """Logs of shapes along a last axis, and log quadrature terms of the evidence. Means are integrated out.

    The evidence lacks the prior's constant and the factor 1 / Π x.
    """
    centre = np.log(mode(sums, belief)[0])[..., None]
    number, mean, gap, prior_shape, prior_mean = (
        np.asarray(part)[..., None] for part in (np.maximum(sums.number, _NO_ROWS), *sums[1:], *belief[:2])
    )
    width = 2 * np.sqrt(2 / (belief.strength + number))
    even = np.linspace(-3.2, 2.2, n_nodes)
    logs = centre + width * np.sinh(even)
    shape = np.exp(logs.clip(-300, 300))
    total, share = number * shape, prior_mean / mean
    terms = number * log_peak(shape) - log_peak(total) - total * gap - (total + 1) * np.log1p(share / total)
    terms += belief.strength / 2 * (logs - shape / prior_shape)
    return logs, terms + np.log(share * width * np.cosh(even))


def log_predictive(sums: Sums, belief: Belief, x: Floats) -> Floats:
    """The evidence with x over that without, each on nodes of its own, so that x may lie anywhere."""
    grown = sums.joined(Sums(np.ones_like(x), x, np.zeros_like(x)))
    after, before = (log_sum_exp(shape_posterior(own, belief)[1]) for own in (grown, sums))
    return after - before - np.log(x)
