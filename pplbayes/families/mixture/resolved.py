"""A Gaussian mixture with its sizes and prior fixed. Each class is a Gaussian family of its components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.errors import listing
from pplbayes.families.base import LABEL_FREE, Resolved, Stack, Step
from pplbayes.families.gaussian.correlated import CorrelatedGaussian
from pplbayes.families.gaussian.independent import IndependentGaussian
from pplbayes.families.gaussian.summary import VARIANCE_FLOOR
from pplbayes.families.mixture import layout, models, updates
from pplbayes.families.mixture.rows import ClassRows
from pplbayes.families.mixture.selection import MOST_AUTO_COMPONENTS, pilot_rows
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition
from pplbayes.kernels.blocks import Floats, Positions, serial_blas
from pplbayes.kernels.memberships import to_shares
from pplbayes.kernels.moments import take_rows
from pplbayes.kernels.racing import Runs

if TYPE_CHECKING:
    import xarray as xr

type Components = CorrelatedGaussian | IndependentGaussian


def family_name(covariance: str) -> str:
    return "gaussian-mixture" if covariance == "full" else f"gaussian-mixture-{covariance}"


@dataclass(frozen=True, eq=False)
class ResolvedMixture(Resolved):
    """``gaussian`` holds the components' prior, and ``sizes`` each class's number of them.

    Parameters are a Gaussian's and ``weights``; hyperparameters are a Gaussian's and ``concentration``.
    """

    gaussian: Components
    sizes: Positions
    is_chosen: bool
    starts: list[Stack] | None = None

    @property
    def definition(self) -> Definition:
        is_equal = bool((self.sizes == self.sizes[0]).all())
        function = partial(models.unequal, self.gaussian, self.sizes)
        if is_equal:
            function = partial(models.equal, self.gaussian, int(self.sizes[0]))
        name, labels = family_name(self.gaussian.covariance), self.labels
        return Definition(name, function, not is_equal, self.gaussian.features, labels)

    def state(self) -> dict[str, NDArray[Any]]:
        return self.gaussian.state() | {"sizes": self.sizes}

    def findings(self) -> list[Finding]:
        found = self.gaussian.findings()
        if self.is_chosen:
            pairs = zip(self.classes[:20], self.sizes, strict=False)
            message = ", ".join(f"{size} for {listing([label])}" for label, size in pairs)
            message += " and so on" * (len(self.sizes) > 20)
            remedy = "Pass n_components to fix them"
            if self.sizes.max() == MOST_AUTO_COMPONENTS:
                remedy += f", or to have more than {MOST_AUTO_COMPONENTS}"
            found.append(Finding("components", "note", f"Components chosen by BIC: {message}.", f"{remedy}."))
        return found

    def with_smoothing(self, factor: float) -> Self | None:
        gaussian = self.gaussian.with_smoothing(factor)
        return None if gaussian is None else replace(self, gaussian=gaussian)

    def runs(self, data: Labelled, seed: int, *, use_prior: bool) -> list[Iterator[Runs]]:
        def of_class(label: int, size: int) -> Iterator[Runs]:
            values, _, weights = pilot_rows(self.gaussian, data.take(data.y == label), size)
            styles = np.arange(updates.affordable_starts(self.gaussian, len(values), size) if size > 1 else 1)
            with serial_blas:
                climbs = updates.climbs_from_partitions(
                    self.gaussian,
                    values,
                    weights,
                    np.full(len(styles), size),
                    styles,
                    seed,
                    use_prior=use_prior,
                )
            for climb in climbs:
                yield Runs(climb.state, climb.objective, climb.is_floored.sum(axis=1))

        return [of_class(label, size) for label, size in enumerate(self.sizes.tolist())]

    def started_at(self, states: list[Stack]) -> Self:
        return replace(self, starts=states)

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        by_class = self._each_class(data, partial(updates.climbs, use_prior=use_prior))
        for climbs in by_class:
            sets = [self._parameters(climb.state) for climb in climbs]
            is_floored = np.array([climb.is_floored.any() for climb in climbs])
            objective = float(sum(climb.objective[0] for climb in climbs))
            yield Step(self._join(sets), objective, self._collapse_findings(is_floored))

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        for sets in self._each_class(data, partial(updates.sweeps, rng=rng)):
            label_free = np.hstack([own[LABEL_FREE] for own in sets])
            joined = self._join([{k: v for k, v in own.items() if k != LABEL_FREE} for own in sets])
            yield joined | {LABEL_FREE: label_free}

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        return self._score(parameters, rows, lambda components: components.log_density)

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        return self._score(hyperparameters, rows, lambda components: components.log_predictive)

    def log_predictive_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        """Only with one component a class is the posterior exact, and then it is a Gaussian family's."""
        covariance = "full" if self._is_tied else self.gaussian.covariance
        single = replace(self.gaussian, classes=self.classes, covariance=covariance)
        return single.log_predictive_left_out({k: v[:, :, 0] for k, v in hyperparameters.items()}, data)

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        sets = []
        for label, (components, own, _) in enumerate(self._by_class(hyperparameters)):
            concentration = hyperparameters["concentration"][which, label, : self.sizes[label]]
            sets.append(
                components.draw(own, which, rng) | {"weights": updates.draw_weights(concentration, rng)}
            )
        return self._join(sets)

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        values = np.empty((len(y), len(self.columns)))
        for label, (components, own, weights) in enumerate(self._by_class(parameters)):
            members = np.flatnonzero(y == label)
            chosen = rng.multinomial(1, weights[draw[members]]).argmax(axis=1)
            values[members] = components.simulate(own, draw[members], chosen, rng).values
        return Table(values, self.columns)

    def describe(self, parameters: Stack) -> "xr.Dataset":
        """Components are numbered by their means in the column that parts them best, alike in every draw."""
        import xarray as xr

        datasets = []
        for components, own, weights in self._by_class(parameters):
            clearest = own["mean"].var(axis=1).mean(axis=0).argmax()
            ranks = xr.DataArray(own["mean"][:, :, clearest].argsort(axis=1), dims=("sample", "component"))
            dataset = (
                components.describe(own).drop_vars("label").assign(weight=(("sample", "label"), weights))
            )
            datasets.append(dataset.isel(label=ranks).assign_coords(component=np.arange(weights.shape[1])))
        joined = xr.concat(datasets, "label", join="outer", data_vars="all", fill_value={"weight": 0.0})
        return joined.assign_coords(label=self.classes).transpose("sample", "label", ...)

    @property
    def _is_tied(self) -> bool:
        return self.gaussian.covariance == "tied"

    def _join(self, sets: list[Stack]) -> Stack:
        return layout.join_classes(sets, self.sizes, self._is_tied)

    def _by_class(self, stack: Stack) -> Iterator[tuple[Components, Stack, Floats]]:
        for label, size in enumerate(self.sizes.tolist()):
            components = replace(self.gaussian, classes=np.arange(size))
            yield components, *layout.of_class(stack, label, size, self._is_tied)

    def _parameters(self, state: Stack) -> Stack:
        own = self.gaussian.parameters(state["mean"], state["precision"])
        return own | {"weights": np.exp(state["log_weights"])}

    def _each_class[T](self, data: Labelled, steps: Callable[..., Iterator[T]]) -> Iterator[tuple[T, ...]]:
        """Every class's steps together. A class with nothing hidden takes one; if all do, so does this."""
        starts = self.starts or [
            {name: values[:1] for name, values in next(runs).states.items()}
            for runs in self.runs(data, 0, use_prior=True)
        ]
        by_class, n_exact = [], 0
        for label, start in enumerate(starts):
            members = np.flatnonzero(data.y == label)
            columns, center, scale = self.gaussian.units
            values = take_rows(data.rows.values, members)
            values = values if self.scaling.used.all() else values.take(columns, axis=1)
            values -= center
            values /= scale
            rows = ClassRows(values, data.weights[members], self.gaussian.covariance)
            own = steps(self.gaussian, rows, start)
            is_exact = self.sizes[label] == 1 and not rows.hides_cells
            by_class.append(repeat(next(own)) if is_exact else own)
            n_exact += is_exact
        together = zip(*by_class, strict=True)
        return iter([next(together)]) if n_exact == len(starts) else together

    @serial_blas
    def _score(
        self, stack: Stack, rows: Table, method: Callable[[Components], Callable[..., Floats]]
    ) -> Floats:
        scores = np.empty((len(next(iter(stack.values()))), len(self.classes), len(rows)))
        for label, (components, own, weights) in enumerate(self._by_class(stack)):
            if weights.shape[1] == 1 and all((values == values[0]).all() for values in own.values()):
                own, weights = {name: values[:1] for name, values in own.items()}, weights[:1]
            terms = method(components)(own, rows).mT
            terms += np.log(weights)[:, :, None]
            scores[:, label] = to_shares(terms)
        return scores.mT

    def _collapse_findings(self, is_floored: NDArray[np.bool_]) -> tuple[Finding, ...]:
        if not is_floored.any():
            return ()
        message = (
            f"Maximum likelihood does not exist for the class {listing(self.classes[is_floored], 30)}: a "
            f"component collapsed onto rows that do not vary in some direction. Variances were floored at "
            f"{VARIANCE_FLOOR:g} of each column's own, so probabilities may be far too sure."
        )
        remedy = 'Use inference="posterior" or "mode", or fewer components.'
        return (Finding("variance_floor", "warning", message, remedy),)
