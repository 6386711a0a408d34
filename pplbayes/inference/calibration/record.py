"""What calibration fitted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each of the ``factors`` has its log density multiplied by one of the ``weights``.

    ``factor_of`` gives each column's factor, or -1 if it has none. ``smoothing`` multiplied the strength of the
    priors that the families had tuned. The log losses, in nats a row, are those of the ``n_rows`` rows that were
    held out by ``method``; the weights were fitted to them, so the second is a little too kind.
    """

    factors: tuple[str, ...]
    weights: NDArray[np.float64]
    factor_of: NDArray[np.intp]
    smoothing: float
    method: str
    n_rows: int
    log_loss_before: float
    log_loss_after: float

    @property
    def by_column(self) -> NDArray[np.float64]:
        """The weight of each column's evidence."""
        return np.append(self.weights, 0.0)[self.factor_of]

    def in_words(self) -> str:
        if not self.n_rows:
            return "Calibration changed nothing: no class has a row to spare for holding out."
        if len(self.weights) == 1:
            change = f"multiplies the evidence by {self.weights[0]:.3g}"
        else:
            order = np.argsort(-self.weights, kind="stable")
            named = [f"{self.weights[i]:.2g} for {self.factors[i]}" for i in order]
            if len(named) > _MOST_NAMED:
                half = _MOST_NAMED // 2
                named[half:-half] = [f"{len(named) - _MOST_NAMED} others in between"]
            change = f"multiplies the evidence by {', '.join(named)}"
        if self.smoothing != 1:
            change += f", and the smoothing by {self.smoothing:.3g}"
        return (
            f"Calibration {change}. On {self.n_rows:,} held-out rows ({self.method}) the log loss went from "
            f"{self.log_loss_before:.3g} to {self.log_loss_after:.3g}."
        )
