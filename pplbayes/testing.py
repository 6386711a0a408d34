"""Checks that a family is what it claims to be. They hold for every built-in family; run them on your own."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import logsumexp

from pplbayes.classifier import BayesClassifier, as_family, load
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import Labelled, as_labelled
from pplbayes.data.table import Table
from pplbayes.errors import ModelError
from pplbayes.families.base import Conjugate, Densities, Estimates, Family
from pplbayes.families.derived import derive
from pplbayes.inference import ML, Posterior, PosteriorMode, prediction
from pplbayes.inference.fit import Fit, join_stacks
from pplbayes.inference.fitting import fit_resolved

_SIMULATED_ROWS = 20_000
_STANDARD_ERRORS = 5.0


def check_family(family: Family, X: Any = None, y: Any = None, *, random_state: int = 0) -> list[str]:
    """Raise ``AssertionError`` at the first check that fails, and otherwise return the names of those that ran.

    - The density integrates to one and agrees with ``sample``, to about 2%.
    - A missing cell scores as the integral over it, wherever the model allows missing cells.
    - A saved fit reloads to identical probabilities.
    - Each shortcut gives the PyMC model's density, its optima, and its posterior within Monte Carlo error.

    Give ``X`` and ``y`` if the family needs particular columns; a few columns make the sharpest test. By default
    it gets two classes of three real-valued columns.

    >>> import pplbayes as pb
    >>> check_family(pb.Gaussian("diagonal"))[:2]  # doctest: +SKIP
    ['normalisation', 'missing cells']
    """
    rng = np.random.default_rng(random_state)
    if X is None:
        y = np.repeat(["a", "b"], 25)
        X = (
            rng.normal(size=(50, 3)) @ [[2.0, 0.5, 0.0], [0.0, 0.4, 9.0], [0.0, 0.0, 20.0]]
            + (y == "b")[:, None]
        )
    data = as_labelled(as_table(X), y)
    clf = BayesClassifier(as_family(family), "mode", random_state=random_state).fit(X, y)
    mode = clf.fit_
    ran = {
        "normalisation": _check_normalised(mode, rng),
        "missing cells": _check_missing_cells(mode, data),
        "saving": _check_saving(clf, X),
    }
    if isinstance(mode.family, Densities):
        ran["density shortcut"] = _check_density_shortcut(mode, data, rng)
    if isinstance(mode.family, Estimates):
        ran["optima"] = _check_optima(mode, data)
    if isinstance(mode.family, Conjugate):
        exact = fit_resolved(mode.family, data, Posterior(), mode.seed)
        ran["posterior"] = _check_posterior(exact, data, rng)
        ran["predictive"] = _check_normalised(exact, rng) and _check_missing_cells(exact, data)
    return [name for name, did_run in ran.items() if did_run]


def _log_density(fit: Fit, values: NDArray[np.floating]) -> NDArray[np.float64]:
    return prediction.log_density(fit, Table(values, fit.family.columns), np.zeros(len(fit.counts)))[0]


def _is_discrete(fit: Fit) -> NDArray[np.bool_]:
    is_discrete, used = np.zeros(len(fit.family.columns), dtype=bool), np.flatnonzero(fit.family.scaling.used)
    for variable in derive(fit.family).trace.observed:
        is_discrete[used[variable.cells]] = variable.is_discrete
    return is_discrete


def _require(holds: Any, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def _check_normalised(fit: Fit, rng: np.random.Generator) -> bool:
    """For any density q, ∫ min(p, q) is both E_p[min(1, q/p)] and E_q[min(1, p/q)].

    The two differ if p does not integrate to one or is not what is sampled. Both averages are of bounded terms.
    """
    is_discrete, used = _is_discrete(fit), fit.family.scaling.used
    for label, name in enumerate(fit.family.classes):
        try:
            drawn = prediction.simulate(fit, np.full(_SIMULATED_ROWS, label), rng)
        except ModelError:
            return False
        drawn += is_discrete * rng.uniform(
            -0.5, 0.5, drawn.shape
        )  # a mass becomes a density over its unit cell
        center, spread = np.median(drawn, axis=0), np.where(used, stats.iqr(drawn, axis=0) / 1.35, 1.0)
        z = ((drawn - center) / spread)[:, used]
        covariance = np.atleast_2d(np.cov(z.clip(-3, 3).T))
        change = 1 / np.sqrt(used.sum())
        for shift, stretch in ((0.0, 1.0), (0.0, np.exp(change)), (change, 1.0)):
            q = stats.multivariate_normal(
                shift * np.linalg.cholesky(covariance).sum(axis=1), stretch * covariance
            )
            proposed = q.rvs(_SIMULATED_ROWS, rng).reshape(z.shape)
            overlaps = []
            for points, sign in ((z, -1), (proposed, 1)):
                values = np.tile(center, (len(points), 1))
                values[:, used] += points * spread[used]
                log_p = (
                    _log_density(fit, np.where(is_discrete, values.round(), values))[:, label]
                    + np.log(spread).sum()
                )
                overlaps.append(np.exp(np.minimum(0.0, sign * (log_p - q.logpdf(points)))))
            error = np.sqrt(np.var(overlaps, axis=1).sum() / _SIMULATED_ROWS)
            _require(
                abs(overlaps[0].mean() - overlaps[1].mean()) <= _STANDARD_ERRORS * error,
                f"The density of class {name!s} does not integrate to one, or is not the one that is sampled: "
                f"two estimates of one integral are {overlaps[0].mean():.3f} and {overlaps[1].mean():.3f}.",
            )
    return True


def _check_missing_cells(fit: Fit, data: Labelled) -> bool:
    complete = np.delete(data.rows.values, data.rows.incomplete, axis=0).astype(np.float64)
    label, has_run = np.delete(data.y, data.rows.incomplete)[:1], False
    for column in np.flatnonzero(fit.family.scaling.used)[:5] if len(complete) else ():
        seen = complete[:, column]
        if _is_discrete(fit)[column]:
            grid = np.arange(seen.min() - 2000, seen.max() + 2000)
            log_widths = np.zeros(len(grid))
        else:  # fine in the middle, and reaching far into heavy tails
            edges = np.median(seen) + (seen.std() or 1.0) / 4 * np.sinh(np.linspace(-16, 16, 40_001))
            grid, log_widths = (edges[1:] + edges[:-1]) / 2, np.log(np.diff(edges))
        rows = np.tile(complete[0], (len(grid) + 1, 1))
        rows[:, column] = [np.nan, *grid]
        try:
            scores = _log_density(fit, rows)[:, label[0]]
        except ModelError:  # the model refuses a missing cell here, which is safe
            continue
        integral, has_run = logsumexp(scores[1:] + log_widths), True
        _require(
            abs(scores[0] - integral) < 5e-3,
            f"With {fit.family.columns[column]!r} missing, a row's log density is {scores[0]:.4f}, "
            f"but integrating that column out gives {integral:.4f}.",
        )
    return has_run


def _check_saving(clf: BayesClassifier, X: Any) -> bool:
    with TemporaryDirectory() as folder:
        clf.save(Path(folder, "model.nc"))
        loaded = load(Path(folder, "model.nc"), clf.model_)
    _require(
        np.array_equal(loaded.predict_proba(X), clf.predict_proba(X)), "A saved fit predicts differently."
    )
    return True


def _check_density_shortcut(fit: Fit, data: Labelled, rng: np.random.Generator) -> bool:
    holed = np.where(rng.random(data.rows.values.shape) < 0.3, np.nan, data.rows.values)
    for rows in (data.rows, replace(data.rows, values=holed)):
        own, graph = (
            route.log_density(fit.stack, rows)
            for route in (prediction.densities(fit.family), derive(fit.family))
        )
        _require(
            np.allclose(own, graph, rtol=1e-8, atol=1e-8),
            f"The shortcut's log density differs from the PyMC model's by up to {np.abs(own - graph).max():.3g}.",
        )
    return True


def _check_optima(fit: Fit, data: Labelled) -> bool:
    own_class = (np.arange(len(data)), data.y)
    for method in (ML, PosteriorMode):
        own, graph = (
            _log_density(fit_resolved(fit.family, data, method(optimizer), fit.seed), data.rows.values)[
                own_class
            ]
            for optimizer in ("auto", "lbfgs")
        )
        _require(
            np.allclose(own, graph, rtol=0, atol=2e-3),
            f"The shortcut's {method.__name__} estimate is not the PyMC model's: "
            f"log densities differ by up to {np.abs(own - graph).max():.3g}.",
        )
    return True


def _check_posterior(exact: Fit, data: Labelled, rng: np.random.Generator) -> bool:
    """Compare the share of NUTS draws below the shortcut's quantiles, for every parameter."""
    sampled = fit_resolved(exact.family, data, Posterior("nuts", draws=2000), exact.seed)
    assert sampled.convergence is not None
    drawn, levels = (
        join_stacks(list(prediction.parameter_draws(exact, 20_000, rng))),
        np.array([0.1, 0.5, 0.9]),
    )
    # Indicators of tails mix more slowly than the bulk that the effective sample size describes.
    effective = min(sampled.convergence.min_ess, sampled.size) / 2
    for name, values in sampled.stack.items():
        for level, quantile in zip(levels, np.quantile(drawn[name], levels, axis=0), strict=True):
            worst = np.abs((values < quantile).mean(axis=0) - level).max()
            _require(
                worst <= _STANDARD_ERRORS * np.sqrt(level * (1 - level) * (1 / effective + 1 / 20_000)),
                f"The shortcut's posterior of {name!r} is not the PyMC model's: the share of NUTS draws below "
                f"its {level:.0%} point is off by {worst:.3f}.",
            )
    return True
