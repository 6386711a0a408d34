"""Independent categorical columns."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.data.suspects import unlike_categories
from pplbayes.data.table import Categories, Table
from pplbayes.families.base import Family, Resolved, Stack
from pplbayes.families.discrete.cells import row_blocks
from pplbayes.families.discrete.counted import given_smoothing, restored
from pplbayes.families.discrete.levels import Levels
from pplbayes.families.discrete.tabulated import Tabulated
from pplbayes.families.discrete.tuning import settle
from pplbayes.findings import Finding
from pplbayes.kernels.blocks import map_blocks

if TYPE_CHECKING:
    import xarray as xr

_MANY_LEVELS = 20


class Categorical(Family):
    """Each column takes one of its levels: x[j] | class ~ Categorical(p[class, j]), with p ~ Dirichlet.

    Columns hold text, categories, booleans or whole numbers. A level that a pandas category declares gets
    prior mass even if no row shows it; any other new value counts as missing, and its row is flagged.

    Parameters
    ----------
    alpha
        Pseudo-counts for each level; 1 is Laplace's rule. By default, set by leave-one-out class log loss.
    pooling
        From 0, which spreads the pseudo-counts evenly, to 1, which spreads them like the levels of all
        classes together. By default it is tuned with ``alpha``, and 0 if ``alpha`` is given.

    Examples
    --------
    >>> import pplbayes as pb
    >>> X = [["red"], ["red"], ["red"], ["tan"]]
    >>> clf = pb.BayesClassifier(pb.Categorical(alpha=1)).fit(X, list("aabb"))
    >>> clf.predict_proba([["red"]]).round(2).tolist()
    [[0.6, 0.4]]
    """

    name = "categorical"
    reads_categories = True

    def __init__(self, alpha: float | None = None, pooling: float | None = None) -> None:
        self.alpha = alpha
        self.pooling = pooling

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedCategorical":
        rows, smoothing = data.rows, given_smoothing(self.alpha, self.pooling)
        guess = Levels.covering(rows)
        family = ResolvedCategorical(
            rows.columns, data.classes, guess, smoothing, np.zeros(0), rows.categories
        )
        survey = family.survey(data)
        counts = survey.statistics["counts"]
        is_declared = np.repeat([name in rows.categories for name in rows.columns], guess.sizes)
        levels = guess.keeping(is_declared | (rows.values.dtype == bool) | counts.any(axis=0))
        survey = survey._replace(statistics={"counts": levels.adopt(counts, guess)})
        family = replace(family, scaling=levels, doubts=_doubts(data, levels))
        return settle(family, survey, data, needs_prior and self.alpha is None, self.pooling)

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "ResolvedCategorical":
        levels = Levels(*Levels.plain(state["sizes"]), state["values"])
        categories = json.loads(state["categories"].tobytes())
        return ResolvedCategorical(columns, classes, levels, *restored(state), categories)


@dataclass(frozen=True, eq=False)
class ResolvedCategorical(Tabulated):
    """``categories`` names the levels of the coded columns."""

    scaling: Levels
    categories: Categories
    doubts: tuple[Finding, ...] = ()

    name = Categorical.name

    def state(self) -> dict[str, NDArray[Any]]:
        text = np.frombuffer(json.dumps(dict(self.categories)).encode(), dtype=np.uint8)
        return super().state() | {
            "sizes": self.scaling.sizes,
            "values": self.scaling.values,
            "categories": text,
        }

    def findings(self) -> list[Finding]:
        return [*self.doubts, *super().findings()]

    def unseen(self, rows: Table) -> NDArray[np.bool_]:
        marked = np.zeros(len(rows), dtype=bool)

        def mark(block: slice) -> None:
            values = rows.values[block]
            if (is_absent := self.scaling.slots(values) == self.scaling.n_slots).any():
                marked[block] = (is_absent & (values == values)).any(axis=1)

        if len(rows.categories) < len(self.columns):  # coding has already flagged the others
            map_blocks(mark, row_blocks(rows))
        return marked

    def absorb(self, statistics: Stack, data: Labelled) -> tuple[Resolved, Stack]:
        batch = Categorical().resolve(data, needs_prior=False)
        levels = self.scaling.union(batch.scaling)
        old, new = statistics["counts"], batch._counts(data)["counts"]
        total = {"counts": levels.adopt(old, self.scaling) + levels.adopt(new, batch.scaling)}
        return replace(self, scaling=levels, categories=data.rows.categories).following(total), total

    def describe(self, parameters: Stack) -> "xr.Dataset":
        import xarray as xr

        names = [
            f"{name}={self.categories[name][int(value)] if name in self.categories else int(value)}"
            for name, values in zip(self.columns, self.scaling.by_column, strict=True)
            if len(values) > 1
            for value in values
        ]
        probability = self._probabilities(parameters)[..., np.repeat(self.scaling.used, self.scaling.sizes)]
        coords = {"label": self.classes, "level": names}
        return xr.Dataset({"probability": (("sample", "label", "level"), probability)}, coords)

    def _observe(self, name: str, p: Any, x: Any, size: int) -> None:
        import pymc as pm

        pm.Categorical(name, p, observed=x)


def _doubts(data: Labelled, levels: Levels) -> tuple[Finding, ...]:
    kinds = unlike_categories(data.rows) | {
        name: "identifiers or measurements"
        for name, size in zip(data.rows.columns, levels.sizes, strict=True)
        if name not in data.rows.categories and size > max(_MANY_LEVELS, len(data) / 2)
    }
    return tuple(
        Finding(
            "unlike categories",
            "warning",
            f"The column {name!r} looks like {kind}, yet each of its values is modelled as a category.",
            "Drop it, turn it into numbers, or merge its values into a few groups.",
        )
        for name, kind in kinds.items()
    )
