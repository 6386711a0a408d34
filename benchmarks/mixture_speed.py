"""Time pb.GaussianMixture's EM beside scikit-learn and pomegranate, and its predictions with missing cells.

python -m benchmarks.mixture_speed [--pomegranate PYTHON]
"""

import argparse
import subprocess
import tempfile
import warnings
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture

import pplbayes as pb
from benchmarks.timing import machine, print_table, seconds
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled
from pplbayes.inference.shortcuts import best_starts

ROWS, FEATURES, COMPONENTS, ITERATIONS = 100_000, 32, 8, 20


def simulate():
    """Two classes of components that overlap, so that EM needs all its iterations."""
    rng = np.random.default_rng(0)
    source = rng.integers(2 * COMPONENTS, size=ROWS)
    X = rng.standard_normal((ROWS, FEATURES))
    for component in range(2 * COMPONENTS):
        mixing = np.eye(FEATURES) + rng.normal(0, 0.2 / np.sqrt(FEATURES), (FEATURES, FEATURES))
        X[source == component] = X[source == component] @ mixing + rng.normal(0, 0.2, FEATURES)
    return X, source % 2


def ours(X, y):
    clf = pb.BayesClassifier(pb.GaussianMixture(COMPONENTS), pb.ML(max_iter=ITERATIONS)).fit(X, y)
    assert any(finding.kind == "not converged" for finding in clf.diagnostics_), "EM stopped early"
    return clf


def our_iterations(X, y):
    """A job that runs only the iterations, from a start found beforehand, as pomegranate's does."""
    data = as_labelled(as_table(X), y)
    family = pb.GaussianMixture(COMPONENTS).resolve(data, needs_prior=False)
    started = family.started_at(best_starts(family, data, np.random.default_rng(0), 1, use_prior=False))
    return lambda: list(islice(started.estimate(data, use_prior=False), ITERATIONS))


def scikit_learn(X, y):
    """With its cheapest start."""
    options = {"max_iter": ITERATIONS, "tol": 0, "init_params": "random_from_data", "random_state": 0}
    return [GaussianMixture(COMPONENTS, **options).fit(X[y == label]) for label in (0, 1)]


def time_pomegranate(python, X, y, repeats):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "classes.npz"), *(X[y == label] for label in (0, 1)))
        peer = Path(__file__).with_name("pomegranate_mixture_peer.py")
        command = [python, peer, folder, *map(str, (COMPONENTS, ITERATIONS, repeats))]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pomegranate", metavar="PYTHON", help="an interpreter that has it installed")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # every fit is stopped before it converges
    print(machine())
    X, y = simulate()
    whole, mine = (seconds(job, options.repeats) for job in (partial(ours, X, y), our_iterations(X, y)))
    peers = {"scikit-learn": seconds(partial(scikit_learn, X, y), options.repeats, warm_up=False)}
    if options.pomegranate:
        peers["pomegranate"] = time_pomegranate(options.pomegranate, X, y, options.repeats)
    print_table(
        f"EM: {ROWS:,} rows, {FEATURES} features, {COMPONENTS} components a class, {ITERATIONS} iterations",
        [
            {
                "peer": name,
                "its time (s)": t,
                "ours (s)": mine,
                "speed-up": t / mine,
                "our whole fit, with its restarts (s)": whole,
            }
            for name, t in peers.items()
        ],
    )
    clf, holed = ours(X, y), np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    iris = load_iris(return_X_y=True)
    work = {
        "predict_proba, complete rows": partial(clf.predict_proba, X),
        "predict_proba, 20% of cells missing": partial(clf.predict_proba, holed),
        "fit to iris, auto, mode": partial(pb.BayesClassifier(pb.GaussianMixture(), "mode").fit, *iris),
    }
    print_table(
        "Other work", [{"work": name, "s": seconds(job, options.repeats)} for name, job in work.items()]
    )


if __name__ == "__main__":
    main()
