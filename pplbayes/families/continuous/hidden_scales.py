"""Multivariate Student-t rows as Gaussian rows, each with a hidden factor on its precision."""

from copy import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.distances import Ellipsoids
from pplbayes.kernels.gaps import Gaps
from pplbayes.kernels.gaussian import radial
from pplbayes.kernels.moments import Moments, weighted_moments


@dataclass(frozen=True, eq=False)
class ScaledMoments(Moments):
    """Of rows whose weights were multiplied by their factors. ``rows`` is each class's plain weight."""

    rows: Floats


class HiddenScales:
    """Standardised rows, laid out once for many sweeps: the complete ones by class, then the others."""

    def __init__(self, values: Floats, y: Positions, weights: Floats, n_classes: int) -> None:
        size = (~np.isnan(values)).sum(axis=1)
        keys = y + n_classes * (size < values.shape[1])
        order = np.argsort(keys, kind="stable")
        order = order[size[order] > 0]  # an empty row says nothing
        self.values, self.y, self.weights, self.size = values[order], y[order], weights[order], size[order]
        bounds = np.searchsorted(keys[order], np.arange(2 * n_classes + 1))
        self._runs = [(key, slice(*span)) for key, span in enumerate(pairwise(bounds)) if span[0] < span[1]]
        self._whole, self._rest = slice(bounds[n_classes]), slice(bounds[n_classes], None)
        self.count = np.bincount(self.y, self.weights, n_classes).astype(np.float64)[:, None]
        rest = order[self._rest]
        self._gaps = _ScaledGaps(values[rest], y[rest], weights[rest], n_classes) if len(rest) else None

    def distances(self, mean: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """Each row's squared distance from its class, and the log determinant over its cells."""
        factor = np.linalg.cholesky(precision)
        distance = np.empty(len(self.y))
        log_determinant = -2 * np.log(np.einsum("gii->gi", factor)).sum(axis=1)[self.y]
        for key, rows in self._runs:
            is_incomplete, label = divmod(key, len(mean))
            if is_incomplete:
                own = Ellipsoids(mean[label][None, None], factor[label].T[None])
                distance[rows], log_determinant[rows] = (
                    part[0, 0] for part in own.marginal(self.values[rows].T)
                )
            else:
                white = (self.values[rows] - mean[label]) @ factor[label]
                distance[rows] = np.vecdot(white, white)
        return distance, log_determinant

    def log_likelihood(self, distance: Floats, log_determinant: Floats, dof: float) -> float:
        scatter_volume = log_determinant + self.size * np.log(dof)
        return float(self.weights @ radial(distance / dof, scatter_volume, self.size, np.array(dof)))

    def moments(
        self, factors: Floats, mean: Floats, precision: Floats, rng: np.random.Generator | None = None
    ) -> ScaledMoments:
        """With each row's weight times its factor. Missing cells are expected, or drawn if given ``rng``."""
        whole, weights = self._whole, self.weights * factors
        total = weighted_moments(self.values[whole], self.y[whole], weights[whole], len(mean), "each")
        if (gaps := self._gaps) is not None:
            gaps.factors = factors[self._rest]
            total += gaps.expected(mean, precision)[0] if rng is None else gaps.sampled(mean, precision, rng)
        return ScaledMoments(**vars(total), rows=self.count)


class _ScaledGaps(Gaps):
    """A row's offsets times √factor are Gaussian, so complete those, and then shrink them back."""

    factors: Floats

    def _offsets(self, mean: Floats, precision: Floats) -> tuple[Floats, Floats]:
        offsets, pulls = super()._offsets(mean, precision)
        root = np.sqrt(self.factors)[:, None]
        return offsets * root, pulls * root

    def _moments(self, mean: Floats, offsets: Floats, spread: Floats, n_matrices: int) -> Moments:
        weighed = copy(self)
        weighed.weights = self.weights * self.factors
        weighed.count = np.bincount(self.groups, weighed.weights, len(mean))[:, None]
        return Gaps._moments(weighed, mean, offsets / np.sqrt(self.factors)[:, None], spread, n_matrices)
