"""Bayes' rule on arrays of shape (row, label), exact at zeros, infinities and huge magnitudes.

The work is done on blocks of shape (label, row), which stay in the cache and make every reduction run along
the long axis.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pplbayes.errors import ModelError
from pplbayes.kernels.blocks import Floats, map_blocks, spans

_BLOCK_CELLS = 1 << 17
_UNDERFLOW = -700.0


def proba(log_density: Floats, log_prior: Floats, *, overwrite: bool = False) -> Floats:
    """With ``overwrite``, the result takes the place of ``log_density``."""
    result = log_density.T if overwrite else np.empty(log_density.shape[::-1])

    def finish(rows: slice, block: Floats, _: Floats) -> None:
        _exp_in_place(block)
        np.multiply(block, 1 / block.sum(axis=0), out=result[:, rows])

    _for_each_block(log_density, log_prior, finish)
    return result.T


def log_proba(log_density: Floats, log_prior: Floats) -> Floats:
    result = np.empty(log_density.shape[::-1])

    def finish(rows: slice, block: Floats, _: Floats) -> None:
        np.subtract(block, np.log(_exp_in_place(block.copy()).sum(axis=0)), out=result[:, rows])

    _for_each_block(log_density, log_prior, finish)
    return result.T


def log_evidence(log_density: Floats, log_prior: Floats) -> Floats:
    result = np.empty(len(log_density))

    def finish(rows: slice, block: Floats, top: Floats) -> None:
        result[rows] = top + np.log(_exp_in_place(block).sum(axis=0))

    _for_each_block(log_density, log_prior, finish)
    return result


def most_probable(log_density: Floats, log_prior: Floats) -> NDArray[np.intp]:
    result = np.empty(len(log_density), dtype=np.intp)

    def finish(rows: slice, block: Floats, _: Floats) -> None:
        result[rows] = (block == 0).argmax(axis=0)

    _for_each_block(log_density, log_prior, finish)
    return result


def impossible(log_density: Floats, log_prior: Floats) -> NDArray[np.bool_]:
    """The rows to which every class of positive prior gives density zero."""
    allowed = np.flatnonzero(log_prior > -np.inf)
    result = log_density[:, allowed[0]] == -np.inf
    suspects = np.flatnonzero(result)
    result[suspects] = (log_density[np.ix_(suspects, allowed)] == -np.inf).all(axis=1)
    return result


def _exp_in_place(block: Floats) -> Floats:
    """exp, with 0 below 1e-304: NumPy is ten times slower where it underflows (distant classes)."""
    if block.min() > _UNDERFLOW:
        return np.exp(block, out=block)
    kept = block > _UNDERFLOW
    np.exp(np.maximum(block, _UNDERFLOW, out=block), out=block)
    return np.multiply(block, kept, out=block)


def _for_each_block(
    log_density: Floats, log_prior: Floats, finish: Callable[[slice, Floats, Floats], None]
) -> None:
    """Hand ``finish`` the log joint of some rows less each row's largest value, and that value."""
    excluded = log_prior == -np.inf

    def work(rows: slice) -> None:
        block = np.array(log_density[rows].T, dtype=np.float64, order="C")
        block[excluded] = -np.inf
        # The densities are levelled before the prior is added, which -1e18 would otherwise round away.
        top_density = block.max(axis=0)
        if np.isfinite(top_density).all():
            block -= top_density
        else:
            _level_with_infinities(block, top_density, rows.start)
        block += log_prior[:, None]
        top_joint = block.max(axis=0)
        block -= top_joint
        finish(rows, block, top_density + top_joint)

    map_blocks(work, spans(len(log_density), _BLOCK_CELLS // len(log_prior)))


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
