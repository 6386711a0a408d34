"""The Dirichlet update, for several probability vectors laid end to end along the last axis."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.families.base import Stack, Step
from pplbayes.families.discrete.counted import Counted
from pplbayes.kernels.blocks import Floats, Positions

TINY = 1e-300
_MARGIN_PSEUDOCOUNT = 0.5


@dataclass(frozen=True, eq=False)
class Simplices:
    """The number of levels of each vector. A *slot* is one level of one vector."""

    sizes: Positions

    @cached_property
    def starts(self) -> Positions:
        return np.cumsum(self.sizes) - self.sizes

    def sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: NDArray[np.number]) -> Floats:
        """Each vector's value in all of its slots."""
        return np.repeat(values, self.sizes, axis=-1)

    def normalise(self, values: Floats) -> Floats:
        return values / self.spread(self.sums(values))

    def draw(self, concentration: Floats, rng: np.random.Generator) -> Floats:
        """In logarithms, since gamma variates of a small shape underflow to 0."""
        logs = (
            np.log(rng.gamma(concentration + 1)) - rng.exponential(size=concentration.shape) / concentration
        )
        logs -= self.spread(np.maximum.reduceat(logs, self.starts, axis=-1))
        return np.maximum(self.normalise(np.exp(logs)), TINY)


@dataclass(frozen=True, eq=False)
class DirichletCounted(Counted):
    """Statistics hold ``counts`` (label, slot), and hyperparameters ``concentration`` (S, label, slot).

    The Jacobian of PyMC's simplex transform cancels the Dirichlet's -1, so the mode is the posterior mean.
    """

    @property
    @abstractmethod
    def simplices(self) -> Simplices: ...

    @abstractmethod
    def _parameters(self, probabilities: Floats) -> Stack:
        """The PyMC model's variables, from probabilities of shape (S, label, slot)."""

    @cached_property
    def prior(self) -> Floats:
        alpha, pooling, _ = self.smoothing
        pooled = self.simplices.normalise(self.margins + _MARGIN_PSEUDOCOUNT)
        return alpha * (1 - pooling + pooling * pooled * self.simplices.spread(self.simplices.sizes))

    def following(self, statistics: Stack) -> Self:
        return replace(self, margins=self._slot_counts(statistics).sum(axis=0))

    def posterior(self, statistics: Stack) -> Stack:
        return {"concentration": (self.prior + self._slot_counts(statistics))[None]}

    def varies(self, statistics: Stack) -> bool:
        return bool((self.simplices.sums(np.sign(self.margins)) > 1).any())

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        return self._parameters(self.simplices.draw(hyperparameters["concentration"][which], rng))

    def _slot_counts(self, statistics: Stack) -> Floats:
        return statistics["counts"]

    def _mode(self, hyperparameters: Stack) -> Stack:
        return self._parameters(self.simplices.normalise(hyperparameters["concentration"]))

    def _most_likely(self, statistics: Stack) -> Step:
        counts, simplices = self._slot_counts(statistics), self.simplices
        is_empty = simplices.sums(counts) == 0
        if is_empty.any():
            pooled = counts.sum(axis=0) + simplices.spread(is_empty.all(axis=0))
            counts = np.where(simplices.spread(is_empty), pooled, counts)
        return Step(self._parameters(simplices.normalise(counts)[None]), 0.0, self._unobserved(is_empty))

    def _less(self, concentration: Floats, y: Positions, slots: Positions, removed: Floats) -> Floats:
        """A class's concentration in some slots once counts are removed, which never takes from the prior."""
        return np.maximum(concentration[y, slots] - removed, self.prior[slots])

    def _totals_less(
        self, concentration: Floats, y: Positions, vectors: Positions, removed: Floats
    ) -> Floats:
        least = self.simplices.sums(self.prior)[vectors]
        return np.maximum(self.simplices.sums(concentration)[y, vectors] - removed, least)
