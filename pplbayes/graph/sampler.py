"""An objective in the form that nutpie samples."""

from typing import Any

import numpy as np
import nutpie
import pymc as pm
from numpy.typing import NDArray
from pytensor.graph import graph_replace
from pytensor.graph.traversal import graph_inputs

from pplbayes.graph.functions import once
from pplbayes.graph.objective import Objective, objective_graph

OFFSET = "offset"


def nutpie_model(objective: Objective, start: NDArray[np.float64]) -> Any:
    """A model with one variable, ``OFFSET`` = θ − ``start``. It compiles once for all classes and folds."""
    inputs, terms = objective_graph(objective.trace, objective.rows.masked)
    used = set(graph_inputs([terms]))
    data = {
        f"input_{position}": (variable, value)
        for position, (variable, value) in enumerate(zip(inputs, (start, *objective.arguments), strict=True))
        if variable in used
    }

    def compile_model() -> Any:
        with pm.Model(model=None) as model:
            given = {
                variable: pm.Data(name, value, shape=variable.type.shape).astype(variable.dtype)
                for name, (variable, value) in data.items()
            }
            given[inputs[0]] += pm.Flat(OFFSET, shape=len(start))
            pm.Potential("log_posterior", graph_replace(terms, given).sum())
        return nutpie.compile_pymc_model(model, freeze_model=False)

    compiled = once("nutpie", inputs, [terms], compile_model)
    kept = {variable.name for variable in compiled.shared_var_keys}
    return compiled.with_data(**{name: value for name, (_, value) in data.items() if name in kept})
