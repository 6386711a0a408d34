"""Chernoff's bound: min(a, b) ≤ a ** s · b ** (1 - s), integrated, for each pair of classes."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from pplbayes.decision.labels import plain
from pplbayes.kernels.blocks import Floats
from pplbayes.theory import panels, results
from pplbayes.theory.density import Density, aligned_factors, is_line
from pplbayes.theory.points import Points, listed
from pplbayes.theory.population import Population, log_of
from pplbayes.theory.quadratic import GaussianPair
from pplbayes.theory.results import Bound


class Integral(NamedTuple):
    """∫ first ** s · second ** (1 - s). Sampling adds to ``error`` by the spread of its ``batches``."""

    log: float
    error: float
    method: str
    batches: Floats = np.zeros(1)


type Overlap = Callable[[float], Integral]

_TRIAL_EXPONENTS = np.array([0.5, 0.1, 0.9])


def exact_overlap(population: Population, first: int, second: int) -> Overlap | None:
    """A product over the blocks of features that are independent in both classes, if each can be integrated."""
    pair = [population.densities[first], population.densities[second]]
    blocks = [pair] if all(density.normal for density in pair) else aligned_factors(pair)
    parts = []
    for block in blocks:
        if (part := _of_block(block)) is None:
            return None
        parts.append(part)

    def overlap(s: float) -> Integral:
        logs, errors, methods = zip(*(part(s)[:3] for part in parts), strict=True)
        method = results.QUADRATURE if results.QUADRATURE in methods else results.CLOSED_FORM
        return Integral(sum(logs), sum(errors), method)

    return overlap


def _of_block(pair: list[Density]) -> Overlap | None:
    first, second = (density.normal for density in pair)
    if first and second:
        gaussians = GaussianPair(first, second)
        return lambda s: Integral(gaussians.log_overlap(s), results.ROUNDING, results.CLOSED_FORM)
    if is_line(pair[0]):
        return _by_quadrature(pair)
    if (points := listed(pair)) is None:
        return None
    return _summed(log_of(points.masses[0]).T, points.slack.sum(), results.CLOSED_FORM)


def _summed(log_masses: Floats, error: float, method: str) -> Overlap:
    first, second = log_masses[:, (log_masses > -np.inf).all(axis=0)]

    def overlap(s: float) -> Integral:
        return Integral(float(np.logaddexp.reduce(s * first + (1 - s) * second)), error, method)

    return overlap


def _by_quadrature(pair: list[Density]) -> Overlap:
    def log_densities(x: Floats) -> Floats:
        return np.array([density.log_density(x[:, None]) for density in pair])

    def integrands(x: Floats) -> Floats:
        first, second = own = log_densities(x)
        with np.errstate(invalid="ignore"):
            return np.vstack(
                [own, np.outer(_TRIAL_EXPONENTS, first) + np.outer(1 - _TRIAL_EXPONENTS, second)]
            )

    found = panels.resolve(integrands, np.union1d(pair[0].landmarks, pair[1].landmarks))
    log_masses = found.log_values[:2] + found.log_weights
    # Beside a pole the nodes miss probability that the distribution function knows of. Such a panel counts as
    # one value, which can only raise the overlap.
    exact = np.array([density.masses(found.edges) for density in pair])
    accuracy = sum(density.accuracy for density in pair)
    is_lumped = (np.abs(np.exp(logsumexp(log_masses, axis=2)) - exact) > 1e-10 + accuracy).any(axis=0)
    error = exact[:, is_lumped].sum() + accuracy + min(found.error[2:].max(), 1e-7)
    resolved = log_masses[:, ~is_lumped].reshape(2, -1)
    return _summed(np.hstack([resolved, log_of(exact[:, is_lumped])]), error, results.QUADRATURE)


def overlap_on(points: Points, first: int, second: int) -> Overlap:
    batch, point = np.nonzero((points.masses[..., first] > 0) & (points.masses[..., second] > 0))
    one, other = (np.log(points.masses[batch, point, label]) for label in (first, second))

    def overlap(s: float) -> Integral:
        sums = np.bincount(batch, np.exp(s * one + (1 - s) * other), len(points.masses))
        return Integral(float(log_of(sums.mean())), points.slack[[first, second]].max(), points.method, sums)

    return overlap


def log_bound(overlap: Overlap, priors: Floats, s: float) -> float:
    if not priors.all():
        return -np.inf
    return float(np.log(priors) @ [s, 1 - s]) + overlap(s).log


def best_exponent(overlap: Overlap, priors: Floats) -> float:
    """The logarithm of the bound is convex in s, and may be least at either end."""
    if log_bound(overlap, priors, 0.5) == -np.inf:
        return 0.5
    found = minimize_scalar(lambda s: log_bound(overlap, priors, s), bounds=(0, 1), options={"xatol": 1e-8})
    return min((0.5, float(found.x), 0.0, 1.0), key=lambda s: round(log_bound(overlap, priors, s), 13))


def bound(
    overlaps: dict[tuple[int, int], Overlap], classes: np.ndarray, prior: Floats, exponent: float | None
) -> Bound:
    rows, labels, methods, batches, slack = {}, plain(classes), [], np.zeros(1), 0.0
    for first, second in combinations(range(len(classes)), 2):
        overlap, priors = overlaps[first, second], prior[[first, second]]
        s = best_exponent(overlap, priors) if exponent is None else exponent
        found, weight = overlap(s), priors[0] ** s * priors[1] ** (1 - s) * priors.all()
        rows[labels[first], labels[second]] = (weight * np.exp(found.log), s, -found.log)
        batches, slack = batches + weight * found.batches, slack + weight * found.error
        methods.append(found.method)
    index = pd.MultiIndex.from_tuples(list(rows), names=["first", "second"])
    pairs = pd.DataFrame(list(rows.values()), index, ["bound", "exponent", "distance"])
    exponents = {pair: row[1] for pair, row in rows.items()}
    return Bound(
        float(pairs["bound"].sum()),
        float(slack + results.sampling_error(batches)),
        max(methods, key=lambda method: (method != results.CLOSED_FORM, "Monte" in method)),
        exponents if len(rows) > 1 else next(iter(exponents.values())),
        pairs,
    )
