"""Bayes' rule on arrays of shape (row, label), exact at zeros, infinities and huge magnitudes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pplbayes.errors import ModelError

type Floats = NDArray[np.float64]

_BLOCK_CELLS = 1 << 15
_UNDERFLOW = -700.0


def proba(log_density: Floats, log_prior: Floats) -> Floats:
    result = np.empty(log_density.shape)
    for rows, block, _ in _relative_log_joint(log_density, log_prior):
        block = _exp(block)
        block /= block.sum(axis=0)
        result[rows] = block.T
    return result


def log_proba(log_density: Floats, log_prior: Floats) -> Floats:
    result = np.empty(log_density.shape)
    for rows, block, _ in _relative_log_joint(log_density, log_prior):
        block -= np.log(_exp(block).sum(axis=0))
        result[rows] = block.T
    return result


def log_evidence(log_density: Floats, log_prior: Floats) -> Floats:
    result = np.empty(len(log_density))
    for rows, block, offset in _relative_log_joint(log_density, log_prior):
        result[rows] = offset + np.log(_exp(block).sum(axis=0))
    return result


def most_probable(log_density: Floats, log_prior: Floats) -> NDArray[np.intp]:
    result = np.empty(len(log_density), dtype=np.intp)
    for rows, block, _ in _relative_log_joint(log_density, log_prior):
        result[rows] = block.argmax(axis=0)
    return result


def impossible(log_density: Floats, log_prior: Floats) -> NDArray[np.bool_]:
    """The rows to which every class of positive prior gives density zero."""
    allowed = np.flatnonzero(log_prior > -np.inf)
    result = log_density[:, allowed[0]] == -np.inf
    suspects = np.flatnonzero(result)
    result[suspects] = (log_density[np.ix_(suspects, allowed)] == -np.inf).all(axis=1)
    return result


def _exp(block: Floats) -> Floats:
    """exp, with 0 below 1e-304: NumPy is ten times slower where it underflows (distant classes)."""
    result = np.maximum(block, _UNDERFLOW)
    np.exp(result, out=result)
    result *= block > _UNDERFLOW
    return result


def _relative_log_joint(log_density: Floats, log_prior: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
    """Yield blocks of the log joint as (label, row), less each row's largest value, and that value.

    Blocks stay in the cache, and transposing them makes every reduction run along the long axis.
    """
    excluded = log_prior == -np.inf
    step = max(1, _BLOCK_CELLS // len(log_prior))
    for start in range(0, len(log_density), step):
        rows = slice(start, start + step)
        block = np.array(log_density[rows].T, dtype=np.float64, order="C")
        block[excluded] = -np.inf
        # The densities are levelled before the prior is added, which -1e18 would otherwise round away.
        top_density = block.max(axis=0)
        if np.isfinite(top_density).all():
            block -= top_density
        else:
            _level_with_infinities(block, top_density, start)
        block += log_prior[:, None]
        top_joint = block.max(axis=0)
        block -= top_joint
        yield rows, block, top_density + top_joint


def _level_with_infinities(block: Floats, top: Floats, start: int) -> None:
    """Equal infinities count as a tie, so the prior alone decides between their classes."""
    if np.isnan(top).any():
        raise ModelError(
            f"The model's density is NaN for row {start + np.isnan(top).argmax()} (counting from 0). "
            "Check that its likelihood is defined for that row's values."
        )
    tied = block == top
    np.subtract(block, top, out=block, where=~tied)
    block[tied] = 0.0
