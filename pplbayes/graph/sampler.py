"""An objective in the form that nutpie samples.

``nutpie.compile_pymc_model`` would compile the density a second time, and spends seconds on wrappers that no
cache keeps. These two C callbacks reuse the function that the predictive correction needs anyway.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray
from nutpie.compile_pymc import CompiledPyMCModel

from pplbayes.graph.functions import Function
from pplbayes.graph.objective import Objective

THETA = "theta"

_DOUBLES = types.CPointer(types.double)
_IMPOSSIBLE = 4  # nutpie's code for a point to back away from


def nutpie_model(objective: Objective, start: NDArray[np.float64]) -> CompiledPyMCModel:
    """A model of the one variable ``THETA``, whose chains begin within 1 of ``start``."""
    size = len(start)
    return CompiledPyMCModel(
        compiled_logp_func=_log_density_callback(objective.compiled_function),
        compiled_expand_func=_copy_callback(),
        initial_point_func=lambda seed: start + np.random.default_rng(seed).uniform(-1, 1, size),
        user_data=objective.packed,
        n_expanded=size,
        shape_info=([THETA], [slice(0, size)], [(size,)]),
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={THETA: (size,)},
        _coords={},
    )


@cache
def _log_density_callback(function: Function) -> Any:
    def evaluate(size: int, theta: Any, gradient: Any, value: Any, packed: Any) -> int:
        try:
            terms, slopes = function(numba.carray(theta, size), numba.carray(packed, np.int64(packed[0])))
        except Exception:
            return _IMPOSSIBLE
        total = check = 0.0
        for index in range(len(terms)):
            total += terms[index]
        for index in range(size):
            gradient[index] = slopes[index]
            check += slopes[index]
        value[0] = total
        return 0 if -np.inf < total + check < np.inf else _IMPOSSIBLE

    return numba.cfunc(types.int64(types.int64, _DOUBLES, _DOUBLES, _DOUBLES, _DOUBLES))(evaluate)


@cache
def _copy_callback() -> Any:
    def copy(size: int, _: int, theta: Any, stored: Any, __: Any) -> int:
        for index in range(size):
            stored[index] = theta[index]
        return 0

    return numba.cfunc(types.int64(types.int64, types.int64, _DOUBLES, _DOUBLES, _DOUBLES))(copy)
