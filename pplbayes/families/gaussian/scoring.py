"""How well each of many priors predicts rows that are left out one at a time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pplbayes.families.gaussian.held_out import HeldOut
from pplbayes.kernels import left_out
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, map_blocks, spans
from pplbayes.kernels.distances import inverse_root
from pplbayes.kernels.gaussian import diagonal_log_density, independent_t_log_density
from pplbayes.kernels.moments import Moments

type Predict = Callable[[HeldOut], Floats]
"""Left-out log densities, of shape (candidate, label, row)."""

_DENSITY_WEIGHT = 0.1  # per feature: it decides where the classes separate under any prior
_SUREST = 35.0  # log odds beyond which a probability is 1 to rounding
_FLAT = 1e-9  # the strength of the prior on the means while the rest is scored


class Candidates(NamedTuple):
    """Priors that add ``mass[which]`` times the target to the scatter, and ``strength`` to the dof."""

    mass: Floats
    which: Positions
    strength: Floats


def losses(predict: Predict, n_candidates: int, rows: HeldOut, counts: Floats) -> Floats:
    """Each candidate's loss in nats, over rows drawn from classes with these total weights."""
    total, doubt = np.zeros(n_candidates), np.zeros(n_candidates)
    cells = len(counts) * max(n_candidates, rows.values.shape[1])
    for some in spans(len(rows.y), max(4 * BLOCK_CELLS // cells, 32)):
        values, y, weights = part = rows.take(some)
        others, own = predict(part), (slice(None), y, np.arange(len(y)))
        log_density = others[own]
        others += np.log(counts + 1)[:, None]
        others[own] = -np.inf
        top = others.max(axis=1)
        others -= top[:, None]
        log_others = top + np.log(np.exp(np.maximum(others, -_SUREST, out=others), out=others).sum(axis=1))
        log_odds = log_density + np.log(counts[y] - weights + 1) - log_others
        log_loss = np.logaddexp(0.0, -log_odds)
        total += (log_loss - _DENSITY_WEIGHT / values.shape[1] * log_density) @ weights
        doubt += np.minimum(log_loss + log_odds, _SUREST) @ weights
    # As in Platt scaling, one label counts as wrong: rows that happen to separate prove no certainty.
    return total + doubt / rows.weights.sum()


def correlated(moments: Moments, target: Floats, share: float, candidates: Candidates) -> Predict:
    """``share`` of the pooled scatter is in the target, so a row that is left out leaves that too."""
    mass, which, strength = candidates
    # In these axes the target is the identity and the class's scatter is diagonal, for every mass at once.
    root = inverse_root(target)
    spectrum, axes = np.linalg.eigh(root @ moments.scatter @ root.T)
    axes = axes.mT @ root
    inverse = 1 / (np.maximum(spectrum, 0.0)[:, None] + mass[:, None])
    log_determinant = -np.log(inverse).sum(axis=2, keepdims=True) - 2 * np.log(np.diag(root)).sum()
    dof = strength[:, None, None] + moments.per_scatter(moments.count)

    def predict(rows: HeldOut) -> Floats:
        values, y, weights = rows
        size = (~np.isnan(values)).sum(axis=1)
        is_complete = (size == values.shape[1]).all()
        if is_complete:
            offsets = axes @ values.T - axes @ moments.mean[:, :, None]
            own = axes @ (values - moments.mean[y]).T
            parts = [inverse @ offsets**2, inverse @ (offsets * own), inverse @ own**2, log_determinant]
            parts = [part.swapaxes(0, 1) for part in parts]
        else:
            roots = (inverse_root(moments.scatter + weight * target) for weight in mass)
            each = [left_out.products(values, y, moments.mean, root) for root in roots]
            parts = [np.stack(part) for part in zip(*each, strict=True)]
        products = left_out.Products(*(part[which] for part in parts))
        borrowed = share * mass[which, None, None]
        return left_out.correlated_left_out(
            products, y, weights, size[0] if is_complete else size, moments.count + _FLAT, dof, borrowed
        )

    return predict


def independent(moments: Moments, target: Floats, candidates: Candidates) -> Predict:
    count, squares, n_cells = moments.count, moments.scatter, moments.count
    is_spherical = len(target) == 1
    if is_spherical:
        squares, n_cells = squares.sum(axis=1, keepdims=True), count.sum(axis=1, keepdims=True)
    elif (count == count[:, :1]).all():
        count = n_cells = count[:, :1]
    count = np.where(count > 0, count, 1.0)
    cells_per_row = moments.mean.shape[1] if is_spherical else 1
    score = diagonal_log_density if is_spherical else independent_t_log_density

    def predict_some(rows: HeldOut, some: slice) -> Floats:
        values, y, weights = rows
        least = cells_per_row * candidates.mass[candidates.which[some], None, None] * target
        scatter, dof = least + squares, cells_per_row * candidates.strength[some, None, None] + n_cells
        centres = np.tile(moments.mean, (len(dof), 1))
        stretched = (scatter * (1 + 1 / count)).reshape(centres.shape)
        scores = score(values, centres, stretched, dof=dof.reshape(len(centres), -1)).reshape(
            len(dof), -1, len(y)
        )
        scores[:, y, np.arange(len(y))] = left_out.independent_left_out(
            values - moments.mean[y], weights[:, None], count[y] + _FLAT, dof[:, y], scatter[:, y], least
        )
        return scores

    def predict(rows: HeldOut) -> Floats:
        parts = spans(len(candidates.which), BLOCK_CELLS // max(rows.values.size, moments.mean.size))
        return np.concatenate(map_blocks(partial(predict_some, rows), parts))

    return predict
