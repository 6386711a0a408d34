"""Student-t predictives of a row after taking that row out of the posterior, without refitting."""

import numpy as np

from pplbayes.kernels.blocks import Floats
from pplbayes.kernels.gaussian import radial

_LEAST_KEPT = 1e-14  # of a determinant; below it the difference is rounding


def correlated_left_out(
    products: tuple[Floats, Floats, Floats],
    log_determinant: Floats,
    removed: Floats,
    count: Floats,
    count_after: Floats,
    dof_after: Floats,
    size: Floats | int,
) -> Floats:
    """The log predictive once the scatter Ψ has lost ``removed · r rᵀ``, by the Sherman-Morrison formula.

    With δ the row less the location, ``products`` are δᵀΨ⁻¹δ, δᵀΨ⁻¹r and rᵀΨ⁻¹r. Where the location
    itself loses the row, its count falls and δ grows by ``count / count_after``. All arguments broadcast.
    """
    distance, cross, own = products
    kept = np.maximum(1 - removed * own, _LEAST_KEPT)
    stretch = 1 + 1 / count_after
    distance = (distance + removed * cross**2 / kept) * ((count / count_after) ** 2 / stretch)
    return radial(distance, log_determinant + np.log(kept) + size * np.log(stretch), size, dof_after)


def independent_left_out(
    offsets: Floats, weights: Floats, count: Floats, dof: Floats, scatter: Floats, least: Floats
) -> Floats:
    """The log predictive of rows that each leave their own Normal-Gamma posterior with their whole weight.

    ``offsets`` (..., feature) are the rows less the locations, NaN where missing. ``dof`` and ``scatter``
    end in an axis of length 1 if the features share a precision. No scatter falls below ``least``.
    """
    present = ~np.isnan(offsets)
    is_shared = scatter.shape[-1] == 1

    def pool(values: Floats) -> Floats:
        return values.sum(axis=-1, keepdims=True) if is_shared else values

    count_after = np.maximum(count - weights * present, np.finfo(float).eps * count)
    squares = np.where(present, offsets, 0.0) ** 2 * count / count_after
    scatter = np.maximum(scatter - pool(weights * squares), least) * (1 + 1 / count_after)
    size = pool(present)
    dof = np.maximum(dof - weights * size, np.finfo(float).eps * dof)
    distance = pool(squares * count / count_after / scatter)
    return radial(distance, pool(present * np.log(scatter)), size, dof).sum(axis=-1)
