"""Rows in the form that a model's graphs take: no NaN, and a record of what was there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.errors import DataError, ModelError, listing
from pplbayes.graph.likelihood import Observed

HOW_TO_INTEGRATE = (
    "A missing cell can be integrated out of an elementwise likelihood, pm.MvNormal or pm.MvStudentT, "
    "provided that no other column's likelihood reads it. Rewrite the model so, or leave the column out."
)


@dataclass(frozen=True, eq=False)
class Rows:
    """``x`` has stand-ins where ``present`` is false; ``live[row, term]`` marks the terms that still count.

    ``masked`` says that some multivariate term has lost only part of its cells.
    """

    x: NDArray[np.float64]
    y: NDArray[np.int64]
    present: NDArray[np.bool_]
    live: NDArray[np.bool_]
    partial: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(self.x[rows], self.y[rows], self.present[rows], self.live[rows], self.partial[rows])

    def of_class(self, label: int) -> Self:
        return type(self)(self.x, np.full_like(self.y, label), self.present, self.live, self.partial)

    @cached_property
    def masked(self) -> bool:
        return bool(self.partial.any())

    @cached_property
    def arguments(self) -> tuple[NDArray[Any], ...]:
        """The values of ``Trace.row_inputs``."""
        patterns, pattern = self.present[:1], np.zeros(len(self), np.intp)
        if self.masked:
            patterns, pattern = np.unique(self.present, axis=0, return_inverse=True)
        dtypes = (np.float64, np.int64, np.float64, np.int64)
        parts = (self.x, self.y, patterns, pattern.ravel())
        return tuple(np.array(part, dtype, order="C") for part, dtype in zip(parts, dtypes, strict=True))


def prepare_rows(
    observed: list[Observed],
    columns: tuple[str, ...],
    values: NDArray[np.float64],
    y: NDArray[np.intp] | None = None,
    stand_ins: NDArray[np.float64] | float = 0.0,
) -> Rows:
    """Gradients stay finite only if the ``stand_ins`` lie where the likelihood has support."""
    present, names = ~np.isnan(values), np.array(columns)
    live, partial = [], np.zeros(len(values), dtype=bool)
    for variable in observed:
        kept = present[:, variable.cells]
        live.append(kept.any(axis=2))
        is_split = live[-1] & ~kept.all(axis=2)
        partial |= is_split.any(axis=1)
        if is_split.any() and not variable.has_marginals:
            row, term = np.argwhere(is_split)[0]
            raise ModelError(
                f"The column {listing(names[variable.cells[term][~kept[row, term]]])} has a missing cell that "
                f"cannot be integrated out of {variable.name!r}. {HOW_TO_INTEGRATE}"
            )
        if variable.is_discrete:
            _check_whole(values, variable, names)
    labels = np.zeros(len(values), np.int64) if y is None else y.astype(np.int64)
    return Rows(np.where(present, values, stand_ins), labels, present, np.concatenate(live, axis=1), partial)


def first_present(
    values: NDArray[np.float64], otherwise: NDArray[np.float64] | float = 0.0
) -> NDArray[np.float64]:
    """Each column's first value that is not missing."""
    first = values[np.isnan(values).argmin(axis=0), np.arange(values.shape[1])]
    return np.where(np.isnan(first), otherwise, first)


def _check_whole(values: NDArray[np.float64], variable: Observed, names: NDArray[np.str_]) -> None:
    columns = variable.cells.ravel()
    fractional = np.argwhere(values[:, columns] % 1 > 0)
    if len(fractional):
        row, column = fractional[0, 0], columns[fractional[0, 1]]
        raise DataError(
            f"The column {listing([names[column]])} holds {values[row, column]:g}, but {variable.name!r} is a "
            "distribution over whole numbers. Correct the cell, or give the column a continuous likelihood."
        )
