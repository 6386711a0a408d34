"""The default prior: candidates are scored by leave-one-out class log loss, and averaged by their scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.families.gaussian.held_out import HeldOut, held_out
from pplbayes.families.gaussian.prior import GaussianPrior, Prior, scaled_covariance, scaled_mean
from pplbayes.families.gaussian.resolved import SCATTER, VARIANCE_FLOOR
from pplbayes.families.gaussian.summary import gaps_of, summarise
from pplbayes.kernels import left_out, wishart
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, map_blocks, spans
from pplbayes.kernels.distances import inverse_root
from pplbayes.kernels.gaussian import diagonal_log_density, independent_t_log_density
from pplbayes.kernels.moments import Moments, ratio

_SHRINKAGES = np.array([0.001, 0.005, 0.02, 0.08, 0.25, 0.55, 1.0])
_INFLATIONS = 1.5 ** np.arange(5)
_MOST_EXTRA_ROWS = 4  # for each feature: what inflation may add to the scatter, so that data outgrow it
_CLASS_WEIGHT = 0.5  # under 1, because each row's loss shares its training rows with all the others
_DENSITY_WEIGHT = 0.05  # per feature: decides where the classes separate under any prior
_FLAT = 1e-9  # the strength of the prior on the means while the rest is tuned
_PILOT_SWEEPS = 10


class _Candidates(NamedTuple):
    """Priors that add ``mass[which]`` times the target to the scatter, and ``strength`` to the dof."""

    mass: Floats
    which: Positions
    strength: Floats


def choose_prior(
    settings: GaussianPrior, covariance: str, data: Labelled, scaling: Scaling, order: Positions
) -> Prior:
    """Fill in what the user left out."""
    mean = scaled_mean(settings, data.rows.columns, scaling)
    given = scaled_covariance(settings, data.rows.columns, scaling)
    complete, by_column = summarise(data, SCATTER[covariance]).scaled(scaling)
    variances = _pooled_variances(by_column)
    is_correlated = SCATTER[covariance] != "diagonal"
    moments = _completed(data, scaling, complete, by_column, variances) if is_correlated else by_column
    within_dof = max(moments.count.sum() - len(moments.count), 1.0)

    def target(shrinkage: float) -> Floats:
        own = variances if given is None else given
        if not is_correlated:
            own = own if own.ndim == 1 else np.diag(own)
            return own.mean(keepdims=True) if covariance == "spherical" else own
        if given is not None:
            return given if given.ndim == 2 else np.diag(given)
        blend = (1 - shrinkage) * moments.scatter.sum(axis=0) / within_dof
        return blend + np.diag(shrinkage * variances + VARIANCE_FLOOR * (1 - shrinkage))

    shrinkages = _SHRINKAGES if covariance == "full" and given is None else np.ones(1)
    if settings.shrinkage is not None:
        shrinkages = np.array([settings.shrinkage], dtype=float)
    inflation = 1.0 if given is not None else settings.inflation
    candidates = _candidates(settings.strength, inflation, covariance, len(order), data.counts.sum())
    losses = np.zeros((len(shrinkages), len(candidates.which)))
    if losses.size > 1 and len((rows := held_out(data, scaling, order)).y):

        def score(shrinkage: float) -> Floats:
            if is_correlated:
                share = (1 - shrinkage) / within_dof
                return _losses(_correlated(moments, target(shrinkage), share, candidates), rows, data, losses)
            return _losses(_independent(moments, target(shrinkage), candidates), rows, data, losses)

        losses[:] = map_blocks(score, list(shrinkages))

    # Averaging is steadier than taking the best, and cannot jump when rounding breaks a tie.
    belief = np.exp(losses.min() - losses)
    shrinkage = _geometric_mean(shrinkages, belief.sum(axis=1))
    strength = _geometric_mean(candidates.strength, belief.sum(axis=0))
    inflation = _geometric_mean(candidates.mass[candidates.which] / candidates.strength, belief.sum(axis=0))
    spread = target(shrinkage)
    mean_strength = settings.mean_strength or _mean_strength(moments.mean - mean, spread)
    return Prior(mean, float(mean_strength), inflation * spread, strength, shrinkage, inflation)


def _pooled_variances(by_column: Moments) -> Floats:
    """Within classes, with one more row whose spread goes from the column's own to that, as rows accrue."""
    dof = np.maximum(by_column.count - 1, 0.0).sum(axis=0)
    squares = np.maximum(by_column.scatter.sum(axis=0), 0.0)
    within = np.minimum(ratio(squares, dof), 1.0)
    extra = np.where(within > VARIANCE_FLOOR**2, within ** (dof / (dof + 2)), 1.0)
    return np.maximum((squares + extra) / (dof + 1), VARIANCE_FLOOR)


