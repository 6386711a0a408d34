"""Knowing a user's family again by the densities that it gives, since a file holds none of its code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorConstant

from pplbayes.errors import PplbayesError
from pplbayes.families.base import Resolved, Stack
from pplbayes.families.catalogue import changed
from pplbayes.families.derived import Derived, derive
from pplbayes.graph.densities import RowTerms
from pplbayes.graph.objective import Objective
from pplbayes.graph.rows import prepare_rows

_SIGNATURE_SETS = 3
_MOST_LIMITS = 40


def take(family: Resolved, parameters: Stack, uses_prior: bool) -> dict[str, NDArray[Any]]:
    """Made-up rows, and the densities that a user's family gives them."""
    derived, rng = derive(family), np.random.default_rng(0)
    width = len(derived.trace.columns)
    rows = [
        rng.normal(0, 2, (4, width)),
        rng.random((4, width)),
        rng.lognormal(1, 2, (4, width)),
        np.eye(2, width),
    ]
    try:  # these lie where the fit has its support, however odd that is
        y = np.arange(2 * len(family.classes)) % len(family.classes)
        typical = family.scaling.apply(derived.simulate(parameters, np.zeros_like(y), y, rng).values)
        rows += [typical + stretch * (typical - typical.mean(axis=0)) for stretch in (0, 3, 30)]
    except PplbayesError:
        pass
    # A limit, such as where a likelihood is censored, shows only in rows that reach it.
    constants = [
        root.data for root in graph_inputs(derived.trace.terms(False)) if isinstance(root, TensorConstant)
    ]
    limits = np.unique(np.concatenate([[0.0], *(np.ravel(values) for values in constants)]))
    rows.append(np.outer(rng.permutation(limits[np.isfinite(limits)])[:_MOST_LIMITS], np.ones(width)))
    x = np.concatenate(rows)
    for variable in derived.trace.observed:
        if variable.is_discrete:
            x[:, variable.cells] = x[:, variable.cells].round()
    x = x[[_can_score(derived, parameters, row) for row in x]]
    probes = {"x": x, **({"theta": rng.uniform(-1, 1, (2, derived.trace.size))} if uses_prior else {})}
    return probes | _responses(family, parameters, probes)


def check(family: Resolved, parameters: Stack, stored: dict[str, NDArray[Any]]) -> None:
    trace = derive(family).trace
    leading = 1 if trace.pooled else 2
    if {v.name: v.type.shape for v in trace.natural} != {
        name: v.shape[leading:] for name, v in parameters.items()
    }:
        raise changed(trace.name, "its parameters differ")
    if "theta" in stored and stored["theta"].shape[1] != trace.size:
        raise changed(trace.name, "its priors differ")
    for name, now in _responses(family, parameters, stored).items():
        if now.shape != stored[name].shape or not np.allclose(
            now, stored[name], rtol=1e-7, atol=1e-7, equal_nan=True
        ):
            raise changed(trace.name, f"its {name} differ")


def _can_score(derived: Derived, parameters: Stack, row: NDArray[np.float64]) -> bool:
    trace, first = derived.trace, {name: values[:1] for name, values in parameters.items()}
    try:
        RowTerms(trace, derived.of_group(first, 0))(prepare_rows(trace.observed, trace.columns, row[None]))
    except PplbayesError:  # a made-up code that the model has no parameter for
        return False
    return True


def _responses(
    family: Resolved, parameters: Stack, probes: dict[str, NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    derived = derive(family)
    trace, few = derived.trace, {name: values[:_SIGNATURE_SETS] for name, values in parameters.items()}
    try:
        rows = prepare_rows(trace.observed, trace.columns, probes["x"])
    except PplbayesError:  # a column has become discrete
        return {"densities": np.empty(0)}
    densities = [
        RowTerms(trace, derived.of_group(few, derived.group_of(label))).totals(rows.of_class(label))
        for label in range(len(family.classes))
    ]
    responses = {"densities": np.array(densities)}
    if "theta" in probes:
        prior = Objective(trace, rows, np.zeros(len(rows)), rows)
        responses["priors"] = np.array([prior.terms(theta)[0].sum() for theta in probes["theta"]])
    return responses
