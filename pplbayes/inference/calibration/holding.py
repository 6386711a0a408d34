"""Which rows are held out, and with how much of their weight. Neither depends on their order or units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import SparseTable, Table
from pplbayes.kernels.blocks import Floats, Positions

_FOLDS, _FOLDS_IF_FEW, _FEW_ROWS = 5, 10, 350  # a small class misses a fifth of its rows too much
_CELLS_PER_PAIR = 10  # rows that fill a tenth of the possible ones repeat by chance
_COMMON_SHARE, _COMMON_COPIES = 0.25, 20  # and so does a row that makes up this much of its class


@dataclass(frozen=True, eq=False)
class Holding:
    """``pairs`` are the distinct (row, class) pairs, each with the total weight of its copies.

    Entry i holds out ``weights[i]`` of the pair ``which[i]`` in fold ``fold[i]``. ``unit`` is the weight of one
    observation of each pair, which is what leaves it in leave-one-out.
    """

    pairs: Labelled
    unit: Floats
    which: Positions
    fold: Positions
    weights: Floats

    def __len__(self) -> int:
        return len(self.which)

    @property
    def left_out(self) -> Labelled:
        """The entries, each with the weight that leaves in leave-one-out."""
        return replace(self.pairs.take(self.which), weights=self.unit[self.which])

    @property
    def observations(self) -> Floats:
        """How many independent observations each entry is worth: tripling every row adds none."""
        return self.weights / self.unit[self.which].mean() if len(self) else self.weights

    def folds(self) -> Iterator[tuple[Labelled, NDArray[np.bool_]]]:
        """The rows to train on, and the entries to score."""
        for fold in np.unique(self.fold):
            inside, kept = self.fold == fold, self.pairs.weights.copy()
            kept[self.which[inside]] -= self.weights[inside]
            yield replace(self.pairs, weights=kept).take(kept > 1e-9 * self.pairs.weights), inside


def hold_out(data: Labelled, limit: int, seed: int) -> Holding:
    """Deal each class's observations to the folds in turn, and keep up to ``limit`` entries in few folds."""
    pairs, n_copies = _merged(data)
    unit, n_folds = _unit(pairs, n_copies), _FOLDS_IF_FEW if len(pairs) <= _FEW_ROWS else _FOLDS
    rng = np.random.default_rng(seed)
    ticket = rng.random(len(pairs))
    order = np.lexsort((ticket, pairs.y))
    n_units = np.round(pairs.weights / unit)[order]
    ends = np.cumsum(n_units)[:, None] + np.arange(n_folds)
    share = (ends // n_folds - (ends - n_units[:, None]) // n_folds) / n_units[:, None]
    # A class must keep something to be trained on.
    share[np.bincount(pairs.y[order], n_units)[pairs.y[order]] < 2] = 0.0
    place, fold = np.nonzero(share)
    kept = np.lexsort((rng.random(len(place)), fold))[:limit]
    which = order[place[kept]]
    return Holding(pairs, unit, which, fold[kept], pairs.weights[which] * share[place[kept], fold[kept]])


def _merged(data: Labelled) -> tuple[Labelled, Positions]:
    key = _key(data.rows)
    order = np.lexsort((key, data.y))
    starts = np.flatnonzero(np.r_[True, (np.diff(key[order]) != 0) | (np.diff(data.y[order]) != 0)])
    pairs = replace(data.take(order[starts]), weights=np.add.reduceat(data.weights[order], starts))
    return pairs, np.diff(starts, append=len(data))


def _key(rows: Table) -> Floats:
    """One number for each row, which only its copies share."""
    direction = np.random.default_rng(0).uniform(1, 2, len(rows.columns))
    if isinstance(rows, SparseTable):
        return np.nan_to_num(rows.values @ direction, nan=-1.0)
    key = np.zeros(len(rows))
    for cells, step in zip(rows.values.T, direction, strict=True):
        cells = cells.astype(np.float64)
        low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
        key += step * np.nan_to_num((cells - low) / (high - low if high > low else 1.0), nan=-1.0)
    return key


def _unit(pairs: Labelled, n_copies: Positions) -> Floats:
    """Copies of a row would vouch for each other, so they leave together.

    In a coarse table, though, independent observations coincide, and taking them all out would leave a hole
    that new rows do not meet.
    """
    weights = pairs.weights
    is_common = (weights > _COMMON_SHARE * pairs.counts[pairs.y]) & (weights >= _COMMON_COPIES)
    if not (is_common.any() or _fills_its_space(pairs)):
        return weights
    if (weights != weights.round()).any():
        return weights / n_copies
    # If every count is a multiple of one number, and there are too many for chance, the table was replicated.
    copies = np.gcd.reduce(weights.astype(np.int64)) if len(pairs) > 2 * _FOLDS else 1
    return np.full(len(pairs), float(copies))


def _fills_its_space(pairs: Labelled) -> bool:
    n_possible = 1
    for position in range(len(pairs.rows.columns)):
        n_possible *= len(np.unique(pairs.rows.select([position]).dense()))
        if n_possible > _CELLS_PER_PAIR * len(pairs):
            return False
    return True
