"""Maximising a differentiable function, and checking that the result is a maximum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

type Vector = NDArray[np.float64]
type ValueAndGradient = Callable[[Vector], tuple[float, Vector]]

_ROUND_ITERATIONS = 150
_MOST_RESCUES = 12
_PROBE_DROP = 0.005  # nats: a tenth of a standard deviation from the top of a Gaussian
_NEGLIGIBLE_GAIN = 1e-6


@dataclass(frozen=True)
class Maximum:
    """``scale`` is each coordinate's conditional standard deviation. ``problem`` is empty if it converged."""

    theta: Vector
    value: float
    scale: Vector
    problem: str


def climb(
    function: ValueAndGradient, start: Vector, max_iter: int, tolerance: float, scale: Vector | float = 1.0
) -> tuple[Vector, float, int]:
    """L-BFGS in units of ``scale``: the best point seen, its value, and the iterations used."""
    origin = highest = function(start)[0]
    best = start

    def descend(step: Vector) -> tuple[float, Vector]:
        nonlocal best, highest
        theta = start + scale * step
        value, gradient = function(theta)
        if value > highest:
            best, highest = theta, value
        # The line search backs away from a high wall, but stops dead at an infinite one.
        return (origin - value if np.isfinite(value) else 1.0), -scale * gradient

    options = {
        "maxiter": max_iter,
        "maxfun": 20 * max_iter,
        "ftol": 1e-15,
        "gtol": tolerance,
        "maxcor": 20,
        "maxls": 40,
    }
    result = minimize(descend, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options)
    return best, highest, result.nit


def maximise(
    function: ValueAndGradient, start: Vector, max_iter: int, sketch: ValueAndGradient | None = None
) -> Maximum:
    """Climb, rescale, and climb again, until a step along no coordinate gains anything.

    The verdict rests on values, not on the optimiser's word, so a wrong gradient or a kink cannot pass for the top.
    A costly function comes with a cheap ``sketch`` for finding scales, and is tried along random directions.
    """
    theta, value, remaining, rescues = start, function(start)[0], max_iter, 0
    scale = np.full(len(start), 0.1)
    while remaining > 0:
        budget = min(remaining, max(_ROUND_ITERATIONS, (max_iter - remaining) // 2))
        theta, reached, used = climb(function, theta, budget, 1e-6, scale)
        gain, value, remaining = reached - value, reached, remaining - max(used, 1)
        scale, better = probe(sketch or function, theta, scale)
        if sketch is not None:
            better = _better_nearby(function, theta, value, scale)
        if better is not None:
            theta, rescues = better, rescues + (used < budget)
            if rescues > _MOST_RESCUES:
                problem = (
                    "the optimiser stalled below the top, as it does when a gradient is wrong or undefined"
                )
                return Maximum(theta, function(theta)[0], scale, problem)
        elif remaining > 0 and (gain < _NEGLIGIBLE_GAIN or np.abs(function(theta)[1] * scale).max() < 1e-5):
            return Maximum(theta, value, scale, "")
    return Maximum(theta, value, scale, f"the optimiser was still climbing after {max_iter} iterations")


def _better_nearby(function: ValueAndGradient, theta: Vector, value: float, scale: Vector) -> Vector | None:
    steps = np.random.default_rng(0).choice([-0.1, 0.1], (4, len(theta))) * scale / np.sqrt(len(theta))
    nearby = (theta + step for step in (*steps, *-steps))
    return next((point for point in nearby if function(point)[0] > _clearly_above(value)), None)


def _clearly_above(value: float) -> float:
    return value + _NEGLIGIBLE_GAIN + 1e-12 * abs(value)


def probe(function: ValueAndGradient, theta: Vector, guess: Vector) -> tuple[Vector, Vector | None]:
    """Step both ways along each coordinate: its conditional standard deviation, and a better point if any."""
    centre = function(theta)[0]
    scale, best, better = guess.copy(), _clearly_above(centre), None
    for axis, unit in enumerate(np.eye(len(theta))):
        step, longest = guess[axis] / 10, 1 + abs(theta[axis])
        for _ in range(10):
            sides = [theta + step * unit, theta - step * unit]
            values = [function(side)[0] for side in sides]
            if max(values) > best:
                best, better = max(values), sides[int(np.argmax(values))]
            # Next to a wall, the open side tells the scale.
            drop = centre - np.mean([value for value in values if value > -np.inf] or [-np.inf])
            factor = np.sqrt(_PROBE_DROP / np.clip(drop, _PROBE_DROP / 1e4, _PROBE_DROP * 1e4))
            step, previous = min(step * factor, longest), step
            if 1 / 4 < step / previous < 4:
                break
        scale[axis] = 10 * step
    return scale, better
