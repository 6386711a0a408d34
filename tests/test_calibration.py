"""Calibration, where the right weights are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

import pplbayes as pb
from models.robust import robust


def copies(n, count, seed=0):
    """One measurement, repeated with a little noise: naive Bayes counts it ``count`` times."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return rng.normal(y, 1)[:, None] + rng.normal(0, 0.01, (n, count)), y


@pytest.mark.parametrize("inference", ["ml", "mode", "posterior"])
def test_evidence_counted_four_times_gets_a_quarter(inference):
    X, y = copies(3000, 4)
    plain, clf = (
        pb.BayesClassifier(pb.Gaussian("diagonal"), inference, calibrate=on).fit(X, y) for on in (False, True)
    )
    assert clf.fit_.calibration.weights == pytest.approx([0.25], abs=0.03)
    assert clf.predict_proba([[1.5] * 4])[0, 1] == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)
    if clf.fit_.calibration.smoothing == 1:
        np.testing.assert_allclose(clf.score_samples(X), plain.score_samples(X))


def test_score_samples_stays_a_density():
    X, y = copies(200, 2)
    clf, line = (
        pb.BayesClassifier(pb.Gaussian("diagonal"), calibrate=True).fit(X, y),
        np.linspace(-12, 12, 161),
    )
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    assert np.exp(clf.score_samples(grid)).sum() * 0.15**2 == pytest.approx(1, abs=1e-3)


def test_each_factor_of_a_product_gets_its_own_weight():
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    sign = rng.random(4000) < 0.25 + 0.5 * y
    X = pd.DataFrame({"size": rng.normal(y, 1), "a": sign, "b": sign, "c": sign})
    fixed = pb.BayesClassifier(pb.Columns({("a", "b", "c"): pb.Categorical(alpha=1)}), calibrate=True).fit(
        X, y
    )
    weights = fixed.fit_.calibration.by_column
    assert (weights[0], weights[1:].sum()) == pytest.approx((1, 1), abs=0.15)
    # Tuned smoothing shares the work with the weights, so only the probabilities are known.
    log_odds = np.diff(pb.BayesClassifier(calibrate=True).fit(X, y).predict_log_proba(X))[:, 0]
    assert np.abs(log_odds - (X["size"] - 0.5 + np.log(3) * (2 * sign - 1))).mean() < 0.1


def test_a_users_family_and_a_linear_rule():
    X, y = copies(300, 3)
    assert pb.BayesClassifier(robust, "mode", calibrate=True).fit(X, y).fit_.calibration.weights[0] < 0.5
    clf = pb.BayesClassifier(pb.Bernoulli(), "mode", calibrate=True).fit(X > 0.5, y)
    log_odds = np.diff(clf.predict_log_proba(X > 0.5))
    np.testing.assert_allclose((X > 0.5) @ clf.coef_.T + clf.intercept_, log_odds, atol=1e-9)


def test_noise_in_many_columns_is_not_taken_for_evidence():
    rng, y = np.random.default_rng(0), np.arange(24) % 2
    X = rng.normal(size=(524, 5)) @ rng.normal(size=(5, 40)) + rng.normal(size=(524, 40))
    clf = pb.BayesClassifier(calibrate=True).fit(X[:24], y)
    assert clf.fit_.calibration.method == "inner folds"
    assert log_loss(np.arange(500) % 2, clf.predict_proba(X[24:])) < 0.8


def test_separable_tiny_repeated_and_sparse_data():
    apart = pb.BayesClassifier(calibrate=True).fit([[0], [1], [2], [50], [51], [52]], [0, 0, 0, 1, 1, 1])
    assert 0.5 < apart.fit_.calibration.weights[0] < 2
    assert (
        "changed nothing"
        in pb.BayesClassifier(calibrate=True).fit([[0], [1]], [0, 1]).fit_.calibration.in_words()
    )
    X, y = copies(100, 3)
    clf = pb.BayesClassifier(pb.Gaussian("diagonal"), "ml", calibrate=True)
    once = clf.fit(X, y).fit_.calibration.weights
    assert clf.fit(np.tile(X, (3, 1)), np.tile(y, 3)).fit_.calibration.weights == pytest.approx(once)
    words = np.tile(np.random.default_rng(0).poisson(1 + 0.3 * np.outer(y, np.arange(10) % 2)), 5)
    text = pb.BayesClassifier(pb.Multinomial(alpha=1), calibrate=True).fit(sparse.csr_array(words), y)
    assert text.fit_.calibration.weights[0] < 0.5


def test_batches_are_refused():
    with pytest.raises(pb.FitError, match="partial_fit cannot calibrate"):
        pb.BayesClassifier(calibrate=True).partial_fit(*copies(20, 1))
