"""Bins that cover the whole line, and the map from a number to its place among them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.families.discrete.tabulated import Coding
from pplbayes.kernels.blocks import Floats

TAIL_SHARE = 0.05
"""The part of an outer bin's probability that lies beyond the outermost edge."""

# Rounded data often fall exactly halfway between two values, where a change of units could tip them over.
_OFF_CENTRE = 0.4993
_CLEAR_OF_EDGES = 1e-9


@dataclass(frozen=True, eq=False)
class Bins(Coding):
    """``edges`` holds each column's ``size + 1`` edges, end to end; an unused column's are its one value.

    The model sees a number as its bin plus the share of that bin's probability which lies below it. A bin is
    flat between its edges; an outer bin goes on beyond its edge without a jump, falling as distance ** -3.
    """

    edges: Floats

    @classmethod
    def of(cls, columns: list[Floats]) -> Self:
        return cls(*cls.plain(np.array([len(edges) - 1 for edges in columns])), np.concatenate(columns))

    @cached_property
    def by_column(self) -> list[Floats]:
        return np.split(self.edges, np.cumsum(self.sizes + 1)[:-1])

    def slots(self, values: NDArray[Any]) -> NDArray[np.integer]:
        slots = np.empty(values.shape, dtype=np.intp)
        for column, edges in enumerate(self.by_column):
            slots[:, column] = np.searchsorted(edges[1:-1], values[:, column], side="right")
        return np.where(values == values, slots + self.simplices.starts, self.n_slots)

    def log_shapes(self, values: NDArray[Any], slots: NDArray[np.integer]) -> Floats:
        shapes = self._log_heights[slots]
        ends, reaches = self._tails
        for side, sign in enumerate((-1, 1)):
            rows, columns = np.nonzero((values < ends[0] if sign < 0 else values > ends[1]) & self.used)
            log_distance = np.log(sign * (values[rows, columns] - ends[side, columns]))
            shapes[rows, columns] -= 3 * np.logaddexp(0, log_distance - np.log(reaches[side, columns]))
        return shapes

    def log_jacobian(self, values: NDArray[np.floating]) -> Floats:
        return self.log_shapes(values, self.slots(values)).sum(axis=1)

    def within_slots(self, codes: Floats, rng: np.random.Generator) -> Floats:
        return codes + rng.uniform(_CLEAR_OF_EDGES, 1 - _CLEAR_OF_EDGES, codes.shape)

    def apply(self, values: NDArray[np.floating]) -> Floats:
        places, (ends, reaches) = np.empty(values.shape), self._tails
        for column in np.flatnonzero(self.used):
            cells, edges = values[:, column], self.by_column[column]
            beyond = np.maximum([ends[0, column] - cells, cells - ends[1, column]], 0)
            passed = TAIL_SHARE * (1 - (1 + beyond / reaches[:, column, None]) ** -2)
            places[:, column] = np.interp(cells, edges, _knots(len(edges) - 1)) - passed[0] + passed[1]
        codes = (self.slots(values) - self.simplices.starts)[:, self.used]
        return places[:, self.used].clip(codes + _CLEAR_OF_EDGES, codes + 1 - _CLEAR_OF_EDGES)

    def undo(self, scaled: NDArray[np.floating]) -> Floats:
        ends, reaches = self._tails
        values = np.tile(ends[0], (len(scaled), 1))
        for column, places in zip(np.flatnonzero(self.used), scaled.T, strict=True):
            edges, size = self.by_column[column], self.sizes[column]
            left = np.clip([places, size - places], _CLEAR_OF_EDGES, TAIL_SHARE)
            beyond = reaches[:, column, None] * (np.sqrt(TAIL_SHARE / left) - 1)
            values[:, column] = np.interp(places, _knots(size), edges) - beyond[0] + beyond[1]
        return values

    @cached_property
    def _log_heights(self) -> Floats:
        """The log density between each slot's edges, given the slot; 0 for unused and missing cells."""
        heights = [
            np.log(np.diff(_knots(len(edges) - 1))) - np.log(np.diff(edges)) if len(edges) > 2 else [0.0]
            for edges in self.by_column
        ]
        return np.concatenate([*heights, [0.0]])

    @cached_property
    def _tails(self) -> tuple[Floats, Floats]:
        """The outermost edges and the scales of the tails beyond them, each of shape (side, column)."""
        ends = np.array([edges[[0, -1]] for edges in self.by_column]).T
        widths = np.array([np.diff(edges)[[0, -1]] for edges in self.by_column]).T
        return ends, widths * 2 * TAIL_SHARE / (1 - TAIL_SHARE)


def _knots(size: int) -> Floats:
    """Where the edges lie on the model's scale."""
    return np.arange(size + 1.0).clip(TAIL_SHARE, size - TAIL_SHARE)


def quantile_edges(cells: NDArray[Any], weights: Floats, n_bins: int) -> Floats:
    """Edges between distinct values that give the bins nearly equal weight; ties can leave fewer bins."""
    is_present = cells == cells
    cells, weights = cells[is_present].astype(np.float64), weights[is_present]
    if (weights == 1).all():
        values, masses = np.unique(cells, return_counts=True)
    else:
        values, inverse = np.unique(cells, return_inverse=True)
        masses = np.bincount(inverse, weights)
    if len(values) < 2:
        return np.full(2, values[0] if len(values) else np.nan)
    below = np.cumsum(masses)[:-1] / masses.sum()
    # The nudge settles exact ties the same way whatever the rounding in the weights.
    cuts = np.unique(np.searchsorted((below[1:] + below[:-1]) / 2, np.arange(1, n_bins) / n_bins - 1e-10))
    gaps = np.diff(values)
    inner = np.maximum(values[cuts] + _OFF_CENTRE * gaps[cuts], np.nextafter(values[cuts], np.inf))
    high = max(values[-1] + gaps[-1] / 2, np.nextafter(values[-1], np.inf))
    return np.concatenate([[values[0] - gaps[0] / 2], inner, [high]])
