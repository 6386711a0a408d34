"""Every prediction and decision, from one log joint array."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from pplbayes.decision import FLAGS, Joint, normalise
from pplbayes.decision.evidence import class_shares
from pplbayes.findings import Finding, warn


class JointClassifier(ClassifierMixin, BaseEstimator, ABC):
    loss: Any

    @abstractmethod
    def predict_joint(self, X: Any, *, class_prior: Any = None, correct: bool = True) -> Joint:
        """Score the rows once, for probabilities, decisions and flags alike."""

    def predict_joint_log_proba(self, X: Any) -> NDArray[np.float64]:
        """log p(row, class), of shape (row, class)."""
        return self._joint_with_warnings(X).log_joint

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """P(class | row), of shape (row, class), with columns in ``classes_`` order."""
        joint = self._joint_with_warnings(X)
        return normalise.proba(joint.log_density, joint.log_prior, overwrite=True)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """log P(class | row), of shape (row, class)."""
        return self._joint_with_warnings(X).log_proba

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most probable class, or its class of least risk under ``loss``."""
        return self._joint_with_warnings(X).predict(self.loss)

    def decide(
        self, X: Any, loss: Any = None, reject_cost: float | None = None, class_prior: Any = None
    ) -> pd.DataFrame:
        """Each row's ``action`` of least risk, its ``risk``, every ``risk_<action>`` and the row's flags.

        R(action | row) = Σ P(class | row) loss[class, action]. ``loss`` may also hold one matrix for each row,
        and ``reject_cost`` adds the action ``"reject"``.
        """
        joint = self._joint_with_warnings(X, class_prior)
        return joint.decide(self.loss if loss is None else loss, reject_cost)

    def estimate_class_prior(self, X: Any) -> pd.Series:
        """The class shares of unlabelled rows, by maximum likelihood, to pass on as ``class_prior``.

        It assumes that only the shares differ from the training set, and that the probabilities are calibrated.
        """
        joint = self._joint_with_warnings(X)
        return pd.Series(class_shares(joint), pd.Index(joint.classes, name="label"), name="share")

    def _joint_with_warnings(self, X: Any, class_prior: Any = None) -> Joint:
        joint = self.predict_joint(X, class_prior=class_prior)
        flags = {"impossible": joint.impossible, **joint.flags}
        warn(
            Finding(
                kind, "warning", f"{rows.sum()} of {len(rows)} rows {FLAGS[kind]}.", "decide() flags them."
            )
            for kind, rows in flags.items()
            if rows.any()
        )
        return joint
