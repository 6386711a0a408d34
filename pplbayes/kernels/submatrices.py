"""Factor a different small submatrix for every row, all rows at once.

The rows lie along the last axis, so each step of the elimination is one long array operation. Rows that
pick fewer columns than others in their tile are padded with a spare index, whose block is the identity.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions


def tiles(picked: NDArray[np.bool_], depth: int = 1) -> Iterator[tuple[Positions, Positions]]:
    """Split a (row, feature) mask into rows that pick about as many columns, and those columns: (pick, row).

    ``depth`` is how many submatrices the caller will factor for each row.
    """
    n_features = picked.shape[1]
    counts = picked.sum(axis=1)
    order = np.argsort(-counts, kind="stable")
    start = 0
    while start < len(order):
        width = counts[order[start]]
        size = max(BLOCK_CELLS // (depth * max(width * width, 2 * n_features, 1)), 32)
        rows = order[start : start + size]
        index = np.full((len(rows), width), n_features)
        index[np.arange(width) < counts[rows, None]] = np.nonzero(picked[rows])[1]
        yield rows, np.ascontiguousarray(index.T)
        start += size


def padded(matrices: Floats) -> Floats:
    """Give (..., feature, feature) matrices the spare row and column, and flatten them."""
    size = matrices.shape[-1] + 1
    larger = np.zeros((*matrices.shape[:-2], size, size))
    larger[..., :-1, :-1] = matrices
    return larger.reshape(*matrices.shape[:-2], size * size)


def cells(index: Positions, n_features: int) -> Positions:
    """Where each row's submatrix lies in a padded matrix: (pick, pick, row)."""
    return index[:, None] * (n_features + 1) + index


def cholesky(blocks: Floats, is_spare: NDArray[np.bool_]) -> Floats:
    """Overwrite the lower triangles of (..., pick, pick, row) blocks with their Cholesky factors."""
    for j in range(len(is_spare)):
        column = blocks[..., j:, j, :]
        if j:
            column -= np.einsum("...ikr,...kr->...ir", blocks[..., j:, :j, :], blocks[..., j, :j, :])
        column[..., 0, :] += is_spare[j]
        column /= np.sqrt(column[..., :1, :])
    return blocks


def log_determinant(factors: Floats) -> Floats:
    """Of the blocks that were factored: (..., row)."""
    return 2 * np.log(np.einsum("...iir->...ir", factors)).sum(axis=-2)


def solve_lower(factors: Floats, vectors: Floats) -> Floats:
    """Overwrite (..., pick, row) vectors b with L⁻¹b."""
    for j in range(vectors.shape[-2]):
        if j:
            vectors[..., j, :] -= np.einsum("...kr,...kr->...r", factors[..., j, :j, :], vectors[..., :j, :])
        vectors[..., j, :] /= factors[..., j, j, :]
    return vectors


def solve_upper(factors: Floats, vectors: Floats) -> Floats:
    """Overwrite (..., pick, row) vectors b with L⁻ᵀb."""
    solve_lower(factors.swapaxes(-2, -3)[..., ::-1, ::-1, :], vectors[..., ::-1, :])
    return vectors
