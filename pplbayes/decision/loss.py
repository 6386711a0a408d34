"""The cost of each action under each class, and the risks that follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.decision.labels import plain, positions
from pplbayes.decision.words import loss_in_words
from pplbayes.errors import DataError

REJECT = "reject"

_TIE = 1e-14  # relative; risks that are equal but summed in another order differ by less


@dataclass(frozen=True, eq=False)
class Loss:
    """A checked loss, made by :func:`as_loss`. ``costs`` has shape (label, action) or (row, label, action).

    The risk of an action is ``R(action | row) = sum over classes of P(class | row) * costs[class, action]``.
    If ``reject_cost`` is set, the last action is ``"reject"``.
    """

    costs: NDArray[np.float64]
    classes: NDArray[Any]
    actions: NDArray[Any]
    reject_cost: float | None = None

    @property
    def per_row(self) -> bool:
        return self.costs.ndim == 3

    @cached_property
    def action_class(self) -> NDArray[np.intp]:
        """Each action's position among the classes, or -1 if it is not a class."""
        return positions(plain(self.actions), plain(self.classes))

    def risks(self, proba: NDArray[np.float64]) -> NDArray[np.float64]:
        """The expected cost of each action, of shape (row, action)."""
        if not self.per_row:
            return proba @ self.costs
        if len(self.costs) != len(proba):
            raise DataError(
                f"The loss has costs for {len(self.costs)} rows, but there are {len(proba)} rows to decide. "
                "Give one matrix for each row, or one for all."
            )
        return np.einsum("rl,rla->ra", proba, self.costs)

    def best(self, proba: NDArray[np.float64]) -> NDArray[np.intp]:
        """The position in ``actions`` of each row's action of least risk."""
        return self.least(self.risks(proba))

    @staticmethod
    def least(risks: NDArray[np.float64]) -> NDArray[np.intp]:
        """The position of each row's least risk. A tie goes to the earlier action, so never to "reject"."""
        lowest = np.take_along_axis(risks, risks.argmin(axis=1)[:, None], axis=1)
        return (risks <= lowest + _TIE * np.abs(lowest)).argmax(axis=1)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """The loss for some of the rows."""
        return replace(self, costs=self.costs[rows]) if self.per_row else self

    def without_reject(self) -> Self:
        """The loss as it was before ``reject_cost`` added an action."""
        if self.reject_cost is None:
            return self
        return type(self)(self.costs[..., :-1], self.classes, self.actions[:-1])

    def to_frame(self) -> pd.DataFrame:
        """The costs, with true classes as rows and actions as columns; per-row costs are averaged."""
        return pd.DataFrame(
            self.costs.mean(axis=0) if self.per_row else self.costs,
            index=pd.Index(self.classes, name="true"),
            columns=pd.Index(self.actions, name="action"),
        )

    def in_words(self) -> list[str]:
        """A few sentences that say the loss back, so that a transposed matrix gets noticed."""
        opening = ["Costs differ from row to row; these are their averages."] if self.per_row else []
        costs = self.to_frame().to_numpy()
        return opening + loss_in_words(costs, plain(self.classes), plain(self.actions), self.action_class)
