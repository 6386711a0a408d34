"""One set of parameters to fit: a single class's, or those of a pooled model."""

from dataclasses import dataclass, replace

import numpy as np

from pplbayes.errors import FitError, listing
from pplbayes.graph.densities import RowTerms
from pplbayes.graph.objective import Objective
from pplbayes.inference.optimize import Maximum, Vector, climb, maximise

_FEW_STARTS, _MANY_STARTS = 2, 8
_SKETCH_ROWS = 100
_SAME_PEAK = 0.05  # nats


@dataclass(frozen=True)
class Group:
    """``owner`` names it in messages, as in "the class 'setosa'"."""

    objective: Objective
    owner: str
    rng: np.random.Generator

    def start(self, jitter: float) -> Vector:
        """A point near PyMC's initial one at which every row is possible."""
        centre = self.objective.start()
        for radius in (jitter, *np.geomspace(0.5, 30, 60)):
            theta = centre + self.rng.uniform(-radius, radius, len(centre))
            if self.objective(theta)[0] > -np.inf:
                return theta
        raise FitError(self._why_impossible(centre))

    def mode(self, max_iter: int, prior_weight: float = 1.0) -> Maximum:
        """The highest peak of the posterior found or, without the prior, the likelihood's peak next to that.

        Starting there keeps clear of degenerate peaks, and leaves unidentified parameters somewhere sensible.
        """
        objective, sketch = replace(self.objective, prior_weight=prior_weight), None
        rows, weights = objective.rows, objective.weights
        if len(rows) > 4 * _SKETCH_ROWS:
            few = self.rng.choice(len(rows), _SKETCH_ROWS, p=weights / weights.sum())
            sketch = replace(
                objective, rows=rows.take(few), weights=np.full(len(few), weights.sum() / len(few))
            )
        return maximise(objective, self._near_mode(max_iter), max_iter, sketch)

    def _near_mode(self, max_iter: int) -> Vector:
        """A rough climb from two starts, and from more if those reach different heights."""
        peaks: list[tuple[Vector, float, int]] = []
        while len(peaks) < _MANY_STARTS:
            peaks.append(
                climb(self.objective, self.start(0.5 + 0.2 * len(peaks)), min(max_iter, 150), 1e-2, 0.1)
            )
            if len(peaks) == _FEW_STARTS and abs(peaks[0][1] - peaks[1][1]) < _SAME_PEAK:
                break
        return max(peaks, key=lambda peak: peak[1])[0]

    def _why_impossible(self, theta: Vector) -> str:
        trace, rows = self.objective.trace, self.objective.rows
        terms = RowTerms(trace, self.objective.constrain(theta[None])).everything(rows)[..., 0]
        cells = [cells for variable in trace.observed for cells in variable.cells]
        opening = f"The model {trace.name!r} cannot be fitted to {self.owner}: "
        if np.isfinite(terms).all():
            return (
                opening
                + "its prior or gradient is not finite at any starting point. Check the priors, or set initval=."
            )
        row, term = np.argwhere(~np.isfinite(terms))[0]
        values = ", ".join(f"{value:.4g}" for value in rows.x[row, cells[term]][:6])
        return opening + (
            f"the value {values} in the column {listing(np.array(trace.columns)[cells[term]])} is impossible at every "
            "starting point. Choose a likelihood whose support covers the data, or set initval=. Note that "
            "standardize=True makes continuous columns partly negative."
        )
