"""The two classifiers that any model should be held against."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from pplbayes.evaluation.folds import Split, most_folds, stratified

# Weak penalties are slow to fit, so they are tried only if the weakest of the strong ones is the best.
_PENALTIES = (np.logspace(3, 0, 7), np.logspace(0, -2, 5))
_INNER_FOLDS = 5
_ENOUGH_HELD_OUT = 2000  # rows; more inner folds than this needs would not change the choice


class TunedLogistic(ClassifierMixin, BaseEstimator):
    """Ridge logistic regression on mean-filled, standardised columns, tuned by held-out log loss."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.prepare_ = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        values = self.prepare_.fit_transform(X, standardscaler__sample_weight=sample_weight)
        splits = self._inner_splits(codes, np.arange(len(codes)) if groups is None else groups)
        options = {"solver": "newton-cg", "max_iter": 500}
        with threadpool_limits(1):  # its many small products run slower on several threads
            if not splits:
                self.model_ = LogisticRegression(**options).fit(values, codes, sample_weight)
            for penalties in _PENALTIES if splits else ():
                search = LogisticRegressionCV(alphas=penalties, cv=splits, scoring="neg_log_loss", **options)
                self.model_ = search.fit(values, codes, sample_weight)
                if search.alpha_ > penalties[-1]:
                    break
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self.model_.predict_proba(self.prepare_.transform(X))

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _inner_splits(self, y: NDArray[np.intp], unit: NDArray[np.intp]) -> list[Split]:
        n_folds = min(_INNER_FOLDS, most_folds(y, unit))
        if n_folds < 2:
            return []
        splits = []
        for train, test in stratified(y, unit, n_folds, self.random_state or 0):
            untrained = ~np.isin(y[test], y[train])  # a rare class must stay in every inner fit
            if not untrained.all():
                splits.append(Split(np.concatenate([train, test[untrained]]), test[~untrained]))
        return splits[: -(-_ENOUGH_HELD_OUT * n_folds // len(y))]


def baseline_models() -> dict[str, BaseEstimator]:
    return {"logistic regression": TunedLogistic(), "prior alone": DummyClassifier(strategy="prior")}
