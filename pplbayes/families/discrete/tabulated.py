"""Columns that each fall into one of a few slots: the levels of a category, or the bins of a number."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.table import Table
from pplbayes.families.base import Stack, constant_findings
from pplbayes.families.discrete.cells import by_component, gather, score_blocks
from pplbayes.families.discrete.counted import Survey
from pplbayes.families.discrete.dirichlet import DirichletCounted, Simplices
from pplbayes.findings import Finding
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.kernels.counts import lookup_sums, scramble


@dataclass(frozen=True, eq=False)
class Coding(Scaling):
    """Each column has ``sizes`` slots. A column with one slot is constant or empty, and is not used."""

    sizes: Positions

    @staticmethod
    def plain(sizes: Positions) -> tuple[Floats, Floats, NDArray[np.bool_], Positions]:
        """The fields up to ``sizes``."""
        return np.zeros(len(sizes)), np.ones(len(sizes)), sizes > 1, sizes

    @cached_property
    def simplices(self) -> Simplices:
        return Simplices(self.sizes)

    @cached_property
    def n_slots(self) -> int:
        return int(self.sizes.sum())

    @abstractmethod
    def slots(self, values: NDArray[Any]) -> NDArray[np.integer]:
        """Each cell's slot, or ``n_slots`` if it counts as missing."""

    def log_shapes(self, values: NDArray[Any], slots: NDArray[np.integer]) -> Floats | None:
        """Each cell's log density within its slot, if slots are not single values."""
        return None

    def within_slots(self, codes: Floats, rng: np.random.Generator) -> Floats:
        """The model's ``x`` for cells that fall in these slots of their columns."""
        return codes


@dataclass(frozen=True, eq=False)
class Tabulated(DirichletCounted):
    """The columns with n slots share the PyMC variable ``p_n``, of shape (column, n)."""

    scaling: Coding

    @abstractmethod
    def _observe(self, name: str, p: Any, x: Any, size: int) -> None:
        """The likelihood of the columns that have ``size`` slots."""

    @property
    def simplices(self) -> Simplices:
        return self.scaling.simplices

    def findings(self) -> list[Finding]:
        return [*super().findings(), *constant_findings(np.array(self.columns), self.scaling.used)]

    def survey(self, data: Labelled) -> Survey:
        width = self.scaling.n_slots + 1
        marks = scramble(np.arange(float(width)))

        def work(block: slice) -> tuple[Any, ...]:
            slots, weights = self.scaling.slots(data.rows.values[block]), data.weights[block]
            places = (slots + width * data.y[block, None]).ravel()
            repeated = None if (weights == 1).all() else np.repeat(weights, slots.shape[1])
            return np.bincount(places, repeated, len(data.classes) * width), marks.take(slots).sum(axis=1)

        counts, keys = gather(data, width, work)
        total = np.sum(counts, axis=0, dtype=np.float64).reshape(-1, width)
        return Survey({"counts": total[:, :-1]}, np.concatenate(keys))

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        return self._score(self._probabilities(parameters), rows)

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        return self._score(self.simplices.normalise(hyperparameters["concentration"]), rows)

    def log_mass(self, hyperparameters: Stack, rows: Table) -> Floats:
        table = _log_table(self.simplices.normalise(hyperparameters["concentration"]))
        return lookup_sums(self.scaling.slots(rows.values), table)

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        probabilities, used = self._probabilities(parameters), np.flatnonzero(self.scaling.used)
        component, codes = draw * len(self.classes) + y, np.empty((len(y), len(used)))
        for position, column in enumerate(used):
            start, size = self.simplices.starts[column], self.scaling.sizes[column]
            # Each component's probabilities fill the next unit of one long axis, so one search serves all.
            ends = np.cumsum(probabilities[..., start : start + size])
            found = np.searchsorted(ends, component + rng.random(len(y)), side="right")
            codes[:, position] = (found - component * size).clip(0, size - 1)
        return Table(self.scaling.undo(self.scaling.within_slots(codes, rng)), self.columns)

    @cached_property
    def _groups(self) -> dict[int, Positions]:
        """For each size, the slots of the columns that have it: (column, level)."""
        sizes, starts = self.scaling.sizes, self.simplices.starts
        return {size: starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes).tolist()}

    def _declare(self, x: Any) -> None:
        import pymc as pm

        sizes = self.scaling.sizes[self.scaling.used]
        for size in np.unique(sizes).tolist():
            slots = self._groups[size]
            prior = pm.Data(f"prior_{size}", self.prior[slots], shape=slots.shape)
            p = pm.Dirichlet(f"p_{size}", prior, shape=slots.shape)
            self._observe(f"x_{size}", p, x[:, np.flatnonzero(sizes == size)], size)

    def _parameters(self, probabilities: Floats) -> Stack:
        groups = {size: slots for size, slots in self._groups.items() if size > 1} or self._groups
        return {f"p_{size}": probabilities[..., slots] for size, slots in groups.items()}

    def _probabilities(self, parameters: Stack) -> Floats:
        probabilities = np.ones((*next(iter(parameters.values())).shape[:2], self.scaling.n_slots))
        for values in parameters.values():
            probabilities[..., self._groups[values.shape[-1]]] = values
        return probabilities

    def _score(self, probabilities: Floats, rows: Table) -> Floats:
        table = _log_table(probabilities)

        def score(block: slice) -> Floats:
            values = rows.values[block]
            slots = self.scaling.slots(values)
            shapes, scores = self.scaling.log_shapes(values, slots), lookup_sums(slots, table)
            return scores if shapes is None else scores + shapes.sum(axis=1, keepdims=True)

        return score_blocks(rows, probabilities.shape, score)

    def _own_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        concentration, y, removed = (
            hyperparameters["concentration"][0],
            data.y[:, None],
            data.weights[:, None],
        )
        slots = self.scaling.slots(data.rows.values)
        own = self._less(concentration, y, np.minimum(slots, self.scaling.n_slots - 1), removed)
        own /= self._totals_less(concentration, y, np.arange(len(self.columns)), removed)
        terms = np.log(np.where(slots < self.scaling.n_slots, own, 1.0))
        shapes = self.scaling.log_shapes(data.rows.values, slots)
        return (terms if shapes is None else terms + shapes).sum(axis=1)

    def _by_column(self, stack: Stack, rows: Table, conjugate: bool) -> Floats:
        probabilities = self._probabilities(self._mode(stack) if conjugate else stack)
        return _log_table(probabilities)[self.scaling.slots(rows.values).T]


def _log_table(probabilities: Floats) -> Floats:
    """Of shape (slot, component), with a last row of zeros for missing cells."""
    with np.errstate(divide="ignore"):
        return np.pad(np.log(by_component(probabilities)), ((0, 1), (0, 0)))
