"""Checks that a family is what it claims to be. They hold for every built-in family; run them on your own."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import logsumexp

from pplbayes.classifier import BayesClassifier, as_family, load
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import Labelled, as_labelled
from pplbayes.data.table import Table
from pplbayes.errors import ModelError
from pplbayes.families.base import Conjugate, Densities, Family, Stack
from pplbayes.families.derived import derive
from pplbayes.inference import ML, Posterior, PosteriorMode, prediction
from pplbayes.inference.fit import Fit
from pplbayes.inference.fitting import fit_resolved
from pplbayes.inference.optimize import maximise

_SIMULATED_ROWS = 20_000
_WATCHED_ROWS = 20
_STANDARD_ERRORS = 5.0
_HEIGHT_TOLERANCE = 2e-4  # nats


@runtime_checkable
class _HasSupport(Protocol):
    def in_support(self, rows: Table) -> NDArray[np.bool_]:
        """The rows that the family would not refuse."""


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
    ran = [
        name for positions, leaf in clf.fit_.leaves for name in _check_part(leaf, data.select(positions), rng)
    ]
    _check_saving(clf, X)
    return list(dict.fromkeys([*ran, "saving"]))


def _check_part(mode: Fit, data: Labelled, rng: np.random.Generator) -> list[str]:
    ran = {"normalisation": _check_normalised(mode, rng), "missing cells": _check_missing_cells(mode, data)}
    if isinstance(mode.family, Densities):
        ran["density shortcut"] = _check_density_shortcut(mode, data, rng)
    if mode.route != "L-BFGS":
        ran["optima"] = _check_optima(mode, data)
    if isinstance(mode.family, Conjugate):
        exact = fit_resolved(mode.family, data, Posterior(), mode.seed)
        ran["posterior"] = _check_posterior(exact, data, rng)
        ran["predictive"] = _check_normalised(exact, rng) & _check_missing_cells(exact, data)
    return [name for name, did_run in ran.items() if did_run]


def _log_density(fit: Fit, values: NDArray[np.floating], *, is_grid: bool = False) -> NDArray[np.float64]:
    """On a grid, a value outside the alphabet has no mass, though a prediction would take it as missing."""
    rows = Table(values, fit.family.columns, categories=fit.categories)
    if not is_grid:
        return prediction.log_density(fit, rows, np.zeros(len(fit.counts)))[0]
    sizes = np.array([len(fit.categories.get(name, ())) for name in rows.columns])
    is_coded = ~((sizes > 0) & ((values < 0) | (values >= sizes))).any(axis=1)
    if isinstance(fit.family, _HasSupport):
        is_coded &= fit.family.in_support(rows)
    scores = np.full((len(rows), len(fit.counts)), -np.inf)
    inside, flags = prediction.log_density(fit, rows.take(is_coded), np.zeros(len(fit.counts)))
    scores[is_coded] = np.where(flags.get("unseen", np.zeros(len(inside), bool))[:, None], -np.inf, inside)
    return scores


def _is_discrete(fit: Fit, data: Labelled | None = None) -> NDArray[np.bool_]:
    """The columns in which the fit, or failing that the data, show whole numbers only."""
    try:
        values = prediction.simulate(fit, np.zeros(50, np.intp), np.random.default_rng(0))
    except ModelError:
        values = np.full((1, len(fit.family.columns)), 0.5) if data is None else data.rows.dense()
    return ~(values % 1 > 0).any(axis=0)


def _require(holds: Any, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def _check_normalised(fit: Fit, rng: np.random.Generator) -> bool:
    """For any density q, ∫ min(p, q) is both E_p[min(1, q/p)] and E_q[min(1, p/q)].

    The two differ if p does not integrate to one or is not what is sampled. Both averages are of bounded terms.
    """
    if getattr(fit.family, "given_total", False):
        return _check_given_total(fit, rng)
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
                    _log_density(fit, np.where(is_discrete, values.round(), values), is_grid=True)[:, label]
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


def _check_given_total(fit: Fit, rng: np.random.Generator) -> bool:
    """Counts modelled given their sum: among rows of one sum, each must be as frequent as its mass says."""
    for label, name in enumerate(fit.family.classes):
        drawn = prediction.simulate(fit, np.full(_SIMULATED_ROWS, label), rng)
        drawn = drawn[drawn.sum(axis=1) == stats.mode(drawn.sum(axis=1)).mode]
        rows, counts = np.unique(drawn, axis=0, return_counts=True)
        expected = len(drawn) * np.exp(_log_density(fit, rows)[:, label])
        _require(
            (np.abs(counts - expected) <= _STANDARD_ERRORS * (np.sqrt(expected) + 1)).all(),
            f"The masses of class {name!s} do not sum to one, or are not the ones that are sampled.",
        )
    return True


def _check_missing_cells(fit: Fit, data: Labelled) -> bool:
    if getattr(fit.family, "given_total", False):  # a missing count leaves the sum unknown
        return False
    complete = np.delete(data.rows.dense(), data.rows.incomplete, axis=0)
    label, has_run = np.delete(data.y, data.rows.incomplete)[:1], False
    for column in np.flatnonzero(fit.family.scaling.used)[:5] if len(complete) else ():
        seen = complete[:, column]
        if _is_discrete(fit, data)[column]:
            grid = np.arange(seen.min() - 2000, seen.max() + 2000)
            log_widths = np.zeros(len(grid))
        else:  # fine in the middle, and reaching far into heavy tails
            edges = np.median(seen) + (seen.std() or 1.0) / 4 * np.sinh(np.linspace(-16, 16, 40_001))
            grid, log_widths = (edges[1:] + edges[:-1]) / 2, np.log(np.diff(edges))
        rows = np.tile(complete[0], (len(grid) + 1, 1))
        rows[:, column] = [np.nan, *grid]
        try:
            scores = _log_density(fit, rows, is_grid=True)[:, label[0]]
        except ModelError:  # the model refuses a missing cell here, which is safe
            continue
        integral, has_run = logsumexp(scores[1:] + log_widths), True
        _require(
            abs(scores[0] - integral) < 5e-3,
            f"With {fit.family.columns[column]!r} missing, a row's log density is {scores[0]:.4f}, "
            f"but integrating that column out gives {integral:.4f}.",
        )
    return has_run


def _check_saving(clf: BayesClassifier, X: Any) -> None:
    with TemporaryDirectory() as folder:
        clf.save(Path(folder, "model.nc"))
        loaded = load(Path(folder, "model.nc"), clf.model_)
    _require(
        np.array_equal(loaded.predict_joint(X).proba, clf.predict_joint(X).proba),
        "A saved fit predicts differently.",
    )


def _check_density_shortcut(fit: Fit, data: Labelled, rng: np.random.Generator) -> bool:
    cells = data.rows.dense()
    for values in (cells, np.where(rng.random(cells.shape) < 0.3, np.nan, cells)):
        rows = Table(values, data.rows.columns, categories=data.rows.categories)
        try:
            graph = derive(fit.family).log_density(fit.stack, rows)
        except ModelError:  # the shortcut can integrate out cells that the graph cannot
            if values is cells:
                raise
            continue
        own = prediction.densities(fit.family).log_density(fit.stack, rows)
        _require(
            np.allclose(own, graph, rtol=1e-8, atol=1e-8),
            "The shortcut's log density differs from the PyMC model's.",
        )
    return True


def _check_optima(fit: Fit, data: Labelled) -> bool:
    """Peaks need not be unique, so compare heights: by the PyMC model's own measure, none may be higher."""
    derived = derive(fit.family)

    def likelihood(stack: Stack) -> float:
        return data.weights @ derived.log_density(stack, data.rows)[0, np.arange(len(data)), data.y]

    own, graph = (
        fit_resolved(fit.family, data, ML(optimizer), fit.seed).stack for optimizer in ("auto", "lbfgs")
    )
    gaps = {"ML": likelihood(graph) - likelihood(own), "PosteriorMode": 0.0}
    graph = fit_resolved(fit.family, data, PosteriorMode("lbfgs"), fit.seed).stack
    for group, objective in enumerate(derived.objectives(data)):
        ours, theirs = (
            objective.unconstrain(derived.of_group(stack, group))[0] for stack in (fit.stack, graph)
        )
        gaps["PosteriorMode"] += (
            max(maximise(objective, ours, 200).value, objective(theirs)[0]) - objective(ours)[0]
        )
    for method, gap in gaps.items():
        _require(
            gap < _HEIGHT_TOLERANCE,
            f"The shortcut's {method} estimate is not the PyMC model's: it is {gap:.3g} nats lower.",
        )
    return True


