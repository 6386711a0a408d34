"""The local Gaussian shape of a density that is a product of independent blocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pplbayes.errors import FitError
from pplbayes.graph.objective import Blocks
from pplbayes.inference.optimize import ValueAndGradient, Vector, probe

MOST_PARAMETERS = 5000
# In standard deviations. A wide difference sees through kinks, and describes where the draws lie.
_STEP = 0.5
_LEAST_CURVATURE = 1e-2


@dataclass(frozen=True)
class Shape:
    """θ ≈ ``centre`` + ``root`` @ z with z standard normal. ``log_volume`` is log |det root| of each block."""

    centre: Vector
    root: NDArray[np.float64]
    log_volume: Vector

    @classmethod
    def at(cls, function: ValueAndGradient, centre: Vector, blocks: Blocks) -> Self:
        """The Laplace approximation around a mode."""
        if len(centre) > MOST_PARAMETERS:
            raise FitError(
                f"A Laplace approximation takes at most {MOST_PARAMETERS:,} parameters, and this model has "
                f"{len(centre):,}. Use fewer columns or a model with fewer parameters."
            )
        scale = probe(function, centre, np.full(len(centre), 0.1))[0]
        shape = cls(centre, np.diag(scale), blocks.sum_parameters(np.log(scale)))
        for _ in range(3):
            shape = shape.refitted(function, centre, blocks)
        return shape

    def refitted(self, function: ValueAndGradient, centre: Vector, blocks: Blocks) -> Self:
        """The shape of a similar function around ``centre``, by the least turning of this one.

        The Hessian comes from differences of gradients. Blocks do not interact, so one difference serves a
        coordinate of every block at once.
        """
        block = blocks.of_parameter
        together = block[:, None] == block
        turn = np.tril(together, -1).sum(axis=1)
        directions = _STEP * (turn == np.arange(turn.max() + 1)[:, None]) @ self.root.T
        changes = np.array([function(centre - step)[1] - function(centre + step)[1] for step in directions])
        precision = (changes @ self.root)[turn] * together / (2 * _STEP)
        values, vectors = np.linalg.eigh((precision + precision.T) / 2)
        spread = np.maximum(np.abs(values), _LEAST_CURVATURE) ** -0.5
        stretch = (vectors * spread) @ vectors.T * together
        return type(self)(
            centre, self.root @ stretch, self.log_volume + blocks.sum_parameters(vectors**2 @ np.log(spread))
        )
