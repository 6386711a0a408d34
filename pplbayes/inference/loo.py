"""Leave-one-out densities and class probabilities without refitting."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.decision import normalise
from pplbayes.inference import prediction
from pplbayes.inference.fit import Fit
from pplbayes.inference.prediction import log_mean_exp

_GIBBS_DRAWS = 2000
_HEALTHY_SHARE = 0.25  # weights with this share of effective draws have no tail to smooth


@dataclass(frozen=True)
class LeaveOneOut:
    """For each training row, with its whole weight left out:

    ``log_density`` is log p(row, its class | other rows) and ``log_proba`` is log P(class | row, other rows).
    ``in_sample`` is the former with nothing left out. ``method`` is ``"exact"`` or ``"PSIS"``; with PSIS, rows
    whose ``pareto_k`` exceeds 0.7 are estimated poorly, and mostly too kindly.
    """

    log_density: NDArray[np.float64]
    log_proba: NDArray[np.float64]
    in_sample: NDArray[np.float64]
    pareto_k: NDArray[np.float64] | None
    method: str


def leave_one_out(fit: Fit, data: Labelled, fixed_prior: NDArray[np.float64] | None) -> LeaveOneOut:
    fit.check_trained_on(data)
    own = (np.arange(len(data)), data.y)
    shares = np.tile(fit.class_concentration if fixed_prior is None else fixed_prior, (len(data), 1))
    log_prior = _log_normalised(shares[0])
    if fixed_prior is None:
        shares[own] -= data.weights
    in_sample, left_out, shapes = np.zeros_like(shares), np.zeros_like(shares), []
    for positions, leaf in fit.leaves:
        part = data.select(positions)
        density, _ = prediction.log_density(leaf, part.rows, log_prior)
        in_sample += density
        if leaf.conjugate and leaf.size == 1:
            left_out += prediction.conjugate(leaf).log_predictive_left_out(leaf.stack, part)
        else:
            density, shape = _by_importance_sampling(leaf, part, density)
            left_out += density
            shapes.append(shape)
    pareto_k = np.max(shapes, axis=0) if shapes else None
    log_joint = left_out + _log_normalised(shares)
    return LeaveOneOut(
        log_density=log_joint[own],
        log_proba=normalise.log_proba(log_joint, np.zeros(len(log_prior))),
        in_sample=(in_sample + log_prior)[own],
        pareto_k=pareto_k,
        method="exact" if pareto_k is None else "PSIS",
    )


def _by_importance_sampling(
    fit: Fit, data: Labelled, in_sample: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Weight the draws by the reciprocal of the row's likelihood, in each independent block on its own."""
    left_out, pareto_k = in_sample.copy(), np.zeros(len(data))
    n_labels = len(data.classes)
    if fit.is_sampled:
        from pplbayes.inference.predictive import predictive_for

        predictive, width = predictive_for(fit), fit.size * len(data.rows.columns)
    else:
        width = _GIBBS_DRAWS * n_labels // 4
    for block in prediction.row_blocks(len(data), width, "Leave-one-out"):
        part = data.take(block)
        if not fit.is_sampled:
            drawn = prediction.log_density_draws(fit, part.rows, _GIBBS_DRAWS).transpose(2, 1, 0)[:, :, None]
        for label in np.unique(part.y):
            members = np.flatnonzero(part.y == label)
            # Without shared parameters, a row has no say in the other classes' densities.
            affected = range(n_labels) if fit.family.definition.pooled else [label]
            terms = {
                other: predictive.block_draws(part.rows.take(members), other)
                if fit.is_sampled
                else drawn[other, members]
                for other in affected
            }
            log_weights, pareto_k[block.start + members] = smoothed_weights(
                -part.weights[members, None, None] * terms[label]
            )
            for other, values in terms.items():
                left_out[block.start + members, other] = log_mean_exp(values + log_weights, axis=2).sum(
                    axis=1
                )
    return left_out, pareto_k


def smoothed_weights(log_ratios: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Pareto-smoothed log weights of mean one, of shape (row, block, draw), and each row's largest tail shape k."""
    from arviz_stats.base import array_stats

    log_weights = log_ratios - log_mean_exp(log_ratios, axis=2)[..., None]
    share = np.exp(-log_mean_exp(2 * log_weights, axis=2))
    doubtful = ((share < _HEALTHY_SHARE) | (share == share.min(axis=1, keepdims=True))) & (share < 1 - 1e-9)
    shape = np.full(share.shape, -np.inf)
    if doubtful.any():
        # ArviZ takes log likelihoods, whose negatives are the log ratios.
        smoothed, shape[doubtful] = array_stats.psislw(-log_weights[doubtful], axis=-1)
        log_weights[doubtful] = smoothed - log_mean_exp(smoothed, axis=1)[:, None]
    return log_weights, np.nan_to_num(shape.max(axis=1), nan=np.inf, posinf=np.inf, neginf=0.0)


def _log_normalised(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(divide="ignore"):
        return np.log(shares / shares.sum(axis=-1, keepdims=True))
