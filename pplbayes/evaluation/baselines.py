"""The two classifiers that any model should be held against."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from pplbayes.data.intake import as_table
from pplbayes.data.table import SparseTable, Table
from pplbayes.evaluation.folds import Split, most_folds, stratified

# Weak penalties are slow to fit, so they are tried only if the weakest of the strong ones is the best.
_PENALTIES = (np.logspace(3, 0, 7), np.logspace(0, -2, 5))
_INNER_FOLDS = 5
_ENOUGH_HELD_OUT = 2000  # rows; more inner folds than this needs would not change the choice


class TunedLogistic(ClassifierMixin, BaseEstimator):
    """Ridge logistic regression on filled and standardised numbers and one-hot categories.

    The penalty is tuned by held-out log loss. A missing cell gets its column's mean or commonest level,
    as does a level that training never showed. Sparse columns are only scaled.
    """

    def __init__(self, ignored: tuple[str, ...] = (), random_state: int | None = None) -> None:
        self.ignored = ignored
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        table = as_table(X)
        self.columns_, self.categories_ = table.columns if table.named else None, table.categories
        self.prepare_ = self._preparation(table)
        values = self.prepare_.fit_transform(self._cells(table))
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
        table = as_table(X, self.columns_, self.categories_)
        return self.model_.predict_proba(self.prepare_.transform(self._cells(table)))

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _preparation(self, table: Table) -> Any:
        if isinstance(table, SparseTable):
            return make_pipeline(SimpleImputer(strategy="constant", keep_empty_features=True), MaxAbsScaler())
        used = {
            at: name in table.categories for at, name in enumerate(table.columns) if name not in self.ignored
        }
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        levels = make_pipeline(
            SimpleImputer(strategy="most_frequent", keep_empty_features=True),
            OneHotEncoder(handle_unknown="ignore"),
        )
        return make_column_transformer(
            (numbers, [at for at in used if not used[at]]), (levels, [at for at in used if used[at]])
        )

    @staticmethod
    def _cells(table: Table) -> Any:
        return table.values.astype(float) if isinstance(table, SparseTable) else table.dense()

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


def baseline_models(ignored: tuple[str, ...]) -> dict[str, BaseEstimator]:
    return {"logistic regression": TunedLogistic(ignored), "prior alone": DummyClassifier(strategy="prior")}
