"""What the Gaussian families share once their scales and prior are fixed."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.errors import FitError, listing
from pplbayes.families.base import Resolved, Stack, Step
from pplbayes.families.gaussian.prior import GaussianPrior, Prior
from pplbayes.families.gaussian.summary import SCATTER, VARIANCE_FLOOR, Summary, summarise, units_of
from pplbayes.families.gaussian.tuning import grown_prior
from pplbayes.findings import Finding
from pplbayes.kernels.blocks import Floats, Positions, Units
from pplbayes.kernels.moments import Moments

if TYPE_CHECKING:
    import xarray as xr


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
    settings: GaussianPrior

    @property
    def units(self) -> Units:
        return units_of(self.scaling)

    def state(self) -> dict[str, NDArray[Any]]:
        prior = {f"prior_{name}": np.asarray(value) for name, value in self.prior._asdict().items()}
        return prior | {"order": self.order, "is_tuned": self.is_tuned.astype(np.int8)}

    def findings(self) -> list[Finding]:
        found = super().findings()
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

    def with_smoothing(self, factor: float) -> Self | None:
        if not self.is_tuned[Prior._fields.index("strength")]:
            return None
        return replace(self, prior=self.prior._replace(strength=factor * self.prior.strength))

    def statistics(self, data: Labelled) -> Stack | None:
        if SCATTER[self.covariance] != "diagonal" and len(data.rows.incomplete):
            return None
        return summarise(data, SCATTER[self.covariance]).to_arrays()

    def absorb(self, statistics: Stack, data: Labelled) -> tuple[Self, Stack]:
        if (batch := self.statistics(data)) is None:
            raise FitError(
                f"This batch has missing cells, for which a {self.covariance} covariance has no sufficient "
                'statistics. Call fit on all the rows, or use pb.Gaussian("diagonal").'
            )
        summary = Summary.from_arrays(statistics) + Summary.from_arrays(batch)
        scaling = summary.scaling()
        prior = grown_prior(self.settings, self.prior, self.covariance, self.columns, summary, scaling)
        return replace(self, scaling=scaling, prior=prior, order=summary.order(scaling)), summary.to_arrays()

    def conclude(self, statistics: Stack, method: str) -> Step:
        complete, by_column = Summary.from_arrays(statistics).scaled(self.scaling)
        moments = by_column if SCATTER[self.covariance] == "diagonal" else complete
        if method == "posterior":
            return Step({name: value[None] for name, value in self.posterior(moments).items()}, 0.0)
        return self._optimum(moments, by_column, use_prior=method == "mode")

    @abstractmethod
    def posterior(self, moments: Moments) -> Stack:
        """The hyperparameters given these moments, without the axis of sets."""

    @abstractmethod
    def peak(self, moments: Moments, *, use_prior: bool) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """The best means and precisions for any number of groups, and which precisions met the floor."""

    @abstractmethod
    def log_prior(self, mean: Floats, precision: Floats) -> Floats:
        """Of each precision with its means, on the unconstrained scale and up to a constant."""

    @abstractmethod
    def draw_one(self, posterior: Stack, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Means and precisions from the hyperparameters that ``posterior`` returned."""

    @abstractmethod
    def parameters(self, mean: Floats, precision: Floats) -> Stack:
        """Sets of means and precisions as the PyMC model's free variables."""

    @abstractmethod
    def _optimum(self, moments: Moments, by_column: Moments, *, use_prior: bool) -> Step:
        """The estimate in closed form."""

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
