"""Score our defaults on few rows against the best of scikit-learn's generative classifiers.

Train on 10, then 30, random rows a class (at most 60% of it) and test on up to 500 of the rest, for 5 seeds.
The score is the geometric mean, over data sets and sizes, of our log loss over the best peer's.

python -m benchmarks.small_data [--data FOLDER]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pplbayes as pb
from benchmarks.timing import print_table, seconds

BUNDLED = {
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
    "wdbc": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}
FILES = [*BUNDLED, "sonar", "vehicle", "pima", "satellite", "crabs", "vowel"]
PEERS = {
    "GaussianNB": GaussianNB(),
    "LDA": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    "QDA": QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto"),
}
OURS = {
    "default": pb.BayesClassifier(),
    "calibrated": pb.BayesClassifier(calibrate=True),
    "auto": pb.AutoClassifier(),
}
# Test rows that maximum likelihood gets wrong on the customary splits.
KNOWN_ERRORS = {
    ("vowel", "tied"): 257,
    ("vowel", "full"): 244,
    ("satellite", "tied"): 343,
    ("satellite", "full"): 304,
}


def read(path):
    """Features, class indices and, if the file has a split, which rows are for training."""
    frame = pd.read_csv(path)
    X = frame.drop(columns=["label", "split"], errors="ignore").to_numpy(float)
    return X, np.unique(frame["label"], return_inverse=True)[1], np.asarray(frame.get("split") == "train")


def scores(estimator, X, y, size):
    """The mean log loss and error over the seeds, and the longest fit in seconds."""
    losses, errors, times = [], [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        members = [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y)]
        train = np.concatenate([rows[: min(size, int(0.6 * len(rows)))] for rows in members])
        test = rng.permutation(np.setdiff1d(np.arange(len(y)), train))[:500]
        times.append(seconds(partial(estimator.fit, X[train], y[train]), repeats=1, warm_up=False))
        proba = estimator.predict_proba(X[test])
        losses.append(-np.log(np.maximum(proba[np.arange(len(test)), y[test]], 1e-15)).mean())
        errors.append((proba.argmax(axis=1) != y[test]).mean())
    return float(np.mean(losses)), float(np.mean(errors)), max(times)


def protocol(sets):
    rows, results = [], {name: [] for name in (*OURS, "best peer")}
    for name, (X, y) in sets.items():
        for size in (10, 30):
            with warnings.catch_warnings(action="ignore"):
                peers = {
                    peer: scores(make_pipeline(StandardScaler(), each), X, y, size)
                    for peer, each in PEERS.items()
                }
            best = min(peers, key=peers.get)
            results["best peer"].append(peers[best])
            row = {"data": name, "rows a class": size, "best peer": best, "its log loss": peers[best][0]}
            for ours, estimator in OURS.items():
                results[ours].append(scores(estimator, X, y, size))
                row[ours] = results[ours][-1][0] / peers[best][0]
            rows.append(row)
    print_table("Our log loss on few rows, as a multiple of the best peer's", rows)
    peer_losses = np.array(results["best peer"])[:, 0]
    summary = [
        {
            "classifier": name,
            "score": gmean(own[:, 0] / peer_losses),
            "mean error": own[:, 1].mean(),
            "longest fit (s)": own[:, 2].max(),
        }
        for name, own in zip(results, map(np.array, results.values()), strict=True)
    ]
    print_table(f"Over {len(sets)} data sets", summary)


def known_answers(folder):
    rows = []
    for (name, covariance), expected in KNOWN_ERRORS.items():
        X, y, train = read(folder / f"{name}.csv")
        clf = pb.BayesClassifier(pb.Gaussian(covariance), "ml").fit(X[train], y[train])
        wrong = int((clf.predict(X[~train]) != y[~train]).sum())
        rows.append({"data": name, "covariance": covariance, "wrong": wrong, "expected": expected})
    print_table("Maximum likelihood on the customary splits", rows)
    if any(row["wrong"] != row["expected"] for row in rows):
        raise SystemExit("A known answer was missed.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, metavar="FOLDER", help=f"holds NAME.csv for {', '.join(FILES)}")
    folder = parser.parse_args().data
    if folder is None:
        protocol({name: load(return_X_y=True) for name, load in BUNDLED.items()})
    else:
        protocol({name: read(folder / f"{name}.csv")[:2] for name in FILES})
        known_answers(folder)


if __name__ == "__main__":
    main()
