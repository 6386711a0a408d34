"""Estimates and draws of Gaussian means and precision matrices.

Means have the shape (group, feature), and matrices (group, feature, feature), or (1, ...) if shared.
"""

import numpy as np
from numpy.typing import NDArray

from pplbayes.kernels.blocks import Floats
from pplbayes.kernels.distances import inverse_root
from pplbayes.kernels.moments import Moments, ratio

_LEAST_PIVOT = 1e-5  # with a dof far below 1, a draw can be singular to rounding


def squared_distances(moments: Moments, mean: Floats, precision: Floats) -> Floats:
    """For each matrix, the weighted sum of (x - mean)ᵀ precision (x - mean) over the moments' rows."""
    squares = moments.scatter + moments.outer(moments.mean - mean, moments.count)
    return np.einsum("gij,gij->g", precision, squares)


def log_likelihood(moments: Moments, mean: Floats, precision: Floats) -> float:
    """Of the rows behind the moments."""
    log_volume = np.linalg.slogdet(precision)[1] - mean.shape[1] * np.log(2 * np.pi)
    count = moments.per_scatter(moments.count)[:, 0]
    return float(count @ log_volume - squared_distances(moments, mean, precision).sum()) / 2


def floored_inverse(covariance: Floats, floor: float) -> tuple[Floats, NDArray[np.bool_]]:
    """The likeliest precisions with no variance below ``floor`` in any direction, and which ones it binds."""
    try:
        np.linalg.cholesky(covariance - floor * np.eye(covariance.shape[-1]))
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariance)
        root = axes / np.sqrt(np.maximum(variances, floor))[:, None]
        return root @ root.mT, (variances < floor).any(axis=1)
    root = inverse_root(covariance)
    return root.mT @ root, np.zeros(len(covariance), dtype=bool)


def uncorrelated(by_column: Moments, n_matrices: int) -> Moments:
    """A start when cells are missing: each standardised column alone, with one row's spread added."""
    count = by_column.count.max(axis=1, keepdims=True)
    squares = count * ratio(by_column.scatter + 1, by_column.count + 1)
    if n_matrices == 1:
        squares = squares.sum(axis=0, keepdims=True)
    return Moments(count, by_column.mean, squares[:, :, None] * np.eye(squares.shape[1]))


def conditional_part(precision: Floats, hidden: NDArray[np.bool_]) -> Floats:
    """What the ``hidden`` features, given the others, add to the others' marginal precision."""
    return precision[:, hidden] @ np.linalg.solve(precision[np.ix_(hidden, hidden)], precision[hidden])


def draw(
    location: Floats, count: Floats, dof: Floats, root: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw precision ~ Wishart(dof + d - 1, rootᵀ root), and mean ~ Normal(location, (count · precision)⁻¹).

    Leading axes are batches; ``count`` and ``dof`` end in an axis of length 1.
    """
    size = location.shape[-1]
    white = bartlett(dof[..., 0] + size - 1, size, rng)
    white[..., -1:, -1:] = np.maximum(white[..., -1:, -1:], _LEAST_PIVOT)
    factor = root.mT @ white
    n_matrices = root.shape[-3]
    noise = rng.standard_normal((*root.shape[:-1], location.shape[-2] // n_matrices))
    offsets = np.linalg.solve(factor.mT, noise).mT.reshape(location.shape)
    return location + offsets / np.sqrt(count), factor @ factor.mT


def bartlett(dof: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Lower triangles A, of shape (..., size, size), whose A Aᵀ is Wishart(dof, I).

    That holds for a whole ``dof`` and for any above ``size - 1``; for the rest the mean is still ``dof · I``.
    """
    remaining = np.maximum(dof[..., None] - np.arange(size), 0.0)
    factors = np.tril(rng.standard_normal((*dof.shape, size, size)), -1)
    factors *= np.sqrt(np.minimum(remaining, 1.0))[..., None, :]
    np.einsum("...ii->...i", factors)[:] = np.sqrt(2 * rng.standard_gamma(remaining / 2))
    return factors
