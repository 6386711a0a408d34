"""The classifier that chooses its own model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from pplbayes.classifier.rules import JointClassifier, name_of
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled
from pplbayes.data.seeds import as_seed
from pplbayes.data.table import Table
from pplbayes.findings import warn
from pplbayes.inference import Posterior
from pplbayes.inference.ensemble.weighing import Ensemble, fit_ensemble
from pplbayes.kernels.blocks import Floats


class AutoClassifier(JointClassifier):
    """For when only the probabilities matter: P(class | row) = Σ weight[m] P(class | row, candidate m).

    The candidates differ in their priors, feature warps, tails and number of components. Each is calibrated and
    weighed by its log loss on held-out rows. ``class_prior``, ``loss`` and ``random_state`` are as in
    ``BayesClassifier``. An average of class probabilities is no density, so it has no ``sample`` or ``score_samples``.

    Attributes
    ----------
    choices_
        Each candidate's held-out ``log_loss`` and ``weight``, heaviest first.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> AutoClassifier().fit(X, y).predict(X[[0, 60, 120]]).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        *,
        class_prior: Any = None,
        loss: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.class_prior = class_prior
        self.loss = loss
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to any table, with categories and missing cells, or to sparse counts."""
        data = as_labelled(as_table(X), y, sample_weight)
        self._settings(data.classes)
        self._adopt_ensemble(fit_ensemble(data, as_seed(self.random_state)), data.rows.named, name_of(y))
        warn(self.diagnostics_)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _log_density(self, rows: Table, log_prior: Floats, correct: bool) -> tuple[Floats, dict[str, Any]]:
        return self._ensemble.log_density(rows)

    def _adopt_ensemble(self, ensemble: Ensemble, named: bool, label_name: str | None) -> None:
        first = ensemble.members[0]
        self._adopt(first.fit, first.model, Posterior(), named, label_name)
        self._ensemble, self.diagnostics_ = ensemble, list(ensemble.findings)
        choices = pd.DataFrame.from_dict(ensemble.choices, orient="index", columns=["log_loss", "weight"])
        self.choices_ = choices.rename_axis("candidate")

    def _saved(self) -> Any:
        return replace(super()._saved(), ensemble=self._ensemble)
