"""What the Gaussian families share once their scales and prior are fixed."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.errors import listing
from pplbayes.families.base import Resolved, Stack
from pplbayes.families.gaussian.prior import Prior
from pplbayes.families.gaussian.summary import summarise, units_of
from pplbayes.findings import Finding
from pplbayes.kernels.blocks import Floats, Positions, Units
from pplbayes.kernels.moments import Moments, Scatter

if TYPE_CHECKING:
    import xarray as xr

VARIANCE_FLOOR = 1e-9
"""The least variance that maximum likelihood gives in any direction, as a share of the columns' own."""

SCATTER: dict[str, Scatter] = {
    "full": "each",
    "tied": "pooled",
    "diagonal": "diagonal",
    "spherical": "diagonal",
}


def family_name(covariance: str) -> str:
    return "gaussian" if covariance == "full" else f"gaussian-{covariance}"


@dataclass(frozen=True, eq=False)
class ResolvedGaussian(Resolved):
    """``order`` sorts the features for the Wishart; ``is_tuned`` marks the prior's numbers set from the data.

    A stack of hyperparameters holds each posterior's ``location`` and its ``count`` (the mean's strength),
    and the precision's ``dof`` and ``scatter``.
    """

    covariance: str
    prior: Prior
    order: Positions
    is_tuned: NDArray[np.bool_]

    @property
    def units(self) -> Units:
        return units_of(self.scaling)

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self.columns[column] for column in self.units.columns)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(str, self.classes))

    def state(self) -> dict[str, NDArray[Any]]:
        prior = {f"prior_{name}": np.asarray(value) for name, value in self.prior._asdict().items()}
        return prior | {"order": self.order, "is_tuned": self.is_tuned.astype(np.int8)}

    def findings(self) -> list[Finding]:
        found = []
        ignored = np.array(self.columns)[~self.scaling.used]
        if len(ignored) == len(self.columns):
            message = "Every column is constant or empty, so every row gets the class prior."
            found.append(Finding("constant_columns", "warning", message, "Check that X holds the features."))
        elif len(ignored):
            message = f"Ignored, because constant or empty in the training rows: {listing(ignored, 20)}."
            found.append(Finding("constant_columns", "note", message))
        if self.is_tuned.any():
            chosen = [name for name, is_tuned in zip(Prior._fields, self.is_tuned, strict=True) if is_tuned]
            values = ", ".join(f"{name}={getattr(self.prior, name):.3g}" for name in chosen)
            message = f"The Gaussian prior was set from the training rows: {values}."
            found.append(
                Finding("tuned_prior", "note", message, "Pass prior=pb.GaussianPrior(...) to fix it.")
            )
        return found

    def describe(self, parameters: Stack) -> "xr.Dataset":
        import xarray as xr

        _, center, scale = self.units
        variables = {"mean": (("sample", "label", "feature"), center + scale * parameters["mean"])}
        spread = xr.Dataset(variables | self._describe_spread(parameters, scale))
        names = {name: list(self.features) for name in ("feature", "feature_other") if name in spread.dims}
        return spread.assign_coords({"label": self.classes} | names)

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        noise = rng.standard_normal((len(y), len(self.features)))
        scaled = parameters["mean"][draw, y] + self._colour(parameters, draw, y, noise)
        return Table(self.scaling.undo(scaled), self.columns)

    @abstractmethod
    def _describe_spread(self, parameters: Stack, scale: Floats) -> dict[str, Any]:
        """The covariance or variance in the user's units, with its dimensions."""

    @abstractmethod
    def _colour(self, parameters: Stack, draw: Positions, y: Positions, noise: Floats) -> Floats:
        """Turn standard normal rows into rows with their classes' covariances."""

    def _moments(self, data: Labelled) -> tuple[Moments, Moments]:
        return summarise(data, SCATTER[self.covariance]).scaled(self.scaling)

    def _with_mean_prior(self, moments: Moments) -> Moments:
        """The prior on the means acts as ``mean_strength`` more rows in each class."""
        count, mean = np.full_like(moments.count, self.prior.mean_strength), self.prior.mean
        return moments + Moments(
            count, np.broadcast_to(mean, moments.mean.shape), np.zeros_like(moments.scatter)
        )

    def _likelihood_findings(self, is_floored: NDArray[np.bool_], by_column: Moments) -> tuple[Finding, ...]:
        """Say where maximum likelihood does not exist."""
        found = []
        remedy = 'Use inference="posterior" or "mode", which need no such repair.'
        if is_floored.any():
            sizes = by_column.count.max(axis=1)[is_floored] if self.covariance != "tied" else ()
            whose = (
                "the covariance that the classes share"
                if self.covariance == "tied"
                else f"the class {listing(self.classes[is_floored], 30)} (with as few as {min(sizes):g} rows)"
            )
            message = (
                f"Maximum likelihood does not exist for {whose}: in some direction "
                f"of the {len(self.features)} columns the rows do not vary. Variances were floored at "
                f"{VARIANCE_FLOOR:g} of each column's own, so probabilities may be far too sure."
            )
            found.append(Finding("variance_floor", "warning", message, remedy))
        unseen = np.argwhere(by_column.count == 0)
        if len(unseen):
            message = (
                f"The class {listing(self.classes[np.unique(unseen[:, 0])])} has no value in the column "
                f"{listing(np.array(self.features)[np.unique(unseen[:, 1])])}, so maximum likelihood says "
                "nothing there. The estimate starts from the column's overall mean and variance."
            )
            found.append(Finding("unobserved_column", "warning", message, remedy))
        return tuple(found)
