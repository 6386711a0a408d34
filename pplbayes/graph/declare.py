"""Run a model's function inside a PyMC model, and refuse what cannot be a density over rows."""

import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, graph_inputs

from pplbayes.errors import ModelError, listing
from pplbayes.graph.definition import Definition

ROWS_NAME, CLASSES_NAME = "pplbayes_x", "pplbayes_y"


@dataclass(frozen=True)
class Declared:
    """A PyMC model and the containers of its rows and class indices."""

    model: pm.Model
    x: SharedVariable
    y: SharedVariable


def add_dimensions(model: pm.Model, definition: Definition) -> pm.Model:
    for name, values in (("feature", definition.columns), ("label", definition.labels)):
        model.add_coord(name, values, length=pt.constant(np.int64(len(values))))
    return model


def declare(definition: Definition, model: pm.Model, x: NDArray[np.float64], y: NDArray[np.intp]) -> Declared:
    """Add the definition's variables, for these rows, to ``model``."""
    with model:
        rows = pm.Data(ROWS_NAME, x, shape=(None, x.shape[1]))
        classes = pm.Data(CLASSES_NAME, y.astype(np.int64))
        model.add_coord("row", length=rows.shape[0])
        try:
            definition.function(*((rows, classes) if definition.pooled else (rows,)))
        except Exception as error:
            raise ModelError(
                f"The model {definition.name!r} failed{_place(error)} with {type(error).__name__}: {error}\n"
                "Note that x is a symbolic tensor with a varying number of rows, not an array: size parameters "
                'with dims="feature", take its width as x.type.shape[1], and use pm.math in place of NumPy.'
            ) from error
    return Declared(model, rows, classes)


def declare_checked(definition: Definition) -> Declared:
    """The model on placeholder rows, which the compiled functions replace."""
    rng = np.random.default_rng(0)
    first, second = (
        declare(
            definition,
            add_dimensions(pm.Model(model=None), definition),
            rng.random((n, len(definition.columns))),
            np.zeros(n, int),
        )
        for n in (5, 7)
    )
    model, name = first.model, definition.name
    if not model.observed_RVs:
        raise ModelError(
            f"The model {name!r} has no observed variable, so it gives rows no density. "
            'Add a likelihood, such as pm.Normal("x", mu, sigma, observed=x).'
        )
    if not model.free_RVs:
        raise ModelError(f"The model {name!r} has no parameters to fit. Give at least one of them a prior.")
    if on_rows := [term.name for term in model.potentials if _reads_rows(term, first)]:
        raise ModelError(
            f"The potential {listing(on_rows)} in {name!r} depends on x, so a row's own density is unknown. "
            'Write it as pm.CustomDist("x", ..., logp=..., observed=x), with one log density for each row.'
        )
    before, after = _numbers(first), _numbers(second)
    if len(before) != len(after) or not all(map(_same, before, after)):
        raise ModelError(
            f"The model {name!r} changes from call to call: it takes numbers out of x (x.eval(), x.get_value()) "
            "or draws random ones. Keep x symbolic, or use @pb.family(standardize=True) and fixed priors."
        )
    with_own_constants([*model.basic_RVs, *model.potentials, *model.deterministics])
    return first


def with_own_constants(graphs: list[Any]) -> list[Any]:
    """PyTensor's constants share memory with the user's arrays, which may be edited after the fit."""
    for root in graph_inputs(graphs):
        if isinstance(root, Constant) and isinstance(root.data, np.ndarray) and root.data.ndim:
            root.data = root.data.copy()
    return graphs


def _place(error: Exception) -> str:
    """Where in the model's own file the error arose."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f" in {Path(own[-1].filename).name}, line {own[-1].lineno}," if own else ""


def _reads_rows(term: Any, declared: Declared) -> bool:
    return declared.x in ancestors([term], blockers=declared.model.free_RVs)


def _numbers(declared: Declared) -> list[Any]:
    roots = graph_inputs([*declared.model.basic_RVs, *declared.model.potentials])
    return [
        root.data if isinstance(root, Constant) else root.get_value()
        for root in roots
        if isinstance(root.type, pt.TensorType) and root not in (declared.x, declared.y)
    ]


def _same(first: Any, second: Any) -> bool:
    return np.array_equal(first, second, equal_nan=True)
