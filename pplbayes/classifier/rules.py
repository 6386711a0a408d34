"""Every prediction and decision, from one log joint array."""

from abc import ABC, abstractmethod
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pplbayes.data.intake import as_table
from pplbayes.data.table import SparseTable, Table
from pplbayes.decision import FLAGS, Joint, Loss, as_class_prior, as_loss, normalise
from pplbayes.decision.evidence import class_shares
from pplbayes.errors import DataError
from pplbayes.families.base import Family
from pplbayes.findings import Finding, warn
from pplbayes.inference import Inference
from pplbayes.inference.fit import Fit

if TYPE_CHECKING:
    from pplbayes.storage import Saved


class JointClassifier(ClassifierMixin, BaseEstimator, ABC):
    """What every classifier here does, given a way to score rows."""

    class_prior: Any
    loss: Any
    random_state: Any

    @abstractmethod
    def _log_density(
        self, rows: Table, log_prior: NDArray[np.float64], correct: bool
    ) -> tuple[NDArray[np.float64], dict[str, NDArray[np.bool_]]]:
        """A fresh array of shape (row, label), and flags over the rows."""

    def predict_joint(self, X: Any, *, class_prior: Any = None, correct: bool = True) -> Joint:
        """Score the rows once, for probabilities, decisions and flags alike.

        ``correct=False`` makes a sampled fit average plainly over its draws, which is quick and may be wrong.
        """
        rows, fixed = self._rows(X), self._fixed_prior(class_prior)
        with np.errstate(divide="ignore"):
            log_prior = np.log(self._prior(fixed))
        log_density, flags = self._log_density(rows, log_prior, correct)
        if rows.unseen is not None:
            flags["unseen"] = flags.get("unseen", False) | rows.unseen
        index = X.index if isinstance(X, pd.DataFrame) else None
        return Joint(log_density, log_prior, self.classes_, index, flags)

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

    def save(self, path: str | PathLike[str], include_data: bool = False) -> None:
        """Write the fit as netCDF, with no code in it, and no training rows unless ``include_data``."""
        from pplbayes import storage

        storage.write(path, self._saved(), include_data)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _saved(self) -> "Saved":
        from pplbayes.storage import Saved

        check_is_fitted(self)
        seed = int(self.random_state) if isinstance(self.random_state, int | np.integer) else self.fit_.seed
        prior, loss = self._settings(self.classes_)
        return Saved(self.fit_, self.model_, self._method, prior, loss, seed, self._named, self.label_name_)

    def _settings(self, classes: NDArray[Any]) -> tuple[NDArray[np.float64] | None, Loss | None]:
        """The class prior and the loss, checked against the classes."""
        prior = None if self.class_prior is None else as_class_prior(self.class_prior, classes)
        return prior, None if self.loss is None else as_loss(self.loss, classes)

    def _adopt(self, fit: Fit, model: Family, method: Inference, named: bool, label_name: str | None) -> None:
        self.fit_, self.model_, self.label_name_ = fit, model, label_name
        self.classes_, self.columns_ = fit.family.classes, fit.family.columns
        self.n_features_in_ = len(self.columns_)
        self.diagnostics_ = list(fit.findings)
        self._method, self._named = method, named
        if named:
            self.feature_names_in_ = np.array(self.columns_, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _rows(self, X: Any, extend: bool = False) -> Table:
        check_is_fitted(self)
        rows = as_table(X, self.columns_ if self._named else None, self.fit_.categories, extend=extend)
        if len(rows.columns) != self.n_features_in_:
            raise DataError(
                f"X has {len(rows.columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if isinstance(rows, SparseTable) and not self.model_.reads_sparse:
            return Table(rows.dense(), rows.columns, rows.named)
        return rows

    def _fixed_prior(self, class_prior: Any = None) -> NDArray[np.float64] | None:
        chosen = self.class_prior if class_prior is None else class_prior
        return None if chosen is None else as_class_prior(chosen, self.classes_)

    def _prior(self, fixed: NDArray[np.float64] | None) -> NDArray[np.float64]:
        concentration = self.fit_.class_concentration
        return concentration / concentration.sum() if fixed is None else fixed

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


def name_of(y: Any) -> str | None:
    name = getattr(y, "name", None)
    return None if name is None else str(name)
