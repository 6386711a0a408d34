"""Adaptive quadrature of functions given by their logarithms, on many panels at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from pplbayes.kernels.blocks import Floats

type LogFunction = Callable[[Floats], Floats]

_ORDER = 10
_ROOTS, _DOUBLED_WEIGHTS = legendre.leggauss(_ORDER)
NODES, WEIGHTS = (_ROOTS + 1) / 2, _DOUBLED_WEIGHTS / 2
# Checks lie at the very ends too, where a jump would slip past the nodes.
_CHECKS = np.array([1e-9, 0.5, 1 - 1e-9])
_TO_CHECKS = np.linalg.solve(
    legendre.legvander(_ROOTS, _ORDER - 1).T, legendre.legvander(2 * _CHECKS - 1, _ORDER - 1).T
)
_TOLERANCE = 1e-11
_MOST_ROUNDS, _MOST_PANELS = 40, 40_000


class Panels(NamedTuple):
    """``log_values`` at each panel's nodes, of shape (function, panel, node), and each function's relative error."""

    edges: Floats
    log_values: Floats
    error: Floats

    @property
    def log_weights(self) -> Floats:
        return np.log(np.diff(self.edges))[:, None] + np.log(WEIGHTS)


def points_within(low: Floats, high: Floats, fractions: Floats) -> Floats:
    """Of shape (interval, fraction)."""
    return low[:, None] + (high - low)[:, None] * fractions


def subdivided(edges: Floats, parts: int) -> Floats:
    return np.unique(np.append(points_within(edges[:-1], edges[1:], np.arange(parts) / parts), edges[-1]))


def resolve(log_f: LogFunction, edges: Floats) -> Panels:
    """Split panels until a polynomial fits on each. ``log_f`` maps points to shape (function, point)."""
    fractions = np.concatenate([NODES, _CHECKS])

    def evaluate(low: Floats, high: Floats) -> Floats:
        values = log_f(points_within(low, high, fractions).ravel())
        return np.where(values < np.inf, values, -np.inf).reshape(-1, len(low), len(fractions))

    low, high = edges[:-1], edges[1:]
    values = evaluate(low, high)
    for rounds_left in range(_MOST_ROUNDS, -1, -1):
        log_mass = values + np.log(high - low)[:, None]
        mass = np.exp(log_mass - np.nan_to_num(log_mass.max(axis=(1, 2), keepdims=True), neginf=0.0))
        total = np.maximum((mass[..., :_ORDER] @ WEIGHTS).sum(axis=1, keepdims=True), 1e-200)
        misfit = np.abs(mass[..., :_ORDER] @ _TO_CHECKS - mass[..., _ORDER:]).max(axis=2) / total
        # Rounding the nodes' places makes a misfit that no splitting removes.
        coarseness = np.spacing(np.maximum(np.abs(low), np.abs(high))) / (high - low)
        floor = _TOLERANCE + 8 * coarseness * np.ptp(mass, axis=2) / total
        split = (misfit > floor).any(axis=0) & (coarseness < 1 / 16)
        if not (split.any() and rounds_left and len(low) < _MOST_PANELS):
            break
        cuts = points_within(low[split], high[split], np.linspace(0, 1, 5))
        cuts[:, -1] = high[split]
        new_low, new_high = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
        low, high = np.append(low[~split], new_low), np.append(high[~split], new_high)
        values = np.concatenate([values[:, ~split], evaluate(new_low, new_high)], axis=1)
    order = np.argsort(low)
    return Panels(np.append(low[order], edges[-1]), values[:, order, :_ORDER], misfit.sum(axis=1))


def climb(function: Callable[[Floats], Floats], low: Floats, high: Floats, rounds: int = 16) -> Floats:
    """The highest point of ``function`` within each interval."""
    rows = np.arange(len(low))
    for _ in range(rounds):
        points = points_within(low, high, np.linspace(0, 1, 17))
        best = function(points.ravel()).reshape(points.shape).argmax(axis=1)
        low, high = points[rows, np.maximum(best - 1, 0)], points[rows, np.minimum(best + 1, 16)]
    return points[rows, best]
