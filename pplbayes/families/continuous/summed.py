"""Independent columns with sufficient statistics, of which even the scales and the prior are functions."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.families.base import Stack, Step
from pplbayes.families.continuous.columnwise import Columnwise
from pplbayes.kernels.blocks import Floats

_statistics: WeakKeyDictionary[Labelled, dict[tuple[object, ...], Stack]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Summed(Columnwise):
    """``numbers`` are what the family takes from the statistics: one of each for every feature.

    Statistics are (label, column) in the user's units, except for the ``excused`` constants. So any batching
    of the rows ends at the same fit.
    """

    numbers: Stack

    def state(self) -> dict[str, NDArray[Any]]:
        return self.numbers

    def adapted(self, statistics: Stack) -> Self:
        """The family with the scaling and numbers of these statistics."""
        scaling, numbers = self._choose(statistics)
        center = np.where(np.isnan(statistics["excused"]), scaling.center, statistics["excused"])
        return replace(self, scaling=replace(scaling, center=center), numbers=numbers)

    def statistics(self, data: Labelled) -> Stack:
        known = _statistics.setdefault(data, {})
        if (key := self._key()) not in known:
            known[key] = self._summarise(data, None)
        return known[key]

    def absorb(self, statistics: Stack, data: Labelled) -> tuple[Self, Stack]:
        batch = self._summarise(
            data, np.where(statistics["count"].any(axis=0), np.inf, statistics["excused"])
        )
        joined = batch | self._join(statistics, batch)
        return self.adapted(joined), joined

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        yield self.conclude(self.statistics(data), "mode" if use_prior else "ml")

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        yield self.conclude(self.statistics(data), "posterior").parameters

    @abstractmethod
    def conclude(self, statistics: Stack, method: str) -> Step:
        """The ``"ml"`` or ``"mode"`` estimate, or the ``"posterior"``'s hyperparameters."""

    def _key(self) -> tuple[object, ...]:
        """The settings on which the statistics depend."""
        return (self.name,)

    @abstractmethod
    def _summarise(self, data: Labelled, earlier: Floats | None) -> Stack:
        """A batch's statistics, ``count`` among them. ``earlier`` is as for ``excused_constants``."""

    @abstractmethod
    def _join(self, first: Stack, second: Stack) -> Stack:
        """The statistics of two batches together."""

    @abstractmethod
    def _choose(self, statistics: Stack) -> tuple[Scaling, Stack]:
        """The scaling and the ``numbers``."""
