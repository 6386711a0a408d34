"""The change of units between the user's table and what a model sees."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.data.labelled import Labelled


@dataclass(frozen=True, eq=False)
class Scaling:
    """A model sees ``(x[:, used] - center[used]) / scale[used]``. Each array has one entry per user's column."""

    center: NDArray[np.float64]
    scale: NDArray[np.float64]
    used: NDArray[np.bool_]

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        return cls(np.zeros(n_columns), np.ones(n_columns), np.ones(n_columns, dtype=bool))

    def apply(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        return (values[:, self.used] - self.center[self.used]) / self.scale[self.used]

    def undo(self, scaled: NDArray[np.floating]) -> NDArray[np.float64]:
        """Back to the user's units; a column that the model ignores gets its centre."""
        values = np.tile(self.center, (len(scaled), 1))
        values[:, self.used] += scaled * self.scale[self.used]
        return values

    def log_jacobian(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        """What to add to each row's log density to put it in the user's units."""
        return ~np.isnan(values) @ np.where(self.used, -np.log(self.scale), 0.0)


def column_moments(data: Labelled) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's weighted mean and standard deviation over its present cells; exactly 0 if it is constant."""
    values = data.rows.dense()
    present = ~np.isnan(values)
    origin = np.nan_to_num(np.fmax.reduce(values, axis=0))
    offsets = np.where(present, values - origin, 0.0)
    total = np.maximum(data.weights @ present, np.finfo(float).tiny)
    mean = data.weights @ offsets / total
    return origin + mean, np.sqrt(data.weights @ (present * (offsets - mean) ** 2) / total)
