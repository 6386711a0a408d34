"""Time fit + predict_proba of the discrete families beside scikit-learn's naive Bayes.

Usage: python benchmarks/discrete_speed.py [--rows 1000000] [--repeats 2]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB

import pplbayes as pb
from benchmarks.timing import machine, print_table, seconds

COLUMNS, LEVELS, VOCABULARY, WORDS_PER_ROW = 32, 8, 20_000, 25
CLASS_COUNTS = (2, 10)


class Case(NamedTuple):
    name: str
    model: Any
    peer: Any
    X: Any
    y: np.ndarray


def draw(probabilities: np.ndarray, y: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """``width`` values for each row, from the distribution of its class."""
    values = np.empty((len(y), width), dtype=np.int32)
    for label, own in enumerate(probabilities):
        pool = rng.choice(len(own), 1 << 20, p=own).astype(np.int32)
        values[y == label] = pool[rng.integers(len(pool), size=((y == label).sum(), width), dtype=np.int32)]
    return values


def cases(n_rows: int, n_classes: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    flags = rng.random((n_rows, COLUMNS)) < rng.uniform(0.3, 0.7, (n_classes, COLUMNS))[y]
    yield Case(f"{COLUMNS} flags", pb.Bernoulli(), BernoulliNB(), flags.astype(np.float64), y)

    codes = draw(rng.dirichlet(np.full(LEVELS, 10), n_classes), y, COLUMNS, rng).astype(np.int64)
    yield Case(f"{COLUMNS} columns of {LEVELS} levels", pb.Categorical(), CategoricalNB(), codes, y)

    zipf = rng.gamma(8, size=(n_classes, VOCABULARY)) / np.arange(1, VOCABULARY + 1)
    words = draw(zipf / zipf.sum(axis=1, keepdims=True), y, WORDS_PER_ROW, rng)
    words.sort(axis=1)
    starts = np.arange(n_rows + 1, dtype=np.int32) * WORDS_PER_ROW
    counts = csr_array((np.ones(words.size), words.ravel(), starts), (n_rows, VOCABULARY))
    counts.sum_duplicates()
    yield Case(
        f"{WORDS_PER_ROW} of {VOCABULARY:,} words, sparse", pb.Multinomial(), MultinomialNB(), counts, y
    )


def fit_and_predict(estimator: Any, case: Case, results: dict[str, np.ndarray], name: str) -> None:
    results[name] = estimator.fit(case.X, case.y).predict_proba(case.X)


def measure(case: Case, repeats: int) -> dict[str, object]:
    estimators = {
        "scikit-learn": case.peer,
        "default": pb.BayesClassifier(case.model),
        "ML": pb.BayesClassifier(case.model, "ml"),
    }
    results: dict[str, np.ndarray] = {}
    times = {
        name: seconds(partial(fit_and_predict, estimator, case, results, name), repeats, warm_up=False)
        for name, estimator in estimators.items()
    }
    return {
        "peer": type(case.peer).__name__,
        "data": case.name,
        "classes": int(case.y.max()) + 1,
        **{f"{name} (s)": time for name, time in times.items()},
        **{f"{name} speed-up": times["scikit-learn"] / times[name] for name in ("default", "ML")},
        "same class": float(np.mean(results["default"].argmax(1) == results["scikit-learn"].argmax(1))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    rows = [measure(case, options.repeats) for count in CLASS_COUNTS for case in cases(options.rows, count)]
    print(machine())
    print_table(f"fit + predict_proba on {options.rows:,} rows", rows)


if __name__ == "__main__":
    main()
