"""Weighted counts, means and scatter of groups of rows, in one pass and without copying the rows."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, Units, map_blocks, spans

type Scatter = Literal["each", "pooled", "diagonal"]

_MOST_PARTS = 8


@dataclass(frozen=True, eq=False)
class Moments:
    """Sufficient statistics of Gaussians. The scatter is the weighted sum of (x - mean)(x - mean)ᵀ.

    ========== ================ ================ =========================
    kind       count            mean             scatter
    ========== ================ ================ =========================
    "each"     (group, 1)       (group, feature) (group, feature, feature)
    "pooled"   (group, 1)       (group, feature) (1, feature, feature)
    "diagonal" (group, feature) (group, feature) (group, feature)
    ========== ================ ================ =========================

    Between the first two, each run of equally many consecutive groups may share one scatter.
    """

    count: Floats
    mean: Floats
    scatter: Floats

    def __add__(self, other: Self) -> Self:
        """The moments of both sets of rows together."""
        count = self.count + other.count
        share = ratio(other.count, count)
        step = other.mean - self.mean
        between = self.outer(step, self.count * share)
        mean = np.where(self.count > 0, self.mean + share * step, other.mean)
        return type(self)(count, mean, self.scatter + other.scatter + between)

    def outer(self, vectors: Floats, weights: Floats) -> Floats:
        """Each group's ``weight · vector vectorᵀ``, in the shape of the scatter."""
        if self.scatter.ndim == 2:
            return weights * vectors * vectors
        scaled = np.sqrt(weights) * vectors
        if len(self.scatter) == len(scaled):
            return scaled[:, :, None] * scaled[:, None]
        sharing = self._by_scatter(scaled)
        return sharing.mT @ sharing

    def per_scatter(self, values: Floats) -> Floats:
        """Sum values of shape (group, ...) over the groups that share a scatter."""
        return values if len(self.scatter) == len(values) else self._by_scatter(values).sum(axis=1)

    def _by_scatter(self, values: Floats) -> Floats:
        return values.reshape(len(self.scatter), len(values) // len(self.scatter), *values.shape[1:])

    def in_units(self, units: Units) -> Self:
        columns, center, scale = units
        mean = np.where(self.count > 0, self.mean, 0.0)[:, columns]
        if self.scatter.ndim == 2:
            count, scatter = self.count[:, columns], self.scatter[:, columns] / scale / scale
        else:
            count, scatter = self.count, self.scatter[:, columns[:, None], columns] / scale / scale[:, None]
        return type(self)(count, np.where(count > 0, (mean - center) / scale, 0.0), scatter)

    def diagonal(self) -> Self:
        """Forget the correlations. A pooled scatter is split evenly among the groups."""
        if self.scatter.ndim == 2:
            return self
        squares = np.einsum("gii->gi", self.scatter) * len(self.scatter) / len(self.mean)
        ones = np.ones_like(self.mean)
        return type(self)(self.count * ones, self.mean, squares * ones)


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """The quotient, or 0 where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def weighted_moments(
    values: NDArray[np.floating],
    groups: Positions,
    weights: Floats,
    n_groups: int,
    kind: Scatter,
    *,
    rows: Positions | None = None,
    has_gaps: bool = False,
) -> Moments:
    """The moments of each group among ``rows`` (all, by default). A constant column has exactly no scatter.

    Only the diagonal kind can skip missing cells, and does so if told that the table ``has_gaps``.

    >>> values, weights = np.array([[0.0], [4.0]]), np.array([3.0, 1.0])
    >>> moments = weighted_moments(values, np.array([0, 0]), weights, 1, "each")
    >>> moments.mean.item(), moments.scatter.item()
    (1.0, 12.0)
    """
    n_rows, n_features = len(values) if rows is None else len(rows), values.shape[1]
    keys = groups.astype(np.min_scalar_type(n_groups))  # narrow integers sort in linear time
    is_weighted = bool((weights != 1).any())
    piece_rows = max(BLOCK_CELLS // max(n_features, 1), 512)

    def summarise(part: slice) -> Moments:
        sums = _Sums(n_groups, n_features, kind, has_gaps)
        # Sorting a stretch at a time keeps the reads close together in either memory order.
        for stretch in spans(part.stop - part.start, piece_rows * n_groups * 3 // 4):
            start, stop = part.start + stretch.start, part.start + stretch.stop
            members = np.arange(start, stop) if rows is None else rows[start:stop]
            labels = keys[members]
            members = members[np.argsort(labels, kind="stable")]
            sizes = np.bincount(labels)
            for group, end in zip(np.flatnonzero(sizes).tolist(), np.cumsum(sizes[sizes > 0]), strict=True):
                own = members[end - sizes[group] : end]
                for piece in spans(len(own), piece_rows):
                    sums.add(
                        group, take_rows(values, own[piece]), weights[own[piece]] if is_weighted else None
                    )
        return sums.moments()

    # A part is never smaller than the scatter matrices that it returns.
    least = max(2 * piece_rows, 4 * n_groups * n_features if kind == "each" else 4 * n_features)
    parts = spans(n_rows, max(least, -(-n_rows // _MOST_PARTS))) or [slice(0, 0)]
    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(Moments.__add__, map_blocks(summarise, parts))


def take_rows(values: NDArray[np.floating], rows: Positions) -> Floats:
    """A float64 copy of some rows, by the quickest way for the memory order."""
    if values.flags.c_contiguous:
        taken = values.take(rows, axis=0)
    else:
        taken = values.T.take(rows, axis=1).T if values.flags.f_contiguous else values[rows]
    return taken.astype(np.float64, copy=False)


class _Sums:
    """Running sums about the first value seen in each group and column, which avoids cancellation."""

    def __init__(self, n_groups: int, n_features: int, kind: Scatter, has_gaps: bool) -> None:
        self.kind, self.has_gaps = kind, has_gaps
        self.origin = np.full((n_groups, n_features), np.nan)
        self.count = np.zeros((n_groups, n_features if kind == "diagonal" else 1))
        self.first = np.zeros((n_groups, n_features))
        n_matrices = n_groups if kind == "each" else 1
        self.second = np.zeros(
            self.first.shape if kind == "diagonal" else (n_matrices, n_features, n_features)
        )

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, group: int, block: Floats, weights: Floats | None) -> None:
        """Take in rows of one group, overwriting them."""
        origin = self.origin[group]
        np.copyto(
            origin,
            np.fmax.reduce(block) if self.has_gaps else block[0 if weights is None else weights.argmax()],
            where=np.isnan(origin),
        )
        block -= origin
        row_weights = np.ones(len(block)) if weights is None else weights
        if self.has_gaps:
            missing = np.isnan(block)
            block[missing] = 0.0
            self.count[group] += row_weights @ ~missing
        else:
            self.count[group] += row_weights.sum()
        self.first[group] += np.dot(row_weights, block)  # unlike @, dot always frees the GIL
        if self.kind == "diagonal":
            self.second[group] += np.dot(row_weights, np.square(block, out=block))
            return
        if weights is not None:
            block *= np.sqrt(weights)[:, None]
        self.second[group if self.kind == "each" else 0] += np.dot(block.T, block)

    @np.errstate(over="ignore", invalid="ignore")
    def moments(self) -> Moments:
        offset = ratio(self.first, self.count)
        mean = np.where(self.count > 0, self.origin + offset, 0.0)
        excess = Moments(self.count, mean, self.second).outer(offset, self.count)
        return Moments(self.count, mean, self.second - excess)
