"""The terms of rows' log densities under a stack of parameter sets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplbayes.errors import DataError, ModelError, listing
from pplbayes.graph.batched import DrawsByRows, by_draw, draws_by_rows
from pplbayes.graph.rows import HOW_TO_INTEGRATE, Rows
from pplbayes.graph.trace import Trace

type Parameters = dict[str, NDArray[np.float64]]

_CACHE_CELLS = 1 << 17  # elementwise work is quickest on blocks that stay in the processor's cache
_MATRIX_CELLS = 1 << 20


class RowTerms:
    """Scores rows under S parameter sets of one model, given by name with the draws along the first axis."""

    def __init__(self, trace: Trace, parameters: Parameters) -> None:
        self.trace = trace
        self.parameters = [np.ascontiguousarray(parameters[name], dtype=np.float64) for name in trace.names]
        self.size = len(self.parameters[0])
        self._prepared: dict[bool, tuple[DrawsByRows, Sequence[Any]]] = {}

    def __call__(self, rows: Rows) -> NDArray[np.float64]:
        """Shape (row, term, draw); a term whose cells are all missing is 0. Keep to the sizes of ``batches``."""
        function, hoisted = self._prepare(rows.masked)
        try:
            densities = function.finish(*hoisted, *rows.arguments)
        except IndexError as error:
            raise DataError(
                f"The model {self.trace.name!r} indexes by a cell that is out of range: {error}"
            ) from error
        parts = [np.moveaxis(part, 0, -1).reshape(len(rows), -1, self.size) for part in densities]
        terms = parts[0] if len(parts) == 1 and parts[0].flags.writeable else np.concatenate(parts, axis=1)
        if not rows.live.all():
            terms[~rows.live] = 0.0
        return terms

    def batches(self, rows: Rows) -> Iterator[NDArray[np.intp]]:
        """Positions of rows, in groups whose working arrays have a bounded size."""
        width = rows.x.shape[1]
        for masked in np.unique(rows.partial).tolist():
            positions = np.flatnonzero(rows.partial == masked)
            if masked:  # rows that lack the same cells share a factorisation
                positions = positions[np.lexsort(rows.present[positions].T)]
            cells = _CACHE_CELLS if self._prepare(masked)[0].is_elementwise else _MATRIX_CELLS
            step = -(-cells // (self.size * width ** (1 + masked)))
            yield from (positions[start : start + step] for start in range(0, len(positions), step))

    def everything(self, rows: Rows) -> NDArray[np.float64]:
        """Shape (row, term, draw) for any number of rows. A density that is undefined counts as zero."""
        terms = np.empty((*rows.live.shape, self.size))
        for batch in self.batches(rows):
            terms[batch] = self(rows.take(batch))
        return np.fmax(terms, -np.inf, out=terms)

    def totals(self, rows: Rows) -> NDArray[np.float64]:
        """Each row's log density, of shape (row, draw)."""
        totals = np.empty((len(rows), self.size))
        for batch in self.batches(rows):
            totals[batch] = self(rows.take(batch)).sum(axis=1)
        return np.fmax(totals, -np.inf, out=totals)

    def check_integrable(self, rows: Rows) -> None:
        """Refuse missing cells that a term which counts is conditional on."""
        rows, trace = rows.take(~rows.present.all(axis=1)), self.trace
        is_needed = np.zeros(len(trace.columns), dtype=bool)
        for variable, predictors in zip(trace.observed, trace.predictors, strict=True) if len(rows) else ():
            counts = rows.present[:, variable.cells.ravel()].any(axis=1)
            is_needed |= predictors & ~rows.present[counts].all(axis=0)
        # The graph does not show whether a logp with a value for each cell mixes the cells.
        for batch in self.batches(rows) if not is_needed.any() else ():
            part = rows.take(batch)
            moved = replace(part, x=part.x + 1.37 * ~part.present)
            if not np.allclose(self(part), self(moved), rtol=1e-9, atol=1e-9, equal_nan=True):
                is_needed |= ~part.present.all(axis=0)
        if is_needed.any():
            raise ModelError(
                f"The column {listing(np.array(trace.columns)[is_needed])} has a missing cell that cannot be "
                f"integrated out, because another column's density in {trace.name!r} reads it. {HOW_TO_INTEGRATE}"
            )

    def _prepare(self, masked: bool) -> tuple[DrawsByRows, Sequence[Any]]:
        if masked not in self._prepared:
            trace = self.trace
            graph = (trace.natural, trace.constants, trace.row_inputs, trace.terms(masked))
            function = trace.remembered(("terms", masked), lambda: draws_by_rows(*graph))
            self._prepared[masked] = function, function.hoist(*self.parameters, *trace.constant_values)
        return self._prepared[masked]


def with_deterministics(trace: Trace, parameters: Parameters) -> Parameters:
    """The parameters, and the model's deterministics that depend on them alone."""
    if not trace.derived:
        return parameters
    function = by_draw(trace.natural, trace.constants, list(trace.derived.values()))
    values = function(*(parameters[name] for name in trace.names), *trace.constant_values)
    return parameters | dict(zip(trace.derived, map(np.array, values), strict=True))
