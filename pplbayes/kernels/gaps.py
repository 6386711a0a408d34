"""The moments of rows with missing cells under Gaussians: expected for EM, or drawn for Gibbs sampling."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pplbayes.kernels import submatrices
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.gaussian import radial
from pplbayes.kernels.moments import Moments, ratio
from pplbayes.kernels.wishart import bartlett


class Gaps:
    """Incomplete rows, each with its group and weight, laid out once for many sweeps.

    The methods take means (group, feature) and precisions (group or 1, feature, feature), and return
    moments with as many scatter matrices as there are precisions.
    """

    def __init__(self, values: Floats, groups: Positions, weights: Floats, n_groups: int) -> None:
        order = np.argsort(groups, kind="stable")
        self.groups, self.weights = groups[order], weights[order]
        self.present = ~np.isnan(values[order])
        self.values = np.where(self.present, values[order], 0.0)
        self.count = np.bincount(groups, weights, n_groups)[:, None]
        bounds = np.searchsorted(self.groups, np.arange(n_groups + 1))
        self.members = [(g, slice(*span)) for g, span in enumerate(pairwise(bounds)) if span[0] < span[1]]
        self.tiles = list(submatrices.tiles(~self.present))

    def expected(self, mean: Floats, precision: Floats) -> tuple[Moments, float]:
        """The expected moments of the completed rows, and the log likelihood of their present cells."""
        offsets, pulls = self._offsets(mean, precision)
        distances = np.einsum("rf,rf->r", offsets, pulls)
        log_determinants = -np.linalg.slogdet(precision)[1][self.groups % len(precision)]
        spread = np.zeros(len(precision) * offsets.shape[1] ** 2)
        for rows, index, cells, factors in self._factored(precision):
            whitened = submatrices.solve_lower(factors, pulls[rows, index])
            distances[rows] -= np.einsum("kr,kr->r", whitened, whitened)
            log_determinants[rows] += submatrices.log_determinant(factors)
            offsets[rows, index] = -submatrices.solve_upper(factors, whitened)
            _add_spread(spread, cells, factors, np.eye(len(index))[:, :, None] * np.sqrt(self.weights[rows]))
        log_likelihood = self.weights @ radial(distances, log_determinants, self.present.sum(axis=1))
        return self._moments(mean, offsets, spread, len(precision)), float(log_likelihood)

    def sampled(self, mean: Floats, precision: Floats, rng: np.random.Generator) -> Moments:
        """The moments after drawing the missing cells, separately for each of a row's ``weight`` copies.

        The copies' average is Gaussian and their scatter is Wishart, so the cost does not grow with the
        weight. A fraction of a copy has no such law: it adds the right amount on average.
        """
        offsets, pulls = self._offsets(mean, precision)
        spread = np.zeros(len(precision) * offsets.shape[1] ** 2)
        for rows, index, cells, factors in self._factored(precision):
            copies = np.maximum(self.weights[rows], 1.0)
            noise = rng.standard_normal(index.shape) / np.sqrt(copies)
            noise -= submatrices.solve_lower(factors, pulls[rows, index])
            offsets[rows, index] = submatrices.solve_upper(factors, noise)
            if (copies > 1).any():
                _add_spread(spread, cells, factors, bartlett(copies - 1, len(index), rng).T.copy())
        return self._moments(mean, offsets, spread, len(precision))

    def _offsets(self, mean: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """The rows less their means, 0 where missing, and those times the precision; with a spare column."""
        offsets, pulls = np.zeros((2, len(self.values), self.values.shape[1] + 1))
        offsets[:, :-1] = (self.values - mean[self.groups]) * self.present
        for group, rows in self.members:
            pulls[rows, :-1] = offsets[rows, :-1] @ precision[group % len(precision)]
        return offsets, pulls

    def _factored(self, precision: Floats) -> Iterator[tuple[Positions, Positions, Positions, Floats]]:
        """For each tile, the Cholesky factors of the missing cells' conditional precisions."""
        n_features = self.values.shape[1]
        padded = submatrices.padded(precision)
        for rows, index in self.tiles:
            cells = submatrices.cells(index, n_features)
            cells += self.groups[rows] % len(precision) * padded.shape[1]
            yield rows, index, cells, submatrices.cholesky(padded.take(cells), index == n_features)

    def _moments(self, mean: Floats, offsets: Floats, spread: Floats, n_matrices: int) -> Moments:
        size = offsets.shape[1]
        scatter, first = spread.reshape(n_matrices, size, size), np.zeros((len(mean), size))
        for group, rows in self.members:
            weighted = offsets[rows].T * self.weights[rows]
            first[group] = weighted.sum(axis=1)
            scatter[group % n_matrices] += weighted @ offsets[rows]
        shift, scatter = ratio(first[:, :-1], self.count), scatter[:, :-1, :-1]
        excess = Moments(self.count, mean, scatter).outer(shift, self.count)
        return Moments(self.count, mean + shift, scatter - excess)


def _add_spread(spread: Floats, cells: Positions, factors: Floats, vectors: Floats) -> None:
    """Add the outer products of white (vector, pick, row) vectors, given the conditional covariances."""
    coloured = submatrices.solve_upper(factors, vectors)
    np.add.at(spread, cells.ravel(), np.einsum("vir,vjr->ijr", coloured, coloured).ravel())
