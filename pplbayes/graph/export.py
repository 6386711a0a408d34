"""The PyMC model of a whole training set, for users to sample or inspect themselves."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from pplbayes.graph.declare import declare, empty_model
from pplbayes.graph.definition import Definition
from pplbayes.graph.objective import Objective, weighted_sums


def to_pymc(definition: Definition, groups: dict[str, Objective]) -> pm.Model:
    """One model; each class that has parameters of its own is a submodel, as in ``"setosa::mu"``."""
    root = empty_model(definition)
    for label, objective in groups.items():
        # PyMC reserves these characters in names.
        name = label.replace("/", "_").replace("::", "_").strip(":") or "_"
        model = root if definition.pooled else pm.Model(name, model=root)
        before = len(root.free_RVs)
        declare(definition, model, objective.rows.x, objective.rows.y)
        if not objective.rows.present.all():
            with model:
                pm.Potential("missing_cells", _marginalisation(objective, root.free_RVs[before:]))
        if not definition.pooled:
            _rename_rows(root, f"{name}::row")
    return root


def _marginalisation(objective: Objective, parameters: list[pt.TensorVariable]) -> pt.TensorVariable:
    """What turns the likelihood of rows with stand-ins into that of the cells that are present."""
    trace, rows = objective.trace, objective.rows
    present = weighted_sums(trace, trace.terms(rows.masked), pt.constant(rows.live.astype(np.float64)))
    difference = pt.concatenate(present).sum() - sum(term.sum() for term in trace.terms(False))
    values = [*parameters, *map(pt.constant, (*rows.arguments, *trace.constant_values))]
    inputs = [*trace.natural, *trace.row_inputs, *trace.constants]
    return graph_replace(difference, dict(zip(inputs, values, strict=True)), strict=False)


def _rename_rows(model: pm.Model, name: str) -> None:
    """Free the ``row`` dimension for the next class, which has another number of rows."""
    model.dim_lengths[name], model.coords[name] = model.dim_lengths.pop("row"), model.coords.pop("row")
    for variable, dims in model.named_vars_to_dims.items():
        model.named_vars_to_dims[variable] = tuple(name if dim == "row" else dim for dim in dims)
