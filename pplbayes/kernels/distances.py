"""Squared Mahalanobis distances from many centres, over whichever cells a row has."""

from functools import cached_property

import numpy as np

from pplbayes.kernels import submatrices
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, spans

_BAND, _BANDS = 8, 8  # a root is cut into up to about _BANDS bands, each a multiple of _BAND rows
_STACK_HEIGHT = 512


class Ellipsoids:
    """Centres of shape (matrix, centre, feature), measured by the precisions ``rootᵀ root``.

    Each ``root`` is upper triangular. Rows come as columns, and results have the shape (matrix, centre, row).
    """

    def __init__(self, centres: Floats, root: Floats) -> None:
        self.centres, self.root = centres, root
        self.log_determinant = -2 * np.log(np.einsum("gii->gi", root)).sum(axis=1)[:, None, None]

    def complete(self, points: Floats) -> Floats:
        """The distances of rows with no missing cell. ``points`` is (feature + 1, row), ending in ones."""
        n_matrices, n_centres, n_features = self.centres.shape
        squares = np.zeros((n_matrices, points.shape[1]))
        for first, panel in self._panels:
            height = panel.shape[1]
            for some in spans(n_matrices, _STACK_HEIGHT // height):
                stacked = panel[some].reshape(-1, panel.shape[2])
                for rows in spans(points.shape[1], BLOCK_CELLS // len(stacked)):
                    white = (stacked @ points[first:, rows]).reshape(-1, height, rows.stop - rows.start)
                    squares[some, rows] += np.einsum("gfr,gfr->gr", white, white)
        if n_centres == 1:
            return squares[:, None]
        distances = (self._linear.reshape(-1, n_features + 1) @ points).reshape(n_matrices, n_centres, -1)
        distances += squares[:, None]
        return np.maximum(distances, 0.0, out=distances)

    def marginal(self, points: Floats) -> tuple[Floats, Floats]:
        """Distances and the covariances' log determinants over the present cells of (feature, row) points.

        Each row costs one factorisation, of its missing or of its present cells, whichever are fewer.
        """
        n_matrices, n_centres, n_features = self.centres.shape
        missing = np.isnan(points.T)
        is_sparse = 2 * missing.sum(axis=1) > n_features
        distances = np.empty((n_matrices, n_centres, len(missing)))
        log_determinants = np.empty((n_matrices, 1, len(missing)))
        at_once = max(16 // n_centres, 1)
        for members, picked, measure in (
            (np.flatnonzero(~is_sparse), missing, self._without),
            (np.flatnonzero(is_sparse), ~missing, self._within),
        ):
            for tile, index in submatrices.tiles(picked[members], min(n_matrices, at_once) * n_centres):
                rows = members[tile]
                own = np.ascontiguousarray(points[:, rows])
                cells = n_centres * len(rows) * max(len(index) ** 2, 2 * n_features, 1)
                for some in spans(n_matrices, max(at_once, BLOCK_CELLS // cells)):
                    distances[some, :, rows], log_determinants[some, :, rows] = measure(some, own, index)
        return distances, log_determinants

    def _without(self, some: slice, points: Floats, index: Positions) -> tuple[Floats, Floats]:
        """Take the missing cells out of the precision, by its Schur complement."""
        present = ~np.isnan(points)
        offsets = np.where(present, points, 0.0) - self.centres[some, :, :, None]
        offsets *= present
        pulls = self._precision[some, None] @ offsets
        explained, log_determinant = _reduce(self._padded_precision[some], pulls, index)
        distances = np.einsum("gcfr,gcfr->gcr", offsets, pulls) - explained
        return np.maximum(distances, 0.0), self.log_determinant[some] + log_determinant

    def _within(self, some: slice, points: Floats, index: Positions) -> tuple[Floats, Floats]:
        """Keep the present cells of the covariance."""
        offsets = np.nan_to_num(points) - self.centres[some, :, :, None]
        return _reduce(self._padded_covariance[some], offsets, index)

    @cached_property
    def _panels(self) -> list[tuple[int, Floats]]:
        """x ↦ R(x - centre) in bands of rows, each without the zeros left of its first column."""
        n_matrices, n_centres, n_features = self.centres.shape
        shift = -self.root @ self.centres.mT if n_centres == 1 else np.zeros((n_matrices, n_features, 1))
        affine = np.concatenate([self.root, shift], axis=2)
        height = _BAND * max(round(n_features / _BAND / _BANDS), 1)
        bands = spans(n_features, height * (1 if n_matrices > 2 else 2))
        return [(band.start, affine[:, band, band.start :].copy()) for band in bands]

    @cached_property
    def _linear(self) -> Floats:
        """Centres that share a matrix share |Rx|², and differ by this affine function of x."""
        white = self.centres @ self.root.mT
        return np.concatenate([-2 * white @ self.root, (white**2).sum(axis=2, keepdims=True)], axis=2)

    @cached_property
    def _precision(self) -> Floats:
        return self.root.mT @ self.root

    @cached_property
    def _padded_precision(self) -> Floats:
        return submatrices.padded(self._precision)

    @cached_property
    def _padded_covariance(self) -> Floats:
        inverse = np.linalg.inv(self.root)
        return submatrices.padded(inverse @ inverse.mT)


def _reduce(padded: Floats, vectors: Floats, index: Positions) -> tuple[Floats, Floats]:
    """bᵀA⁻¹b and log|A|, for each row's part of the matrices and (matrix, centre, feature, row) vectors."""
    n_features, n_rows = vectors.shape[2:]
    is_spare = index == n_features
    blocks = padded.take(submatrices.cells(index, n_features), axis=1)
    factors = submatrices.cholesky(blocks, is_spare)[:, None]
    flat = vectors.reshape(*vectors.shape[:2], n_features * n_rows)
    parts = flat.take(index * n_rows + np.arange(n_rows), axis=2, mode="clip")
    parts *= ~is_spare
    submatrices.solve_lower(factors, parts)
    return np.einsum("gckr,gckr->gcr", parts, parts), submatrices.log_determinant(factors)


def inverse_root(covariance: Floats) -> Floats:
    """The upper triangular R whose ``Rᵀ R`` is the inverse of each covariance."""
    upper = np.linalg.cholesky(covariance[..., ::-1, ::-1])[..., ::-1, ::-1]
    return np.linalg.inv(upper)  # an upper triangle needs no pivoting, so its zeros stay exact
