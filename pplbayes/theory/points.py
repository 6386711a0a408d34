"""Sums over weighted points: every value of discrete features, or a sample."""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.special import softmax
from scipy.stats import qmc

from pplbayes.errors import ModelError
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.theory.density import Density, shared_atoms
from pplbayes.theory.population import Chooser, Policy, Population
from pplbayes.theory.results import ENUMERATION, MONTE_CARLO, QUASI_MONTE_CARLO, ROUNDING, Rates

BATCHES = 16
MOST_CELLS = 1 << 23
_MOST_STATES = 1 << 20  # times classes
_MOST_QUASI_DIMENSIONS = 64
_BITS = 30
_MOST_UNLISTED = 1e-7


@dataclass(frozen=True, eq=False)
class Points:
    """``masses[batch, point, label]`` sum to 1 over the points, and are proportional to the densities at each.

    ``x`` and ``log_density`` hold the batches one after another; ``x`` is None if points have been merged.
    """

    x: Floats | None
    log_density: Floats
    masses: Floats
    slack: Floats
    method: str

    @property
    def values(self) -> Floats:
        """Those of the first feature."""
        assert self.x is not None
        return self.x[:, 0]

    def rates(self, policy: Policy) -> Rates:
        return self._tally(policy.choose(self.log_density), policy.costs.shape[1])

    def rates_of(self, choose: Chooser, n_actions: int, is_costly: bool = False) -> Rates:
        assert self.x is not None
        return self._tally(choose(self.x), n_actions)

    def _tally(self, actions: Positions, n_actions: int) -> Rates:
        n_batches, size, n_classes = self.masses.shape
        cells = actions + np.repeat(np.arange(n_batches) * n_actions, size)
        sums = [
            np.bincount(cells, own, n_batches * n_actions) for own in self.masses.reshape(-1, n_classes).T
        ]
        return Rates(
            np.reshape(sums, (n_classes, n_batches, n_actions)).swapaxes(0, 1), self.slack, self.method
        )


def listed(densities: list[Density], population: Population | None = None) -> Points | None:
    """Every combination of the features' values, if they are few enough."""
    atoms = shared_atoms(densities) if all(densities[0].is_discrete) else None
    if atoms is None or (
        len(atoms) > 1 and prod(map(len, atoms)) * (len(atoms) + len(densities)) > MOST_CELLS
    ):
        return None
    x = np.stack(np.meshgrid(*atoms, indexing="ij", copy=False), axis=-1).reshape(-1, len(atoms))
    if population is None:
        log_density = np.array([density.log_density(x) for density in densities]).T
    else:
        log_density = population.log_density(x)
    is_possible = (log_density > -np.inf).any(axis=1)
    x, log_density = x[is_possible], log_density[is_possible]
    masses = np.exp(log_density)
    unlisted = 1 - masses.sum(axis=0)
    if (len(atoms) > 1 and np.abs(unlisted).max() > _MOST_UNLISTED) or unlisted.min() < -1e-4:
        return None
    if len(atoms) == 1:  # a tail too long to list most likely goes the way of its last value
        masses[-1] += np.where(unlisted > 1e-9, unlisted, 0.0)
    return Points(
        x, log_density, (masses / masses.sum(axis=0))[None], np.abs(unlisted) + ROUNDING, ENUMERATION
    )


def merged(population: Population) -> Points | None:
    """Independent discrete features, taken one at a time. Values with the same likelihood ratios become one."""
    if not all(population.is_discrete) or len(population.blocks) == 1:
        return None
    n_classes = len(population.classes)
    log_density, masses, slack = np.zeros((1, n_classes)), np.ones((1, n_classes)), np.zeros(n_classes)
    mixing = np.random.default_rng(0).uniform(1, 2, n_classes)
    for block in population.blocks:
        own = listed(block)
        if own is None or log_density.size * len(own.log_density) > _MOST_STATES:
            return None
        log_density = (log_density[:, None] + own.log_density).reshape(-1, n_classes)
        masses = (masses[:, None] * own.masses[0]).reshape(-1, n_classes)
        is_possible = masses.any(axis=1)
        log_density, masses, slack = log_density[is_possible], masses[is_possible], slack + own.slack
        keys = (log_density - log_density.max(axis=1, keepdims=True)).clip(-800) @ mixing
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-np.inf) > 1e-11)
        log_density, masses = log_density[order[starts]], np.add.reduceat(masses[order], starts)
    return Points(None, log_density, masses[None], slack, ENUMERATION)


def sampled(population: Population, prior: Floats, n_samples: int, seed: int) -> Points:
    """Rows from a mixture of the classes in which none is rare, weighted back to each class.

    Every row counts for every class in proportion to its density, so what is averaged is the conditional risk.
    """
    densities, rng = population.densities, np.random.default_rng(seed)
    n_samples = min(n_samples, MOST_CELLS // max(len(population.columns), len(densities)))
    wanted = n_samples / BATCHES * (prior + 1 / len(prior)) / 2
    counts = 2 ** np.log2(wanted).round().clip(1).astype(int)  # Sobol points balance in powers of two
    widths = [density.n_uniforms or 0 for density in densities]
    is_quasi = all(widths) and max(widths) <= _MOST_QUASI_DIMENSIONS
    if is_quasi:
        # Random digital shifts make independent batches of one scrambled sequence.
        digits = (qmc.Sobol(max(widths), bits=_BITS, rng=rng).random(counts.max()) * 2**_BITS).astype(
            np.int64
        )
        u = ((digits ^ rng.integers(2**_BITS, size=(BATCHES, 1, max(widths)))) + 0.5) / 2**_BITS
        parts = [
            density.from_uniforms(u[:, :count, :width].reshape(-1, width))
            for density, count, width in zip(densities, counts, widths, strict=True)
        ]
    else:
        parts = [
            density.sample(BATCHES * count, rng) for density, count in zip(densities, counts, strict=True)
        ]
    x = np.concatenate([part.reshape(BATCHES, -1, part.shape[1]) for part in parts], axis=1)
    x = x.reshape(-1, x.shape[2])
    log_density = population.log_density(x)
    if not (log_density > -np.inf).any(axis=1).all() or np.isnan(log_density).any():
        raise ModelError("A distribution gives density zero to its own draws. Check its parameters.")
    shares = softmax(np.minimum(log_density, 1e300) + np.log(counts), axis=1)
    masses = (shares / counts).reshape(BATCHES, -1, len(counts))
    slack = np.full(len(counts), 6 / len(x))  # what a region that no row fell in may still hold
    return Points(x, log_density, _balanced(masses), slack, QUASI_MONTE_CARLO if is_quasi else MONTE_CARLO)


def _balanced(masses: Floats) -> Floats:
    """Reweight the rows as little as makes each class's total 1: a control variate, as in Owen and Zhou."""
    # A batch with few rows for each class would be bent too far, so then they are balanced together.
    n_groups = len(masses) if masses.shape[1] >= 32 * masses.shape[2] else 1
    groups = masses.reshape(n_groups, -1, masses.shape[2])
    shortfall = len(masses) / n_groups - groups.sum(axis=1)
    tilt = np.linalg.pinv(groups.mT @ groups, rcond=1e-10, hermitian=True) @ shortfall[:, :, None]
    masses = (groups * np.maximum(1 + groups @ tilt, 0.0)).reshape(masses.shape)
    return masses / masses.sum(axis=1).mean(axis=0)
