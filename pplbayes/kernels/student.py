"""The peak and the posterior of a Student-t's location and scale, for known degrees of freedom."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, spans
from pplbayes.kernels.gamma import log_peak
from pplbayes.kernels.gaussian import radial
from pplbayes.kernels.lattice import log_sum_exp

MOST_STEPS = 1000
_SETTLED = 1e-7  # in scales; Newton's last step squares it
_DROP = 22.0  # nats below the peak at which the posterior is cut off
_STEP = 0.6  # in conditional standard deviations
_WIDEST_STEPS = (0.25, 0.4)  # in the log of the scale, and in scales
_COARSE_ERROR = 0.01  # of every other node alone; all of them have about its square
_MOST_NODES = 50_000


class Belief(NamedTuple):
    """scale ~ InverseGamma(strength, mass), and location is ``centre`` give or take scale / √``pull``."""

    centre: Floats
    pull: float
    strength: float
    mass: Floats

    def take(self, features: slice | NDArray[np.intp] | int) -> "Belief":
        return self._replace(centre=self.centre[features], mass=self.mass[features])

    def log_density(self, location: Floats, scale: Floats) -> Floats:
        """Of the location and the log of the scale, up to a constant."""
        return (
            -(self.strength + 1) * np.log(scale)
            - self.mass / scale
            - self.pull / 2 * ((location - self.centre) / scale) ** 2
        )


def no_belief(n_features: int) -> Belief:
    """What makes the peak that of the likelihood."""
    return Belief(np.zeros(n_features), 0.0, -1.0, np.zeros(n_features))


class Peak(NamedTuple):
    location: Floats
    scale: Floats
    height: Floats
    has_settled: NDArray[np.bool_]


def climb(
    cells: Floats, weights: Floats, dof: float, belief: Belief, location: Floats, scale: Floats, floor: float
) -> Peak:
    """Newton's method on each feature, with a step of EM wherever that would fail.

    ``cells`` and ``weights`` are (feature, row); a missing cell is any number with weight 0.
    """
    size = len(cells)
    peak = Peak(location.copy(), np.maximum(scale, floor), np.full(size, -np.inf), np.zeros(size, dtype=bool))
    active, reach, count = np.arange(size), np.ones(size), weights.sum(axis=1)
    point = fallback = np.stack(peak[:2])
    for _ in range(MOST_STEPS):
        height, newton, em, _ = _steps(cells, weights, count, dof, belief, *point)
        is_better = (height >= peak.height[active] - 1e-13 * (count + 1)) | (point == fallback).all(axis=0)
        reach = np.where(is_better, np.minimum(2 * reach, 1.0), reach / 8)
        length = np.abs(newton).max(axis=0)
        by_newton = _moved(point, newton * reach / np.maximum(length, reach))
        by_em = _moved(point, em)
        by_em[1] = np.maximum(by_em[1], floor)
        onward = np.where(by_newton[1] > floor, by_newton, by_em)
        has_stopped = (np.abs(by_em - point) <= 1e-12 * point[1] + 1e-15 * np.abs(point)).all(axis=0)
        is_done = is_better & ((length < _SETTLED) | has_stopped)
        better = active[is_better]
        peak.location[better], peak.scale[better] = np.where(length < _SETTLED, onward, point)[:, is_better]
        peak.height[better], peak.has_settled[active] = height[is_better], is_done
        point, fallback = np.where(is_better, onward, fallback), np.where(is_better, by_em, fallback)
        if is_done.all():
            break
        if is_done.any():
            left = np.flatnonzero(~is_done)
            active = active[left]
            reach, count, cells, weights = (values[left] for values in (reach, count, cells, weights))
            point, fallback, belief = point[:, left], fallback[:, left], belief.take(left)
    return peak


def _moved(point: Floats, step: Floats) -> Floats:
    return np.stack([point[0] + point[1] * step[0], point[1] * np.exp(step[1])])


def _steps(
    cells: Floats, weights: Floats, count: Floats, dof: float, belief: Belief, location: Floats, scale: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The height, Newton's step (NaN where not concave), EM's, and the curvatures: in scales and logs."""
    z = cells - location[:, None]
    z *= 1 / scale[:, None]
    spread = z * z
    spread += dof
    power = dof + 1
    height = belief.log_density(location, scale) - count * np.log(scale)
    height -= power / 2 * np.vecdot(weights, np.log(spread))
    trust = weights / spread
    total, first = power * trust.sum(axis=1), power * np.vecdot(trust, z)
    trust /= spread
    total_2, first_2 = 2 * power * dof * trust.sum(axis=1), 2 * power * dof * np.vecdot(trust, z)

    offset, mass, rows = (belief.centre - location) / scale, belief.mass / scale, count + belief.strength + 1
    squares = power * count - dof * total + belief.pull * offset**2
    slopes = np.stack([first + belief.pull * offset, squares + mass - rows])
    along = total_2 - total + belief.pull
    across = dof * (2 * total - total_2) + mass + 2 * belief.pull * offset**2
    mixed = first_2 + 2 * belief.pull * offset
    determinant = along * across - mixed**2
    determinant[(along <= 0) | (determinant <= 1e-12 * count**2)] = np.nan
    newton = np.stack([across * slopes[0] - mixed * slopes[1], along * slopes[1] - mixed * slopes[0]])
    shift = slopes[0] / (total + belief.pull)
    stretch = (mass + np.sqrt(mass**2 + 4 * rows * np.maximum(squares - shift * slopes[0], 1e-30))) / (
        2 * rows
    )
    return height, newton / determinant, np.stack([shift, np.log(stretch)]), np.stack([along, across])


