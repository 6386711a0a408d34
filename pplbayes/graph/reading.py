"""Which columns of the rows a graph takes values from. Asking for the rows' shape does not count."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import graph_inputs, walk
from pytensor.scalar.basic import Second
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from pplbayes.graph.functions import numpy_function


def values_read(graphs: Sequence[Variable], stop: Variable | None = None) -> Iterator[Variable]:
    """The variables whose values reach the graphs, stopping at fixed selections from ``stop``."""

    def inputs(variable: Variable) -> Sequence[Variable]:
        node = variable.owner
        if node is None or isinstance(node.op, Shape | Shape_i) or _is_selection(variable, stop):
            return ()
        return node.inputs[1:] if isinstance(getattr(node.op, "scalar_op", None), Second) else node.inputs

    return walk(graphs, inputs)


def columns_read(graph: Variable, x: Variable) -> NDArray[np.bool_]:
    width = x.type.shape[1]
    selections = [
        variable for variable in values_read([graph], x) if variable is x or _is_selection(variable, x)
    ]
    is_read = np.zeros(width, dtype=bool)
    for columns in (
        numpy_function([x], selections)(np.tile(np.arange(float(width)), (3, 1))) if selections else ()
    ):
        is_read[np.asarray(columns, dtype=np.intp)] = True
    return is_read


def _is_selection(variable: Variable, x: Variable | None) -> bool:
    node = variable.owner
    if node is None or not isinstance(node.op, Subtensor | AdvancedSubtensor) or node.inputs[0] is not x:
        return False
    return all(isinstance(root, Constant) for root in graph_inputs(node.inputs[1:]))
