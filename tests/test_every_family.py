"""Promises that hold for every built-in family alike."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import log_loss

import pplbayes as pb

pytestmark = pytest.mark.filterwarnings("ignore::pplbayes.FitWarning")

rng = np.random.default_rng(0)
y = np.array(["pear", "apple", "fig"])[np.arange(45) % 3]
shift = (np.arange(45) % 3)[:, None]
AMOUNTS = pd.DataFrame(rng.gamma(4 + 2 * shift, 1, (45, 3)), columns=list("abc"))
COUNTS = pd.DataFrame(rng.poisson(1 + shift * [1, 0, 2], (45, 3)), columns=list("abc"), dtype=float)
CONTINUOUS = [
    pb.Gaussian(),
    pb.StudentT(),
    pb.Laplace(),
    pb.Cauchy(),
    pb.Uniform(),
    pb.Gamma(),
    pb.LogNormal(),
]
CASES = [
    *(
        (model, AMOUNTS)
        for model in (*CONTINUOUS, pb.Histogram(), pb.StudentT("full"), pb.GaussianMixture(2))
    ),
    *((model, COUNTS) for model in (pb.Categorical(), pb.Poisson(), pb.Multinomial())),
    (pb.Bernoulli(), COUNTS.clip(upper=1)),
    (pb.Columns({"a": pb.Gamma(), "b": pb.Histogram()}), AMOUNTS),
]
EVERY_FAMILY = pytest.mark.parametrize(("model", "X"), CASES, ids=[model.name for model, _ in CASES])
QUICK_POSTERIOR = pb.Posterior(draws=200, chains=2)


def holed(X):
    return X.mask(np.random.default_rng(1).random(X.shape) < 0.1)


@EVERY_FAMILY
def test_weights_order_and_names_do_not_matter(model, X):
    weights = np.random.default_rng(2).integers(1, 4, len(y))
    rows = np.random.default_rng(3).permutation(np.repeat(np.arange(len(y)), weights))
    clf, X = pb.BayesClassifier(model, "mode"), holed(X)
    renamed = pd.Series(y).map({"apple": 30, "fig": 4, "pear": 1})
    repeated = clone(clf).fit(X.iloc[rows, ::-1], renamed.iloc[rows]).predict_proba(X)[:, ::-1]
    np.testing.assert_allclose(clf.fit(X, y, weights).predict_proba(X), repeated, atol=1e-3)


@pytest.mark.slow
@EVERY_FAMILY
@pytest.mark.parametrize("inference", ["ml", QUICK_POSTERIOR], ids=["ml", "posterior"])
def test_a_calibrated_fit_scores_explains_and_saves(model, X, inference, tmp_path):
    X = holed(X)
    clf = pb.BayesClassifier(model, inference, calibrate=True, class_prior=[0.5, 0.3, 0.2]).fit(X, y)
    proba = clf.predict_proba(X)
    np.testing.assert_allclose(clf.predict_proba(X[:1]), proba[:1], atol=1e-9)
    assert clf.predict_proba(X[:1] * np.nan)[0] == pytest.approx([0.5, 0.3, 0.2])
    if inference != "ml":  # maximum likelihood may rule classes out, with infinite evidence
        np.testing.assert_allclose(
            clf.explain(X, ("fig", "pear")).sum(axis=1), np.log(proba[:, 1] / proba[:, 2]), atol=1e-6
        )
    clf.save(tmp_path / "model.nc")
    loaded = pb.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded.predict_proba(X), proba)
    pd.testing.assert_frame_equal(loaded.sample(4)[0], clf.sample(4)[0])


@pytest.mark.slow
@EVERY_FAMILY
def test_a_posterior_has_every_member(model, X):
    clf = pb.BayesClassifier(model, QUICK_POSTERIOR).fit(X, y)
    loo, interval = clf.loo(X, y), clf.predict_interval(X[:5], 0.99)
    assert loo.log_density.sum() < loo.in_sample.sum()
    assert (interval[..., 0] <= interval[..., 1]).all()
    assert clf.to_arviz(X, y).log_likelihood.x.sizes == {"chain": 2, "draw": 200, "row": 45}


@EVERY_FAMILY
def test_a_problem_has_the_fits_probabilities(model, X):
    clf = pb.BayesClassifier(model, "mode").fit(X, y)
    np.testing.assert_allclose(clf.to_problem().predict_proba(X), clf.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "truth"),
    [(pb.Cauchy(), stats.cauchy), (pb.Laplace(), stats.laplace), (pb.StudentT(), partial(stats.t, 4))],
    ids=["cauchy", "laplace", "student"],
)
def test_many_rows_outgrow_a_heavy_tailed_prior(model, truth):
    labels = np.arange(4000) % 2
    rows = truth(4 * labels[:, None], 1 + 3 * labels[:, None]).rvs((4000, 3), random_state=0)
    assert pb.BayesClassifier(model, "mode").fit(rows, labels).params_.scale.values == pytest.approx(
        np.repeat([[1], [4]], 3, axis=1), rel=0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clf", "wild"),
    [
        (pb.BayesClassifier(pb.GaussianMixture(2), "mode", calibrate=True), 999),
        (pb.BayesClassifier(pb.StudentT("full"), "ml"), 99999999),
        (pb.AutoClassifier(), 99999999),
    ],
    ids=["calibrated", "student", "auto"],
)
def test_one_wild_cell_does_not_erase_the_classifier(clf, wild):
    labels = np.arange(200) % 2
    rows = np.random.default_rng(0).normal(1.5 * labels[:, None], 1, (200, 3))
    rows[0, 0] = wild
    assert log_loss(labels[1:], clf.fit(rows, labels).predict_proba(rows[1:])) < 0.35
