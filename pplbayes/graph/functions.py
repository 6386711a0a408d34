"""Turning graphs into functions, each of them once in a process.

NumPy functions cost milliseconds to make and serve wherever arrays are large or calls are few. Numba functions
cost seconds, and serve the inner loops of samplers.
"""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from threading import RLock
from typing import Any

import numpy as np
import pymc  # noqa: F401  (registers the rewrites named below)
import pytensor
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.basic import Variable, equal_computations
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.vm import VMLinker

from pplbayes.graph.elementwise import direct

type Function = Callable[..., Sequence[Any]]

_INVALID_IS_IMPOSSIBLE = "local_check_parameter_to_ninf_switch"
# These build operations that only the compiled backends run quickly.
_FOR_COMPILED_BACKENDS = (
    "fusion",
    "inplace",
    "BlasOpt",
    "cxx_only",
    "local_sumsqr2dot",
    "local_pow_to_nested_squaring",
)
_REWRITES = {
    "all": RewriteDatabaseQuery(
        ["fast_run", "py_only", _INVALID_IS_IMPOSSIBLE], exclude=_FOR_COMPILED_BACKENDS
    ),
    "few": RewriteDatabaseQuery(["fast_compile", "py_only"], exclude=_FOR_COMPILED_BACKENDS),
    "none": RewriteDatabaseQuery(["minimum_compile", "merge"]),
}

_exclusive = RLock()
_made: deque[tuple[Hashable, list[Variable], list[Variable], Any]] = deque(maxlen=128)


def once[T](purpose: Hashable, inputs: list[Variable], outputs: list[Variable], make: Callable[[], T]) -> T:
    """``make()``, unless it was already called for this purpose on the same computation.

    The graph is the key, not the function that built it: a function that reads an edited global is a new model.
    """
    key = (purpose, len(outputs), tuple(variable.type for variable in inputs))
    for other_key, other_inputs, other_outputs, made in tuple(_made):
        if key == other_key and equal_computations(outputs, other_outputs, inputs, other_inputs):
            return made
    made = make()
    _made.appendleft((key, inputs, outputs, made))
    return made


def numpy_function(inputs: list[Variable], outputs: list[Variable], rewrites: str = "few") -> Function:
    """A function that NumPy evaluates and that threads may share. Arguments must have the inputs' exact dtypes."""
    mode = Mode(
        VMLinker(use_cloop=False, c_thunks=False), _REWRITES[rewrites].register((in2out(direct), 1000))
    )

    def build() -> Any:
        borrowed = [pytensor.Out(output, borrow=True) for output in outputs]
        with _exclusive, pytensor.config.change_flags(cxx=""):  # or inner graphs would go to the C++ compiler
            return pytensor.function(inputs, borrowed, mode=mode, on_unused_input="ignore", trust_input=True)

    idle = [build()]
    # An operation with an inner graph has one workspace for all the functions that use it.
    operations = (getattr(node.op, "core_op", node.op) for node in idle[0].maker.fgraph.apply_nodes)
    guard = _exclusive if any(isinstance(op, HasInnerGraph) for op in operations) else nullcontext()

    def call(*arguments: Any) -> Sequence[Any]:
        try:  # a PyTensor function keeps its work in itself, so each thread needs one of its own
            function = idle.pop()
        except IndexError:
            function = build()
        with guard, np.errstate(all="ignore"):
            results = function(*arguments)
        idle.append(function)
        return results

    return call


def numba_function(inputs: list[Variable], outputs: list[Variable]) -> Function:
    mode = get_mode("NUMBA").including(_INVALID_IS_IMPOSSIBLE)
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
