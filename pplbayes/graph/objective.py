"""The log posterior density of some rows, as a function of the unconstrained parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import clone_replace, graph_replace
from pytensor.graph.basic import Variable
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from pplbayes.graph.batched import by_draw
from pplbayes.graph.densities import Parameters
from pplbayes.graph.functions import Function, numba_function, numpy_function, once
from pplbayes.graph.rows import Rows
from pplbayes.graph.trace import Trace

_HUGE = 1e150
_STRUCTURE_ROWS = 20  # of each class


@dataclass(frozen=True)
class Blocks:
    """The posterior's independent factors: the block of each parameter, each term, and each term of a row."""

    of_parameter: NDArray[np.intp]
    of_term: NDArray[np.intp]
    of_row_term: NDArray[np.intp]

    @cached_property
    def count(self) -> int:
        return int(max(self.of_parameter.max(), self.of_term.max())) + 1

    def sum_terms(self, terms: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(self.of_term, terms, self.count).astype(np.float64, copy=False)

    def sum_parameters(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(self.of_parameter, values, self.count).astype(np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class Objective:
    """``prior_weight`` × (log prior + log Jacobian) + Σ ``weights`` × log p(row | θ).

    Priors and transforms that read x get the ``training`` rows. ``compiled`` selects numba over NumPy.
    """

    trace: Trace
    rows: Rows
    weights: NDArray[np.float64]
    training: Rows
    prior_weight: float = 1.0
    compiled: bool = False

    def __call__(self, theta: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """The value, which is -inf wherever it or its gradient is undefined, and the gradient."""
        terms, gradient = self.terms(theta)
        if np.abs(terms).max() < _HUGE and np.abs(gradient).max() < _HUGE:  # false for NaN too
            return float(terms.sum()), gradient
        return -np.inf, np.zeros_like(theta)

    def terms(self, theta: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The prior's terms followed by the likelihood's, each summed over rows; and the gradient of their sum."""
        if self.compiled:
            terms, gradient = self.compiled_function(theta, self.packed)
        else:
            terms, gradient = self._numpy_function(theta, *self.arguments)
        return terms, gradient

    def of_new_rows(self, rows: Rows) -> Self:
        """The log likelihood of other rows alone."""
        return replace(self, rows=rows, weights=np.ones(len(rows)), prior_weight=0.0)

    @cached_property
    def arguments(self) -> tuple[NDArray[Any], ...]:
        """The values of all inputs of ``objective_graph`` but the first."""
        weights = np.ascontiguousarray(self.rows.live * self.weights[:, None])
        return (np.array(self.prior_weight), weights, *self.rows.arguments, *self._fixed)

    @cached_property
    def packed(self) -> NDArray[np.float64]:
        """The arguments as one vector, which C can point to: its length, each argument's length, their values."""
        lengths = [len(value) if value.ndim else 1 for value in self.arguments]
        packed = np.concatenate([[0.0], lengths, *(value.ravel() for value in self.arguments)])
        packed[0] = len(packed)
        return packed

    @cached_property
    def compiled_function(self) -> Function:
        """``terms`` as a numba function of ``theta`` and ``packed``."""
        return _function(self.trace, self.rows.masked, compiled=True)

    def start(self) -> NDArray[np.float64]:
        return self.trace.start(*self.training.arguments[:2])

    def constrain(self, thetas: NDArray[np.float64]) -> Parameters:
        """Named parameters from unconstrained ones of shape (draw, size)."""
        trace = self.trace
        others = [*trace.training_inputs, *trace.constants]
        function = trace.remembered("constrain", lambda: by_draw([trace.theta], others, trace.constrained))
        return dict(zip(trace.names, map(np.array, function(thetas, *self._fixed)), strict=True))

    def unconstrain(self, parameters: Parameters) -> NDArray[np.float64]:
        trace = self.trace
        function = by_draw(trace.natural, [*trace.training_inputs, *trace.constants], [trace.unconstrained])
        return np.array(function(*(parameters[name] for name in trace.names), *self._fixed)[0], order="C")

    def blocks(self, thetas: NDArray[np.float64]) -> Blocks:
        """Find the factors by moving one parameter at a time from each of ``thetas`` and seeing which terms react."""
        y = self.rows.y
        some = self.rows.take(
            np.concatenate([np.flatnonzero(y == k)[:_STRUCTURE_ROWS] for k in np.unique(y)])
        )
        # A column that these rows lack still ties together the parameters of its density.
        everything = np.ones_like(some.present), np.ones_like(some.live), np.zeros_like(some.partial)
        probe = replace(
            self, rows=Rows(some.x, some.y, *everything), weights=np.ones(len(some)), prior_weight=1.0
        )
        reactions = []
        for theta in thetas:
            base = probe.terms(theta)[0]
            moved = [probe.terms(theta + step)[0] for step in np.diag(0.3 + 0.01 * np.abs(theta))]
            reactions.append((np.array(moved) != base) | ~np.isfinite(base))
        reacts = np.any(reactions, axis=0)
        size, n_terms = reacts.shape
        parameter, term = np.nonzero(reacts)
        links = csr_array((np.ones(len(term)), (parameter, size + term)), shape=(size + n_terms,) * 2)
        block = connected_components(links, directed=False)[1]
        # Number the blocks as they occur among a row's terms, which come last.
        first_row_term = len(block) - some.live.shape[1]
        block = np.roll(pd.factorize(np.roll(block, -first_row_term))[0], first_row_term)
        return Blocks(block[:size], block[size:], block[first_row_term:])

    @property
    def _fixed(self) -> tuple[NDArray[Any], ...]:
        return (*self.training.arguments[:2], *self.trace.constant_values)

    @cached_property
    def _numpy_function(self) -> Function:
        return _function(self.trace, self.rows.masked, compiled=False)


def _function(trace: Trace, masked: bool, compiled: bool) -> Function:
    def find() -> Function:
        inputs, terms = objective_graph(trace, masked)
        return once(
            ("objective", compiled), inputs, [terms], lambda: _differentiated(inputs, terms, compiled)
        )

    return trace.remembered(("objective", masked, compiled), find)


def _differentiated(inputs: list[Variable], terms: Variable, compiled: bool) -> Function:
    theta, *arguments = inputs
    stable = rewrite_pregrad(clone_replace(terms))
    outputs = [stable, pt.grad(stable.sum(), theta, disconnected_inputs="ignore")]
    if not compiled:
        return numpy_function(inputs, outputs, "all")
    packed = pt.dvector("packed")
    unpacked = dict(zip(arguments, _unpack(packed, arguments), strict=True))
    return numba_function([theta, packed], graph_replace(outputs, unpacked, strict=False))


def _unpack(packed: Any, variables: list[Variable]) -> Iterator[Any]:
    start: Any = 1 + len(variables)
    for position, variable in enumerate(variables, start=1):
        shape = [packed[position].astype("int64") if size is None else size for size in variable.type.shape]
        end = start + math.prod(shape)
        yield packed[start:end].reshape(shape).astype(variable.dtype)
        start = end


def objective_graph(trace: Trace, masked: bool) -> tuple[list[Variable], Variable]:
    """The inputs, with ``theta`` first, and the vector of terms."""
    prior_weight = pt.dscalar("prior_weight")
    weights = pt.tensor("weights", shape=(None, sum(len(variable.cells) for variable in trace.observed)))
    densities = graph_replace(
        trace.terms(masked), dict(zip(trace.natural, trace.constrained, strict=True)), strict=False
    )
    terms = [prior_weight * trace.prior_terms, *weighted_sums(trace, densities, weights)]
    inputs = [trace.theta, prior_weight, weights, *trace.row_inputs, *trace.training_inputs, *trace.constants]
    return inputs, pt.concatenate(terms)


def weighted_sums(trace: Trace, densities: list[Variable], weights: Variable) -> list[Variable]:
    """Each observed variable's terms, summed over rows with ``weights[row, term]``."""
    sums, start = [], 0
    for variable, density in zip(trace.observed, densities, strict=True):
        count = len(variable.cells)
        own = weights[:, start : start + count] if len(densities) > 1 else weights
        table = density[:, None] if density.ndim == 1 else density.flatten(2)
        sums.append(pt.switch(pt.neq(own, 0), own * table, 0.0).sum(axis=0))
        start += count
    return sums
