"""Independent Student-t columns, of which Cauchy columns are the case of one degree of freedom."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from pplbayes.data.table import Table
from pplbayes.families.base import Stack
from pplbayes.families.continuous import models
from pplbayes.families.continuous.columnwise import SCALE_FLOOR
from pplbayes.families.continuous.location_scale import LocationScale
from pplbayes.kernels import student
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.gaussian import independent_t_log_density, radial
from pplbayes.kernels.lattice import condensed
from pplbayes.kernels.medians import median, present_weight, quantile_ends
from pplbayes.kernels.student import Belief, Nodes, Peak

_MOST_ROWS = 300  # beyond which a feature's values are condensed into about as many knots
_OTHER_STARTS = (0.1, 0.3, 0.7, 0.9)


@dataclass(frozen=True, eq=False)
class IndependentStudent(LocationScale):
    """With ``dof`` ≥ 1 the likelihood of location and scale together has one peak. A prior can add others."""

    dof: float
    collapse: ClassVar[str] = "so many of its values (nearly) tie that the density collapses onto them"

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        n_sets, n_classes, size = parameters["scale"].shape
        location, scale = (
            parameters[name].reshape(n_sets * n_classes, size) for name in ("location", "scale")
        )
        dof = np.full((len(scale), 1), self.dof)
        scores = independent_t_log_density(rows.values, location, self.dof * scale**2, dof, units=self.units)
        return scores.reshape(n_sets, n_classes, len(rows)).mT

    def _model(self) -> Callable[..., object]:
        return partial(models.student, self.belief, self.dof)

    def _terms(self, parameters: Stack, features: slice, cells: Floats) -> Floats:
        return self._log_density(cells, parameters["location"], parameters["scale"])

    def _log_density(self, x: Floats, location: Floats, scale: Floats) -> Floats:
        scatter = self.dof * scale**2
        distance = x - location
        distance *= distance
        distance *= 1 / scatter
        return radial(distance, np.log(scatter), 1, np.array(self.dof))

    def _simulate(self, parameters: Stack, rng: np.random.Generator) -> Floats:
        return parameters["location"] + parameters["scale"] * rng.standard_t(
            self.dof, parameters["scale"].shape
        )

    def _most_likely(self, cells: Floats, weights: Floats) -> Floats:
        ends = quantile_ends(cells, weights)
        # A value that holds dof / (dof + 1) of the weight draws the scale to zero. Two such values balance.
        enough = (self.dof / (self.dof + 1) - 1e-10) * present_weight(cells, weights)
        holds = (cells == ends[:, :, None]) @ weights >= enough
        has_collapsed = holds.any(axis=0) & ((holds[0] != holds[1]) | (ends[0] == ends[1]))
        found = np.stack([np.where(holds[0], *ends), np.full(len(cells), SCALE_FLOOR), has_collapsed])
        if len(rest := np.flatnonzero(~has_collapsed)):
            cells, location = cells[rest], ends[:, rest].mean(axis=0)
            spread = median(np.abs(cells - location[:, None]), weights)
            start = (location, np.where(spread > 0, spread, 1.0))
            peak = student.climb(
                *_filled(cells, weights), self.dof, student.no_belief(len(rest)), *start, SCALE_FLOOR
            )
            found[:, rest] = peak.location, peak.scale, peak.has_settled
        return found

    def _mode(self, cells: Floats, weights: Floats, belief: Belief) -> Floats:
        peaks = self._peaks(cells, weights, belief)[2]
        return np.stack([peaks.location, peaks.scale, peaks.has_settled])[:, :, 0]

    def _posteriors(self, cells: Floats, weights: Floats, belief: Belief) -> list[Nodes]:
        if not len(cells):
            return []
        points, shares, peaks = self._peaks(cells, weights, belief)
        return [
            student.posterior_nodes(
                x[own != 0], own[own != 0], self.dof, belief.take(j), Peak(*(part[j] for part in peaks))
            )
            for j, (x, own) in enumerate(zip(points, shares, strict=True))
        ]

    def _peaks(self, cells: Floats, weights: Floats, belief: Belief) -> tuple[Floats, Floats, Peak]:
        """Weighted points that stand for the cells, and the peaks (feature, start), the highest first."""
        centre, count = median(cells, weights), present_weight(cells, weights)
        spread = np.nan_to_num(median(np.abs(cells - centre[:, None]), weights))
        scale = (count * spread + belief.mass) / (count + belief.strength + 1)
        if len(weights) > _MOST_ROWS:
            points, shares = _condensed(cells, weights, np.nan_to_num(centre), scale / 2)
            others = [centre + spread * shift for shift in (-2, -1, 1, 2)]
        else:
            points, shares = _filled(cells, weights)
            others = [quantile_ends(cells, weights, level).mean(axis=0) for level in _OTHER_STARTS]
        starts = np.where(count > 0, [centre, *others], belief.centre).T
        narrow = np.minimum(scale, belief.mass / belief.strength)
        each = np.repeat(np.arange(len(cells)), starts.shape[1])
        scales = np.transpose([scale, *(narrow for _ in others)])
        found = student.climb(
            points[each], shares[each], self.dof, belief.take(each), starts.ravel(), scales.ravel(), 0.0
        )
        # Of peaks as high as each other, the one from the earliest start.
        heights = found.height.reshape(starts.shape) - 1e-9 * np.arange(starts.shape[1]) * (
            1 + count[:, None]
        )
        order = np.argsort(-heights, axis=1) + starts.shape[1] * np.arange(len(cells))[:, None]
        return points, shares, Peak(*(part[order] for part in found))

    def _detail(self, nodes: Nodes, count: float) -> tuple[float, float]:
        top = nodes.log_weight.argmax()
        return nodes.location[top], nodes.scale[top] / 2

    def _given_nodes(self, nodes: Nodes, count: float, x: Floats) -> Floats:
        return self._log_density(x, nodes.location, nodes.scale)

    def _without(self, nodes: Nodes, count: float, x: Floats, weights: Floats) -> tuple[Floats, Floats]:
        log_density = self._given_nodes(nodes, count, x)
        return nodes.log_weight - weights * log_density, log_density

    def _scales(self, nodes: Nodes, count: float, picks: Positions, rng: np.random.Generator) -> Floats:
        step = np.diff(np.log(nodes.scale)).max()
        return nodes.scale[picks] * np.exp(step * rng.uniform(-0.5, 0.5, len(picks)))


def _filled(cells: Floats, weights: Floats) -> tuple[Floats, Floats]:
    is_missing = np.isnan(cells)
    if not is_missing.any():
        return cells, np.broadcast_to(weights, cells.shape)
    return np.where(is_missing, 0.0, cells), weights * ~is_missing


def _condensed(cells: Floats, weights: Floats, centres: Floats, details: Floats) -> tuple[Floats, Floats]:
    filled = zip(*_filled(cells, weights), centres, details, strict=True)
    rules = [condensed((x - centre) / detail, own) for x, own, centre, detail in filled]
    points, shares = np.zeros((2, len(cells), max(len(knots) for knots, _ in rules)))
    for feature, (knots, own) in enumerate(rules):
        points[feature, : len(knots)], shares[feature, : len(knots)] = knots, own
    return centres[:, None] + details[:, None] * points, shares
