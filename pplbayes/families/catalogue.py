"""How a file names its family without holding code, and knows a user's family again."""

from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.errors import PplbayesError, StorageError
from pplbayes.families.base import Family, Resolved, Stack
from pplbayes.families.gaussian import Gaussian, GaussianPrior

# A file can name these and nothing else.
_BUILT_IN = {kind.__name__: kind for kind in (Gaussian, GaussianPrior)}
_SIGNATURE_SETS = 3


def describe(model: Family) -> dict[str, Any]:
    """A built-in family's settings, or the name of a user's."""
    if _is_built_in(model):
        return _encode(model)
    return {"users": model.name, "standardize": getattr(model, "standardize", None)}


def rebuild(description: dict[str, Any], given: Family | None) -> Family:
    if "users" not in description:
        model = _decode(description)
        if given is not None and given.name != model.name:
            raise StorageError(
                f"The file holds a fit of the built-in {model.name!r}, not of {given.name!r}. Leave the model out."
            )
        return model
    if given is None or _is_built_in(given):
        raise StorageError(
            f"The file holds a fit of your own family {description['users']!r}, but not its code. "
            "Give that family with load(..., model=...) or --model."
        )
    if getattr(given, "standardize", None) != description["standardize"]:
        raise _changed(given, "its standardize option differs")
    return given


def signature(
    model: Family, family: Resolved, parameters: Stack, uses_prior: bool
) -> dict[str, NDArray[Any]]:
    """Made-up rows, and the densities that a user's family gives them."""
    if _is_built_in(model):
        return {}
    from pplbayes.families.derived import derive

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
        rows.append(family.scaling.apply(derived.simulate(parameters, np.zeros_like(y), y, rng).values))
    except PplbayesError:
        pass
    x = np.concatenate(rows)
    for variable in derived.trace.observed:
        if variable.is_discrete:
            x[:, variable.cells] = x[:, variable.cells].round()
    probes = {"x": x, **({"theta": rng.uniform(-1, 1, (2, derived.trace.size))} if uses_prior else {})}
    return probes | _responses(family, parameters, probes)


def check_signature(
    model: Family, family: Resolved, parameters: Stack, stored: dict[str, NDArray[Any]]
) -> None:
    if _is_built_in(model):
        return
    from pplbayes.families.derived import derive

    trace = derive(family).trace
    leading = 1 if trace.pooled else 2
    if {v.name: v.type.shape for v in trace.natural} != {
        name: v.shape[leading:] for name, v in parameters.items()
    }:
        raise _changed(model, "its parameters differ")
    if "theta" in stored and stored["theta"].shape[1] != trace.size:
        raise _changed(model, "its priors differ")
    for name, now in _responses(family, parameters, stored).items():
        if now.shape != stored[name].shape or not np.allclose(
            now, stored[name], rtol=1e-7, atol=1e-7, equal_nan=True
        ):
            raise _changed(model, f"its {name} differ")


def _responses(
    family: Resolved, parameters: Stack, probes: dict[str, NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    from pplbayes.families.derived import derive
    from pplbayes.graph.densities import RowTerms
    from pplbayes.graph.objective import Objective
    from pplbayes.graph.rows import prepare_rows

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


def _changed(model: Family, how: str) -> StorageError:
    return StorageError(
        f"The family {model.name!r} is not the one that this file was fitted with: {how}. "
        "Give the original family, or fit again."
    )


def _is_built_in(value: object) -> bool:
    return _BUILT_IN.get(type(value).__name__) is type(value)


def _encode(value: Any) -> Any:
    if _is_built_in(value):
        settings = (
            asdict(value)
            if is_dataclass(value) and not isinstance(value, type)
            else value.get_params(deep=False)
        )
        return {
            "built_in": type(value).__name__,
            "settings": {name: _encode(item) for name, item in settings.items()},
        }
    if isinstance(value, pd.DataFrame):
        return {"frame": value.rename(index=str, columns=str).to_dict("split")}
    if hasattr(value, "items"):
        return {"mapping": {str(name): item for name, item in value.items()}}
    return value


def _decode(value: Any) -> Any:
    match value:
        case {"built_in": name, "settings": settings}:
            return _BUILT_IN[name](**{key: _decode(item) for key, item in settings.items()})
        case {"frame": parts}:
            return pd.DataFrame(**parts)
        case {"mapping": mapping}:
            return mapping
    return value
