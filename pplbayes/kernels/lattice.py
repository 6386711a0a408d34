"""Smooth functions of many numbers from their values at a few knots, evenly spaced in asinh(x).

The knots never move, so a number gets the same answer whatever others come with it, however far out it lies.
"""

from collections.abc import Callable

import numpy as np

from pplbayes.kernels.blocks import Floats, Positions

_STEP = 0.1
_STENCIL = np.arange(-2, 4)
_COEFFICIENTS = np.linalg.inv(np.vander(_STENCIL))  # from six values to a quintic, highest power first


def interpolated(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """``function`` maps knots to values (group, knot), and must vary on no finer scale than 0.5 + |x| / 2.

    ``x`` is (group, number), without NaN.

    >>> interpolated(lambda knots: np.log1p(knots**2)[None], np.array([[1.0, 1e9]])).round(4)
    array([[ 0.6931, 41.4465]])
    """
    knots, stencils, interval, fraction = _locate(x)
    powers = np.moveaxis(function(knots)[:, stencils] @ _COEFFICIENTS.T, 2, 0).reshape(len(_STENCIL), -1)
    interval += len(stencils) * np.arange(len(x))[:, None]
    values = powers[0].take(interval)
    for coefficient in powers[1:]:
        values *= fraction
        values += coefficient.take(interval)
    return values


def condensed(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Knots and weights, some negative, with the same weighted sum of any such function."""
    knots, stencils, interval, fraction = _locate(x)
    sums = []
    for _ in _STENCIL:
        sums.append(np.bincount(interval, weights))
        weights = weights * fraction
    return knots, np.bincount(stencils.ravel(), (np.transpose(sums[::-1]) @ _COEFFICIENTS).ravel())


def _locate(x: Floats) -> tuple[Floats, Positions, Positions, Floats]:
    """The knots needed, the six around each occupied interval, and each number's interval and place in it."""
    fraction = np.arcsinh(x) / _STEP
    below = np.floor(fraction)
    fraction -= below
    first = below.min()
    offset = (below - first).astype(np.intp)
    is_occupied = np.bincount(offset.ravel()) > 0
    needed, stencils = np.unique(np.flatnonzero(is_occupied)[:, None] + _STENCIL, return_inverse=True)
    return np.sinh((first + needed) * _STEP), stencils, (is_occupied.cumsum() - 1).take(offset), fraction


def log_sum_exp(values: Floats) -> Floats:
    """Along the last axis, overwriting finite ``values``."""
    peak = values.max(axis=-1)
    values -= peak[..., None]
    return peak + np.log(np.exp(np.maximum(values, -700.0, out=values), out=values).sum(axis=-1))
