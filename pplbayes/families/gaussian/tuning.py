"""The default prior: candidates are scored by leave-one-out class log loss, and averaged by their scores."""

from typing import NamedTuple

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.families.gaussian import scoring
from pplbayes.families.gaussian.held_out import held_out
from pplbayes.families.gaussian.prior import GaussianPrior, Prior, scaled_covariance, scaled_mean
from pplbayes.families.gaussian.scoring import Candidates
from pplbayes.families.gaussian.summary import SCATTER, VARIANCE_FLOOR, Summary, gaps_of, summarise
from pplbayes.kernels import wishart
from pplbayes.kernels.blocks import Floats, Positions, map_blocks
from pplbayes.kernels.distances import inverse_root
from pplbayes.kernels.moments import Moments, ratio

_SHRINKAGES = np.array([0.001, 0.005, 0.02, 0.08, 0.25, 0.55, 1.0])
_INFLATIONS = 1.5 ** np.arange(5)
_MOST_EXTRA_ROWS = 4  # for each feature: what inflation may add to the scatter, so that data outgrow it
_EVIDENCE = 0.5  # under 1, because each row's loss shares its training rows with all the others
_AMPLE_ROWS = 50  # in a class, for each feature
_HELD_OUT_CELLS = 200_000  # rows × classes × features
_WIDE = 500  # features, from which each shrinkage's eigendecompositions take seconds
_PILOT_SWEEPS = 10
_ROWS_TO_JUDGE_SPREAD = 5


class _Target(NamedTuple):
    """What the prior expects of a class's covariance: the one ``given``, or else the pooled one."""

    covariance: str
    given: Floats | None
    variances: Floats
    moments: Moments

    @property
    def within_dof(self) -> float:
        return max(self.moments.count.sum() - np.count_nonzero(self.moments.count), 1.0)

    def __call__(self, shrinkage: float) -> Floats:
        own = self.variances if self.given is None else self.given
        if SCATTER[self.covariance] == "diagonal":
            own = own if own.ndim == 1 else np.diag(own)
            return own.mean(keepdims=True) if self.covariance == "spherical" else own
        if self.given is not None:
            return own if own.ndim == 2 else np.diag(own)
        blend = (1 - shrinkage) * self.moments.scatter.sum(axis=0) / self.within_dof
        return blend + np.diag(shrinkage * own + VARIANCE_FLOOR * (1 - shrinkage))


def untuned_prior(covariance: str, size: int) -> Prior:
    """A stand-in for maximum likelihood, and for tables without a column that varies."""
    spread = {"diagonal": np.ones(size), "spherical": np.ones(1)}.get(covariance)
    return Prior(np.zeros(size), 1.0, np.eye(size) if spread is None else spread, 3.0, 1.0, 1.0)


def grown_prior(
    settings: GaussianPrior,
    earlier: Prior,
    covariance: str,
    columns: tuple[str, ...],
    summary: Summary,
    scaling: Scaling,
) -> Prior:
    """The prior for more rows. The numbers tuned on held-out rows stay; the rest follow the statistics."""
    if not scaling.used.any():
        return untuned_prior(covariance, 0)
    complete, by_column = summary.scaled(scaling)
    moments = by_column if SCATTER[covariance] == "diagonal" else complete
    given = scaled_covariance(settings, columns, scaling)
    target = _Target(covariance, given, _pooled_variances(by_column), moments)
    return _prior(
        settings,
        target,
        scaled_mean(settings, columns, scaling),
        settings.strength or earlier.strength,
        earlier.shrinkage if settings.shrinkage is None else settings.shrinkage,
        settings.inflation or earlier.inflation,
    )


