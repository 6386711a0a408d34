"""Student-t predictives of a row after taking that row out of the posterior, without refitting."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.distances import Ellipsoids
from pplbayes.kernels.gaussian import radial

_LEAST_KEPT = 1e-14  # of a count or a determinant; below it the difference is rounding


class Products(NamedTuple):
    """Under each group's scatter Ψ, over the row's present cells: (..., group, row), or broadcast to it.

    With δ the row less that group's location and r the row less its own group's, these are δᵀΨ⁻¹δ, δᵀΨ⁻¹r,
    rᵀΨ⁻¹r and log|Ψ|.
    """

    distance: Floats
    cross: Floats
    own: Floats
    log_determinant: Floats


def products(values: Floats, groups: Positions, location: Floats, root: Floats) -> Products:
    """The products under the precisions ``rootᵀ root``, of which there is one, or one for each group."""
    centres = location.reshape(len(root), len(location) // len(root), location.shape[1])
    located, centred = Ellipsoids(centres, root), Ellipsoids(np.zeros_like(centres[:, :1]), root)
    distance, log_determinant = located.marginal(values.T)
    between = located.marginal(np.where(np.isnan(values), np.nan, location[groups]).T)[0]
    own = centred.marginal((values - location[groups]).T)[0]
    parts = (distance, (distance + own - between) / 2, own, log_determinant)
    return Products(*(part.reshape(-1, len(values)) for part in parts))


def correlated_left_out(
    products: Products,
    groups: Positions,
    weights: Floats,
    size: NDArray[np.intp] | int,
    count: Floats,
    dof: Floats,
    borrowed: Floats | float = 0.0,
) -> Floats:
    """Each row's log predictive in every group once its whole weight has left its own: (..., group, row).

    ``count`` is (group, 1). ``dof`` is (..., group, 1), or (..., 1, 1) if the groups share one scatter.
    ``borrowed`` is the multiple of all groups' scatter that the prior has added to each. Leaving takes a
    multiple of r rᵀ from Ψ, which the Sherman-Morrison formula turns into a correction of the products.
    """
    rows, is_shared = np.arange(len(groups)), dof.shape[-2] == 1

    def score(parts: Products, removed: Floats, count: Floats, growth: Floats | float, dof: Floats) -> Floats:
        kept = np.maximum(1 - removed * parts.own, _LEAST_KEPT)
        stretch = 1 + 1 / count
        distance = (parts.distance + removed * parts.cross**2 / kept) * (growth**2 / stretch)
        return radial(distance, parts.log_determinant + np.log(kept) + size * np.log(stretch), size, dof)

    def at_own(values: Floats) -> Floats:
        return values[..., groups % values.shape[-2], rows % values.shape[-1]][..., None, :]

    own_count, own_dof = _less(at_own(count), weights), _less(at_own(dof), weights)
    growth = at_own(count) / own_count
    removed = weights * growth
    scores = score(products, removed * (borrowed + is_shared), count, 1.0, own_dof if is_shared else dof)
    own = score(Products(*map(at_own, products)), removed * (borrowed + 1), own_count, growth, own_dof)
    scores[..., groups, rows] = own[..., 0, :]
    return scores


def independent_left_out(
    offsets: Floats, weights: Floats, count: Floats, dof: Floats, scatter: Floats, least: Floats
) -> Floats:
    """The log predictive of rows that each leave their own Normal-Gamma posterior with their whole weight.

    ``offsets`` (..., feature) are the rows less the locations, NaN where missing. ``dof`` and ``scatter``
    end in an axis of length 1 if the features share a precision. No scatter falls below ``least``.
    """
    present = ~np.isnan(offsets)
    count_after = _less(count, weights)
    growth, stretch = count / count_after, 1 + 1 / count_after
    squares = np.where(present, offsets, 0.0) ** 2 * growth
    if scatter.shape[-1] == offsets.shape[-1]:
        scatter = np.maximum(scatter - weights * squares, least) * stretch
        return (present * radial(squares * growth / scatter, np.log(scatter), 1, _less(dof, weights))).sum(-1)
    size = present.sum(axis=-1, keepdims=True)
    scatter = np.maximum(scatter - weights * squares.sum(axis=-1, keepdims=True), least)
    distance = (squares * growth / stretch).sum(axis=-1, keepdims=True) / scatter
    log_determinant = size * np.log(scatter) + (present * np.log(stretch)).sum(axis=-1, keepdims=True)
    return radial(distance, log_determinant, size, _less(dof, weights * size))[..., 0]


def _less(total: Floats, weights: Floats) -> Floats:
    return np.maximum(total - weights, _LEAST_KEPT * total)
