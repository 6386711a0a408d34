"""What the families share whose columns are independent given the class."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.errors import listing
from pplbayes.families.base import Resolved, Stack
from pplbayes.families.continuous.cells import cells_of, members_of
from pplbayes.families.gaussian.summary import VARIANCE_FLOOR, units_of
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, Units, map_blocks, spans

if TYPE_CHECKING:
    import xarray as xr

SCALE_FLOOR = float(np.sqrt(VARIANCE_FLOOR))
"""The least scale that maximum likelihood gives, as a share of the column's own."""


@dataclass(frozen=True, eq=False)
class Columnwise(Resolved):
    """Parameters are (set, label, feature), and cells (feature, row), both on the model's scale."""

    name: str

    @property
    def units(self) -> Units:
        return units_of(self.scaling)

    @property
    def definition(self) -> Definition:
        return Definition(self.name, self._model(), False, self.features, self.labels)

    @property
    def factors(self) -> list[Positions]:
        return list(np.arange(len(self.columns))[:, None])

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        return self._totals(parameters, rows, conjugate=False)

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        return self._totals(hyperparameters, rows, conjugate=True)

    def log_density_by_column(self, stack: Stack, rows: Table, *, conjugate: bool) -> Floats:
        parts, units = np.zeros((len(self.columns), len(rows), len(self.classes))), self.units
        for block in self._blocks(rows, 1, conjugate):
            cells = cells_of(rows.values[block], units)
            for features, terms in self._pieces(stack, cells, conjugate):
                terms -= np.log(units.scale[features, None]) * ~np.isnan(cells[features])
                parts[units.columns[features], block] = np.moveaxis(terms[0], 0, -1)
        return parts

    def log_predictive_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        scores = self.log_predictive(hyperparameters, data.rows)[0]
        for label, rows in enumerate(members_of(data)):
            cells, own = cells_of(data.rows.values, self.units, rows), np.zeros(len(rows))
            for feature, (x, scale) in enumerate(zip(cells, self.units.scale, strict=True)):
                if len(seen := np.flatnonzero(~np.isnan(x))):
                    weights = data.weights[rows[seen]]
                    own[seen] += self._left_out(hyperparameters, label, feature, x[seen], weights) - np.log(
                        scale
                    )
            scores[rows, label] = own
        return scores

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        own = {name: values[draw, y] for name, values in parameters.items()}
        return Table(self.scaling.undo(self._simulate(own, rng)), self.columns)

    def describe(self, parameters: Stack) -> "xr.Dataset":
        import xarray as xr

        dims = ("sample", "label", "feature")
        variables = {name: (dims, values) for name, values in self._in_units(parameters).items()}
        return xr.Dataset(variables, {"label": self.classes, "feature": list(self.features)})

    @abstractmethod
    def _model(self) -> Callable[..., object]:
        """The function that declares the PyMC model."""

    @abstractmethod
    def _terms(self, parameters: Stack, features: slice, cells: Floats) -> Floats:
        """Each cell's log density, (set, label, feature, row). What a missing cell gets is discarded."""

    @abstractmethod
    def _predictive(self, hyperparameters: Stack, label: int, feature: int, x: Floats) -> Floats:
        """The log predictive density of one feature's values, none of them missing."""

    @abstractmethod
    def _left_out(
        self, hyperparameters: Stack, label: int, feature: int, x: Floats, weights: Floats
    ) -> Floats:
        """The same for all that the class shows of this feature, each value without its own weight."""

    @abstractmethod
    def _simulate(self, parameters: Stack, rng: np.random.Generator) -> Floats:
        """A value for each entry of the parameters."""

    @abstractmethod
    def _in_units(self, parameters: Stack) -> Stack:
        """The parameters as the user sees them."""

    def _likelihood_findings(
        self, is_floored: NDArray[np.bool_], is_unseen: NDArray[np.bool_], reason: str
    ) -> tuple[Finding, ...]:
        """Say for which (label, feature) maximum likelihood does not exist."""
        floored = (
            f"{reason}. The scale was floored at {SCALE_FLOOR:.1e} of the column's own, so probabilities "
            "may be far too sure."
        )
        unseen = "it has no value there. The column's overall place and spread stand in."
        cases = (
            ("variance_floor", is_floored & ~is_unseen, floored),
            ("unobserved_column", is_unseen, unseen),
        )
        return tuple(
            Finding(
                kind,
                "warning",
                f"Maximum likelihood does not exist for {self._where(marked)}: {why}",
                'Use inference="posterior" or inference="mode", which need no such repair.',
            )
            for kind, marked, why in cases
            if marked.any()
        )

    def _where(self, marked: NDArray[np.bool_]) -> str:
        columns = np.array(self.features)[marked.any(axis=0)]
        return f"the class {listing(self.classes[marked.any(axis=1)], 30)} in the column {listing(columns)}"

    def _totals(self, stack: Stack, rows: Table, conjugate: bool) -> Floats:
        n_sets, units = len(next(iter(stack.values()))), self.units
        totals = np.zeros((n_sets, len(self.classes), len(rows)))

        def score(block: slice) -> None:
            cells = cells_of(rows.values[block], units)
            totals[..., block] -= np.log(units.scale) @ ~np.isnan(cells)
            for _, terms in self._pieces(stack, cells, conjugate):
                totals[..., block] += terms.sum(axis=2)

        map_blocks(score, self._blocks(rows, n_sets, conjugate))
        return totals.mT

    def _blocks(self, rows: Table, n_sets: int, conjugate: bool) -> list[slice]:
        # A predictive is tabulated anew for each block, so its blocks are long.
        longest = 16 * BLOCK_CELLS if conjugate else BLOCK_CELLS // 4
        return spans(len(rows), max(longest // max(len(self.columns), n_sets * len(self.classes)), 64))

    def _pieces(self, stack: Stack, cells: Floats, conjugate: bool) -> Iterator[tuple[slice, Floats]]:
        """The terms of a few features at a time, with 0 for a missing cell."""
        if not conjugate:
            per_feature = len(next(iter(stack.values()))) * len(self.classes) * cells.shape[1]
            for features in spans(len(cells), BLOCK_CELLS // 4 // per_feature):
                own = {name: values[..., features, None] for name, values in stack.items()}
                terms = self._terms(own, features, cells[features])
                if (is_missing := np.isnan(cells[features])).any():
                    np.copyto(terms, 0.0, where=is_missing)
                yield features, terms
            return
        for feature, x in enumerate(cells):
            terms, is_seen = np.zeros((1, len(self.classes), 1, len(x))), ~np.isnan(x)
            score = partial(self._predictive, stack, feature=feature, x=x[is_seen])
            for label in range(len(self.classes)) if is_seen.any() else ():
                terms[0, label, 0][is_seen] = score(label)
            yield slice(feature, feature + 1), terms
