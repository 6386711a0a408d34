"""What every family gets from its PyMC model alone, in the user's units."""

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.errors import ModelError
from pplbayes.families.base import Resolved, Stack
from pplbayes.graph import units
from pplbayes.graph.densities import Parameters, RowTerms, with_deterministics
from pplbayes.graph.objective import Objective
from pplbayes.graph.rows import Rows, first_present, prepare_rows
from pplbayes.graph.simulation import Simulator
from pplbayes.graph.trace import Trace

MOST_CELLS = 100_000_000

_derived: WeakKeyDictionary[Resolved, "Derived"] = WeakKeyDictionary()


def derive(family: Resolved, trace: Trace | None = None) -> "Derived":
    """Kept beside the family rather than in it, so that a fit holds no graphs or compiled code."""
    if family not in _derived:
        if not family.scaling.used.any():
            raise ModelError("Every column is constant or empty, so there is no PyMC model to fit.")
        _derived[family] = Derived(family, trace or Trace(family.definition))
    return _derived[family]


class Derived:
    """The ``Densities`` and ``Describes`` protocols, and the objectives that inference climbs or samples.

    A *group* is a set of classes with parameters in common: all of them if the model is pooled, else each alone.
    """

    def __init__(self, family: Resolved, trace: Trace) -> None:
        self.trace, self.scaling = trace, family.scaling
        self.columns, self.classes = family.columns, family.classes

    def group_of(self, label: int) -> int:
        return 0 if self.trace.pooled else label

    def of_group(self, parameters: Stack, group: int) -> Parameters:
        return (
            parameters
            if self.trace.pooled
            else {name: values[:, group] for name, values in parameters.items()}
        )

    def join_groups(self, groups: list[Parameters]) -> Stack:
        if self.trace.pooled:
            return groups[0]
        return {name: np.stack([group[name] for group in groups], axis=1) for name in groups[0]}

    def rows(self, table: Table, y: NDArray[np.intp] | None = None) -> Rows:
        return prepare_rows(self.trace.observed, self.trace.columns, self.scaling.apply(table.dense()), y)

    def training_rows(self, data: Labelled) -> Rows:
        """Rows whose missing cells stand at values that their class has shown, and so can produce."""
        if len(data) * len(self.columns) > MOST_CELLS:
            raise ModelError(
                f"The PyMC model takes at most {MOST_CELLS:,} cells, and X has {len(data):,} rows of "
                f"{len(self.columns):,}. Use a built-in family's own route, or fewer rows or columns."
            )
        values = self.scaling.apply(data.rows.dense())
        stand_ins = np.empty_like(values)
        for label in np.unique(data.y):
            stand_ins[data.y == label] = first_present(values[data.y == label], first_present(values))
        return prepare_rows(self.trace.observed, self.trace.columns, values, data.y, stand_ins)

    def objectives(self, data: Labelled) -> list[Objective]:
        """The log posterior density of each group."""
        rows = self.training_rows(data)
        if self.trace.pooled:
            return [Objective(self.trace, rows, data.weights, rows)]
        members = [data.y == label for label in range(len(self.classes))]
        by_class = [(rows.take(own).of_class(0), data.weights[own]) for own in members]
        return [Objective(self.trace, own, weights, own) for own, weights in by_class]

    def checked_rows(self, parameters: Stack, table: Table) -> Rows:
        """New rows, refused if they have a missing cell that cannot be integrated out."""
        rows = self.rows(table)
        if not rows.present.all():
            first = {name: values[:1] for name, values in self.of_group(parameters, 0).items()}
            RowTerms(self.trace, first).check_integrable(rows)
        return rows

    def log_density(self, parameters: Stack, rows: Table) -> NDArray[np.float64]:
        prepared = self.checked_rows(parameters, rows)
        by_class = [
            RowTerms(self.trace, self.of_group(parameters, self.group_of(label))).totals(
                prepared.of_class(label)
            )
            for label in range(len(self.classes))
        ]
        return np.transpose(by_class) + self.scaling.log_jacobian(rows.dense())[:, None]

    def simulate(
        self, parameters: Stack, draw: NDArray[np.intp], y: NDArray[np.intp], rng: np.random.Generator
    ) -> Table:
        values = np.empty((len(y), len(self.trace.columns)))
        key = draw if self.trace.pooled else draw * len(self.classes) + y
        order = np.argsort(key, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(key[order])) + 1):
            own = self.of_group(parameters, self.group_of(y[members[0]]))
            one_set = [np.array(own[name][draw[members[0]]]) for name in self.trace.names]
            values[members] = self._simulator(one_set, y[members].astype(np.int64), rng)
        return Table(self.scaling.undo(values), self.columns)

    def describe(self, parameters: Stack) -> xr.Dataset:
        """In the user's units where each parameter's role can be verified; ``attrs["units"]`` says which."""
        groups = [
            self.of_group(parameters, group) for group in range(1 if self.trace.pooled else len(self.classes))
        ]
        center, scale = self.scaling.center[self.scaling.used], self.scaling.scale[self.scaling.used]
        is_scaled, attrs = (center != 0) | (scale != 1), {"units": "data"}
        if is_scaled.any():
            conversions = units.find_conversions(
                self.trace, {k: v[:1] for k, v in groups[0].items()}, is_scaled
            )
            if conversions is None:
                attrs["units"] = "standardised: (x - x_center) / x_scale"
            else:
                groups = [{k: conversions[k](v, center, scale) for k, v in group.items()} for group in groups]
        values = self.join_groups([with_deterministics(self.trace, group) for group in groups])
        dataset = xr.Dataset(
            {name: (self._dims(name, array.ndim), array) for name, array in values.items()}, attrs=attrs
        )
        known = {**self.trace.model.coords, "label": self.classes, "feature_other": self.trace.columns}
        coords: dict[Any, Any] = {
            dim: np.array(known[dim]) for dim in dataset.dims if known.get(dim) is not None
        }
        if attrs["units"] != "data":
            coords |= {
                "feature": list(self.trace.columns),
                "x_center": ("feature", center),
                "x_scale": ("feature", scale),
            }
        return dataset.assign_coords(coords)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self.trace)

    def _dims(self, name: str, ndim: int) -> tuple[str, ...]:
        dims = ["sample"] if self.trace.pooled else ["sample", "label"]
        given = self.trace.model.named_vars_to_dims.get(name) or (None,) * (ndim - len(dims))
        for axis, dim in enumerate(given):
            dims.append(f"{name}_dim_{axis}" if dim is None else f"{dim}_other" if dim in dims else dim)
        return tuple(dims)
