"""Diagonal and spherical covariances. A missing cell only lowers a count, so everything is in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.families.base import Stack, Step
from pplbayes.families.gaussian import models
from pplbayes.families.gaussian.resolved import ResolvedGaussian, family_name
from pplbayes.families.gaussian.summary import VARIANCE_FLOOR
from pplbayes.graph.definition import Definition
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, spans
from pplbayes.kernels.gaussian import diagonal_log_density, independent_t_log_density, radial, standardised
from pplbayes.kernels.left_out import independent_left_out
from pplbayes.kernels.moments import Moments, ratio


@dataclass(frozen=True, eq=False)
class IndependentGaussian(ResolvedGaussian):
    """Normal-Gamma classes. A spherical class has one precision, a diagonal class one for each feature."""

    @property
    def is_spherical(self) -> bool:
        return self.covariance == "spherical"

    @property
    def prior_dof(self) -> float:
        return self.prior.strength * (max(len(self.order), 1) if self.is_spherical else 1)

    @property
    def definition(self) -> Definition:
        function = partial(models.independent, self.prior, self.prior_dof, self.is_spherical)
        return Definition(family_name(self.covariance), function, False, self.features, self.labels)

    @property
    def factors(self) -> list[Positions]:
        """A spherical class's columns share a variance, so its predictive is no product."""
        everything = np.arange(len(self.columns))
        return [everything] if self.is_spherical else list(everything[:, None])

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        moments = self._moments(data)[1]
        yield self._optimum(moments, moments, use_prior=use_prior)

    def _optimum(self, moments: Moments, by_column: Moments, *, use_prior: bool) -> Step:
        mean, precision, is_floored = self.peak(moments, use_prior=use_prior)
        findings = () if use_prior else self._likelihood_findings(is_floored, by_column)
        return Step(self.parameters(mean[None], precision[None]), 0.0, findings)

    def peak(self, moments: Moments, *, use_prior: bool) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        if use_prior:
            mean, _, dof, scatter = self.posterior(moments).values()
            return mean, self._doubled_power(dof, mean) / scatter, np.zeros(len(mean), dtype=bool)
        count, scatter = self._pool(moments.count), self._pool(moments.scatter)
        variance = np.where(count > 0, ratio(scatter, count), 1.0)
        return moments.mean, 1 / np.maximum(variance, VARIANCE_FLOOR), (variance < VARIANCE_FLOOR).any(axis=1)

    def log_prior(self, mean: Floats, precision: Floats) -> Floats:
        prior, dof = self.prior, self.prior_dof
        squares = dof * prior.covariance + prior.mean_strength * self._pool((mean - prior.mean) ** 2)
        return (self._doubled_power(dof, mean) * np.log(precision) - precision * squares).sum(axis=1) / 2

    def _doubled_power(self, dof: Floats | float, mean: Floats) -> Floats | float:
        """Of the precision. Each mean's density adds one, and the Jacobian cancels the Gamma's -2."""
        return dof + (mean.shape[1] if self.is_spherical else 1)

    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        mean = parameters["mean"]
        scores = diagonal_log_density(
            rows.values, _flat(mean), _flat(self._variance(parameters)), units=self.units
        )
        return scores.reshape(*mean.shape[:2], len(rows)).mT

    def log_density_by_column(self, stack: Stack, rows: Table, *, conjugate: bool) -> Floats | None:
        if conjugate and self.is_spherical:
            return None
        if conjugate:
            centre, spread = stack["location"][0], (stack["scatter"] * (1 + 1 / stack["count"]))[0]
        else:
            centre, spread = stack["mean"][0], self._variance(stack)[0]
        terms = np.zeros((len(self.columns), len(rows), len(self.classes)))
        for feature, (column, center, scale) in enumerate(zip(*self.units, strict=True)):
            cells = standardised(rows.values[:, column, None], center, scale)
            distance = (cells - centre[:, feature]) ** 2 / spread[:, feature]
            dof = stack["dof"][0, :, feature] if conjugate else None
            scores = radial(distance, np.log(spread[:, feature]), 1, dof) - np.log(scale)
            terms[column] = np.where(np.isnan(cells), 0.0, scores)
        return terms

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        yield {name: value[None] for name, value in self.posterior(self._moments(data)[1]).items()}

    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        location, dof = hyperparameters["location"], _flat(hyperparameters["dof"])
        scatter = _flat(hyperparameters["scatter"] * (1 + 1 / hyperparameters["count"]))
        score = diagonal_log_density if self.is_spherical else independent_t_log_density
        scores = score(rows.values, _flat(location), scatter, dof=dof, units=self.units)
        return scores.reshape(*location.shape[:2], len(rows)).mT

    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        chosen = {name: values[which] for name, values in hyperparameters.items()}
        return self.parameters(*self.draw_one(chosen, rng))

    def draw_one(self, posterior: Stack, rng: np.random.Generator) -> tuple[Floats, Floats]:
        location, count, dof, scatter = (posterior[name] for name in ("location", "count", "dof", "scatter"))
        precision = np.maximum(rng.chisquare(dof), 1e-200) / scatter  # a tiny dof can give exactly 0
        return rng.normal(location, (count * precision) ** -0.5), precision

    def log_predictive_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        scores = self.log_predictive(hyperparameters, data.rows)[0]
        least = self.prior_dof * self.prior.covariance
        for rows in spans(len(data), BLOCK_CELLS // len(self.columns)):
            values, y = data.rows.values[rows], data.y[rows]
            location, count, dof, scatter = (
                hyperparameters[name][0, y] for name in ("location", "count", "dof", "scatter")
            )
            offsets = self.scaling.apply(values) - location
            own = independent_left_out(offsets, data.weights[rows, None], count, dof, scatter, least)
            scores[np.arange(rows.start, rows.stop), y] = own + self.scaling.log_jacobian(values)
        return scores

    def posterior(self, moments: Moments) -> Stack:
        joined = self._with_mean_prior(moments)
        return {
            "location": joined.mean,
            "count": joined.count,
            "dof": self.prior_dof + self._pool(moments.count),
            "scatter": self.prior_dof * self.prior.covariance + self._pool(joined.scatter),
        }

    def _pool(self, values: Floats) -> Floats:
        """Sum over the features that share a precision."""
        return values.sum(axis=-1, keepdims=True) if self.is_spherical else values

    def parameters(self, mean: Floats, precision: Floats) -> Stack:
        return {"mean": mean, "precision": precision[..., 0] if self.is_spherical else precision}

    def _variance(self, parameters: Stack) -> Floats:
        precision = parameters["precision"][..., None] if self.is_spherical else parameters["precision"]
        return np.broadcast_to(1 / precision, parameters["mean"].shape)

    def _describe_spread(self, parameters: Stack, scale: Floats) -> dict[str, Any]:
        return {"variance": (("sample", "label", "feature"), self._variance(parameters) * scale**2)}

    def _colour(self, parameters: Stack, draw: Positions, y: Positions, noise: Floats) -> Floats:
        return noise * np.sqrt(self._variance(parameters)[draw, y])


def _flat(values: Floats) -> Floats:
    """Make each (set, class) pair a component."""
    return values.reshape(values.shape[0] * values.shape[1], values.shape[2])
