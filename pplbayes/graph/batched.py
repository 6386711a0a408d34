"""Graphs evaluated by NumPy for many draws at once."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import FunctionGraph, node_rewriter, rewrite_graph, vectorize_graph
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg import Cholesky, SolveTriangular

from pplbayes.graph.functions import Function, numpy_function, once

# Fitted parameters are valid, and a check would turn one row's failure into the whole batch's.
_SIMPLIFY = ("canonicalize", "stabilize", "local_remove_check_parameter")


class DrawsByRows:
    """Row densities for every draw, in two steps: what depends on the draw alone is worked out once.

    ``hoist(*parameters, *constants)`` takes parameters with a leading axis of draws. ``finish(*hoisted, *rows)``
    then gives each output with that leading axis.
    """

    def __init__(
        self,
        parameters: list[Variable],
        constants: list[Variable],
        rows: list[Variable],
        outputs: list[Variable],
    ) -> None:
        stacked, outputs = _vectorise(parameters, outputs)
        on_rows, self.is_elementwise = set(rows), True
        frontier: dict[Variable, Variable] = {}
        for node in toposort(outputs):
            if on_rows.intersection(node.inputs):
                on_rows.update(node.outputs)
                self.is_elementwise &= not isinstance(node.op, Blockwise)
                frontier |= {
                    v: v.type()
                    for v in node.inputs
                    if v not in on_rows and not isinstance(v, Constant) and v not in frontier
                }
        self._hoist = numpy_function([*stacked, *constants], list(frontier), "none")
        self.finish = numpy_function([*frontier.values(), *rows], _cut(outputs, frontier), "none")

    def hoist(self, *arguments: NDArray[Any]) -> Sequence[Any]:
        hoisted = self._hoist(*arguments)
        # NumPy's loops follow memory order. With the draws innermost they are long, whatever the table's width.
        order: Literal["F", "C"] = "F" if self.is_elementwise else "C"
        return [np.array(part, order=order) if isinstance(part, np.ndarray) else part for part in hoisted]


def draws_by_rows(
    parameters: list[Variable], constants: list[Variable], rows: list[Variable], outputs: list[Variable]
) -> DrawsByRows:
    return once(
        "draws by rows",
        [*parameters, *constants, *rows],
        outputs,
        lambda: DrawsByRows(parameters, constants, rows, outputs),
    )


def by_draw(parameters: list[Variable], others: list[Variable], outputs: list[Variable]) -> Function:
    """A function whose ``parameters`` and outputs gain a leading axis of draws."""

    def make() -> Function:
        stacked, vectorised = _vectorise(parameters, outputs)
        return numpy_function([*stacked, *others], vectorised, "none")

    return once(("by draw", len(parameters)), [*parameters, *others], outputs, make)


def _vectorise(parameters: list[Variable], outputs: list[Variable]) -> tuple[list[Variable], list[Variable]]:
    stacked = [pt.tensor(v.name, dtype=v.dtype, shape=(None, *v.type.shape)) for v in parameters]
    core = _rewrite(rewrite_graph(_rewrite(outputs, _inline), include=_SIMPLIFY, clone=True), _inline)
    vectorised = [
        result if result.ndim > output.ndim else pt.broadcast_to(result, (stacked[0].shape[0], *result.shape))
        for output, result in zip(
            core, vectorize_graph(core, dict(zip(parameters, stacked, strict=True))), strict=True
        )
    ]
    return stacked, _rewrite(vectorised, _stacked_linear_algebra)


def _rewrite(outputs: list[Variable], rewriter: Any) -> list[Variable]:
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    in2out(rewriter, ignore_newtrees=False).rewrite(graph)
    return graph.outputs


def _cut(outputs: list[Variable], frontier: dict[Variable, Variable]) -> list[Variable]:
    """The graphs with new inputs at the frontier, some of whose members are ancestors of others."""
    rebuilt = dict(frontier)
    for node in toposort(outputs, blockers=frontier):
        rebuilt.update(
            zip(
                node.outputs,
                node.clone_with_new_inputs([rebuilt.get(v, v) for v in node.inputs]).outputs,
                strict=True,
            )
        )
    return [rebuilt[output] for output in outputs]


@node_rewriter([OpFromGraph])
def _inline(_: FunctionGraph, node: Any) -> list[Variable] | None:
    """Open a packaged subgraph, which would otherwise be vectorised by a Python loop."""
    from pytensor.compile.rewriting import inline_ofg_node

    return inline_ofg_node(node)


@node_rewriter([Blockwise])
def _stacked_linear_algebra(_: FunctionGraph, node: Any) -> list[Variable] | None:
    """Use the NumPy routines that take stacks of matrices; PyTensor's own would loop in Python."""
    op = node.op.core_op
    if isinstance(op, Cholesky) and op.lower and node.op.gufunc_spec is None:
        return [Blockwise(op, gufunc_spec=("numpy.linalg.cholesky", 1, 1))(*node.inputs)]
    if isinstance(op, SolveTriangular) and not op.unit_diagonal:
        matrix, right = node.inputs
        inverse = pt.linalg.inv(pt.tril(matrix) if op.lower else pt.triu(matrix))
        if op.b_ndim == 2:
            solved = inverse @ right
        elif inverse.type.broadcastable[-3]:  # one matrix for all the rows
            solved = right @ inverse[..., 0, :, :].mT
        else:
            solved = (inverse @ right[..., None])[..., 0]
        return [pt.specify_shape(solved, node.outputs[0].type.shape)]
    return None
