"""Time pb.Gaussian's fit + predict_proba beside scikit-learn, pomegranate and the same model by hand in PyMC.

python -m benchmarks.gaussian_speed [--pomegranate PYTHON] [--only large|wine]
"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import pplbayes as pb
from benchmarks.timing import machine, peak_bytes, print_table, seconds

# (rows, features, classes, dtype, memory order)
SHAPES = [
    (500_000, 32, 10, "float64", "C"),
    (100_000, 200, 5, "float64", "C"),
    (200_000, 64, 26, "float64", "C"),
    (500_000, 32, 10, "float32", "C"),
    (500_000, 32, 10, "float64", "F"),
]
SCIKIT_LEARN = {
    "full": {f"QDA {solver}": QuadraticDiscriminantAnalysis(solver=solver) for solver in ("svd", "eigen")},
    "tied": {
        f"LDA {solver}": LinearDiscriminantAnalysis(solver=solver) for solver in ("svd", "lsqr", "eigen")
    },
    "diagonal": {"GaussianNB": GaussianNB()},
}
POMEGRANATE = {"full": "full", "diagonal": "diag"}  # it has no tied covariance


def simulate(n_rows, n_features, n_classes, dtype, order):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = rng.standard_normal((n_rows, n_features))
    for label in range(n_classes):
        mixing = np.eye(n_features) + rng.normal(0, 0.2 / np.sqrt(n_features), (n_features, n_features))
        X[y == label] = X[y == label] @ mixing + rng.normal(0, 2 / np.sqrt(n_features), n_features)
    return np.asarray(X, dtype=dtype, order=order), y


def fit_and_predict(estimator, X, y):
    return estimator.fit(X, y).predict_proba(X)


def time_pomegranate(python, covariance, X, y, repeats):
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        np.save(Path(folder, "y.npy"), y)
        command = [python, Path(__file__).with_name("pomegranate_peer.py"), folder, covariance, str(repeats)]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def large(shape, pomegranate, repeats):
    X, y = simulate(*shape)
    rows = []
    for covariance, estimators in SCIKIT_LEARN.items():
        peers = {
            name: seconds(partial(fit_and_predict, peer, X, y), repeats) for name, peer in estimators.items()
        }
        best = min(peers, key=peers.get)
        theirs = None
        if pomegranate and covariance in POMEGRANATE:
            theirs = time_pomegranate(pomegranate, POMEGRANATE[covariance], X, y, repeats)
        for inference in ("ml", "posterior"):
            work = partial(fit_and_predict, pb.BayesClassifier(pb.Gaussian(covariance), inference), X, y)
            ours = seconds(work, repeats)
            rows.append(
                {
                    "covariance": covariance,
                    "inference": inference,
                    "ours (s)": ours,
                    "fastest of scikit-learn": best,
                    "its time (s)": peers[best],
                    "pomegranate (s)": theirs,
                    "speed-up": min(peers[best], theirs or np.inf) / ours,
                    "peak memory / X": peak_bytes(work) / X.nbytes,
                }
            )
    print_table("{:,} rows, {} features, {} classes, {}, order {}".format(*shape), rows)


def by_hand(X, y, prior):
    """The default model in plain PyMC, given the prior that pplbayes chose: NUTS, then averaged densities."""
    import pymc as pm

    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    scale = np.linalg.inv(prior.strength * prior.covariance)
    log_joint = []
    for label in np.unique(y):
        with pm.Model():
            precision = pm.Wishart("precision", nu=pm.Data("nu", prior.strength + X.shape[1] - 1), V=scale)
            mean = pm.MvNormal("mean", prior.mean, tau=prior.mean_strength * precision)
            pm.MvNormal("x", mean, tau=precision, observed=scaled[y == label])
            trace = pm.sample(nuts_sampler="nutpie", chains=4, random_seed=0, progressbar=False, quiet=True)
        means, precisions = (np.concatenate(trace.posterior[name].values) for name in ("mean", "precision"))
        roots = np.linalg.cholesky(precisions)
        white = (scaled - means[:, None]) @ roots
        densities = (
            np.log(np.einsum("sii->si", roots)).sum(axis=1, keepdims=True) - (white**2).sum(axis=2) / 2
        )
        log_joint.append(logsumexp(densities, axis=0) + np.log((y == label).sum() + 1))
    return softmax(np.transpose(log_joint), axis=1)


def wine():
    X, y = load_wine(return_X_y=True)
    clf, few = pb.BayesClassifier(), np.random.default_rng(0).permutation(len(y))[:100]
    ours = seconds(partial(fit_and_predict, clf, X, y), 20)
    theirs = seconds(partial(by_hand, X, y, clf.fit_.family.prior), 1)
    ours_ml = seconds(partial(fit_and_predict, pb.BayesClassifier(inference="ml"), X[few], y[few]), 200)
    qda = seconds(partial(fit_and_predict, QuadraticDiscriminantAnalysis(), X[few], y[few]), 200)
    rows = [
        {"work": work, "ours (s)": mine, "peer": peer, "its time (s)": other, "speed-up": other / mine}
        for work, mine, peer, other in (
            ("default posterior", ours, "PyMC + nutpie by hand, warm cache", theirs),
            ("ML on 100 rows", ours_ml, "QDA", qda),
        )
    ]
    print_table("Wine", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--pomegranate", metavar="PYTHON", help="an interpreter that has pomegranate installed"
    )
    parser.add_argument("--only", choices=["large", "wine"])
    parser.add_argument("--shapes", type=int, default=len(SHAPES), help="run only the first few shapes")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(machine())
    if options.only != "wine":
        for shape in SHAPES[: options.shapes]:
            large(shape, options.pomegranate, options.repeats)
    if options.only != "large":
        wine()


if __name__ == "__main__":
    main()
