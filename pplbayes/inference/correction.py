"""The predictive density of a row that the posterior draws do not cover.

p(x | rows) is the ratio of the evidence with the row added to the evidence without it. The posterior with the row
added is located by refitting the mode. That gives a ratio of Laplace approximations, and an affine map that
carries the existing draws to where they are needed. Reweighting the moved draws removes the approximation.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pplbayes.graph.densities import Parameters
from pplbayes.graph.objective import Objective
from pplbayes.graph.rows import Rows, first_present
from pplbayes.inference.averaging import Estimate
from pplbayes.inference.curvature import Shape
from pplbayes.inference.optimize import Vector, climb, maximise

_MODE_ITERATIONS = 500
_MOST_MISS = 0.6  # nats for each parameter of a block, with some to spare for small ones
_STARTS = 100  # the mode is sought from the highest of this many draws


class Corrector:
    """The draws of one group, with the posterior density at each and the posterior's shape at its mode."""

    def __init__(self, objective: Objective, parameters: Parameters) -> None:
        self.objective = objective = replace(objective, compiled=True)
        thetas = objective.unconstrain(parameters)
        self.thetas = thetas[
            np.random.default_rng(0).permutation(len(thetas))
        ]  # any first few span all chains
        self.blocks = objective.blocks(thetas[[0, -1]])
        self._heights = np.empty((0, self.blocks.count))
        highest = self.thetas[np.nan_to_num(self.heights(_STARTS).sum(axis=1), nan=-np.inf).argmax()]
        mode = maximise(objective, highest, _MODE_ITERATIONS)
        self.shape = Shape.at(objective, mode.theta, self.blocks)
        self.peak = self.blocks.sum_terms(objective.terms(self.shape.centre)[0])
        self.standardised = np.linalg.solve(self.shape.root, (self.thetas - self.shape.centre).T).T
        self.is_usable = not mode.problem and self._is_bell_shaped()
        self.stand_ins = first_present(objective.rows.x)

    def heights(self, count: int | None) -> NDArray[np.float64]:
        """Each block's log posterior density at the first ``count`` draws."""
        new = self.thetas[len(self._heights) : count]
        self._heights = np.vstack(
            [self._heights, *(self.blocks.sum_terms(self.objective.terms(theta)[0]) for theta in new)]
        )
        return self._heights[:count]

    def _is_bell_shaped(self) -> bool:
        """Whether the normal at the mode foretells the draws' heights. A ring, a funnel or rival peaks fail this."""
        foretold = [self.peak - self.blocks.sum_parameters(z**2) / 2 for z in self.standardised[:_STARTS]]
        misses = np.quantile(np.abs(self.heights(_STARTS) - foretold), 0.8, axis=0, method="higher")
        sizes = self.blocks.sum_parameters(np.ones(len(self.shape.centre)))
        return bool((misses < _MOST_MISS * (sizes + 8)).all())


class Refit:
    """One row added to a group's posterior. Its estimates are for the blocks of that row's terms, in order."""

    def __init__(self, base: Corrector, row: Rows) -> None:
        self._base = base
        self._row = base.objective.of_new_rows(replace(row, x=np.where(row.present, row.x, base.stand_ins)))
        self._wanted = np.unique(base.blocks.of_row_term)
        self._log_weights = np.empty((len(self._wanted), 0))
        centre, root = base.shape.centre, base.shape.root

        def standardised(z: Vector) -> tuple[float, Vector]:
            value, gradient = self._value(centre + root @ z)
            return value, gradient @ root

        z, value, _ = climb(standardised, np.zeros(len(centre)), _MODE_ITERATIONS, 1e-4)
        self.is_found = bool(np.isfinite(value))
        self.shape = base.shape.refitted(self._value, centre + root @ z, base.blocks)
        self._log_stretch = self.shape.log_volume - base.shape.log_volume

    def laplace(self) -> NDArray[np.float64]:
        return (self._heights(self.shape.centre) - self._base.peak + self._log_stretch)[self._wanted]

    def transported(self, count: int | None) -> Estimate:
        """Importance sampling with the first ``count`` draws (None: all), moved to the new mode and shape."""
        base, new = self._base, slice(self._log_weights.shape[1], count)
        moved = self.shape.centre + base.standardised[new] @ self.shape.root.T
        if len(moved):
            with np.errstate(invalid="ignore"):
                ratios = (
                    np.array([self._heights(theta) for theta in moved])
                    - base.heights(count)[new]
                    + self._log_stretch
                )
            ratios[~np.isfinite(ratios)] = -np.inf
            self._log_weights = np.concatenate([self._log_weights, ratios.T[self._wanted]], axis=1)
        return Estimate.from_draws(self._log_weights.copy())

    def _value(self, theta: Vector) -> tuple[float, Vector]:
        (value, gradient), (more, slope) = self._base.objective(theta), self._row(theta)
        return value + more, gradient + slope

    def _heights(self, theta: Vector) -> Vector:
        return self._base.blocks.sum_terms(self._base.objective.terms(theta)[0] + self._row.terms(theta)[0])
