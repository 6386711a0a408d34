"""One continuous feature: find where the action changes, and take each class's probability in between."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.theory import panels
from pplbayes.theory.population import Chooser, Policy, Population
from pplbayes.theory.results import CLOSED_FORM, QUADRATURE, Rates
from pplbayes.theory.univariate import FARTHEST

_NO_DENSITY = -1
_POINTS_A_ROUND, _MOST_BRACKETS = 4096, 20_000
_TIED_TAIL = 1e-7
_SINGLE_PRECISION = 1e30  # some classifiers compute in float32


class Partition(NamedTuple):
    """``actions[i]`` holds from ``edges[i]`` to ``edges[i + 1]``; each inner edge may lie as low as ``earliest``."""

    edges: Floats
    actions: Positions
    earliest: Floats


class Line:
    def __init__(self, population: Population) -> None:
        self._population, self._densities = population, population.densities
        self.landmarks = np.unique(np.concatenate([density.landmarks for density in self._densities]))
        self.method = CLOSED_FORM if population.normals else QUADRATURE

    def log_density(self, x: Floats) -> Floats:
        return self._population.log_density(x[:, None])

    def masses(self, edges: Floats) -> Floats:
        """Of shape (label, interval)."""
        return np.array([density.masses(edges) for density in self._densities])

    def span(self, tail: float) -> tuple[float, float]:
        """The least interval between landmarks that leaves no class more than ``tail`` on either side."""
        below, above = self._tails
        first, last = np.clip([(below <= tail).sum() - 1, (above > tail).sum()], 0, len(above) - 1)
        return float(self.landmarks[first]), float(self.landmarks[last])

    def rates(self, policy: Policy) -> Rates:
        return self._rates(self.partition(policy), policy.costs.shape[1])

    def rates_of(self, choose: Chooser, n_actions: int, is_costly: bool) -> Rates:
        """Any rule is probed on a grid of quantiles, so a region narrower than that goes unseen."""
        low, high = np.clip(self.span(1e-12), -_SINGLE_PRECISION, _SINGLE_PRECISION)
        marks = np.unique(self.landmarks.clip(low, high))
        finest = max(4, (2_000 if is_costly else 100_000) // len(marks))

        def label(x: Floats) -> Positions:
            return choose(x[:, None])

        x = np.unique(np.append(panels.subdivided(marks, finest), np.clip(0.0, low, high)))
        actions = label(x)
        found = self._rates(_partition(label, x, actions), n_actions)
        # A region that shows at only one point of the grid suggests others that show at none.
        is_lone = (actions[1:-1] != actions[:-2]) & (actions[1:-1] != actions[2:])
        cells = self.masses(x)[:, 1:][:, is_lone].sum(axis=1) if is_lone.any() else 0.0
        return found._replace(slack=found.slack + cells + 2e-12, method=QUADRATURE)

    def partition(self, policy: Policy) -> Partition:
        x, log_density = self._grid
        excess, rounding = policy.excess(log_density)
        # Far out, two heavy tails draw level to within rounding, which is no change of action.
        low, high = self.span(_TIED_TAIL)
        kept = ((excess <= rounding).sum(axis=0) == 1) | ((x >= low) & (x <= high))
        actions = self._label(policy, log_density)

        def label(points: Floats) -> Positions:
            return self._label(policy, self.log_density(points))

        near = kept & (x >= self.landmarks[0]) & (x <= self.landmarks[-1])
        hidden = self._near_misses(policy, x[near], _lead(excess[:, near]), actions[near])
        x, actions = x[kept], actions[kept]
        if len(hidden):
            x, first = np.unique(np.append(x, hidden), return_index=True)
            actions = np.append(actions, label(hidden))[first]
        return _partition(label, x, actions)

    def regions(self, policy: Policy) -> tuple[Floats, Positions]:
        """The partition of the support, without single points or stretches on which no class lies."""
        edges, actions, _ = self.partition(policy)
        supports = np.array([density.support for density in self._densities])
        edges = edges.clip(supports[:, 0].min(), supports[:, 1].max())
        with np.errstate(invalid="ignore"):
            is_point = np.diff(edges) <= 4 * np.spacing(np.minimum(np.abs(edges[:-1]), np.abs(edges[1:])))
        kept = np.flatnonzero((actions != _NO_DENSITY) & ~is_point)
        lower, upper, actions = edges[kept], edges[kept + 1], actions[kept]
        changes = np.flatnonzero(np.diff(actions))
        by_prior = policy.choose(np.zeros((1, len(self._densities))))[0]
        inner = np.where(actions[changes + 1] == by_prior, upper[changes], lower[changes + 1])
        ends = supports[:, 0].min(), supports[:, 1].max()
        return np.concatenate([[ends[0]], self._snapped(inner), [ends[1]]]), actions[
            np.append(0, changes + 1)
        ]

    def _snapped(self, edges: Floats) -> Floats:
        """An edge at the end of a support is reported as that end, not as the next number."""
        before = np.nextafter(edges, -np.inf)
        return np.where(np.isin(before, self.landmarks), before, edges)

    @cached_property
    def _tails(self) -> tuple[Floats, Floats]:
        masses = self.masses(np.concatenate([[-np.inf], self.landmarks, [np.inf]]))
        return masses.cumsum(axis=1).max(axis=0)[:-1], masses[:, ::-1].cumsum(axis=1).max(axis=0)[::-1][1:]

    @cached_property
    def _grid(self) -> tuple[Floats, Floats]:
        """Points between the landmarks and far beyond them, and the log densities there."""
        low, high = self.landmarks[[0, -1]]
        reach = (high - low) * np.exp2(np.arange(-8, 50, 0.5))
        x = np.concatenate([low - reach, panels.subdivided(self.landmarks, 4), high + reach, [0.0]])
        x = np.unique(x.clip(-FARTHEST, FARTHEST))
        log_density = self.log_density(x)
        # A formula that underflows inside its support says nothing about who leads out there.
        supports = np.array([density.support for density in self._densities])
        inside = (x[:, None] > supports[:, 0]) & (x[:, None] < supports[:, 1])
        is_lost = (inside & (log_density == -np.inf)).any(axis=1)
        kept = (x >= low) & (x <= high)
        for beyond in (low - x, x - high):  # and shortly before it underflows, it is mostly rounding
            kept |= (beyond > 0) & (8 * beyond < beyond[is_lost & (beyond > 0)].min(initial=np.inf))
        return x[kept], log_density[kept]

    @staticmethod
    def _label(policy: Policy, log_density: Floats) -> Positions:
        return np.where((log_density > -np.inf).any(axis=1), policy.choose(log_density), _NO_DENSITY)

    def _near_misses(self, policy: Policy, x: Floats, lead: Floats, actions: Positions) -> Floats:
        """Where the leading action is nearly caught between two grid points, the points at which it is closest."""
        before, here, after = lead[:-2], lead[1:-1], lead[2:]
        is_dip = (
            (here <= np.minimum(before, after)) & (np.maximum(before, after) > 1.05 * here) & (here > 1e-12)
        )
        dips = np.flatnonzero(is_dip & (actions[:-2] == actions[1:-1]) & (actions[2:] == actions[1:-1]))
        if not len(dips):
            return x[:0]

        def shortfall(points: Floats) -> Floats:
            excess = policy.excess(self.log_density(points))[0]
            leader = np.repeat(actions[dips + 1], len(points) // len(dips))
            own = excess[leader, np.arange(len(points))]
            return np.where(own > 0, own, -_lead(excess))

        return panels.climb(shortfall, x[dips], x[dips + 2], rounds=10)

    def _rates(self, partition: Partition, n_actions: int) -> Rates:
        edges, actions, earliest = partition
        # Each inner edge comes with the bracket in which the change lies.
        bracketed = np.concatenate([edges[:1], np.column_stack([earliest, edges[1:-1]]).ravel(), edges[-1:]])
        masses = self.masses(bracketed)
        doubtful, owners = masses[:, 1::2], np.repeat(actions, 2)[:-1]
        owners[1::2] = np.where(actions[:-1] == _NO_DENSITY, actions[1:], actions[:-1])
        table = np.array([np.bincount(owners.clip(0), own, n_actions) for own in masses])
        unplaced = np.minimum(doubtful.sum(axis=1), 3 * np.linalg.norm(doubtful, axis=1))
        slack = unplaced + masses[:, owners == _NO_DENSITY].sum(axis=1)
        return Rates(table[None], slack + [density.accuracy for density in self._densities], self.method)


def _lead(excess: Floats) -> Floats:
    return np.partition(excess, 1, axis=0)[1]


def _partition(label: Chooser, x: Floats, actions: Positions) -> Partition:
    """Narrow every change of action down to neighbouring floating-point numbers."""
    at = np.flatnonzero(np.diff(actions))
    low, high, left, right = _ranks(x[at]), _ranks(x[at + 1]), actions[at], actions[at + 1]
    while len(low) < _MOST_BRACKETS and (is_open := high - low > 1).any():
        ways = int(np.clip(_POINTS_A_ROUND // is_open.sum(), 4, 128))
        width = (high - low)[is_open, None]
        steps = np.minimum(np.maximum(width // ways, 1) * np.arange(ways + 1), width)
        steps[:, -1:] = width
        ranks = low[is_open, None] + steps
        inner = label(_numbers(ranks[:, 1:-1].ravel())).reshape(len(ranks), -1)
        inner = np.where(steps[:, 1:-1] == width, right[is_open, None], inner)
        found = np.column_stack([left[is_open], inner, right[is_open]])
        # Follow the first change, and bracket what is left if a third action came between. Following
        # every change would trace rounding noise for ever.
        rows, first = np.arange(len(found)), (found != found[:, :1]).argmax(axis=1)
        cut, middle = ranks[rows, first], found[rows, first]
        more = middle != found[:, -1]
        low = np.concatenate([low[~is_open], ranks[rows, first - 1], cut[more]])
        high = np.concatenate([high[~is_open], cut, ranks[more, -1]])
        left = np.concatenate([left[~is_open], found[:, 0], middle[more]])
        right = np.concatenate([right[~is_open], middle, found[more, -1]])
    order = np.argsort(low)
    edges = np.concatenate([[-np.inf], _numbers(high[order]), [np.inf]])
    return Partition(edges, np.append(actions[0], right[order]), _numbers(low[order]))


def _ranks(x: Floats) -> NDArray[np.int64]:
    """Each number's place among all floating-point numbers."""
    return np.abs(x).view(np.int64) * np.sign(x).astype(np.int64)


def _numbers(ranks: NDArray[np.int64]) -> Floats:
    return np.abs(ranks).view(np.float64) * np.sign(ranks)