def _check_posterior(exact: Fit, data: Labelled, rng: np.random.Generator) -> bool:
    """Compare the posteriors of some rows' log densities, which no relabelling of components changes."""
    sampled = fit_resolved(exact.family, data, Posterior("nuts", draws=2000), exact.seed)
    rows = data.rows.take(rng.permutation(len(data))[:_WATCHED_ROWS])
    ours, theirs = (prediction.log_density_draws(fit, rows, sampled.size) for fit in (exact, sampled))
    # Indicators of tails mix more slowly than the bulk that an effective sample size describes.
    sizes = [
        sampled.size if fit.convergence is None else min(fit.convergence.min_ess, sampled.size) / 2
        for fit in (exact, sampled)
    ]
    for level in (0.1, 0.5, 0.9):
        quantile = np.quantile(ours, level, axis=0, method="inverted_cdf")
        below_ours, below_theirs = ((draws <= quantile + 1e-9).mean(axis=0) for draws in (ours, theirs))
        worst = np.abs(below_ours - below_theirs).max()
        _require(
            worst <= _STANDARD_ERRORS * np.sqrt(level * (1 - level) * (1 / sizes[0] + 1 / sizes[1])),
            f"The shortcut's posterior is not the PyMC model's: the share of NUTS draws that put a row's density "
            f"below the shortcut's {level:.0%} point is off by {worst:.3f}.",
        )
    return True
