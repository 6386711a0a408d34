"""Write the files by which the tests hold a format to its promise. Run it once, when FORMAT_VERSION is raised.

python -m tests.formats.write
"""

import json
from pathlib import Path

import numpy as np
import pymc as pm
from sklearn.datasets import load_iris

import pplbayes as pb
from pplbayes.storage import FORMAT_VERSION

IRIS, SPECIES = load_iris(return_X_y=True, as_frame=True)
IRIS.columns = ["a", "b", "c", "d"]
TABLE = IRIS.assign(
    **{f"{name}2": IRIS[name] for name in "abcd"},
    kind=np.where(IRIS.b > 3, "wide", "narrow"),
    flag=IRIS.a > 6,
    **{f"n{name}": IRIS[name].round() for name in "acd"},
)
QUERIES = TABLE[::10].mask(np.eye(15, TABLE.shape[1], dtype=bool))


@pb.family(standardize=True)
def heavy(x):
    mu = pm.Normal("mu", 0, 2, dims="feature")
    pm.StudentT("x", nu=4, mu=mu, sigma=pm.HalfNormal("sigma", 1, dims="feature"), observed=x)


def main():
    every_family = {
        "a": pb.StudentT(),
        "b": pb.Laplace(),
        "c": pb.Uniform(),
        "d": pb.Gamma(),
        "a2": pb.LogNormal(),
        "b2": pb.Histogram(),
        "c2": pb.GaussianMixture(2),
        "flag": pb.Bernoulli(),
        "na": pb.Poisson(),
        ("nc", "nd"): pb.Multinomial(),
    }
    few = pb.Posterior(draws=100, chains=2)
    fits = {
        "posterior": (pb.BayesClassifier(pb.Columns(every_family), few, loss={(1, 2): 5}), TABLE),
        "calibrated": (pb.BayesClassifier(pb.Columns(every_family), "mode", calibrate=True), TABLE),
        "auto": (pb.AutoClassifier(), IRIS[["c", "d"]][::15]),
        "users": (pb.BayesClassifier(heavy, pb.Posterior("nuts", draws=100, chains=2)), IRIS),
    }
    folder, expected = Path(__file__).parent / str(FORMAT_VERSION), {}
    folder.mkdir()
    for name, (clf, rows) in fits.items():
        clf.fit(rows, SPECIES[rows.index]).save(folder / f"{name}.nc", include_data=True)
        expected[name] = clf.predict_joint(QUERIES, correct=False).proba.tolist()
    (folder / "predictions.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