def _completed(
    data: Labelled, scaling: Scaling, complete: Moments, by_column: Moments, variances: Floats
) -> Moments:
    """The moments with missing cells filled in by a cautious fit of one covariance for all classes."""
    complete, gaps = gaps_of(data, scaling, complete)
    if gaps is None:
        return complete
    moments, caution = wishart.uncorrelated(by_column, len(complete.scatter)), len(variances) / 4
    for _ in range(_PILOT_SWEEPS):
        pooled = (moments.scatter.sum(axis=0) + caution * np.diag(variances)) / (
            moments.count.sum() + caution
        )
        precision = np.broadcast_to(np.linalg.inv(pooled), complete.scatter.shape)
        moments = complete + gaps.expected(moments.mean, precision)[0]
    return moments


def _candidates(
    strength: float | None, inflation: float | None, covariance: str, n_features: int, n_rows: float
) -> _Candidates:
    inflations = _INFLATIONS if inflation is None else np.array([float(inflation)])
    if strength is None:
        # A tied scatter already holds every row, so it may need next to nothing from the prior.
        mass, inflations = np.meshgrid(2.0 ** np.arange(-4 if covariance == "tied" else 0, 13), inflations)
        strengths = mass / inflations
        # The target is worth no more rows than it was made from.
        allowed = strengths <= max(n_rows, 4.0, strengths.min())
    else:
        mass, strengths = strength * inflations, np.full(len(inflations), float(strength))
        allowed = np.ones(len(inflations), dtype=bool)
    if inflation is None:
        allowed &= mass - strengths <= _MOST_EXTRA_ROWS * n_features
    return _Candidates(*np.unique(mass[allowed], return_inverse=True), strengths[allowed])


def _losses(predict: Callable[[HeldOut], Floats], rows: HeldOut, data: Labelled, like: Floats) -> Floats:
    """Each candidate's weighted loss, from its left-out log densities (candidate, label, row)."""
    total = np.zeros(like.shape[1])
    for some in spans(
        len(rows.y), 8 * BLOCK_CELLS // (len(data.classes) * max(len(total), rows.values.shape[1]))
    ):
        values, y, weights = part = HeldOut(*(field[some] for field in rows))
        log_joint, own = predict(part), (slice(None), y, np.arange(len(y)))
        log_density = log_joint[own]
        log_joint += np.log(data.counts + 1)[:, None]
        log_joint[own] = log_density + np.log(data.counts[y] - weights + 1)
        log_joint -= log_joint.max(axis=1, keepdims=True)
        log_proba = log_joint[own] - np.log(np.exp(log_joint).sum(axis=1))
        total -= (_CLASS_WEIGHT * log_proba + _DENSITY_WEIGHT / values.shape[1] * log_density) @ weights
    return total


def _correlated(
    moments: Moments, target: Floats, share: float, candidates: _Candidates
) -> Callable[[HeldOut], Floats]:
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


def _independent(moments: Moments, target: Floats, candidates: _Candidates) -> Callable[[HeldOut], Floats]:
    count, squares, n_cells = moments.count, moments.scatter, moments.count
    is_spherical = len(target) == 1
    if is_spherical:
        squares, n_cells = squares.sum(axis=1, keepdims=True), count.sum(axis=1, keepdims=True)
    elif (count == count[:, :1]).all():
        count = n_cells = count[:, :1]
    count = np.where(count > 0, count, 1.0)
    cells_per_row = moments.mean.shape[1] if is_spherical else 1
    least = cells_per_row * candidates.mass[candidates.which, None, None] * target
    scatter, dof = least + squares, cells_per_row * candidates.strength[:, None, None] + n_cells
    centres = np.tile(moments.mean, (len(dof), 1))
    stretched = np.broadcast_to(scatter * (1 + 1 / count), (len(dof), *moments.mean.shape)).reshape(
        centres.shape
    )
    score = diagonal_log_density if is_spherical else independent_t_log_density

    def predict(rows: HeldOut) -> Floats:
        values, y, weights = rows
        scores = score(values, centres, stretched, dof=dof.reshape(len(centres), -1)).reshape(
            len(dof), -1, len(y)
        )
        scores[:, y, np.arange(len(y))] = left_out.independent_left_out(
            values - moments.mean[y], weights[:, None], count[y] + _FLAT, dof[:, y], scatter[:, y], least
        )
        return scores

    return predict


def _mean_strength(offsets: Floats, covariance: Floats) -> float:
    """The strength at which the prior spreads the class means about as widely as they lie; at most 1."""
    whitened = offsets / np.sqrt(covariance) if covariance.ndim == 1 else offsets @ inverse_root(covariance).T
    return float(1 / (1 + np.mean(whitened**2)))


def _geometric_mean(values: Floats, weights: Floats) -> float:
    if (values == values[0]).all():
        return float(values[0])
    return float(np.exp(np.average(np.log(values), weights=weights)))
