"""Parameters of a model of standardised columns, restated for the user's own units."""

from collections.abc import Callable
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray
from pytensor.graph.traversal import graph_inputs

from pplbayes.graph.densities import Parameters, RowTerms
from pplbayes.graph.rows import prepare_rows
from pplbayes.graph.trace import Trace

type Floats = NDArray[np.float64]
type Conversion = Callable[[Floats, Floats, Floats], Floats]

_MOST_COMBINATIONS = 3000


def find_conversions(
    trace: Trace, example: Parameters, is_scaled: NDArray[np.bool_]
) -> dict[str, Conversion] | None:
    """How each parameter changes with the columns' centres and scales, or None if that cannot be told.

    The usual roles (location, scale, variance, precision, ...) are tried in every combination, and one is
    accepted only if it gives rescaled rows exactly the rescaled density. ``example`` is one parameter set.
    """
    if not set(trace.natural) <= set(graph_inputs(trace.terms(False))):
        return None  # the likelihood says nothing about the units of a hyperparameter
    rng, width = np.random.default_rng(0), len(trace.columns)
    center, scale = rng.normal(size=width) * is_scaled, rng.uniform(1.5, 3, width) ** is_scaled
    y = np.arange(3 * len(trace.labels)) % len(trace.labels)
    x = np.where(is_scaled, rng.normal(size=(len(y), width)), 1.0)

    def score(parameters: Parameters, values: Floats) -> Floats:
        return RowTerms(trace, parameters).totals(prepare_rows(trace.observed, trace.columns, values, y))[
            :, 0
        ]

    wanted = score(example, x) - np.log(scale).sum()
    if not np.isfinite(wanted).all():
        return None
    roles = [_roles(example[name].shape[1:], width) for name in trace.names]
    for combination in islice(product(*roles), _MOST_COMBINATIONS):
        chosen = dict(zip(trace.names, combination, strict=True))
        converted = {name: convert(example[name], center, scale) for name, convert in chosen.items()}
        try:
            if np.allclose(score(converted, center + scale * x), wanted, rtol=1e-8, atol=1e-8):
                return chosen
        except np.linalg.LinAlgError:  # a wrong role can leave a matrix that is no covariance
            continue
    return None


def _roles(shape: tuple[int, ...], width: int) -> list[Conversion]:
    roles: list[Conversion] = [lambda value, center, scale: value]
    for axis in [axis for axis, length in enumerate(shape) if length == width] or [0] * (width == 1):
        along = (width, *[1] * (len(shape) - axis - 1))
        roles.append(_affine(lambda c, s, along=along: (c.reshape(along), s.reshape(along))))
        roles += [
            _affine(lambda c, s, along=along, p=power: (0.0, s.reshape(along) ** p))
            for power in (1, 2, -1, -2)
        ]
        roles.append(_affine(lambda c, s, along=along: (np.log(s).reshape(along), 1.0)))
    if shape[-2:] == (width, width):
        roles += [_affine(lambda c, s, p=power: (0.0, np.outer(s, s) ** p)) for power in (1, -1)]
    if shape[-1:] == (width * (width + 1) // 2,):  # a packed Cholesky factor
        roles.append(_affine(lambda c, s: (0.0, s[np.tril_indices(width)[0]])))
    return roles


def _affine(coefficients: Callable[..., tuple[Floats | float, Floats | float]]) -> Conversion:
    def convert(value: Floats, center: Floats, scale: Floats) -> Floats:
        shift, factor = coefficients(center, scale)
        return shift + factor * value

    return convert
