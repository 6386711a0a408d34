"""Independent continuous columns with no assumed shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling
from pplbayes.errors import PplbayesError, listing
from pplbayes.families.base import Family, Resolved, Stack
from pplbayes.families.discrete.bins import Bins, quantile_edges
from pplbayes.families.discrete.counted import given_smoothing, is_number, restored
from pplbayes.families.discrete.tabulated import Tabulated
from pplbayes.families.discrete.tuning import settle
from pplbayes.findings import Finding
from pplbayes.kernels.blocks import Floats

if TYPE_CHECKING:
    import xarray as xr

type Binning = int | Sequence[float] | None

MOST_BINS = 10_000
_MOST_DEFAULT_BINS = 100


class Histogram(Family):
    """Each column's density is a histogram: p(x[j] | class) = p[class, j, bin] / width, with p ~ Dirichlet.

    The classes share the bins. The outer two go on beyond the training range with a heavy tail, so the
    density integrates to one over the whole line, and a far value counts as the nearest bin does.

    Parameters
    ----------
    bins
        A number of bins of equal frequency, a list of edges, or a mapping from column names to either.
        By default there are about 2 ∛rows of them.
    alpha, pooling
        The smoothing, as in ``Categorical``.

    Examples
    --------
    >>> import pplbayes as pb
    >>> clf = pb.BayesClassifier(pb.Histogram(bins=[0, 1, 2], alpha=1))
    >>> clf.fit([[0.2], [0.7], [1.1], [1.6]], list("aabb")).predict_proba([[9.0]]).round(2).tolist()
    [[0.25, 0.75]]
    """

    name = "histogram"

    def __init__(
        self,
        bins: Binning | Mapping[str, Binning] = None,
        alpha: float | None = None,
        pooling: float | None = None,
    ) -> None:
        self.bins = bins
        self.alpha = alpha
        self.pooling = pooling

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedHistogram":
        columns, smoothing = data.rows.columns, given_smoothing(self.alpha, self.pooling)
        given = self.bins if isinstance(self.bins, Mapping) else dict.fromkeys(columns, self.bins)
        given = {str(name): binning for name, binning in given.items()}
        if unknown := sorted(set(given) - set(columns)):
            raise PplbayesError(
                f"bins names the column {listing(unknown)}, but X has {listing(columns, 12)}."
            )
        bins = Bins.of([_edges(given.get(name), data, position) for position, name in enumerate(columns)])
        family = ResolvedHistogram(columns, data.classes, bins, smoothing, np.zeros(0))
        return settle(family, family.survey(data), data, needs_prior and self.alpha is None, self.pooling)

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "ResolvedHistogram":
        bins = Bins(*Bins.plain(state["sizes"]), state["edges"])
        return ResolvedHistogram(columns, classes, bins, *restored(state))


@dataclass(frozen=True, eq=False)
class ResolvedHistogram(Tabulated):
    """``late`` names the columns that began to vary only after the bins were set."""

    scaling: Bins
    late: tuple[str, ...] = ()

    name = Histogram.name

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {"sizes": self.scaling.sizes, "edges": self.scaling.edges}

    def findings(self) -> list[Finding]:
        if not self.late:
            return super().findings()
        message = f"The column {listing(self.late)} has no bins, because it did not vary in the first batch."
        remedy = "Start with a larger batch, or give its edges in bins."
        return [Finding("ignored column", "warning", message, remedy), *super().findings()]

    def absorb(self, statistics: Stack, data: Labelled) -> tuple[Resolved, Stack]:
        late = list(self.late)
        for column in np.flatnonzero(~self.scaling.used):
            values = data.rows.values[:, column]
            if ((values == values) & (values != self.scaling.by_column[column][0])).any():
                late.append(self.columns[column])
        return Tabulated.absorb(replace(self, late=tuple(dict.fromkeys(late))), statistics, data)

    def describe(self, parameters: Stack) -> "xr.Dataset":
        import xarray as xr

        bins = self.scaling
        used = [(self.columns[column], bins.by_column[column]) for column in np.flatnonzero(bins.used)]
        coords = {
            "label": self.classes,
            "bin": [f"{name}[{number}]" for name, edges in used for number in range(len(edges) - 1)],
            "lower": ("bin", [edge for _, edges in used for edge in edges[:-1]]),
            "upper": ("bin", [edge for _, edges in used for edge in edges[1:]]),
        }
        probability = self._probabilities(parameters)[..., np.repeat(bins.used, bins.sizes)]
        return xr.Dataset({"probability": (("sample", "label", "bin"), probability)}, coords)

    def _observe(self, name: str, p: Any, x: Any, size: int) -> None:
        import pymc as pm

        lower = np.arange(float(size))
        pm.Mixture(name, p, pm.Uniform.dist(lower, lower + 1), observed=x)


def _edges(binning: Any, data: Labelled, column: int) -> Floats:
    if binning is None:
        binning = int(np.clip(round(2 * np.cbrt(data.counts.sum())), 2, _MOST_DEFAULT_BINS))
    if isinstance(binning, Integral) and 2 <= int(binning) <= MOST_BINS:
        return quantile_edges(data.rows.values[:, column], data.weights, int(binning))
    edges = np.asarray(binning if np.ndim(np.asarray(binning, dtype=object)) == 1 else [], dtype=object)
    if 3 <= len(edges) <= MOST_BINS + 1 and all(map(is_number, edges)) and (np.diff(edges) > 0).all():
        return edges.astype(np.float64)
    raise PplbayesError(
        f"bins for the column {data.rows.columns[column]!r} must be a whole number from 2 to {MOST_BINS:,}, "
        f"or three or more finite edges in rising order, not {binning!r}. The outer bins have no end."
    )
