"""The starts and steps of EM and of Gibbs sampling for one class, on S mixtures side by side."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pplbayes.families.base import LABEL_FREE, Stack
from pplbayes.families.gaussian.correlated import CorrelatedGaussian
from pplbayes.families.gaussian.resolved import ResolvedGaussian
from pplbayes.families.gaussian.summary import VARIANCE_FLOOR
from pplbayes.families.mixture.rows import ClassRows, Tally
from pplbayes.kernels.blocks import Floats, Positions, serial_blas
from pplbayes.kernels.memberships import diagonal_moments, to_shares
from pplbayes.kernels.moments import ratio
from pplbayes.kernels.partitions import partitions

CONCENTRATION = 1.0
"""Of the Dirichlet prior on a class's weights."""

_LEAST_WEIGHT = 1e-300
_WATCHED_ROWS = 8
_FEWEST_STARTS, _MOST_STARTS = 2, 8
_WORK_A_STEP = 60_000_000  # multiplications, over all starts


class Climb(NamedTuple):
    """The state after an M step, and the ``tally`` and ``objective`` of the state before it."""

    state: Stack
    tally: Tally
    objective: Floats
    is_floored: NDArray[np.bool_]


def column_spread(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each column's present cells; 0 for a column that has none."""
    mean = diagonal_moments(values, weights[None]).mean[0]
    moments = diagonal_moments(values - mean, weights[None])
    return mean, ratio(moments.scatter, moments.count)[0]


def affordable_starts(gaussian: ResolvedGaussian, n_rows: int, n_components: int) -> int:
    size = len(gaussian.order)
    work = max(n_rows, 1) * n_components * size * (size if gaussian.covariance == "full" else 4)
    return int(np.clip(_WORK_A_STEP // work, _FEWEST_STARTS, _MOST_STARTS))


def climbs_from_partitions(
    gaussian: ResolvedGaussian,
    values: Floats,
    weights: Floats,
    sizes: Positions,
    styles: Positions,
    seed: int,
    *,
    use_prior: bool,
) -> Iterator[Climb]:
    """EM from a partition for each run. A run with fewer components than others has spares of no weight."""
    is_correlated = isinstance(gaussian, CorrelatedGaussian)
    if not len(values):  # every row of the class is empty
        values, weights = np.zeros((1, values.shape[1])), np.zeros(1)
    mean, variance = column_spread(values, weights)
    variance = np.where(variance > VARIANCE_FLOOR**2, variance, 1.0)
    groups = np.zeros((len(sizes), len(values)), dtype=np.intp)
    if sizes.max() > 1 and len(values) > 1:
        standardised = np.nan_to_num((values - mean) / np.sqrt(variance))
        groups = partitions(standardised, weights, sizes, styles, is_correlated, np.random.default_rng(seed))
    is_active = np.arange(sizes.max()) < sizes[:, None]
    n_matrices = 1 if gaussian.covariance == "tied" else sizes.max()
    precision = np.diag(1 / variance) if is_correlated else 1 / variance
    vague = {  # it only fills in the missing cells
        "log_weights": np.zeros(is_active.shape),
        "mean": np.broadcast_to(mean, (*is_active.shape, len(mean))),
        "precision": np.broadcast_to(precision, (len(sizes), n_matrices, *precision.shape)),
    }
    rows = ClassRows(values, weights, gaussian.covariance)
    state, _ = _maximise(gaussian, rows.tally_groups(vague, groups), is_active, use_prior)
    return climbs(gaussian, rows, state, use_prior=use_prior)


def climbs(gaussian: ResolvedGaussian, rows: ClassRows, state: Stack, *, use_prior: bool) -> Iterator[Climb]:
    """EM, for as long as it is asked to go on."""
    is_active = np.isfinite(state["log_weights"])
    while True:
        with serial_blas:
            tally = rows.tally(state)
            objective = tally.log_likelihood + (_log_prior(gaussian, state, is_active) if use_prior else 0.0)
            state, is_floored = _maximise(gaussian, tally, is_active, use_prior)
        yield Climb(state, tally, objective, is_floored)


def sweeps(
    gaussian: ResolvedGaussian, rows: ClassRows, state: Stack, rng: np.random.Generator
) -> Iterator[Stack]:
    """Draw what is hidden given the parameters, and the parameters given that; yield the posterior between."""
    n_chains, n_rows = len(state["mean"]), len(rows.weights)
    watched = slice(0, n_rows, n_rows // _WATCHED_ROWS + 1)
    while True:
        with serial_blas:
            tally = rows.tally(state, rng)
            densities = to_shares(rows.log_joint(state, watched)) if n_rows else np.empty((n_chains, 0))
            posterior, concentration = gaussian.posterior(tally.moments), CONCENTRATION + tally.count
            mean, precision = gaussian.draw_one(posterior, rng)
            if isinstance(gaussian, CorrelatedGaussian) and not gaussian.is_tied and not rows.is_seen.all():
                gaussian.redraw_unseen(mean, precision, np.broadcast_to(~rows.is_seen, mean.shape), rng)
        state = _state(np.log(draw_weights(concentration, rng)), mean, precision)
        by_chain = {name: _by_set(values, n_chains) for name, values in posterior.items()}
        label_free = np.column_stack([tally.log_likelihood, densities])
        yield by_chain | {"concentration": concentration, LABEL_FREE: label_free}


def draw_weights(concentration: Floats, rng: np.random.Generator) -> Floats:
    masses = np.maximum(rng.standard_gamma(concentration), _LEAST_WEIGHT)
    return masses / masses.sum(axis=-1, keepdims=True)


def _maximise(
    gaussian: ResolvedGaussian, tally: Tally, is_active: NDArray[np.bool_], use_prior: bool
) -> tuple[Stack, NDArray[np.bool_]]:
    mean, precision, is_floored = gaussian.peak(tally.moments, use_prior=use_prior)
    # On the unconstrained scale the Jacobian cancels the Dirichlet's -1.
    masses = (tally.count + (CONCENTRATION if use_prior else _LEAST_WEIGHT)) * is_active
    weights = np.maximum(masses / masses.sum(axis=1, keepdims=True), _LEAST_WEIGHT)
    state = _state(np.where(is_active, np.log(weights), -np.inf), mean, precision)
    return state, _by_set(is_floored, len(masses))


def _log_prior(gaussian: ResolvedGaussian, state: Stack, is_active: NDArray[np.bool_]) -> Floats:
    each = gaussian.log_prior(np.concatenate(state["mean"]), np.concatenate(state["precision"]))
    of_weights = CONCENTRATION * state["log_weights"].sum(axis=1, where=is_active)
    return _by_set(each, len(is_active)).sum(axis=1) + of_weights


def _state(log_weights: Floats, mean: Floats, precision: Floats) -> Stack:
    n_sets = len(log_weights)
    return {
        "log_weights": log_weights,
        "mean": _by_set(mean, n_sets),
        "precision": _by_set(precision, n_sets),
    }


def _by_set[T: np.generic](values: NDArray[T], n_sets: int) -> NDArray[T]:
    return values.reshape(n_sets, len(values) // n_sets, *values.shape[1:])
