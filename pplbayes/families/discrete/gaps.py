"""Fit multinomials to rows that lack some counts.

Given their own total, a row's present counts are multinomial with p renormalised over them, so the row's
likelihood is Π p[j] ** x[j] / (Σ p[present]) ** total. The sum in the denominator breaks conjugacy. With one
gamma variable for each row it turns into a rate for each column, which gives both an EM step and a Gibbs
sweep.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import xlogy

from pplbayes.families.discrete.dirichlet import TINY, Simplices
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.counts import class_sums, rows_of

_LEAST_SHARE = 1e-12
_MOST_IMPUTED = 1e15


@dataclass(frozen=True, eq=False)
class Gaps:
    """The incomplete rows: their ``holes`` (row, column), classes, and weights times totals."""

    holes: csr_array
    y: Positions
    masses: Floats

    def climb(self, counts: Floats) -> Iterator[tuple[Floats, float]]:
        """Probabilities (label, column) and their objective, given the present counts plus any prior."""
        p = counts / counts.sum(axis=1, keepdims=True)
        while True:
            shares = present_shares(self.holes, self.y, p)
            yield p, float(xlogy(counts, p).sum() - self.masses @ np.log(shares))
            p = counts / self._rates(self._complete(counts), self.masses / shares)
            p /= p.sum(axis=1, keepdims=True)

    def sweep(self, counts: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        """The counts with draws of the missing ones added."""
        simplex = Simplices(np.array(counts.shape[1:]))
        p = simplex.draw(counts, rng)
        while True:
            stretch = rng.gamma(self.masses) / present_shares(self.holes, self.y, p)
            expected = p * class_sums(self.holes, self.y, stretch, len(p))
            yield counts + rng.poisson(np.minimum(expected, _MOST_IMPUTED))
            rates = self._rates(rng.gamma(self._complete(counts)), stretch)
            p = simplex.normalise(simplex.draw(counts, rng) * (rates.min(axis=1, keepdims=True) / rates))

    def never_present(self, counts: Floats) -> NDArray[np.bool_]:
        """By class and column, whether every one of the counts comes from a row that lacks the column."""
        hidden = class_sums(self.holes, self.y, self.masses, len(counts))
        return (counts == 0) & (hidden > (1 - _LEAST_SHARE) * counts.sum(axis=1, keepdims=True))

    def _complete(self, counts: Floats) -> Floats:
        """The part of each class's counts that sees every column."""
        return np.maximum(counts.sum(axis=1) - np.bincount(self.y, self.masses, len(counts)), TINY)

    def _rates(self, complete: Floats, stretch: Floats) -> Floats:
        everywhere = (complete + np.bincount(self.y, stretch, len(complete)))[:, None]
        hidden = class_sums(self.holes, self.y, stretch, len(complete))
        return np.maximum(everywhere - hidden, _LEAST_SHARE * everywhere)


def present_shares(holes: csr_array, y: Positions, p: Floats) -> Floats:
    """The probability that each row's class gives to the columns which the row has."""
    rows = rows_of(holes)
    hidden = np.bincount(rows, holes.data * p[y[rows], holes.indices], len(y))
    return np.maximum(1 - hidden, _LEAST_SHARE)
