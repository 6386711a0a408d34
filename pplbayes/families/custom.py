"""A user's PyMC model as a family."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pickle import PicklingError
from typing import Any, Self, overload

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import Scaling, column_moments
from pplbayes.errors import ModelError
from pplbayes.families.base import Family, Resolved
from pplbayes.findings import Finding
from pplbayes.graph.definition import Definition


class CustomFamily(Family):
    """What ``@pb.family`` makes of a function."""

    reads_categories = True

    def __init__(self, function: Callable[..., object], standardize: bool = False) -> None:
        self.function = function
        self.standardize = standardize

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "model")

    def resolve(self, data: Labelled, *, needs_prior: bool = True) -> "ResolvedCustom":
        from pplbayes.families import vetting
        from pplbayes.families.derived import derive
        from pplbayes.graph.trace import Trace

        resolved = self.restore(data.rows.columns, data.classes, Scaling.identity(len(data.rows.columns)), {})
        trace = Trace(
            replace(resolved.definition, function=self.function)
        )  # only the original knows its file
        if self.standardize:
            center, spread = column_moments(data)
            for variable in trace.observed:
                if variable.is_discrete:  # counts and codes keep their meaning
                    center[variable.cells], spread[variable.cells] = 0.0, 1.0
            resolved = replace(
                resolved, scaling=Scaling(center, np.where(spread > 0, spread, 1.0), resolved.scaling.used)
            )
        derived = derive(resolved, trace)
        vetting.check_categories_are_discrete(derived, data)
        vetting.check_prior_statistics(derived, data)
        vetting.check_rows_are_separate(derived, data)
        cautions = vetting.constant_column_findings(derived, data)
        if needs_prior:
            cautions += vetting.prior_scale_findings(derived, data, self.standardize)
        resolved = replace(resolved, cautions=cautions)
        derive(resolved, trace)
        return resolved

    def restore(
        self,
        columns: tuple[str, ...],
        classes: NDArray[Any],
        scaling: Scaling,
        state: dict[str, NDArray[Any]],
    ) -> "ResolvedCustom":
        function = self.function
        with suppress(TypeError, PicklingError):  # a copy keeps the globals that it reads as they are now
            function = cloudpickle.loads(cloudpickle.dumps(function))
        return ResolvedCustom(columns, classes, scaling, CustomFamily(function, self.standardize))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"family({self.name}{', standardize=True' if self.standardize else ''})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(self.function, self.standardize)

    def __reduce__(self) -> tuple[Any, ...]:
        # The decorator has taken the function's name, and a notebook's functions have no module to import.
        return _unpickle, (cloudpickle.dumps(self.function), self.standardize)


@dataclass(frozen=True, eq=False)
class ResolvedCustom(Resolved):
    source: CustomFamily
    cautions: tuple[Finding, ...] = ()

    @property
    def definition(self) -> Definition:
        function = self.source.function
        return Definition(self.source.name, function, _is_pooled(function), self.columns, self.labels)

    @property
    def factors(self) -> list[NDArray[np.intp]]:
        from pplbayes.families.derived import derive

        return [cells for variable in derive(self).trace.observed for cells in variable.cells]

    def findings(self) -> list[Finding]:
        return list(self.cautions)


@overload
def family(function: Callable[..., object], /, *, standardize: bool = False) -> CustomFamily: ...
@overload
def family(*, standardize: bool = False) -> Callable[[Callable[..., object]], CustomFamily]: ...
def family(function: Callable[..., object] | None = None, /, *, standardize: bool = False) -> Any:
    """Make a class-conditional model of a function that declares PyMC variables and observes ``x``.

    ``def model(x)`` gets one class's rows, of shape (row, feature), and each class gets its own parameters.
    ``def model(x, y)`` gets all rows and their class indices, so classes can share parameters. The dimensions
    ``"feature"``, ``"label"`` and ``"row"`` exist. With ``standardize=True``, continuous columns arrive with
    mean 0 and standard deviation 1 over all classes; densities and samples are still in your own units.

    >>> import pymc as pm
    >>> @family(standardize=True)
    ... def robust(x):
    ...     mu = pm.Normal("mu", 0, 2, dims="feature")
    ...     sigma = pm.HalfNormal("sigma", 1, dims="feature")
    ...     pm.StudentT("x", nu=4, mu=mu, sigma=sigma, observed=x)
    >>> robust
    family(robust, standardize=True)
    """
    if function is None:
        return lambda function: family(function, standardize=standardize)
    if not callable(function):
        raise ModelError(
            "pb.family decorates a function; give its option by name: @pb.family(standardize=True)."
        )
    _is_pooled(function)
    return CustomFamily(function, standardize)


def _is_pooled(function: Callable[..., object]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    required = [
        p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    if len(required) not in (1, 2):
        raise ModelError(
            "A family's function takes (x), for one class's rows, or (x, y), for all rows and their class "
            f"indices. This one takes {inspect.signature(function)}; give any further arguments defaults."
        )
    return len(required) == 2


def _unpickle(function: bytes, standardize: bool) -> CustomFamily:
    return CustomFamily(cloudpickle.loads(function), standardize)
