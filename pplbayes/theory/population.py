"""The classes' densities together, and the rules that read them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pplbayes.data.intake import as_table
from pplbayes.data.table import Categories, Table
from pplbayes.decision import normalise
from pplbayes.errors import DataError
from pplbayes.kernels.blocks import Floats, Positions
from pplbayes.theory.density import Density, aligned_factors
from pplbayes.theory.elliptical import Elliptical

type Chooser = Callable[[Floats], Positions]
"""From rows to the position of each one's action."""


@dataclass(frozen=True, eq=False)
class Population:
    """The ``densities`` describe the columns at ``positions``; any others stand at ``fill`` and are ignored.

    ``scorer``, if there is one, gives all classes' log densities at once.
    """

    densities: list[Density]
    classes: NDArray[Any]
    columns: tuple[str, ...]
    positions: Positions
    fill: Floats
    named: bool = False
    categories: Categories = field(default_factory=dict)
    scorer: Callable[[Floats], Floats] | None = None

    @property
    def is_discrete(self) -> tuple[bool, ...]:
        return self.densities[0].is_discrete

    @property
    def features(self) -> list[str]:
        return [self.columns[position] for position in self.positions]

    @cached_property
    def normals(self) -> list[Elliptical] | None:
        found = [density.normal for density in self.densities if density.normal is not None]
        return found if len(found) == len(self.densities) else None

    @cached_property
    def blocks(self) -> list[list[Density]]:
        return aligned_factors(self.densities)

    def log_density(self, x: Floats) -> Floats:
        """Of shape (row, label)."""
        if self.scorer is not None:
            return self.scorer(x)
        return np.array([density.log_density(x) for density in self.densities]).T

    def read(self, X: Any) -> Floats:
        """The user's rows as the densities take them. A flat list is one row, or in one dimension many."""
        if isinstance(X, pd.Series | Mapping):
            X = pd.Series(X)
            X = X.to_frame(self.columns[0]) if len(self.columns) == 1 else X.to_frame().T
        elif not hasattr(X, "columns") and np.ndim(X[:1] if isinstance(X, list | tuple) else X) < 2:
            X = np.array(X, dtype=object if self.categories else None, ndmin=1)
            X = X[:, None] if len(self.columns) == 1 else X[None]
        rows = as_table(X, self.columns if self.named else None, self.categories)
        if len(rows.columns) != len(self.columns):
            raise DataError(
                f"X has {len(rows.columns)} features, but the problem has {len(self.columns)}. "
                "Mark a missing feature with NaN."
            )
        return rows.dense()[:, self.positions]

    def show(self, x: Floats) -> Any:
        """The inverse of ``read``: an array, or a DataFrame if the features have names."""
        values = np.tile(self.fill, (len(x), 1))
        values[:, self.positions] = x
        if not self.named and not self.categories:
            return values
        frame = Table(values, self.columns, categories=self.categories).to_frame()
        return frame if self.named else frame.to_numpy()


class Policy(NamedTuple):
    """The Bayes rule for some class weights and costs: argmin Σ weight[label] p(x | label) costs[label, action]."""

    log_weights: Floats
    costs: Floats

    def excess(self, log_density: Floats) -> tuple[Floats, Floats]:
        """Each action's risk above the least, of shape (action, row), and how much of that may be rounding."""
        regret = self.costs - self.costs.min(axis=1, keepdims=True)
        risks = regret.T @ normalise.proba(log_density, self.log_weights).T
        least = risks.min(axis=0)
        top = np.nan_to_num(log_density.max(axis=1), posinf=0.0, neginf=0.0)
        noise = 2e-14 + 2e-15 * np.abs(top)
        rounding = noise * least
        if len(far := np.flatnonzero(noise > 1e-3)):  # rounding can swamp log odds that look certain
            ranked = np.sort(log_density[far] + self.log_weights, axis=1)
            rounding[far] = np.where(ranked[:, -2] > ranked[:, -1] - 4 * noise[far], np.inf, 0.0)
        return risks - least, rounding

    def choose(self, log_density: Floats) -> Positions:
        """As in the decision layer, a tie goes to the earlier action."""
        excess, rounding = self.excess(log_density)
        return (excess <= rounding).argmax(axis=0)

    def cuts(self) -> tuple[Floats, Positions]:
        """For two classes, the values of log second(x) - log first(x) at which the action changes; and the actions."""
        gaps = np.array([one - other for one, other in combinations(self.costs.T, 2)])
        gaps = gaps[gaps[:, 0] * gaps[:, 1] < 0]
        cuts = np.unique(np.log(-gaps[:, 0] / gaps[:, 1]) + self.log_weights[0] - self.log_weights[1])
        cuts = cuts[np.isfinite(cuts)]
        between = np.concatenate(
            [cuts[:1] - 1, (cuts[1:] + cuts[:-1]) / 2, cuts[-1:] + 1] if len(cuts) else [[0.0]]
        )
        actions = self.choose(np.column_stack([np.zeros(len(between)), between]))
        changes = np.flatnonzero(np.diff(actions))
        return cuts[changes], actions[np.append(0, changes + 1)]


def zero_one(n_classes: int) -> Floats:
    return 1 - np.eye(n_classes)


def log_of(values: ArrayLike) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)
