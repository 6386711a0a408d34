"""A pilot fit to each class, which settles its number of components and shows the prior how wide they are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.families.gaussian.held_out import HeldOut, distinct_rows
from pplbayes.families.gaussian.resolved import ResolvedGaussian
from pplbayes.families.gaussian.summary import VARIANCE_FLOOR
from pplbayes.families.gaussian.tuning import untuned_prior
from pplbayes.families.mixture.rows import ClassRows
from pplbayes.families.mixture.updates import affordable_starts, climbs_from_partitions, column_spread
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.memberships import to_shares
from pplbayes.kernels.moments import Moments
from pplbayes.kernels.racing import Runs, race

MOST_AUTO_COMPONENTS = 12

_PILOT_ROWS = 2_000
_SIZES_AT_ONCE, _STARTS_A_SIZE = 4, 4
_FAINT = 0.01  # the pilot's prior is worth this many rows with the class's own mean and variances
_FEWEST_ROWS = 4
_FLAT = 1e-10  # of the class's variance


def pilot_rows(gaussian: ResolvedGaussian, data: Labelled, n_components: int) -> HeldOut:
    """One class's distinct rows, or enough of them to tell good starts from bad."""
    limit = max(_PILOT_ROWS, 2 * n_components * _rows_needed(gaussian.covariance, len(gaussian.order)))
    return distinct_rows(data, gaussian.scaling, gaussian.order, limit)


def pilot_fit(gaussian: ResolvedGaussian, rows: HeldOut, n_components: int | None) -> tuple[int, Positions]:
    """The number of components, chosen by BIC if it is None, and each row's likeliest one."""
    values = _standardised(rows.values[:, gaussian.order], rows.weights, gaussian.covariance)
    size, groups = values.shape[1], np.zeros(len(values), dtype=np.intp)
    most = n_components or min(len(values) // _rows_needed(gaussian.covariance, size), MOST_AUTO_COMPONENTS)
    if most < 2 or not size:
        return n_components or 1, groups
    unit = untuned_prior(gaussian.covariance, size)
    prior = unit._replace(mean_strength=_FAINT, covariance=_FAINT * unit.covariance, strength=1.0)
    pilot = replace(gaussian, prior=prior, order=np.arange(size))
    if n_components:
        best = race(_scored_runs(pilot, values, rows.weights, np.array([n_components])))
    else:
        best = _search(pilot, values, rows.weights, most)
    if _size_of(best) > 1:
        own = ClassRows(values, rows.weights, pilot.covariance)
        winner = {name: states[:1] for name, states in best.states.items()}
        groups[own.positions] = own.log_joint(winner)[0].argmax(axis=0)
    return _size_of(best), groups


def _search(pilot: ResolvedGaussian, values: Floats, weights: Floats, most: int) -> Runs:
    """Try a few sizes at a time, and more for as long as the largest are among the best."""
    best = None
    for first in range(1, most + 1, _SIZES_AT_ONCE):
        sizes = np.arange(first, min(first + _SIZES_AT_ONCE, most + 1))
        runs = race(_scored_runs(pilot, values, weights, sizes))
        if best is None or (not runs.collapsed[0] and runs.objective[0] > best.objective[0]):
            best = runs
        if _size_of(best) < sizes[-1] - 1:
            break
    assert best is not None
    return best


def _scored_runs(
    pilot: ResolvedGaussian, values: Floats, weights: Floats, sizes: Positions
) -> Iterator[Runs]:
    """EM's runs, scored by -BIC / 2. A component with too few distinct rows counts as collapsed too."""
    n_starts = affordable_starts(pilot, len(values), int(sizes.max()) * len(sizes))
    starts = np.where(sizes > 1, min(n_starts, _STARTS_A_SIZE) if len(sizes) > 1 else n_starts, 1)
    sizes, styles = np.repeat(sizes, starts), np.concatenate([np.arange(count) for count in starts])
    penalty = _free_numbers(pilot.covariance, values.shape[1], sizes) / 2 * np.log(max(weights.sum(), 3.0))
    is_active = np.arange(sizes.max()) < sizes[:, None]
    needed = _rows_needed(pilot.covariance, values.shape[1]) - 0.5
    unweighted = None if (weights == 1).all() else ClassRows(values, np.ones(len(values)), pilot.covariance)
    for climb in climbs_from_partitions(pilot, values, weights, sizes, styles, 0, use_prior=True):
        support = climb.tally.count
        if unweighted is not None:
            to_shares(shares := unweighted.log_joint(climb.state))
            support = shares.sum(axis=2)
        is_flat = _is_flat(climb.tally.moments, pilot.covariance).reshape(len(sizes), -1)
        collapsed = (((support < needed) | is_flat) & is_active).sum(axis=1) * (sizes > 1)
        yield Runs(climb.state, climb.tally.log_likelihood - penalty, collapsed)


def _is_flat(moments: Moments, covariance: str) -> NDArray[np.bool_]:
    """The components that sit on one value of a column, as they can where values are rounded."""
    if moments.scatter.ndim == 3:
        squares, count = np.einsum("gii->gi", moments.scatter), moments.per_scatter(moments.count)
    else:
        squares, count = moments.scatter, moments.count
    is_flat = squares < _FLAT * count
    return is_flat.all(axis=1) if covariance == "spherical" else is_flat.any(axis=1)


def _standardised(values: Floats, weights: Floats, covariance: str) -> Floats:
    """By the class's own spread, without the columns in which it has none."""
    mean, variance = column_spread(values, weights)
    varies = variance > VARIANCE_FLOOR**2
    if covariance == "spherical" and varies.any():
        return (values - mean) / np.sqrt(variance.mean())
    return (values - mean)[:, varies] / np.sqrt(variance[varies])


def _size_of(runs: Runs) -> int:
    return int(np.isfinite(runs.states["log_weights"][0]).sum())


def _rows_needed(covariance: str, size: int) -> int:
    return 2 * (size + 1) if covariance == "full" else _FEWEST_ROWS


def _free_numbers(covariance: str, size: int, n_components: Positions) -> Positions:
    """Without those of a tied matrix, which every candidate has."""
    own_spread = {"full": size * (size + 1) // 2, "tied": 0, "diagonal": size, "spherical": 1}[covariance]
    return n_components * (1 + size + own_spread) - 1
