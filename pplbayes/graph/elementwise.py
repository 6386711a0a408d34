"""Elementwise operations handed straight to NumPy.

PyTensor's own Python route spends five times a small array's work on checks, and loops over the elements of the
operations listed here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.graph import node_rewriter
from pytensor.graph.basic import Variable
from pytensor.scalar.basic import Clip, Identity, Second
from pytensor.scalar.math import Log1mexp, Softplus
from pytensor.tensor.elemwise import Elemwise

_WITHOUT_UFUNC: dict[type, Callable[..., Any]] = {
    Clip: np.clip,
    Identity: np.copy,
    Second: lambda like, value: np.broadcast_arrays(like, value)[1].copy(),
    Softplus: lambda x: np.logaddexp(0.0, x),
    Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


class _Direct(Elemwise):
    nfunc: Any

    def prepare_node(self, node: Any, *arguments: Any, **options: Any) -> None:
        self.nfunc = _WITHOUT_UFUNC.get(type(self.scalar_op))
        if self.nfunc is None:
            super().prepare_node(node, *arguments, **options)

    def perform(self, node: Any, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = np.asarray(self.nfunc(*inputs), node.outputs[0].type.dtype)


@node_rewriter([Elemwise])
def direct(_: Any, node: Any) -> list[Variable] | None:
    op, dtypes = node.op, {variable.dtype for variable in node.inputs}
    # With narrower inputs NumPy would compute in a narrower type than PyTensor promises.
    is_plain = "float64" in dtypes and op.nfunc_spec and op.nfunc_spec[1:] == (len(node.inputs), 1)
    if type(op) is Elemwise and (is_plain or type(op.scalar_op) in _WITHOUT_UFUNC):
        return [_Direct(op.scalar_op, nfunc_spec=op.nfunc_spec)(*node.inputs)]
    return None
