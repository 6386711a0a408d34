"""One class's rows, and the pass over them that EM and Gibbs sampling share."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from pplbayes.families.base import Stack
from pplbayes.families.gaussian.summary import SCATTER
from pplbayes.kernels import memberships
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, map_blocks, spans
from pplbayes.kernels.distances import Ellipsoids
from pplbayes.kernels.gaps import Gaps
from pplbayes.kernels.gaussian import diagonal_log_density, radial
from pplbayes.kernels.moments import Moments

_FEWEST_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Tally:
    """What S mixtures of K components make of some rows.

    ``count`` is (S, K), ``moments`` has S · K groups, and ``log_likelihood`` is (S,).
    """

    count: Floats
    moments: Moments
    log_likelihood: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count, self.moments + other.moments, self.log_likelihood + other.log_likelihood
        )


class _Block(NamedTuple):
    rows: Floats
    weights: Floats
    is_complete: bool


class Mixtures:
    """S mixtures ready to score rows.

    Their ``state`` holds ``log_weights`` (S, K), ``mean`` (S, K, feature) and ``precision``: matrices
    (S, K or 1, feature, feature), or diagonals (S, K, feature or 1).
    """

    def __init__(self, state: Stack) -> None:
        self.log_weights = state["log_weights"]
        self.mean, self.precision = (np.concatenate(state[name]) for name in ("mean", "precision"))
        self.is_diagonal = self.precision.ndim == 2
        if not self.is_diagonal:
            centres = self.mean.reshape(len(self.precision), -1, self.mean.shape[1])
            self._ellipsoids = Ellipsoids(centres, np.linalg.cholesky(self.precision).mT)

    def log_joint(self, rows: Floats, is_complete: bool) -> Floats:
        """log p(row, component) of rows that end in a 1: (S, K, row)."""
        values = rows[:, :-1]
        if self.is_diagonal:
            variances = np.broadcast_to(1 / self.precision, self.mean.shape)
            scores = diagonal_log_density(values, self.mean, variances)
        elif is_complete:
            distances = self._ellipsoids.complete(rows.T)
            scores = radial(distances, self._ellipsoids.log_determinant, values.shape[1])
        else:
            scores = radial(*self._ellipsoids.marginal(values.T), (~np.isnan(values)).sum(axis=1))
        scores = scores.reshape(*self.log_weights.shape, len(rows))
        scores += self.log_weights[:, :, None]
        return scores


class ClassRows:
    """Standardised rows with their weights; the complete ones come first. An empty row says nothing."""

    def __init__(self, values: Floats, weights: Floats, covariance: str) -> None:
        missing = np.isnan(values)
        n_missing, self.size = np.count_nonzero(missing, axis=1), values.shape[1]
        self.is_seen = ~missing.all(axis=0)
        self.positions = np.argsort(n_missing > 0, kind="stable")
        self.positions = self.positions[n_missing[self.positions] < self.size]
        self.weights, self._n_complete = weights[self.positions], int((n_missing == 0).sum())
        self._rows = np.ones((len(self.positions), self.size + 1))
        self._rows[:, :-1] = values if self._n_complete == len(values) else values[self.positions]
        self.hides_cells = SCATTER[covariance] != "diagonal" and self._n_complete < len(self.positions)

    def tally(self, state: Stack, rng: np.random.Generator | None = None) -> Tally:
        """The expected statistics of the rows' components and missing cells, or with ``rng`` drawn ones."""
        mixtures, blocks = Mixtures(state), self._blocks(state)
        streams = rng.spawn(len(blocks)) if rng and len(blocks) > 1 else [rng] * len(blocks)

        def count(task: tuple[_Block, np.random.Generator | None]) -> Tally:
            (rows, weights, is_complete), stream = task
            shares = mixtures.log_joint(rows, is_complete)
            log_likelihood = memberships.to_shares(shares) @ weights
            if stream is None:
                counts = memberships.expected_counts(shares, weights)
            else:
                counts = memberships.drawn_counts(shares, weights, stream)
            return Tally(counts.sum(axis=2), _moments(task[0], counts, mixtures, stream), log_likelihood)

        return reduce(Tally.__add__, map_blocks(count, list(zip(blocks, streams, strict=True))))

    def tally_groups(self, state: Stack, groups: np.ndarray) -> Tally:
        """As ``tally``, with the rows' components given as (S, row)."""
        mixtures, parts, start = Mixtures(state), [], 0
        components = np.arange(mixtures.log_weights.shape[1])[:, None]
        for block in self._blocks(state):
            own, start = self.positions[start : start + len(block.rows)], start + len(block.rows)
            counts = (groups[:, None, own] == components) * block.weights
            parts.append(Tally(counts.sum(axis=2), _moments(block, counts, mixtures), np.zeros(len(groups))))
        return reduce(Tally.__add__, parts)

    def log_joint(self, state: Stack, some: slice = slice(None)) -> Floats:
        """log p(row, component) of the rows at ``positions[some]``: (S, K, row)."""
        rows = self._rows[some]
        return Mixtures(state).log_joint(rows, not np.isnan(rows).any())

    def _blocks(self, state: Stack) -> list[_Block]:
        n_components, blocks = state["log_weights"].size, []
        for start, stop, cells in (
            (0, self._n_complete, max(n_components, 2 * self.size)),
            (self._n_complete, len(self._rows), max(n_components * self.size // 4, self.size)),
        ):
            rows, weights = self._rows[start:stop], self.weights[start:stop]
            step = max(
                BLOCK_CELLS // cells, _FEWEST_BLOCK_ROWS, 2 * self.size * (state["precision"].ndim > 3)
            )
            blocks += [
                _Block(rows[own], weights[own], stop <= self._n_complete) for own in spans(len(rows), step)
            ]
        return blocks or [_Block(np.ones((1, self.size + 1)), np.zeros(1), True)]


def _moments(
    block: _Block, counts: Floats, mixtures: Mixtures, rng: np.random.Generator | None = None
) -> Moments:
    counts, mean, n_matrices = np.concatenate(counts), mixtures.mean, len(mixtures.precision)
    if mixtures.is_diagonal:
        return memberships.diagonal_moments(block.rows[:, :-1], counts)
    if block.is_complete:
        return memberships.full_moments(block.rows, counts, n_matrices)
    components, members = np.nonzero(counts)
    gaps = Gaps(block.rows[members, :-1], components, counts[components, members], len(counts))
    precision = np.repeat(mixtures.precision, len(mean) // n_matrices, axis=0)
    each = gaps.expected(mean, precision)[0] if rng is None else gaps.sampled(mean, precision, rng)
    return Moments(
        each.count, each.mean, each.scatter.reshape(n_matrices, -1, *precision.shape[1:]).sum(axis=1)
    )
