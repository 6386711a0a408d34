"""Full and tied covariances: closed forms, or EM and data augmentation when cells are missing."""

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
from pplbayes.families.gaussian.summary import VARIANCE_FLOOR, gaps_of
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition
from pplbayes.kernels import left_out, wishart
from pplbayes.kernels.blocks import BLOCK_CELLS, Floats, Positions, serial_blas, spans
from pplbayes.kernels.distances import inverse_root
from pplbayes.kernels.gaps import Gaps
from pplbayes.kernels.gaussian import correlated_log_density
from pplbayes.kernels.moments import Moments, ratio


@dataclass(frozen=True, eq=False)
class CorrelatedGaussian(ResolvedGaussian):
    """Normal-Wishart classes. Inside, matrices always have a class axis, of length 1 if they are tied."""

    @property
    def is_tied(self) -> bool:
        return self.covariance == "tied"

    @property
    def definition(self) -> Definition:
        function = partial(models.tied if self.is_tied else models.full, self.prior, self.order)
        return Definition(family_name(self.covariance), function, self.is_tied, self.features, self.labels)

    def estimate(self, data: Labelled, *, use_prior: bool) -> Iterator[Step]:
        complete, by_column = self._moments(data)
        return self._climb(*gaps_of(data, self.scaling, complete), by_column, use_prior)

    def _optimum(self, moments: Moments, by_column: Moments, *, use_prior: bool) -> Step:
        return next(self._climb(moments, None, by_column, use_prior))

    def _climb(
        self, complete: Moments, gaps: Gaps | None, by_column: Moments, use_prior: bool
    ) -> Iterator[Step]:
        moments = complete if gaps is None else wishart.uncorrelated(by_column, len(complete.scatter))
        findings: tuple[Finding, ...] = ()
        while True:
            with serial_blas:
                mean, precision, is_floored = self.peak(moments, use_prior=use_prior)
                objective = wishart.log_likelihood(complete, mean, precision)
                if use_prior:
                    objective += self.log_prior(mean, precision).sum()
                else:
                    findings = self._likelihood_findings(is_floored, by_column)
                if gaps is not None:
                    expected, log_likelihood = gaps.expected(mean, precision)
                    moments, objective = complete + expected, objective + log_likelihood
            yield Step(self.parameters(mean[None], precision[None]), objective, findings)
            if gaps is None:
                return

    @serial_blas
    def log_density(self, parameters: Stack, rows: Table) -> Floats:
        return self._score(rows, parameters["mean"], np.linalg.cholesky(self._precision(parameters)).mT)

    def linear_rule(self, parameters: Stack) -> tuple[Floats, Floats] | None:
        if not self.is_tied:
            return None
        (columns, center, scale), mean = self.units, parameters["mean"][0]
        pulls, weights = mean @ self._precision(parameters)[0, 0], np.zeros((len(mean), len(self.columns)))
        weights[:, columns] = pulls / scale
        return weights, -np.vecdot(pulls, mean / 2 + center / scale)

    def update(self, data: Labelled, rng: np.random.Generator) -> Iterator[Stack]:
        complete, by_column = self._moments(data)
        complete, gaps = gaps_of(data, self.scaling, complete)
        if gaps is None:
            yield {name: value[None] for name, value in self.posterior(complete).items()}
            return
        posterior = self.posterior(wishart.uncorrelated(by_column, len(complete.scatter)))
        while True:
            with serial_blas:
                mean, precision = self.draw_one(posterior, rng)
                self.redraw_unseen(mean, precision, by_column.count == 0, rng)
                posterior = self.posterior(complete + gaps.sampled(mean, precision, rng))
            yield {name: value[None] for name, value in posterior.items()}

    @serial_blas
    def log_predictive(self, hyperparameters: Stack, rows: Table) -> Floats:
        root = inverse_root(hyperparameters["scatter"])
        n_matrices = root.shape[0] * root.shape[1]
        stretch = (1 + 1 / hyperparameters["count"]).reshape(n_matrices, -1, 1)
        dof = hyperparameters["dof"].reshape(n_matrices, 1, 1)
        return self._score(rows, hyperparameters["location"], root, stretch=stretch, dof=dof)

    @serial_blas
    def draw(self, hyperparameters: Stack, which: Positions, rng: np.random.Generator) -> Stack:
        sets, positions = np.unique(which, return_inverse=True)
        root = inverse_root(hyperparameters["scatter"][sets])
        parts = []
        for some in spans(len(which), 4 * BLOCK_CELLS // max(root[0].size, 1)):
            location, count, dof = (
                hyperparameters[name][which[some]] for name in ("location", "count", "dof")
            )
            parts.append(self.parameters(*wishart.draw(location, count, dof, root[positions[some]], rng)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def log_predictive_left_out(self, hyperparameters: Stack, data: Labelled) -> Floats:
        location, count, dof, scatter = (
            hyperparameters[name][0] for name in ("location", "count", "dof", "scatter")
        )
        root = inverse_root(scatter)
        scores = np.empty((len(data), len(location)))
        for rows in spans(len(data), 4 * BLOCK_CELLS // max(location.shape)):
            values, y = data.rows.values[rows], data.y[rows]
            scaled = self.scaling.apply(values)
            products, size = left_out.products(scaled, y, location, root), (~np.isnan(scaled)).sum(axis=1)
            weights = data.weights[rows] * (size > 0)  # an empty row was never counted
            scores[rows] = left_out.correlated_left_out(products, y, weights, size, count, dof).T
            scores[rows] += self.scaling.log_jacobian(values)[:, None]
        return scores

    def posterior(self, moments: Moments) -> Stack:
        """``dof`` is that of the predictive Student-t; the Wishart has d - 1 more."""
        joined = self._with_mean_prior(moments)
        return {
            "location": joined.mean,
            "count": joined.count,
            "dof": self.prior.strength + moments.per_scatter(moments.count),
            "scatter": self.prior.strength * self.prior.covariance + joined.scatter,
        }

    def redraw_unseen(
        self, mean: Floats, precision: Floats, unseen: NDArray[np.bool_], rng: np.random.Generator
    ) -> None:
        """Draw from the prior, in place, how the columns that a class never shows depend on its others.

        The data say nothing of those parameters, so this is exact. Imputation alone would take them across
        their prior in steps as small as a standard error.
        """
        for label in np.flatnonzero(unseen.any(axis=1)):
            hidden, own = unseen[label], precision[label % len(precision)]
            if self.is_tied:
                fresh_mean = self.prior.mean + rng.standard_normal(len(own)) @ inverse_root(
                    own * self.prior.mean_strength
                )
            else:
                root = inverse_root(self.prior.strength * self.prior.covariance)[None]
                count, dof = np.array([[[self.prior.mean_strength]], [[self.prior.strength]]])
                (fresh_mean,), (fresh,) = wishart.draw(self.prior.mean[None], count, dof, root, rng)
                own += wishart.conditional_part(fresh, hidden) - wishart.conditional_part(own, hidden)
            pull = own[np.ix_(hidden, ~hidden)] @ (mean[label] - fresh_mean)[~hidden]
            mean[label, hidden] = fresh_mean[hidden] - np.linalg.solve(own[np.ix_(hidden, hidden)], pull)

    def peak(self, moments: Moments, *, use_prior: bool) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        if not use_prior:
            count = moments.per_scatter(moments.count)[:, :, None]
            covariance = np.where(count > 0, ratio(moments.scatter, count), np.eye(len(self.order)))
            return moments.mean, *wishart.floored_inverse(covariance, VARIANCE_FLOOR)
        location, _, dof, scatter = self.posterior(moments).values()
        root = inverse_root(_reordered(scatter, self.order))
        in_order = root.mT @ (self._powers(dof, len(location) // len(root))[:, :, None] * root)
        return location, _reordered(in_order, np.argsort(self.order)), np.zeros(len(root), dtype=bool)

    def log_prior(self, mean: Floats, precision: Floats) -> Floats:
        prior, factor = self.prior, np.linalg.cholesky(_reordered(precision, self.order))
        powers = self._powers(prior.strength, len(mean) // len(precision))
        offsets = (mean - prior.mean).reshape(len(precision), len(mean) // len(precision), mean.shape[1])
        squares = prior.strength * prior.covariance + prior.mean_strength * offsets.mT @ offsets
        return np.log(np.einsum("gii->gi", factor)) @ powers - np.einsum("gij,gij->g", precision, squares) / 2

    def draw_one(self, posterior: Stack, rng: np.random.Generator) -> tuple[Floats, Floats]:
        location, count, dof, scatter = posterior.values()
        return wishart.draw(location, count, dof, inverse_root(scatter), rng)

    def _powers(self, dof: Floats | float, n_means: int) -> Floats:
        """The power of each diagonal entry of the precision's Cholesky factor on the unconstrained scale.

        The Wishart gives dof - 2, each mean's density 1, and the Jacobian d + 1, d, ..., 2.
        """
        return dof - 2 + n_means + np.arange(len(self.order) + 1.0, 1, -1)

    def parameters(self, mean: Floats, precision: Floats) -> Stack:
        in_order = _reordered(precision, self.order)
        return {"mean": mean, "sorted_precision": in_order[:, 0] if self.is_tied else in_order}

    def _precision(self, parameters: Stack) -> Floats:
        precision = _reordered(parameters["sorted_precision"], np.argsort(self.order))
        return precision[:, None] if self.is_tied else precision

    def _score(self, rows: Table, mean: Floats, root: Floats, **tails: Floats) -> Floats:
        n_sets, n_classes, size = mean.shape
        n_matrices = n_sets * root.shape[1]
        centres = mean.reshape(n_matrices, n_classes // root.shape[1], size)
        scores = correlated_log_density(
            rows.values, centres, root.reshape(n_matrices, size, size), units=self.units, **tails
        )
        return scores.reshape(n_sets, n_classes, len(rows)).mT

    def _describe_spread(self, parameters: Stack, scale: Floats) -> dict[str, Any]:
        root = inverse_root(self._precision(parameters)) * scale
        covariance = root.mT @ root
        if self.is_tied:
            return {"covariance": (("sample", "feature", "feature_other"), covariance[:, 0])}
        return {"covariance": (("sample", "label", "feature", "feature_other"), covariance)}

    def _colour(self, parameters: Stack, draw: Positions, y: Positions, noise: Floats) -> Floats:
        matrices = parameters["sorted_precision"]
        keys = draw if self.is_tied else draw * len(self.classes) + y
        by_key = np.argsort(keys, kind="stable")
        for rows in np.split(by_key, np.flatnonzero(np.diff(keys[by_key])) + 1) if len(keys) else ():
            precision = matrices[draw[rows[0]]] if self.is_tied else matrices[draw[rows[0]], y[rows[0]]]
            noise[rows] = noise[rows] @ inverse_root(precision)
        return noise[:, np.argsort(self.order)]


def _reordered(matrices: Floats, order: Positions) -> Floats:
    return matrices.take(order, axis=-2).take(order, axis=-1)
