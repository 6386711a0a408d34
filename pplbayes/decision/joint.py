"""The array that every prediction derives from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pplbayes.decision import normalise
from pplbayes.decision.parse import as_class_prior, as_loss
from pplbayes.errors import DataError

# What each flag says of the rows that carry it.
FLAGS = {
    "impossible": "are impossible under every class, and get the class prior",
    "unreliable": "have class probabilities that the posterior draws do not pin down",
    "unseen": "have a value that training never showed, which counts as missing",
}


@dataclass(frozen=True, eq=False)
class Joint:
    """``log_joint[row, label] = log_density[row, label] + log_prior[label]``, and the rules that read it.

    ``log_density`` is log p(row | class). ``index`` names the rows of :meth:`decide`, and each of ``flags``
    (a boolean array over rows) becomes one of its columns. Nothing here needs the model again.

    >>> joint = Joint(np.log([[0.4, 0.1]]), np.log([0.5, 0.5]), np.array(["well", "ill"]))
    >>> joint.proba.round(2).tolist()
    [[0.8, 0.2]]
    >>> joint.predict({("ill", "well"): 10}).tolist()
    ['ill']
    """

    log_density: NDArray[np.float64]
    log_prior: NDArray[np.float64]
    classes: NDArray[Any]
    index: pd.Index | None = None
    flags: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("log_density", "log_prior", "classes"):
            object.__setattr__(self, name, np.asarray(getattr(self, name)))
        if not self.log_density.shape[1:] == self.log_prior.shape == self.classes.shape:
            raise DataError(
                f"With {len(self.classes)} classes, log_density must have shape (rows, classes) and "
                f"log_prior (classes,), not {self.log_density.shape} and {self.log_prior.shape}."
            )

    @classmethod
    def from_proba(
        cls, proba: ArrayLike, classes: ArrayLike, index: pd.Index | None = None, class_prior: Any = None
    ) -> Self:
        """Wrap another classifier's probabilities, of shape (row, label).

        ``class_prior`` is the prior that they were computed under, which :meth:`with_prior` divides out;
        left out, it is uniform.
        """
        classes = np.asarray(classes)
        uniform = np.full(len(classes), 1 / len(classes))
        prior = uniform if class_prior is None else as_class_prior(class_prior, classes)
        values = np.asarray(proba, dtype=np.float64)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise DataError("Class probabilities must be finite and not negative.")
        with np.errstate(divide="ignore"):
            return cls(np.log(values / np.where(prior > 0, prior, 1)), np.log(prior), classes, index)

    def __len__(self) -> int:
        return len(self.log_density)

    @property
    def log_joint(self) -> NDArray[np.float64]:
        """log p(row, class), of shape (row, label)."""
        return np.where(self.log_prior > -np.inf, self.log_density, 0.0) + self.log_prior

    @cached_property
    def proba(self) -> NDArray[np.float64]:
        """P(class | row), of shape (row, label)."""
        return normalise.proba(self.log_density, self.log_prior)

    @cached_property
    def log_proba(self) -> NDArray[np.float64]:
        """log P(class | row), which stays finite where ``proba`` underflows."""
        return normalise.log_proba(self.log_density, self.log_prior)

    @cached_property
    def log_evidence(self) -> NDArray[np.float64]:
        """log p(row), with the class summed out."""
        return normalise.log_evidence(self.log_density, self.log_prior)

    @cached_property
    def impossible(self) -> NDArray[np.bool_]:
        """The rows that no class can produce. Their probabilities are the class prior."""
        return normalise.impossible(self.log_density, self.log_prior)

    def with_prior(self, class_prior: Any) -> Self:
        """The same densities under another class prior; ``None`` keeps the present one."""
        if class_prior is None:
            return self
        with np.errstate(divide="ignore"):
            return replace(self, log_prior=np.log(as_class_prior(class_prior, self.classes)))

    def predict(self, loss: Any = None) -> NDArray[Any]:
        """Each row's class of least risk, or the most probable one if some action is not a class."""
        if loss is not None:
            costs = as_loss(loss, self.classes).without_reject()
            if (costs.action_class >= 0).all():
                return self.classes[costs.action_class[costs.best(self.proba)]]
        return self.classes[normalise.most_probable(self.log_density, self.log_prior)]

    def decide(self, loss: Any = None, reject_cost: float | None = None) -> pd.DataFrame:
        """Each row's ``action`` of least risk, its ``risk``, every ``risk_<action>``, and the flags."""
        costs = as_loss(loss, self.classes, reject_cost)
        risks = costs.risks(self.proba)
        best = costs.least(risks)
        columns = {
            "action": costs.actions[best],
            "risk": risks[np.arange(len(best)), best],
            **{f"risk_{action}": risk for action, risk in zip(costs.actions, risks.T, strict=True)},
            **self.flags,
            "impossible": self.impossible,
        }
        return pd.DataFrame(columns, index=self.index)
