"""The PyMC model of a whole training set, for users to sample or inspect themselves."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from pplbayes.graph.declare import add_dimensions, declare
from pplbayes.graph.definition import Definition
from pplbayes.graph.objective import Objective, weighted_sums


def to_pymc(parts: dict[str, tuple[Definition, list[Objective]]]) -> pm.Model:
    """One model of all the parts. Each named part, and each class with parameters of its own, is a submodel."""
    root = pm.Model(model=None)
    for part, (definition, objectives) in parts.items():
        add_dimensions(root, definition)
        for label, objective in zip(
            [""] if definition.pooled else definition.labels, objectives, strict=True
        ):
            # PyMC reserves these characters in names.
            path = "::".join(name.replace("/", "_").replace(":", "_") for name in (part, label) if name)
            model, before = pm.Model(path, model=root), len(root.free_RVs)
            declare(definition, model, objective.rows.x, objective.rows.y)
            if not objective.rows.present.all():
                with model:
                    pm.Potential("missing_cells", _marginalisation(objective, root.free_RVs[before:]))
            _set_aside(root, "row", path)
        _set_aside(root, "feature", part)
    return root


def _marginalisation(objective: Objective, parameters: list[pt.TensorVariable]) -> pt.TensorVariable:
    """What turns the likelihood of rows with stand-ins into that of the cells that are present."""
    trace, rows = objective.trace, objective.rows
    present = weighted_sums(trace, trace.terms(rows.masked), pt.constant(rows.live.astype(np.float64)))
    difference = pt.concatenate(present).sum() - sum(term.sum() for term in trace.terms(False))
    values = [*parameters, *map(pt.constant, (*rows.arguments, *trace.constant_values))]
    inputs = [*trace.natural, *trace.row_inputs, *trace.constants]
    return graph_replace(difference, dict(zip(inputs, values, strict=True)), strict=False)


def _set_aside(model: pm.Model, dimension: str, path: str) -> None:
    """Free a dimension's name for the next submodel, in which it has another length."""
    name = f"{path}::{dimension}" if path else dimension
    model.dim_lengths[name], model.coords[name] = (
        model.dim_lengths.pop(dimension),
        model.coords.pop(dimension),
    )
    for variable, dims in model.named_vars_to_dims.items():
        model.named_vars_to_dims[variable] = tuple(name if dim == dimension else dim for dim in dims)
