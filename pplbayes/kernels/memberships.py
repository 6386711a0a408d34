"""Rows that belong partly to each of several components: their shares, and the moments that follow."""

import numpy as np

from pplbayes.kernels.blocks import Floats, spans
from pplbayes.kernels.moments import Moments, ratio

NEGLIGIBLE = 1e-17
"""A share of a row below which it changes no sum."""

_LEAST_LOG_SHARE = -80.0  # exp is slow near underflow, and so is arithmetic on its results
_LONG_PRODUCT = 100_000  # multiplications, from which it pays to skip needless ones
_WIDE, _SPARSE = 128, 0.2
_STRETCH, _BAND = 1024, 4


def to_shares(scores: Floats) -> Floats:
    """Normalise log scores (set, component, row) to shares, in place. Return the log totals, (set, row)."""
    peak = scores.max(axis=1, keepdims=True)
    scores -= peak
    np.exp(np.maximum(scores, _LEAST_LOG_SHARE, out=scores), out=scores)
    total = scores.sum(axis=1, keepdims=True)
    scores /= total
    return (peak + np.log(total))[:, 0]


def expected_counts(shares: Floats, weights: Floats) -> Floats:
    return np.where(shares > NEGLIGIBLE, shares, 0.0) * weights


def drawn_counts(shares: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """Send each of a row's ``weight`` copies to a component of its own drawing, a last fraction likewise."""
    copies = np.maximum(np.ceil(weights) - 1, 0.0)
    ends = np.cumsum(shares[:, :-1], axis=1)
    chosen = (ends < rng.random((len(shares), 1, len(weights)))).sum(axis=1, keepdims=True)
    counts = (chosen == np.arange(shares.shape[1])[:, None]) * (weights - copies)
    if len(repeated := np.flatnonzero(copies)):
        more = np.minimum(copies[repeated], 2.0**62).astype(np.int64)
        counts[:, :, repeated] += rng.multinomial(more, shares[:, :, repeated].mT).mT
    return counts


def full_moments(rows: Floats, counts: Floats, n_matrices: int) -> Moments:
    """Of standardised complete rows that end in a 1, each counted ``counts[component, row]`` times."""
    size = rows.shape[1]
    if n_matrices < len(counts):
        sums = counts @ rows
        products = _products(rows, counts.reshape(n_matrices, -1, len(rows)).sum(axis=1))
    else:
        products = _products(rows, counts)
        sums = products[:, size - 1]
    return _centred(sums[:, -1:], sums[:, :-1], products[:, :-1, :-1])


def diagonal_moments(values: Floats, counts: Floats) -> Moments:
    """Of standardised rows, over the cells that are present."""
    missing = np.isnan(values)
    if missing.any():
        values, count = np.where(missing, 0.0, values), counts @ ~missing
    else:
        count = np.repeat(counts.sum(axis=1, keepdims=True), values.shape[1], axis=1)
    return _centred(count, counts @ values, counts @ values**2)


def _products(rows: Floats, counts: Floats) -> Floats:
    """Each component's weighted sum of row rowᵀ."""
    size = rows.shape[1]
    is_long = rows.size * size > _LONG_PRODUCT
    if is_long and (size > _WIDE or np.count_nonzero(counts) < _SPARSE * counts.size):
        return np.array([_product_of_members(rows, own) for own in counts])
    # All components at once, in bands of one triangle: BLAS's symmetric product is slow on narrow rows.
    products = np.zeros((size, len(counts), size))
    for some in spans(len(rows), _STRETCH):
        columns, weights = rows[some].T.copy(), counts[:, some]
        for band in spans(size, _BAND if is_long else size):
            weighted = (columns[band, None] * weights).reshape(-1, columns.shape[1])
            part = np.dot(columns[: band.stop], weighted.T).reshape(band.stop, -1, len(counts))
            products[: band.stop, :, band] += part.mT
    products = products.swapaxes(0, 1)
    return np.where(np.tri(size, dtype=bool), products.mT, products)


def _product_of_members(rows: Floats, counts: Floats) -> Floats:
    members = np.flatnonzero(counts)
    block = rows.take(members, axis=0)
    block *= np.sqrt(counts[members])[:, None]
    return np.dot(block.T, block)


def _centred(count: Floats, first: Floats, second: Floats) -> Moments:
    mean = ratio(first, count)
    return Moments(count, mean, second - Moments(count, mean, second).outer(mean, count))