class Nodes(NamedTuple):
    """A quadrature rule for one feature's posterior. Each node stands for a ``width`` of locations."""

    location: Floats
    scale: Floats
    log_weight: Floats
    width: Floats


def posterior_nodes(x: Floats, weights: Floats, dof: float, belief: Belief, peaks: Peak) -> Nodes:
    """The trapezoid rule on a grid that grows until its edges are negligible and halving it changes little.

    The grid is even in the log of the scale, and widens in location as the scale grows. ``peaks`` are those
    reached from several starts, the highest first.
    """
    centre, unit, count = peaks.location[0], peaks.scale[0], weights.sum()
    curvature = _steps(
        x[None], weights[None], np.asarray(count), dof, belief, peaks.location[:1], peaks.scale[:1]
    )[3]
    steps = np.minimum(_STEP / np.sqrt(np.maximum(curvature[::-1, 0], 1e-9)), _WIDEST_STEPS)
    rivals = peaks.height > peaks.height[0] - _DROP
    places = np.stack([np.log(peaks.scale / unit), (peaks.location - centre) / _breadth(peaks.scale, unit)])
    ends = np.stack([places[:, rivals].min(axis=1), places[:, rivals].max(axis=1)], axis=1)
    ends += steps[:, None] * [[-13, 18], [-16, 16]]
    # A far row's density grows as scale^dof, so it draws on larger scales than the posterior itself shows.
    tilt = np.clip(count + belief.strength - 2, 0, dof)
    may_refine = True
    while True:
        while np.prod(sizes := np.ptp(ends, axis=1) / steps) > _MOST_NODES:
            steps[sizes.argmax()] *= 1.5
            may_refine = False
        logs, shifts = (
            step * np.arange(low // step, high // step + 1)
            for (low, high), step in zip(ends, steps, strict=True)
        )
        scale = unit * np.exp(logs)[:, None]
        breadth = _breadth(scale, unit)
        location = centre + breadth * shifts
        height = belief.log_density(location, scale) - count * np.log(scale) + np.log(breadth)
        for some in spans(len(x), BLOCK_CELLS // 4 // height.size):
            z = (x[some] - location[..., None]) * (1 / scale[..., None])
            z *= z
            z += dof
            height -= (dof + 1) / 2 * (np.log(z, out=z) @ weights[some])
        height -= log_sum_exp(height.flatten())
        matters = height + tilt * np.maximum(logs, 0.0)[:, None] > height.max() - _DROP
        is_open = np.array([matters[[0, -1]].any(axis=1), matters[:, [0, -1]].any(axis=0)])
        is_open[0, 1] &= logs[-1] < 100
        shares = np.exp(height)
        is_coarse = np.abs([2 * shares[::2].sum() - 1, 2 * shares[:, ::2].sum() - 1]) > _COARSE_ERROR
        if is_open.any():
            ends += is_open * np.ptp(ends, axis=1, keepdims=True) * [-0.6, 0.6]
        elif may_refine and is_coarse.any():
            steps[is_coarse] /= 2
        else:
            parts = np.broadcast_arrays(location, scale, height, breadth * steps[1])
            return Nodes(*(part[matters] for part in parts))


def _breadth(scale: Floats, unit: float) -> Floats:
    return np.hypot(scale, unit) / np.sqrt(2)


def mixed_radial(size: int, dof: float, count: Floats, posterior_dof: Floats, radii: Floats) -> Floats:
    """A multivariate Student-t row's log predictive under Normal-Wishart posteriors: (posterior, radius).

    Given the row's hidden precision λ ~ Gamma(dof / 2, dof / 2), that is a Student-t whose scatter, here the
    identity, is stretched by 1 / λ + 1 / ``count``. The squared distances are radii² / ``posterior_dof``.
    """
    shape, own_dof = (dof + size) / 2, posterior_dof[:, None]
    step = min(0.4, 0.9 / np.sqrt(shape))
    reach = 25 / shape + np.sqrt(50 / shape)
    values = np.empty((len(count), len(radii)))
    for knot, far in enumerate(radii**2):
        least = min(np.log((dof + size) / (dof + far)), 0.0) - reach - np.log1p(size / own_dof.min())
        logs = np.arange(np.log((dof + size) / dof * (1 + reach)), least, -step)
        stretch = np.exp(-logs) + 1 / count[:, None]
        terms = radial(far / own_dof / stretch, size * np.log(stretch), size, own_dof)
        values[:, knot] = log_sum_exp(terms + dof / 2 * (logs - np.expm1(logs)))
    return values + np.log(step) + log_peak(np.array(dof / 2))
