"""Independent Laplace columns. Given the location, the scale is conjugate, so only locations need nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from pplbayes.families.base import Stack
from pplbayes.families.continuous import models
from pplbayes.families.continuous.columnwise import SCALE_FLOOR
from pplbayes.families.continuous.location_scale import LocationScale
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.lattice import log_sum_exp
from pplbayes.kernels.medians import median, present_sum, present_weight
from pplbayes.kernels.student import Belief, Nodes

_STEP = 0.04  # in asinh of the distance from the mode
_REACH = 1e5  # in scales


@dataclass(frozen=True, eq=False)
class IndependentLaplace(LocationScale):
    """The location's prior acts as a row of weight √pull. A node's ``scale`` is the inverse gamma's."""

    collapse: ClassVar[str] = "its values vary too little"

    def _model(self) -> Callable[..., object]:
        return partial(models.laplace, self.belief)

    def _terms(self, parameters: Stack, features: slice, cells: Floats) -> Floats:
        terms = cells - parameters["location"]
        np.abs(terms, out=terms)
        terms *= -1 / parameters["scale"]
        terms -= np.log(2 * parameters["scale"])
        return terms

    def _simulate(self, parameters: Stack, rng: np.random.Generator) -> Floats:
        return rng.laplace(parameters["location"], parameters["scale"])

    def _most_likely(self, cells: Floats, weights: Floats) -> Floats:
        location, deviation = _median_and_deviation(cells, weights)
        scale = np.maximum(deviation / present_weight(cells, weights), SCALE_FLOOR)
        return np.stack([location, scale, np.ones(len(cells))])

    def _mode(self, cells: Floats, weights: Floats, belief: Belief) -> Floats:
        location, deviation = _median_and_deviation(*_with_prior_row(cells, weights, belief))
        scale = (belief.mass + deviation) / (present_weight(cells, weights) + belief.strength + 1)
        return np.stack([location, scale, np.ones(len(cells))])

    def _posteriors(self, cells: Floats, weights: Floats, belief: Belief) -> list[Nodes]:
        centres, scales, _ = self._mode(cells, weights, belief)
        powers = present_weight(cells, weights) + belief.strength + 1
        cells, weights = _with_prior_row(cells, weights, belief)
        rules = []
        for x, centre, scale, power, mass in zip(cells, centres, scales, powers, belief.mass, strict=True):
            finest = scale / power  # the width of the peak if all values tie
            half = np.arcsinh(_REACH * power / min(np.sqrt(belief.pull), 1.0)) // _STEP
            even = _STEP * np.arange(-half, half + 1)
            offsets, width = finest * np.sinh(even), finest * np.cosh(even) * _STEP
            is_seen = ~np.isnan(x)
            spread = mass + _deviations(x[is_seen] - centre, weights[is_seen], offsets)
            log_weight = np.log(width) - power * np.log(spread / spread.min())
            rules.append(Nodes(centre + offsets, spread, log_weight - log_sum_exp(log_weight.copy()), width))
        return rules

    def _detail(self, nodes: Nodes, count: float) -> tuple[float, float]:
        middle = len(nodes.scale) // 2
        return nodes.location[middle], nodes.scale[middle] / self._power(count) ** 1.5

    def _given_nodes(self, nodes: Nodes, count: float, x: Floats) -> Floats:
        return _lomax(np.abs(x - nodes.location), nodes.scale, self._power(count))

    def _without(self, nodes: Nodes, count: float, x: Floats, weights: Floats) -> tuple[Floats, Floats]:
        distance, power = np.abs(x - nodes.location), self._power(count) - weights
        spread = np.maximum(nodes.scale - weights * distance, 1e-15 * nodes.scale)
        return np.log(nodes.width) - power * np.log(spread), _lomax(distance, spread, power)

    def _scales(self, nodes: Nodes, count: float, picks: Positions, rng: np.random.Generator) -> Floats:
        return nodes.scale[picks] / rng.standard_gamma(self._power(count), len(picks))

    def _power(self, count: float) -> float:
        return count + self.belief.strength + 1


def _lomax(distance: Floats, spread: Floats, power: Floats | float) -> Floats:
    """A Laplace log density averaged over scale ~ InverseGamma(power, spread)."""
    return np.log(power / (2 * spread)) - (power + 1) * np.log1p(distance / spread)


def _median_and_deviation(cells: Floats, weights: Floats) -> tuple[Floats, Floats]:
    location = median(cells, weights)
    return location, present_sum(np.abs(cells - location[:, None]), weights)


def _with_prior_row(cells: Floats, weights: Floats, belief: Belief) -> tuple[Floats, Floats]:
    return np.column_stack([cells, belief.centre]), np.append(weights, np.sqrt(belief.pull))


def _deviations(x: Floats, weights: Floats, places: Floats) -> Floats:
    """Σ weight · |x − place| for each of the ascending places."""
    bins = np.searchsorted(places, x)
    below, moment = (np.bincount(bins, part, len(places) + 1).cumsum() for part in (weights, weights * x))
    return places * (2 * below[:-1] - below[-1]) + moment[-1] - 2 * moment[:-1]
