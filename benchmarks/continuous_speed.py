"""Maximum likelihood against SciPy's ``fit`` for each class and column, and the cost of the posteriors.

python -m benchmarks.continuous_speed
"""

import argparse
from functools import partial

import numpy as np
from scipy import stats

import pplbayes as pb
from benchmarks.timing import machine, print_table, seconds

CLASSES, COLUMNS = 4, 16
# Each family, SciPy's law with the same parameters held, and the shapes that draw its data.
PAIRS = [
    (pb.StudentT(), stats.t, {"f0": 4}, (4,)),
    (pb.Cauchy(), stats.cauchy, {}, ()),
    (pb.Laplace(), stats.laplace, {}, ()),
    (pb.Uniform(), stats.uniform, {}, ()),
    (pb.Gamma(), stats.gamma, {"floc": 0}, (3,)),
    (pb.LogNormal(), stats.lognorm, {"floc": 0}, (0.5,)),
]


def scipy_fit(law, fixed, X, y):
    by_class = (X[y == label] for label in range(CLASSES))
    return np.array([[law.fit(column, **fixed) for column in rows.T] for rows in by_class])


def scipy_scores(law, fitted, X):
    return np.transpose([law.logpdf(X, *own.T).sum(axis=1) for own in fitted])


def fitted(model, inference, X, y):
    return pb.BayesClassifier(model, inference).fit(X, y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    n_rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    y = rng.integers(CLASSES, size=n_rows)
    plug_in, posterior = [], []
    for model, law, fixed, shapes in PAIRS:
        X = law.rvs(*shapes, size=(n_rows, COLUMNS), random_state=rng) * (1 + y[:, None])
        theirs, ours = scipy_fit(law, fixed, X, y), fitted(model, "ml", X, y)
        own = np.arange(n_rows), y
        gain = ours.predict_joint(X).log_density[own].sum() - scipy_scores(law, theirs, X)[own].sum()
        times = {
            "fit": seconds(partial(fitted, model, "ml", X, y), warm_up=False),
            "SciPy fit": seconds(partial(scipy_fit, law, fixed, X, y), warm_up=False),
            "predict": seconds(partial(ours.predict_proba, X), warm_up=False),
            "SciPy logpdf": seconds(partial(scipy_scores, law, theirs, X), warm_up=False),
        }
        ratios = {
            "fit speed-up": times["SciPy fit"] / times["fit"],
            "predict speed-up": times["SciPy logpdf"] / times["predict"],
        }
        plug_in.append({"family": model.name, **times, **ratios, "log likelihood gained": gain})
        posterior.append(time_posterior(model, X, y))
    rows = stats.multivariate_t(np.zeros(COLUMNS), df=4, seed=rng).rvs(min(n_rows, 10_000))
    posterior.append(time_posterior(pb.StudentT("full"), rows, y[: len(rows)]))
    print(machine())
    print_table(f"ML, {n_rows:,} rows × {COLUMNS} columns, {CLASSES} classes (seconds)", plug_in)
    print_table(f"Posterior, {COLUMNS} columns, {CLASSES} classes (seconds)", posterior)


def time_posterior(model, X, y):
    clf = fitted(model, "posterior", X[:200], y[:200])
    works = {
        "fit 200 rows": partial(fitted, model, "posterior", X[:200], y[:200]),
        "fit all": partial(fitted, model, "posterior", X, y),
        "predict all": partial(clf.predict_proba, X),
    }
    return {"family": model.name, "rows": len(X)} | {
        name: seconds(work, 1, False) for name, work in works.items()
    }


if __name__ == "__main__":
    main()
