"""The rows on which candidate priors are scored."""

from typing import NamedTuple

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.families.gaussian.summary import units_of
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, Units, map_blocks, spans
from pplbayes.kernels.moments import take_rows

_TICKETS = 1 << 24
_TICKET_COLUMNS = 4


class HeldOut(NamedTuple):
    """Distinct (row, class) pairs on the model's scale, each with the total weight of its copies."""

    values: Floats
    y: Positions
    weights: Floats

    def take(self, rows: Positions | slice) -> "HeldOut":
        return HeldOut(self.values[rows], self.y[rows], self.weights[rows])


def held_out(data: Labelled, scaling: Scaling, order: Positions, limit: int) -> HeldOut:
    """A row that is all that its class has cannot tell one prior from another."""
    pairs = distinct_rows(data, scaling, order, limit)
    return pairs.take(np.flatnonzero(pairs.weights < data.counts[pairs.y] * (1 - 1e-9)))


def distinct_rows(data: Labelled, scaling: Scaling, order: Positions, limit: int) -> HeldOut:
    """Up to about ``limit`` rows, picked by what they hold and not by their order, units or class names."""
    rows = np.arange(len(data))
    if len(data) > limit:
        # A few columns are enough to tell measured rows apart; coarse ones need them all.
        for features in (order[:_TICKET_COLUMNS], order):
            tickets = _tickets(data, scaling, features)
            ascending = np.sort(tickets)
            distinct = ascending[np.r_[True, ascending[1:] != ascending[:-1]]]
            rows = np.flatnonzero(tickets <= distinct[:limit][-1])
            pairs = _merged(data, scaling, order, rows[: 4 * limit])
            if len(pairs.y) <= 2 * len(np.unique(tickets[rows[: 4 * limit]])):
                break
    pairs = _merged(data, scaling, order, rows)
    useful = np.flatnonzero(~np.isnan(pairs.values).all(axis=1))
    if len(useful) > 2 * limit:
        useful = useful[:: len(useful) // limit]
    return pairs.take(useful)


def _tickets(data: Labelled, scaling: Scaling, features: Positions) -> Positions:
    """A pseudo-random number for each row, from the low digits of its distance to the centre."""
    columns, center, scale = Units._make(part[features] for part in units_of(scaling))

    def draw(rows: slice) -> Positions:
        cells = data.rows.values[rows].T[columns].astype(np.float64, order="C")
        cells -= center[:, None]
        cells /= scale[:, None]
        if len(data.rows.incomplete):
            np.nan_to_num(cells, copy=False, nan=np.pi)
        distance = np.minimum(np.einsum("fr,fr->r", cells, cells), 1e8)  # so that it fits an integer
        return (distance * (997.0 * _TICKETS) + 0.5).astype(np.int64) & (_TICKETS - 1)

    return np.concatenate(map_blocks(draw, spans(len(data), BLOCK_CELLS // len(features))))


def _merged(data: Labelled, scaling: Scaling, order: Positions, rows: Positions) -> HeldOut:
    """Leaving out one copy of a repeated row would let the others vouch for it."""
    values = scaling.apply(take_rows(data.rows.values, rows))
    keys = np.column_stack([np.nan_to_num(values[:, order], nan=np.inf), data.y[rows]])
    ranks = np.lexsort(keys.T[::-1])
    starts = np.flatnonzero(np.r_[True, (keys[ranks[1:]] != keys[ranks[:-1]]).any(axis=1)])
    first = ranks[starts]
    return HeldOut(values[first], data.y[rows[first]], np.add.reduceat(data.weights[rows[ranks]], starts))
