"""The conjugate prior: as the user states it, and as numbers on the model's scale."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pplbayes.data.scaling import Scaling
from pplbayes.errors import PplbayesError, listing
from pplbayes.kernels.blocks import Floats


@dataclass(frozen=True)
class GaussianPrior:
    """The prior of ``Gaussian``. Whatever is left as None is chosen from the training data.

    With d features, each class has

        precision ~ Wishart(strength + d - 1, (strength · covariance)⁻¹)
        mean      ~ Normal(mean, (mean_strength · precision)⁻¹)

    A diagonal precision is Gamma(ν / 2, ν · variance / 2) with ν = strength; a spherical one has
    ν = d · strength.

    Parameters
    ----------
    mean
        Where the class means are expected, in the data's units: one number, one for each column, or a
        mapping from column names. Columns that a mapping leaves out get their overall mean.
    mean_strength
        How many rows that guess is worth.
    covariance
        The expected covariance within a class, in the data's units: one variance, one for each column
        (also by name), or a matrix (also a DataFrame).
    strength
        How many rows that guess is worth.
    shrinkage
        When ``covariance`` is left out it is the pooled covariance of the classes, with its correlations
        multiplied by ``1 - shrinkage``. Between 0 and 1.
    inflation
        When ``covariance`` is left out, the factor by which that pooled covariance is widened.

    Examples
    --------
    >>> GaussianPrior(covariance={"length": 4.0, "mass": 250.0}, strength=5).strength
    5
    """

    mean: Any = None
    mean_strength: float | None = None
    covariance: Any = None
    strength: float | None = None
    shrinkage: float | None = None
    inflation: float | None = None

    def __post_init__(self) -> None:
        for name in ("mean_strength", "strength", "inflation"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise PplbayesError(f"The prior's {name} is {value!r}; it must be a positive number.")
        if self.shrinkage is not None and not (
            isinstance(self.shrinkage, Real) and 0 <= float(self.shrinkage) <= 1
        ):
            raise PplbayesError(f"The prior's shrinkage is {self.shrinkage!r}; it must be from 0 to 1.")
        if self.covariance is not None and (self.shrinkage is not None or self.inflation is not None):
            raise PplbayesError(
                "The prior's shrinkage and inflation shape a covariance taken from the data. "
                "Leave them out when you give the covariance."
            )


class Prior(NamedTuple):
    """Every number of the prior, for standardised columns. ``covariance`` is a matrix or its diagonal."""

    mean: Floats
    mean_strength: float
    covariance: Floats
    strength: float
    shrinkage: float
    inflation: float


def scaled_mean(settings: GaussianPrior, columns: tuple[str, ...], scaling: Scaling) -> Floats:
    """The prior's mean on the model's scale."""
    if settings.mean is None:
        return np.zeros(scaling.used.sum())
    return scaling.apply(_by_column(settings.mean, "mean", columns, scaling.center)[None])[0]


def scaled_covariance(settings: GaussianPrior, columns: tuple[str, ...], scaling: Scaling) -> Floats | None:
    """The user's covariance on the model's scale: a matrix, or a vector of variances, as it was given."""
    given, used = settings.covariance, scaling.used
    if given is None:
        return None
    scale = scaling.scale[used]
    if isinstance(given, pd.DataFrame):
        given = given.rename(index=str, columns=str)
        absent = [name for name in columns if name not in given.index or name not in given.columns]
        if absent:
            raise PplbayesError(f"The prior's covariance lacks a row and column for {listing(absent)}.")
        given = given.loc[list(columns), list(columns)]
    if isinstance(given, Mapping) or _numbers(given, "covariance").ndim < 2:
        variances = _by_column(given, "covariance", columns, None)[used]
        if (variances <= 0).any():
            names = np.array(columns)[used][variances <= 0]
            raise PplbayesError(f"The prior's variance for {listing(names)} must be positive.")
        return variances / scale / scale
    matrix = _numbers(given, "covariance")
    if matrix.shape != (len(columns), len(columns)):
        raise PplbayesError(
            f"The prior's covariance has shape {matrix.shape}, but X has {len(columns)} columns."
        )
    matrix = matrix[np.ix_(used, used)] / scale / scale[:, None]
    if not np.allclose(matrix, matrix.T) or not _is_positive_definite(matrix):
        raise PplbayesError("The prior's covariance must be symmetric and positive definite.")
    return (matrix + matrix.T) / 2


def _is_positive_definite(matrix: Floats) -> bool:
    variances = np.diag(matrix)
    if (variances <= 0).any():
        return False
    return bool((np.linalg.eigvalsh(matrix / np.sqrt(np.outer(variances, variances))) > 1e-12).all())


def _by_column(given: Any, what: str, columns: tuple[str, ...], default: Floats | None) -> Floats:
    if isinstance(given, Mapping | pd.Series):
        named = {str(name): value for name, value in given.items()}
        if unknown := [name for name in named if name not in columns]:
            raise PplbayesError(
                f"The prior's {what} names {listing(unknown)}, but the columns are {listing(columns)}."
            )
        if default is not None:
            named = dict(zip(columns, default, strict=True)) | named
        if absent := [name for name in columns if name not in named]:
            raise PplbayesError(f"The prior's {what} lacks the column {listing(absent)}.")
        given = [named[name] for name in columns]
    values = _numbers(given, what)
    if values.shape not in ((), (len(columns),)):
        raise PplbayesError(
            f"The prior's {what} has shape {values.shape}, but X has {len(columns)} columns. "
            "Give one number, or one for each column."
        )
    return np.broadcast_to(values, len(columns))


def _numbers(given: Any, what: str) -> Floats:
    try:
        values = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PplbayesError(f"The prior's {what} must hold numbers: {error}") from error
    if not np.isfinite(values).all():
        raise PplbayesError(f"The prior's {what} must hold finite numbers.")
    return values
