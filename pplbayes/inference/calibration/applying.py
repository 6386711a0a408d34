"""A calibrated fit's scores, intervals and leave-one-out probabilities."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.decision import normalise
from pplbayes.inference import loo, prediction
from pplbayes.inference.calibration import splitting
from pplbayes.inference.factors import only, weighted
from pplbayes.inference.fit import Fit
from pplbayes.kernels.blocks import Floats, Positions


def log_density(
    fit: Fit, rows: Table, log_prior: Floats, *, correct: bool = True
) -> tuple[Floats, dict[str, NDArray[np.bool_]]]:
    """As ``prediction.log_density``. A calibrated fit shares out the same p(row) differently among the classes."""
    if fit.calibration is None:
        return prediction.log_density(fit, rows, log_prior, correct=correct)
    plain, tempered = np.zeros((2, len(rows), len(log_prior)))
    flags: dict[str, NDArray[np.bool_]] = {}
    for positions, leaf, weights in _weighted_leaves(fit):
        own = rows.select(positions)
        values, marks = prediction.log_density(leaf, own, log_prior + tempered, correct=correct)
        flags |= {name: marked | flags.get(name, False) for name, marked in marks.items()}
        plain += values
        if len(weights) == 1:
            tempered += weighted(values, weights[0])
            continue
        for block in prediction.row_blocks(len(rows), len(weights) * len(log_prior), "Predicting"):
            tempered[block] += _sum(splitting.densities(leaf, own.take(block), log_prior, True), weights)
    return with_evidence(tempered, log_prior, normalise.log_evidence(plain, log_prior)), flags


def with_evidence(scores: Floats, log_prior: Floats, log_evidence: Floats) -> Floats:
    """Shift each row's scores so that summing out the class gives ``log_evidence``."""
    with np.errstate(invalid="ignore"):
        shift = log_evidence - normalise.log_evidence(scores, log_prior)
    return scores + np.where(np.isfinite(shift), shift, 0.0)[:, None]


def log_density_draws(fit: Fit, rows: Table, total: int) -> Floats:
    """As ``prediction.log_density_draws``, with each factor weighted."""
    if fit.calibration is None:
        return prediction.log_density_draws(fit, rows, total)
    draws = np.zeros((total, len(rows), len(fit.counts)))
    for positions, leaf, weights in _weighted_leaves(fit):
        own = rows.select(positions)
        for column, weight in enumerate(weights):
            factor = own if len(weights) == 1 else only(own, [column])
            draws += weighted(prediction.log_density_draws(leaf, factor, total), weight)
    return draws


def leave_one_out(fit: Fit, data: Labelled, fixed_prior: Floats | None) -> loo.LeaveOneOut:
    """The class probabilities are calibrated; the densities remain the model's own."""
    result = loo.leave_one_out(fit, data, fixed_prior)
    if fit.calibration is None:
        return result
    even = np.ones(len(fit.counts))
    shares = np.tile(fit.class_concentration if fixed_prior is None else fixed_prior, (len(data), 1))
    shares[np.arange(len(data)), data.y] -= data.weights * (fixed_prior is None)
    with np.errstate(divide="ignore"):
        log_joint = np.log(shares)
    for positions, leaf, weights in _weighted_leaves(fit):
        part = data.select(positions)
        if splitting.has_exact_left_out(leaf):
            log_joint += _sum(splitting.left_out_densities(leaf, part, len(weights) > 1), weights)
        else:
            log_joint += weighted(loo.leave_one_out(leaf, part, even).log_proba, weights[0])
    return replace(result, log_proba=normalise.log_proba(log_joint, np.log(even)))


def _weighted_leaves(fit: Fit) -> Iterator[tuple[Positions, Fit, Floats]]:
    """Each part with its one weight, or one for each column. Sampled parts come last, as in plain prediction."""
    assert fit.calibration is not None
    for positions, leaf in sorted(fit.leaves, key=lambda pair: pair[1].is_sampled):
        factors = fit.calibration.factor_of[positions]
        yield positions, leaf, fit.calibration.weights[factors[:1] if factors[0] == factors[-1] else factors]


def _sum(factors: Floats, weights: Floats) -> Floats:
    return weighted(factors, weights[:, None, None]).sum(axis=0)
