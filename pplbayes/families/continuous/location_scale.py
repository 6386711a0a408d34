"""Independent columns with a location and a scale. Each pair's posterior is integrated by quadrature."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pplbayes.data.labelled import Labelled
from pplbayes.errors import FitError
from pplbayes.families.base import Stack, Step
from pplbayes.families.continuous.cells import by_class
from pplbayes.families.continuous.columnwise import SCALE_FLOOR, Columnwise
from pplbayes.families.gaussian.resolved import ResolvedGaussian
from pplbayes.findings import Finding
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, spans
from pplbayes.kernels.lattice import interpolated, log_sum_exp
from pplbayes.kernels.medians import present_weight
from pplbayes.kernels.student import MOST_STEPS, Belief, Nodes

MOST_POSTERIORS = 20_000
_HEAVY_SHARE = 0.2  # of a class's weight: without such a row, the posterior may lie beyond the nodes


@dataclass(frozen=True, eq=False)
class LocationScale(Columnwise):
    """``gaussian`` holds the scales and the prior, as a diagonal Gaussian chose them.

    The hyperparameters are all ``Nodes`` end to end, and for each (label, feature) their ``start`` and
    ``stop``, and the ``count`` of rows.
    """

    gaussian: ResolvedGaussian
    collapse: ClassVar[str]

    @cached_property
    def belief(self) -> Belief:
        prior = self.gaussian.prior
        strength = float(prior.strength)
        return Belief(prior.mean, float(prior.mean_strength), strength, strength * np.sqrt(prior.covariance))

    def state(self) -> dict[str, NDArray[Any]]:
        return self.gaussian.state()

    def findings(self) -> list[Finding]:
        return self.gaussian.findings()

    def with_smoothing(self, factor: float) -> Self | None:
        smoothed = self.gaussian.with_smoothing(factor)
        return None if smoothed is None else replace(self, gaussian=smoothed)

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        def peaks(cells: Floats, weights: Floats) -> Floats:
            count = present_weight(cells, weights)
            found = np.tile([[0.0], [1.0], [1.0]], len(cells))
            seen = np.flatnonzero((count > 0) | use_prior)
            for some in spans(len(seen), BLOCK_CELLS // 4 // len(weights)):
                own = seen[some]
                found[:, own] = (
                    self._mode(cells[own], weights, self.belief.take(own))
                    if use_prior
                    else self._most_likely(cells[own], weights)
                )
            return np.vstack([found, count])

        location, scale, has_settled, count = np.stack(by_class(peaks, data, self.units), axis=1)
        findings: tuple[Finding, ...] = ()
        if not use_prior:
            findings = self._likelihood_findings(scale <= SCALE_FLOOR, count == 0, self.collapse)
        if not has_settled.all():
            message = f"The peak for {self._where(has_settled == 0)} was not reached in {MOST_STEPS} steps."
            findings += (Finding("not converged", "warning", message, 'Use inference="posterior".'),)
        yield Step({"location": location[None], "scale": scale[None]}, 0.0, findings)

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        shape = (1, len(self.classes), len(self.features))
        if np.prod(shape) > MOST_POSTERIORS:
            raise FitError(
                f"The posterior of {self.name!r} takes at most {MOST_POSTERIORS:,} classes × columns, "
                f'and X has {shape[1]:,} × {shape[2]:,}. Use inference="mode", or fewer columns.'
            )
        found = by_class(
            lambda cells, weights: (
                self._posteriors(cells, weights, self.belief),
                present_weight(cells, weights),
            ),
            data,
            self.units,
        )
        rules = [nodes for own, _ in found for nodes in own]
        count, sizes = (
            np.reshape([own for _, own in found], shape),
            np.array([len(nodes.scale) for nodes in rules]),
        )
        stack = {
            name: np.concatenate([[], *(nodes[i] for nodes in rules)])[None]
            for i, name in enumerate(Nodes._fields)
        }
        ends = {"start": sizes.cumsum() - sizes, "stop": sizes.cumsum()}
        yield (
            stack
            | {name: end.reshape(shape).astype(np.float64) for name, end in ends.items()}
            | {"count": count}
        )

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        drawn = np.empty((2, len(which), len(self.classes), len(self.features)))
        for label, feature in np.ndindex(drawn.shape[2:]):
            nodes, count = _nodes_of(hyperparameters, label, feature)
            picks = rng.choice(len(nodes.scale), len(which), p=softmax(nodes.log_weight))
            location = nodes.location[picks] + nodes.width[picks] * rng.uniform(-0.5, 0.5, len(which))
            drawn[:, :, label, feature] = location, self._scales(nodes, count, picks, rng)
        return {"location": drawn[0], "scale": drawn[1]}

    @abstractmethod
    def _most_likely(self, cells: Floats, weights: Floats) -> Floats:
        """Each feature's location, floored scale, and whether the search settled: (3, feature)."""

    @abstractmethod
    def _mode(self, cells: Floats, weights: Floats, belief: Belief) -> Floats:
        """The same for the posterior's highest peak."""

    @abstractmethod
    def _posteriors(self, cells: Floats, weights: Floats, belief: Belief) -> list[Nodes]:
        """Each feature's quadrature rule, with weights that sum to one."""

    @abstractmethod
    def _detail(self, nodes: Nodes, count: float) -> tuple[float, float]:
        """Where the predictive density peaks, and the finest scale on which it varies."""

    @abstractmethod
    def _given_nodes(self, nodes: Nodes, count: float, x: Floats) -> Floats:
        """The log density of values (value, 1) at each node: (value, node)."""

    @abstractmethod
    def _without(self, nodes: Nodes, count: float, x: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """With each of the values (value, 1) taken out, the nodes' log weights and its log density."""

    @abstractmethod
    def _scales(self, nodes: Nodes, count: float, picks: Positions, rng: np.random.Generator) -> Floats:
        """A scale drawn for each of the picked nodes."""

    def _predictive(self, hyperparameters: Stack, label: int, feature: int, x: Floats) -> Floats:
        return self._averaged(*_nodes_of(hyperparameters, label, feature), x)

    def _averaged(self, nodes: Nodes, count: float, x: Floats) -> Floats:
        centre, detail = self._detail(nodes, count)

        def at(knots: Floats) -> Floats:
            points = centre + detail * knots[:, None]
            parts = spans(len(knots), BLOCK_CELLS // 4 // len(nodes.scale))
            sums = [
                log_sum_exp(self._given_nodes(nodes, count, points[some]) + nodes.log_weight)
                for some in parts
            ]
            return np.concatenate(sums)[None]

        return interpolated(at, (x[None] - centre) / detail)[0]

    def _left_out(
        self, hyperparameters: Stack, label: int, feature: int, x: Floats, weights: Floats
    ) -> Floats:
        nodes, count = _nodes_of(hyperparameters, label, feature)
        scores = np.empty(len(x))
        for some in spans(len(x), BLOCK_CELLS // 4 // len(nodes.scale)):
            log_weight, log_density = self._without(nodes, count, x[some, None], weights[some, None])
            scores[some] = log_sum_exp(log_weight + log_density) - log_sum_exp(log_weight)
        for row in np.flatnonzero(weights > _HEAVY_SHARE * count):
            others = np.where(np.arange(len(x)) == row, np.nan, x)[None]
            (refit,) = self._posteriors(others, weights, self.belief.take(slice(feature, feature + 1)))
            scores[row] = self._averaged(refit, count - weights[row], x[row, None])[0]
        return scores

    def _in_units(self, parameters: Stack) -> Stack:
        _, center, scale = self.units
        return {"location": center + scale * parameters["location"], "scale": scale * parameters["scale"]}


def _nodes_of(hyperparameters: Stack, label: int, feature: int) -> tuple[Nodes, float]:
    start, stop, count = (hyperparameters[name][0, label, feature] for name in ("start", "stop", "count"))
    return Nodes._make(hyperparameters[name][0, int(start) : int(stop)] for name in Nodes._fields), count
