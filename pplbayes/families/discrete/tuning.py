"""Choose the smoothing by leave-one-out class log loss, on a bounded sample of the distinct rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import SparseTable
from pplbayes.decision import normalise
from pplbayes.families.base import Stack
from pplbayes.families.discrete.counted import Counted, Smoothing, Survey
from pplbayes.kernels.blocks import Floats, Positions, map_blocks, serial_blas
from pplbayes.kernels.counts import scramble

_MOST_ROWS, _FEWEST_ROWS = 2_000, 200
_MOST_TERMS = 2_000_000  # cells times classes in one evaluation
_SCANNED_POWERS = range(-12, 9, 4)  # alpha from 1/4096 to 256
# A few rows that happen to separate would take alpha to its lowest, so log(alpha) has a normal prior.
_LOG_ALPHA_SD = 1.5
_POOLINGS = (1.0, 0.0)
_RARE = np.log(0.01)
_MOST_DISTINCT_WEIGHTS = 16


@serial_blas
def settle[F: Counted](
    family: F, survey: Survey, data: Labelled, tunes: bool, pooling: float | None = None
) -> F:
    """Give a family the margins of its training rows and, if it ``tunes``, the smoothing that suits them."""
    statistics = survey.statistics
    family = family.following(statistics)
    family.remember(data, statistics)
    if not tunes:
        return family
    smoothing = family.smoothing._replace(is_tuned=True)
    if family.varies(statistics):
        sample = _distinct_rows(data, survey.keys)
        loss = _left_out_loss(family, statistics, sample, data.counts)
        poolings = _POOLINGS if pooling is None and family.has_pooling else (smoothing.pooling,)
        found = map_blocks(lambda share: (*_search(partial(loss, pooling=share)), share), poolings)
        _, alpha, share = min(found, key=lambda candidate: round(candidate[0], 6))
        smoothing = Smoothing(alpha, share, True)
    return replace(family, smoothing=smoothing)


def _distinct_rows(data: Labelled, keys: NDArray[Any]) -> Labelled:
    """The rows of lowest hash, with the copies in one class merged: no order, name or weight can sway it."""
    hashes = scramble(keys)
    members, codes = _lowest(hashes)
    _, firsts, merged = np.unique(
        codes * len(data.classes) + data.y[members], return_index=True, return_inverse=True
    )
    sample = replace(data.take(members[firsts]), weights=np.bincount(merged, data.weights[members]))
    values = sample.rows.values
    cells = np.diff(values.indptr) if isinstance(sample.rows, SparseTable) else values.shape[1]
    spent = np.cumsum(np.broadcast_to(cells, len(sample))) * len(data.classes)
    affordable = max(_FEWEST_ROWS, int(np.searchsorted(spent, _MOST_TERMS)))
    return sample.take(codes[firsts] <= codes[firsts][:affordable].max())


def _lowest(hashes: NDArray[np.uint64]) -> tuple[Positions, Positions]:
    """The rows that have one of the lowest distinct hashes, and its rank among those."""
    share = 2 * _MOST_ROWS / len(hashes)
    while True:
        members = np.flatnonzero(hashes <= np.uint64(min(int(share * 2**64), 2**64 - 1)))
        ranks, distinct = pd.factorize(hashes[members], sort=True)
        if share >= 1 or len(distinct) >= _MOST_ROWS:
            return members[ranks < _MOST_ROWS], ranks[ranks < _MOST_ROWS]
        share *= 8


def _left_out_loss(
    family: Counted, statistics: Stack, sample: Labelled, class_counts: Floats
) -> Callable[..., float]:
    own = (np.arange(len(sample)), sample.y)
    removed = _removed(family, statistics, sample, class_counts)
    left = class_counts[sample.y] - removed
    # A class's only row is scored by the prior alone, and says nothing of how much to trust counts.
    weights = np.where(left > 1e-9 * class_counts[sample.y], sample.weights, 0.0)
    log_shares = np.tile(np.log(class_counts + 1), (len(sample), 1))
    log_shares[own] = np.log(np.maximum(left, 0) + 1)
    held_out = replace(sample, weights=removed)

    def loss(alpha: float, pooling: float) -> float:
        candidate = replace(family, smoothing=Smoothing(alpha, pooling))
        scores = candidate.log_predictive_left_out(candidate.posterior(statistics), held_out)
        log_proba = normalise.log_proba(scores + log_shares, np.zeros(len(class_counts)))
        return float(-weights @ log_proba[own] + 0.5 * (np.log(alpha) / _LOG_ALPHA_SD) ** 2)

    return loss


def _removed(family: Counted, statistics: Stack, sample: Labelled, class_counts: Floats) -> Floats:
    """How much of each merged row to leave out.

    Copies of a row that chance would hardly repeat are duplicates, and all go, or they would vouch for each
    other. With few columns, rows repeat by chance and are the evidence itself, so one copy goes.
    """
    removed = sample.weights
    if (removed > 1).any():
        log_chance = family.log_mass(family.posterior(statistics), sample.rows)
        log_expected = log_chance[np.arange(len(sample)), sample.y] + np.log(class_counts[sample.y])
        removed = np.where(log_expected < _RARE + np.log(removed), removed, np.minimum(removed, 1))
    if len(np.unique(removed)) > _MOST_DISTINCT_WEIGHTS:  # sparse flags pay for each distinct weight
        removed = np.exp2(np.ceil(2 * np.log2(removed) - 1e-9) / 2)
    return removed


def _search(loss: Callable[[float], float]) -> tuple[float, float]:
    """The least loss and its alpha, a power of two.

    The scan covers the whole range, because the loss often has two valleys: one where the model holds, and
    one where heavy smoothing tempers columns that repeat each other's evidence.
    """
    losses = {power: loss(2.0**power) for power in _SCANNED_POWERS}
    for step in (2, 1, 0):
        best = min(losses, key=lambda power: round(losses[power], 6))
        nearby = {best - step, best + step} & set(range(_SCANNED_POWERS[0], _SCANNED_POWERS[-1]))
        losses |= {power: loss(2.0**power) for power in sorted(nearby - set(losses))}
    return losses[best], 2.0**best
