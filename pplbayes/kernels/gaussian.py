"""Gaussian and Student-t log densities of many rows under many components. NaN cells are integrated out.

Every function returns the shape (component..., row). A Student-t with ``dof`` degrees of freedom is given by
its *scatter*, which is ``dof`` times the usual scale matrix.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, gammaln

from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Units, map_blocks, spans
from pplbayes.kernels.distances import Ellipsoids

_FARTHEST = 1e100  # in standard units: squares stay finite, so no density is NaN
_LONG_ROW = 64  # cells, from which a loop along a row is efficient
_FEWEST_FOR_PRODUCTS = 256  # densities in a block
_MOST_GAIN = 1e8  # by which expanding a square and raising it to a power may magnify rounding


def radial(
    distance: Floats,
    log_determinant: Floats | float,
    size: NDArray[np.number] | int,
    dof: Floats | None = None,
) -> Floats:
    """The log density in ``size`` dimensions at a squared Mahalanobis distance: Gaussian, or Student-t.

    ``distance`` has the result's shape and is overwritten.
    """
    if dof is None:
        distance += log_determinant + size * np.log(2 * np.pi)
        distance *= -0.5
        return distance
    half = np.maximum(size, 1) / 2
    log_gamma_ratio = (gammaln(half) - betaln(dof / 2, half)) * (size > 0)  # accurate for any dof
    np.log1p(distance, out=distance)
    distance *= -(dof + size) / 2
    distance += log_gamma_ratio - (log_determinant + size * np.log(np.pi)) / 2
    return distance


def standardised(values: NDArray[np.number], center: Floats | float, scale: Floats | float) -> Floats:
    """In float64, and no farther out than the densities here can take."""
    with np.errstate(over="ignore"):
        return np.clip((values.astype(np.float64) - center) / scale, -_FARTHEST, _FARTHEST)


def correlated_log_density(
    values: NDArray[np.floating],
    centres: Floats,
    root: Floats,
    *,
    stretch: Floats | None = None,
    dof: Floats | None = None,
    units: Units | None = None,
) -> Floats:
    """Components with full matrices: (matrix, centre, row).

    ``centres`` is (matrix, centre, feature). A component's covariance, or scatter, is the inverse of
    ``rootᵀ root`` times its ``stretch``, of shape (matrix, centre, 1); ``dof`` is (matrix, 1, 1).

    >>> correlated_log_density(np.array([[0.0, np.nan]]), np.zeros((1, 1, 2)), np.eye(2)[None]).round(4)
    array([[[-0.9189]]])
    """
    ellipsoids = Ellipsoids(centres, root)

    def finish(distance: Floats, log_determinant: Floats, size: Floats | int) -> Floats:
        if stretch is not None:
            distance /= stretch
            log_determinant = log_determinant + size * np.log(stretch)
        return radial(distance, log_determinant, size, dof)

    def complete(points: Floats) -> Floats:
        return finish(ellipsoids.complete(points), ellipsoids.log_determinant, centres.shape[2])

    def incomplete(points: Floats) -> Floats:
        return finish(*ellipsoids.marginal(points), (~np.isnan(points)).sum(axis=0))

    return _by_blocks(values, units, centres.shape[:2], complete, incomplete, any_order=True)


def diagonal_log_density(
    values: NDArray[np.floating],
    centres: Floats,
    variances: Floats,
    *,
    dof: Floats | None = None,
    units: Units | None = None,
) -> Floats:
    """Components with diagonal matrices, given as (component, feature); ``dof`` is (component, 1)."""
    square, linear, constant = _quadratic(centres, variances)
    log_variances = np.log(variances)
    affine = np.column_stack([linear, constant.sum(axis=1)])

    def complete(points: Floats) -> Floats:
        distance = affine @ points
        distance += square @ np.square(points, out=points)[:-1]
        np.maximum(distance, 0.0, out=distance)
        return radial(distance, log_variances.sum(axis=1, keepdims=True), centres.shape[1], dof)

    def incomplete(points: Floats) -> Floats:
        filled, present = _zero_filled(points)
        distance = np.maximum(square @ filled**2 + linear @ filled + constant @ present, 0.0)
        return radial(distance, log_variances @ present, present.sum(axis=0), dof)

    return _by_blocks(values, units, centres.shape[:1], complete, incomplete)


def independent_t_log_density(
    values: NDArray[np.floating],
    centres: Floats,
    scatters: Floats,
    dof: Floats,
    *,
    units: Units | None = None,
) -> Floats:
    """Products of one Student-t for each feature. All parameters are (component, feature)."""
    n_components, n_features = centres.shape
    peaks = radial(np.zeros_like(centres), np.log(scatters), 1, dof)
    powers = np.broadcast_to(-(dof + 1) / 2, centres.shape)
    square, linear, constant = _quadratic(centres, scatters)
    plus_one = np.stack([square.T, linear.T, constant.T + 1], axis=2)
    suits_products = (
        n_features > 0 and (dof == dof[:, :1]).all() and ((1 + constant) * dof).max() < _MOST_GAIN
    )

    def by_sums(points: Floats) -> Floats:
        filled, present = _zero_filled(points)
        total = peaks @ present
        for features in spans(n_features, BLOCK_CELLS // total.size):
            terms = filled[features] - centres[:, features, None]
            terms *= terms
            terms *= square[:, features, None]
            terms *= present[features]
            total += np.einsum("cf,cfr->cr", powers[:, features], np.log1p(terms, out=terms))
        return total

    def by_products(points: Floats) -> Floats:
        """With one power for all features, a single logarithm serves many of them."""
        n_rows = points.shape[1]
        total = np.zeros((n_components, n_rows))
        for features in spans(n_features, 32):
            monomials = np.empty((features.stop - features.start, 3, n_rows))
            np.square(points[features], out=monomials[:, 0])
            monomials[:, 1], monomials[:, 2] = points[features], 1.0
            for rows in spans(n_rows, max(BLOCK_CELLS // (len(monomials) * n_components), 64)):
                with np.errstate(over="ignore"):
                    total[:, rows] += np.log(np.multiply.reduce(plus_one[features] @ monomials[:, :, rows]))
        overflowed = np.flatnonzero(np.isinf(total).any(axis=0))
        total *= powers[:, :1]
        total += peaks.sum(axis=1, keepdims=True)
        if len(overflowed):
            total[:, overflowed] = by_sums(points[:-1, overflowed])
        return total

    def complete(points: Floats) -> Floats:
        is_large = n_components * points.shape[1] >= _FEWEST_FOR_PRODUCTS
        return by_products(points) if suits_products and is_large else by_sums(points[:-1])

    return _by_blocks(values, units, (n_components,), complete, by_sums)


def _quadratic(centres: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """The coefficients of x², x and 1 in (x - centre)² / variance."""
    return 1 / variances, -2 * centres / variances, centres**2 / variances


def _zero_filled(points: Floats) -> tuple[Floats, Floats]:
    present = ~np.isnan(points)
    return np.where(present, points, 0.0), present.astype(np.float64)


def _by_blocks(
    values: NDArray[np.floating],
    units: Units | None,
    shape: tuple[int, ...],
    complete: Callable[[Floats], Floats],
    incomplete: Callable[[Floats], Floats],
    *,
    any_order: bool = False,
) -> Floats:
    """Score blocks of rows, held as columns. ``complete`` gets a last row of ones, and may overwrite them.

    If it is as quick in ``any_order``, as matrix products are, the blocks keep the memory order of ``values``.
    """
    frame = units or Units.identity(values.shape[1])
    n_features, log_scale = len(frame.columns), np.log(frame.scale)
    result = np.empty((*shape, len(values)))
    by_rows = any_order and values.flags.c_contiguous and n_features == values.shape[1] >= _LONG_ROW

    def score(rows: slice) -> None:
        points = np.empty((n_features + 1, rows.stop - rows.start), order="F" if by_rows else "C")
        points[-1] = 1.0
        cells, out = frame.transposed(values[rows], points[:-1]), result[..., rows]
        with np.errstate(over="ignore"):
            is_ordinary = np.vdot(points.ravel("K"), points.ravel("K")) < _FARTHEST**2
        if is_ordinary:
            np.subtract(complete(points), log_scale.sum(), out=out)
            return
        np.clip(cells, -_FARTHEST, _FARTHEST, out=cells)
        present = ~np.isnan(cells)
        is_whole = present.all(axis=0)
        if is_whole.any():
            out[..., is_whole] = complete(points.compress(is_whole, axis=1))
        if not is_whole.all():
            out[..., ~is_whole] = incomplete(cells.compress(~is_whole, axis=1))
        out -= log_scale @ present

    step = max(BLOCK_CELLS // max(n_features, int(np.prod(shape)), 1), 256)
    map_blocks(score, spans(len(values), step))
    return result
