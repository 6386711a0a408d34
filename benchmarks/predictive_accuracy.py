"""How far the class probabilities of sampled fits are from the true predictive, with and without correction."""

import time
import warnings

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine

import pplbayes as pb
from benchmarks import references as known
from benchmarks.timing import machine, print_table
from models.robust import robust

CASES = [
    ("breast cancer", load_breast_cancer, known.normal_gamma, known.normal_gamma_exact, (15, 100)),
    ("breast cancer", load_breast_cancer, robust, known.robust_quadrature, (15, 100)),
    ("wine", load_wine, known.normal_wishart, known.normal_wishart_exact, (15, 30)),
    ("wine", load_wine, known.student_wishart, known.student_wishart_long_run, (15, 30)),
]


def measure(load, model, reference, per_class, seed=0):
    X, y = load(return_X_y=True)
    rng = np.random.default_rng(seed)
    train = np.concatenate(
        [rng.choice(np.flatnonzero(y == k), per_class, replace=False) for k in np.unique(y)]
    )
    test = np.delete(X, train, axis=0)
    truth = known.reference_proba(reference, X[train], y[train], test)
    clf = pb.BayesClassifier(model, random_state=seed).fit(X[train], y[train])
    plain = np.abs(clf.predict_joint(test, correct=False).proba - truth).max(axis=1)
    clf.predict_joint(test)  # compiles
    start = time.perf_counter()
    joint = clf.predict_joint(test)
    elapsed = time.perf_counter() - start
    error, flagged = np.abs(joint.proba - truth).max(axis=1), joint.flags["unreliable"]
    return {
        "rows a class": per_class,
        "test rows": len(test),
        "uncorrected mean": plain.mean(),
        "uncorrected worst": plain.max(),
        "mean": error.mean(),
        "worst": error.max(),
        "flagged": int(flagged.sum()),
        "worst unflagged": error[~flagged].max(),
        "ms a row": 1000 * elapsed / len(test),
    }


def main():
    warnings.simplefilter("ignore", pb.FitWarning)
    print(machine())
    rows = [
        {"data": name, "model": model.name, **measure(load, model, reference, size)}
        for name, load, model, reference, sizes in CASES
        for size in sizes
    ]
    print_table("Error in class probability, default NUTS fit (4 × 1,000 draws)", rows)


if __name__ == "__main__":
    main()