def _prior(
    settings: GaussianPrior,
    target: _Target,
    mean: Floats,
    strength: float,
    shrinkage: float,
    inflation: float,
) -> Prior:
    spread = target(shrinkage)
    mean_strength = settings.mean_strength or _mean_strength(target.moments.mean - mean, spread)
    return Prior(mean, float(mean_strength), inflation * spread, float(strength), shrinkage, inflation)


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
    target = _Target(covariance, given, variances, moments)
    shrinkages, limit = _effort(data.counts, len(order))
    if covariance != "full" or given is not None:
        shrinkages = np.ones(1)
    if settings.shrinkage is not None:
        shrinkages = np.array([settings.shrinkage], dtype=float)
    inflation = 1.0 if given is not None else settings.inflation
    masses = _masses(covariance, by_column, target(1.0))
    candidates = _candidates(settings.strength, inflation, masses, len(order), data.counts.sum())
    losses = np.zeros((len(shrinkages), len(candidates.which)))
    if losses.size > 1 and len((rows := held_out(data, scaling, order, limit)).y):

        def score(shrinkage: float) -> Floats:
            if is_correlated:
                predict = scoring.correlated(
                    moments, target(shrinkage), (1 - shrinkage) / target.within_dof, candidates
                )
            else:
                predict = scoring.independent(moments, target(shrinkage), candidates)
            return scoring.losses(predict, len(candidates.which), rows, data.counts)

        losses[:] = map_blocks(score, list(shrinkages))

    # Averaging is steadier than taking the best, and cannot jump when rounding breaks a tie.
    belief = np.exp(_EVIDENCE * (losses.min() - losses))
    shrinkage = _geometric_mean(shrinkages, belief.sum(axis=1))
    strength = _geometric_mean(candidates.strength, belief.sum(axis=0))
    inflation = _geometric_mean(candidates.mass[candidates.which] / candidates.strength, belief.sum(axis=0))
    return _prior(settings, target, mean, strength, shrinkage, inflation)


def _effort(counts: Floats, n_features: int) -> tuple[Floats, int]:
    """The shrinkages to try and the rows to hold out: fewer where every class outweighs any prior."""
    if counts.min() >= _AMPLE_ROWS * max(n_features, 20):
        return _SHRINKAGES[1::4], 128
    limit = int(np.clip(_HELD_OUT_CELLS // (len(counts) * n_features), 300, 2_000))
    return _SHRINKAGES[2::2] if n_features > _WIDE else _SHRINKAGES, limit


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


def _masses(covariance: str, by_column: Moments, target: Floats) -> Floats:
    """How many rows' worth of the target to try adding to a scatter.

    Less than one row is tried only where one would swamp the data: in a tied scatter's narrow directions,
    and in a class that is far tighter than the target.
    """
    variances = np.diag(target) if target.ndim == 2 else target
    # Under a vanishing prior, a singular scatter favours the class with fewest rows: the one a row has left.
    fewest = _ROWS_TO_JUDGE_SPREAD + (2 * len(variances) if covariance == "full" else 0)
    is_measured = (by_column.count >= fewest) & (by_column.scatter > VARIANCE_FLOOR**2)
    tightest = (by_column.scatter / variances)[is_measured].min(initial=1.0)
    least = 1 / 16 if covariance == "tied" else max(tightest / 16, VARIANCE_FLOOR) if tightest < 1 else 1.0
    return np.r_[4.0 ** np.arange(np.floor(np.log2(least) / 2), 0), 2.0 ** np.arange(13)]


def _candidates(
    strength: float | None, inflation: float | None, masses: Floats, n_features: int, n_rows: float
) -> Candidates:
    inflations = _INFLATIONS if inflation is None else np.array([float(inflation)])
    if strength is None:
        mass, inflations = np.meshgrid(masses, inflations)
        strengths = mass / inflations
        if inflation is None:  # below one row the prior is nearly improper, so narrow the target instead
            mass, strengths = np.unique([mass.ravel(), np.maximum(strengths, 1.0).ravel()], axis=1)
        # The target is worth no more rows than it was made from.
        allowed = strengths <= max(n_rows, 4.0, strengths.min())
    else:
        mass, strengths = strength * inflations, np.full(len(inflations), float(strength))
        allowed = np.ones(len(inflations), dtype=bool)
    if inflation is None:
        allowed &= mass - strengths <= _MOST_EXTRA_ROWS * n_features
    return Candidates(*np.unique(mass[allowed], return_inverse=True), strengths[allowed])


def _mean_strength(offsets: Floats, covariance: Floats) -> float:
    """The strength at which the prior spreads the class means about as widely as they lie; at most 1."""
    whitened = offsets / np.sqrt(covariance) if covariance.ndim == 1 else offsets @ inverse_root(covariance).T
    return float(1 / (1 + np.mean(whitened**2)))


def _geometric_mean(values: Floats, weights: Floats) -> float:
    if (values == values[0]).all():
        return float(values[0])
    return float(np.exp(np.average(np.log(values), weights=weights)))
