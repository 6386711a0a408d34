"""Independent columns with sufficient statistics, of which even the scales and the prior are functions."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.families.base import Stack, Step
from pplbayes.families.continuous.cells import excused_constants, map_classes
from pplbayes.families.continuous.columnwise import Columnwise
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, spans
from pplbayes.kernels.moments import take_rows

_statistics: WeakKeyDictionary[Labelled, dict[object, Stack]] = WeakKeyDictionary()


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
        """Remembered for as long as the rows exist, since resolving and fitting both ask."""
        known, support = _statistics.setdefault(data, {}), self._support()
        if (key := (self.name, support and np.asarray(support[0]).tobytes())) not in known:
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

    def _summarise(self, data: Labelled, earlier: Floats | None) -> Stack:
        """The statistics of a batch. ``earlier`` is as for ``excused_constants``."""
        size, support = len(self.columns), self._support()
        excused = np.full(size, np.nan) if support is None else excused_constants(data, *support, earlier)

        def of_rows(rows: Positions) -> Stack:
            cells = np.ascontiguousarray(take_rows(data.rows.values, rows).T)
            cells[~np.isnan(excused)] = np.nan
            return self._of_cells(cells, data.weights[rows])

        def of_class(rows: Positions) -> Stack:
            parts = [of_rows(rows[some]) for some in spans(len(rows), BLOCK_CELLS // 2 // size + 64)]
            return reduce(self._join, parts or [self._of_cells(np.full((size, 1), np.nan), np.ones(1))])

        classes = map_classes(of_class, data)
        return {name: np.stack([own[name] for own in classes]) for name in classes[0]} | {"excused": excused}

    @abstractmethod
    def _support(self) -> tuple[Floats | float, str] | None:
        """The least value allowed, and the words for that."""

    @abstractmethod
    def _of_cells(self, cells: Floats, weights: Floats) -> Stack:
        """Each column's statistics, ``count`` among them, from cells (column, row) that it may overwrite."""

    @abstractmethod
    def _join(self, first: Stack, second: Stack) -> Stack:
        """The statistics of two batches together."""

    @abstractmethod
    def _choose(self, statistics: Stack) -> tuple[Scaling, Stack]:
        """The scaling and the ``numbers``."""
