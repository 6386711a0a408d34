"""Held-out log loss and accuracy of the discrete families beside scikit-learn's naive Bayes.

Usage: python benchmarks/discrete_accuracy.py [--data FOLDER]

The folder may hold any of the tables and texts named below as CSV files, with the class in ``label``.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import pplbayes as pb
from benchmarks.timing import print_table

TABLES = ("house_votes", "car", "chess", "lymphography", "splice")
TEXTS = ("sms_spam", "banking77")


def cases(folder: Path | None) -> Iterator[tuple[str, Any, Any, np.ndarray, np.ndarray]]:
    yield "breast cancer", pb.Histogram(), GaussianNB(), *load_breast_cancer(return_X_y=True)
    yield "digits", pb.Poisson(), MultinomialNB(), *load_digits(return_X_y=True)
    for name in (*TABLES, *TEXTS) if folder else ():
        if not (path := folder / f"{name}.csv").exists():
            continue
        frame = pd.read_csv(path, dtype=str).drop(columns="split", errors="ignore").fillna("?")
        y = frame.pop("label").to_numpy(str)
        if name in TEXTS:
            yield name, pb.Multinomial(), MultinomialNB(), frame["text"].to_numpy(), y
            yield name, pb.Bernoulli(threshold=0), BernoulliNB(), frame["text"].to_numpy(), y
            continue
        if frame.shape[1] == 1:  # a sequence, with one column for each position
            frame = pd.DataFrame(map(list, frame.iloc[:, 0]))
        X = np.column_stack([pd.factorize(frame[column])[0] for column in frame])
        yield name, pb.Categorical(), CategoricalNB(min_categories=X.max(axis=0) + 1), X, y


def held_out(estimator: Any, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    estimator = make_pipeline(CountVectorizer(), estimator) if X.ndim == 1 else estimator
    of_truth, is_right = np.empty(len(y)), np.empty(len(y))
    for train, test in KFold(5, shuffle=True, random_state=0).split(y):
        proba = estimator.fit(X[train], y[train]).predict_proba(X[test])
        of_truth[test] = (proba * (y[test, None] == estimator.classes_)).sum(axis=1)
        is_right[test] = estimator.classes_[proba.argmax(axis=1)] == y[test]
    return float(-np.log(of_truth.clip(1e-15)).mean()), float(100 * is_right.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    rows = []
    for name, model, peer, X, y in cases(parser.parse_args().data):
        ours, theirs = held_out(pb.BayesClassifier(model), X, y), held_out(peer, X, y)
        names = {"data": name, "family": model.name, "peer": type(peer).__name__}
        rows.append(
            names
            | {"log loss": ours[0], "peer's log loss": theirs[0], "% right": ours[1], "peer's %": theirs[1]}
        )
    print_table("Five folds, every setting at its default", rows)


if __name__ == "__main__":
    main()
