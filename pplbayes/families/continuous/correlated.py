"""Multivariate Student-t classes: EM and Gibbs sampling over each row's hidden scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pplbayes.data.labelled import Labelled
from pplbayes.data.table import Table
from pplbayes.families.base import Stack, Step
from pplbayes.families.continuous import models
from pplbayes.families.continuous.cells import cells_of, tamed
from pplbayes.families.continuous.hidden_scales import HiddenScales, ScaledMoments
from pplbayes.families.gaussian.correlated import CorrelatedGaussian
from pplbayes.graph.definition import Definition
from pplbayes.kernels import wishart
from pplbayes.kernels.blocks import Floats, Positions, serial_blas
from pplbayes.kernels.distances import Ellipsoids, inverse_root
from pplbayes.kernels.lattice import interpolated
from pplbayes.kernels.moments import Moments
from pplbayes.kernels.student import mixed_radial

if TYPE_CHECKING:
    import xarray as xr

_RESCALINGS = 4


@dataclass(frozen=True, eq=False)
class CorrelatedStudent(CorrelatedGaussian):
    """Given the hidden scales it is a Gaussian with weighted rows, whose parameters and layout it keeps."""

    dof: float

    @property
    def definition(self) -> Definition:
        function = partial(models.correlated_student, self.prior, self.order, self.dof)
        return Definition("student-t-full", function, False, self.features, self.labels)

    def statistics(self, data: Labelled) -> None:
        return None

    def posterior(self, moments: Moments) -> Stack:
        if not isinstance(moments, ScaledMoments):
            return super().posterior(moments)
        plain = Moments(moments.count, moments.mean, moments.scatter)
        return super().posterior(plain) | {"dof": self.prior.strength + moments.rows}

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        return (
            self._ascend(data, use_prior) if len(self.order) else super().estimate(data, use_prior=use_prior)
        )

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        return self._sweep(data, rng) if len(self.order) else super().update(data, rng)

    def _ascend(self, data: Labelled, use_prior: bool) -> Iterator[Step]:
        rows, by_column, moments = self._start(data)
        best = -np.inf
        while True:
            with serial_blas:
                # Maximum likelihood divides by the sum of the factors, which reaches the same peak sooner.
                mean, precision, is_floored = self.peak(moments, use_prior=use_prior)
                distance, log_determinant = rows.distances(mean, precision)
                objective = rows.log_likelihood(distance, log_determinant, self.dof)
                objective += self.log_prior(mean, precision).sum() if use_prior else 0.0
                moments = rows.moments((self.dof + rows.size) / (self.dof + distance), mean, precision)
            # At the floor, rounding would keep the objective trembling for ever.
            best = max(best, objective) if is_floored.any() else objective
            findings = () if use_prior else self._likelihood_findings(is_floored, by_column)
            yield Step(self.parameters(mean[None], precision[None]), best, findings)

    def _sweep(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        rows, by_column, moments = self._start(data)
        while True:
            posterior = self.posterior(moments)
            yield {name: value[None] for name, value in posterior.items()}
            with serial_blas:
                mean, precision = self.draw_one(posterior, rng)
                self.redraw_unseen(mean, precision, by_column.count == 0, rng)
                # The sum of the factors of a row's copies is Gamma too, for any weight.
                totals = rng.standard_gamma(rows.weights * (self.dof + rows.size) / 2).clip(min=1e-30)
                totals *= 2 / (self.dof + rows.distances(mean, precision)[0])
                by_class = np.bincount(rows.y, totals, len(mean))
                gain = self._rescaling(by_class, rows.count[:, 0], mean, precision, rng)
                factors = totals * gain[rows.y] / rows.weights
                moments = rows.moments(factors, mean, precision / gain[:, None, None], rng)

    @serial_blas
    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        root = np.linalg.cholesky(self._precision(parameters) / self.dof).mT
        return self._score(rows, parameters["mean"], root, dof=np.full((1, 1, 1), self.dof))

    @serial_blas
    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        """Exact in the parameters, and by quadrature over the new row's hidden scale."""
        n_sets, n_classes, n_features = hyperparameters["location"].shape
        count, dof = hyperparameters["count"].ravel(), hyperparameters["dof"].ravel()
        root = inverse_root(hyperparameters["scatter"]).reshape(len(count), n_features, n_features)
        ellipsoids = Ellipsoids(hyperparameters["location"].reshape(len(count), 1, n_features), root)
        cells = cells_of(rows.values, self.units)
        present, scores = ~np.isnan(cells), np.zeros((len(count), len(rows)))
        sizes = present.sum(axis=0)
        for size in np.unique(sizes[sizes > 0]).tolist():
            points = cells[:, sizes == size]
            if size == n_features:
                distance = ellipsoids.complete(np.vstack([points, np.ones(points.shape[1])]))
                log_determinant = ellipsoids.log_determinant
            else:
                distance, log_determinant = ellipsoids.marginal(points)
            radii = np.sqrt(distance[:, 0] * dof[:, None])
            radial = partial(mixed_radial, size, self.dof, count, dof)
            scores[:, sizes == size] = interpolated(radial, radii) - log_determinant[:, 0] / 2
        scores -= np.log(self.units.scale) @ present
        return scores.reshape(n_sets, n_classes, len(rows)).mT

    def describe(self, parameters: Stack) -> "xr.Dataset":
        return super().describe(parameters).rename(mean="location", covariance="scale_matrix")

    def simulate(self, parameters: Stack, draw: Positions, y: Positions, rng: np.random.Generator) -> Table:
        noise = rng.standard_normal((len(y), len(self.order)))
        noise *= np.sqrt(self.dof / rng.chisquare(self.dof, (len(y), 1)))
        scaled = parameters["mean"][draw, y] + self._colour(parameters, draw, y, noise)
        return Table(self.scaling.undo(scaled), self.columns)

    def _start(self, data: Labelled) -> tuple[HiddenScales, Moments, ScaledMoments]:
        """The rows, each column's moments without outliers, and uncorrelated moments to begin from."""
        rows = HiddenScales(cells_of(data.rows.values, self.units).T, data.y, data.weights, len(self.classes))
        by_column = self._moments(tamed(data))[1]
        start = wishart.uncorrelated(by_column, len(self.classes))
        return rows, by_column, ScaledMoments(**vars(start), rows=rows.count)

    def _rescaling(
        self, totals: Floats, count: Floats, mean: Floats, precision: Floats, rng: np.random.Generator
    ) -> Floats:
        """A gain to multiply each class's factors and divide its precision by, drawn by Metropolis steps.

        The rows cannot tell the difference, so Gibbs sampling alone crawls along this direction.
        """
        prior, size = self.prior, len(self.order)
        offset = mean - prior.mean
        spread = (
            prior.strength * prior.covariance + prior.mean_strength * offset[:, :, None] * offset[:, None]
        )
        rising, falling = self.dof * totals / 2, (precision * spread).sum(axis=(1, 2)) / 2
        powers = (self.dof * count / 2, size * (prior.strength + size) / 2)
        steps = rng.standard_normal((_RESCALINGS, len(mean))) * 2.4 / np.sqrt(powers[0] + powers[1])
        log_gain, height = np.zeros(len(mean)), -rising - falling
        for step, allowance in zip(steps, rng.standard_exponential(steps.shape), strict=True):
            tried = log_gain + step
            reached = (powers[0] - powers[1]) * tried - rising * np.exp(tried) - falling * np.exp(-tried)
            log_gain, height = np.where(reached > height - allowance, [tried, reached], [log_gain, height])
        return np.exp(log_gain)
