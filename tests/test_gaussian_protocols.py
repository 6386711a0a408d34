"""Batches, linear rules, evidence by column and whole-number tables for the Gaussian families."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import pplbayes as pb
from pplbayes.inference import shortcuts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::pplbayes.FitWarning")
each_covariance = pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
each_inference = pytest.mark.parametrize("inference", ["ml", "mode", "posterior"])
IRIS, SPECIES = load_iris(return_X_y=True)
PRIORS = [
    pb.GaussianPrior(mean=[5, 3, 4, 1], mean_strength=0.3, covariance=[0.3, 0.1, 0.2, 0.05], strength=4),
    pb.GaussianPrior(strength=4, shrinkage=0.3, inflation=1.5),
]


def in_batches(clf, X, y, weights, cuts):
    for rows in np.split(np.arange(len(y)), cuts):
        clf.partial_fit(X[rows], y[rows], classes=np.unique(y), sample_weight=weights[rows])
    return clf


@each_covariance
@each_inference
@pytest.mark.parametrize("prior", PRIORS)
def test_any_batching_gives_the_one_shot_fit(covariance, inference, prior):
    rng = np.random.default_rng(0)
    X, weights = IRIS.copy(), rng.uniform(0.5, 3, len(IRIS))
    X[:20, 1] = 3.0
    if covariance in ("diagonal", "spherical"):
        X[rng.random(X.shape) < 0.2] = X[:5, 2] = np.nan
    whole, grown = (pb.BayesClassifier(pb.Gaussian(covariance, prior), inference) for _ in range(2))
    in_batches(grown, X, SPECIES, weights, [1, 2, 15, 51, 120])
    expected = whole.fit(X, SPECIES, weights).predict_joint_log_proba(IRIS)
    assert_allclose(grown.predict_joint_log_proba(IRIS), expected, rtol=1e-9, atol=1e-9)


@each_covariance
@pytest.mark.parametrize("first", [1, 3, 60])
def test_a_prior_tuned_on_a_poor_first_batch_still_serves(covariance, first):
    clf = in_batches(pb.BayesClassifier(pb.Gaussian(covariance)), IRIS, SPECIES, np.ones(150), [first])
    whole = pb.BayesClassifier(pb.Gaussian(covariance)).fit(IRIS, SPECIES)
    assert clf.score(IRIS, SPECIES) > whole.score(IRIS, SPECIES) - 0.03


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_batches_in_extreme_units(unit):
    X = IRIS.copy()
    X[:10, 0] = 0.0
    grown = in_batches(pb.BayesClassifier(inference="ml"), X * unit, SPECIES, np.ones(150), [10, 70])
    expected = pb.BayesClassifier(inference="ml").fit(X, SPECIES).predict_proba(X)
    assert_allclose(grown.predict_proba(X * unit), expected, atol=1e-9)


def test_a_saved_fit_takes_more_rows(tmp_path):
    model = pb.Gaussian(prior=PRIORS[0])
    pb.BayesClassifier(model).fit(IRIS[::2], SPECIES[::2]).save(tmp_path / "half.nc")
    grown = pb.load(tmp_path / "half.nc").partial_fit(IRIS[1::2], SPECIES[1::2])
    assert_allclose(
        grown.predict_proba(IRIS), pb.BayesClassifier(model).fit(IRIS, SPECIES).predict_proba(IRIS)
    )


def test_a_full_covariance_refuses_a_batch_with_missing_cells():
    clf = pb.BayesClassifier().fit(IRIS, SPECIES)
    with pytest.raises(pb.FitError, match="missing cells"):
        clf.partial_fit([[1, 2, np.nan, 3]], [0])


def test_the_tied_rule_is_that_of_linear_discriminant_analysis():
    X, y = np.c_[IRIS[50:], np.full(100, 7.0)], SPECIES[50:]
    clf = pb.BayesClassifier(pb.Gaussian("tied"), "ml").fit(X, y)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X[:, :4], y)
    assert_allclose(clf.coef_, np.c_[peer.coef_, 0.0])
    assert_allclose(clf.intercept_, peer.intercept_)
    assert not hasattr(pb.BayesClassifier(pb.Gaussian("full"), "ml").fit(X, y), "coef_")


@each_covariance
@each_inference
def test_evidence_sums_to_the_log_odds(covariance, inference):
    X, y = np.c_[IRIS[50:], np.ones(100)], SPECIES[50:]
    clf = pb.BayesClassifier(pb.Gaussian(covariance), inference).fit(X, y)
    X[::3, 1] = np.nan
    evidence = clf.explain(X)
    assert_allclose(evidence.sum(axis=1), np.diff(clf.predict_joint_log_proba(X))[:, 0], atol=1e-9)
    is_product = covariance == "diagonal" or (covariance == "spherical" and inference != "posterior")
    assert ("interactions" not in evidence) == is_product


def test_a_column_weighs_as_its_own_likelihood_ratio():
    X, y = IRIS[50:], SPECIES[50:]
    evidence = pb.BayesClassifier(pb.Gaussian("diagonal"), "ml").fit(X, y).explain(X)
    first, second = (stats.norm.logpdf(X, X[y == k].mean(0), X[y == k].std(0)) for k in (1, 2))
    assert_allclose(evidence.iloc[:, 1:], second - first, atol=1e-9)


def test_only_a_tuned_prior_can_be_strengthened():
    tuned, fixed = (pb.BayesClassifier(pb.Gaussian(prior=p)).fit(IRIS, SPECIES) for p in (None, PRIORS[0]))
    assert tuned.fit_.family.with_smoothing(4).prior.strength == 4 * tuned.fit_.family.prior.strength
    assert fixed.fit_.family.with_smoothing(4) is None


@each_covariance
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64])
def test_whole_numbers_are_read_as_floats(covariance, dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2500)
    X = (rng.integers(-128, 128, (2500, 3)) * (rng.random((2500, 3)) < 0.4 + 0.2 * y[:, None])).astype(dtype)
    ours, floats = (pb.BayesClassifier(pb.Gaussian(covariance)).fit(x, y) for x in (X, X.astype(float)))
    assert_allclose(ours.predict_joint_log_proba(X), floats.predict_joint_log_proba(X.astype(float)))
    assert_allclose(ours.loo(X, y).log_density, floats.loo(X.astype(float), y).log_density)


def test_gibbs_keeps_no_more_numbers_than_allowed(monkeypatch):
    monkeypatch.setattr(shortcuts, "_MOST_KEPT_NUMBERS", 500)
    X = IRIS.copy()
    X[::10, 0] = np.nan
    clf = pb.BayesClassifier(inference=pb.Posterior(draws=400, chains=2)).fit(X, SPECIES)
    assert 250 < sum(values.size for values in clf.fit_.stack.values()) <= 500
    assert clf.score(X, SPECIES) > 0.95
