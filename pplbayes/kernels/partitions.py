"""Several ways to split rows into groups, as starts for EM."""

import numpy as np

from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.distances import inverse_root

_TRIALS = 4  # for each seed, as in greedy k-means++
_LLOYD_STEPS = 6
_RIDGE = 1e-3
_GRID = 2.0**20


def partitions(
    values: Floats,
    weights: Floats,
    sizes: Positions,
    styles: Positions,
    whiten: bool,
    rng: np.random.Generator,
) -> Positions:
    """For each run, every row's group among ``sizes[run]``: (run, row). ``values`` are standardised.

    Styles 0, 1, 2, ... are k-means from seeds far apart, every other one after removing correlations if
    ``whiten``. But style 2 draws its seeds blind, so that outliers do not attract them, and style 3 makes
    shells about the centre, for groups that differ in spread alone.
    """
    shares = weights / weights.sum()
    views = [values]
    if whiten:
        covariance = (values.T * shares) @ values + _RIDGE * np.eye(values.shape[1])
        views.append(values @ inverse_root(covariance).T)
    # On a grid, the rounding that a change of units leaves behind cannot break ties.
    points = (np.round(np.array(views) * _GRID) / _GRID)[styles % len(views)]
    norms = np.einsum("srf,srf->sr", points, points)
    centres = _seeds(points, norms, shares, int(sizes.max()), styles == 2, rng)
    is_spare = np.where(np.arange(centres.shape[1]) < sizes[:, None], 0.0, np.inf)[:, :, None]
    groups = np.zeros(norms.shape, dtype=np.intp)
    for _ in range(_LLOYD_STEPS):
        earlier, groups = groups, (_distances(centres, points, norms) + is_spare).argmin(axis=1)
        if (groups == earlier).all():
            break
        members = (groups[:, None] == np.arange(centres.shape[1])[:, None]) * shares
        count = members.sum(axis=2, keepdims=True)
        np.divide(members @ points, count, out=centres, where=count > 0)
    for run in np.flatnonzero(styles == 3):
        outwards = np.argsort(norms[run], kind="stable")
        groups[run, outwards] = (np.cumsum(shares[outwards]) - shares[outwards] / 2) * sizes[run] * (1 - 1e-9)
    return groups


def _seeds(
    points: Floats, norms: Floats, shares: Floats, count: int, is_blind: np.ndarray, rng: np.random.Generator
) -> Floats:
    runs, nearest, centres = np.arange(len(points)), np.full(norms.shape, np.inf), []
    for seed in range(count):
        appeal = np.where(is_blind[:, None] | (seed == 0), nearest > 0, nearest) * shares
        ends = np.cumsum(appeal, axis=1)
        marks = rng.random((len(runs), _TRIALS if seed else 1, 1)) * ends[:, None, -1:]
        trials = points[runs[:, None], (ends[:, None] < marks).sum(axis=2)]
        distances = np.minimum(_distances(trials, points, norms), nearest[:, None])
        best = np.where(is_blind, 0, (distances @ shares).round(9).argmin(axis=1))
        nearest = distances[runs, best]
        centres.append(trials[runs, best])
    return np.stack(centres, axis=1)


def _distances(centres: Floats, points: Floats, norms: Floats) -> Floats:
    """Squared, of shape (run, centre, row)."""
    distances = -2 * centres @ points.mT
    distances += norms[:, None]
    distances += np.einsum("scf,scf->sc", centres, centres)[:, :, None]
    return np.maximum(distances, 0.0, out=distances)
