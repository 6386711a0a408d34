"""Scores against scikit-learn's, and against sums worked by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from pplbayes.decision import as_loss
from pplbayes.evaluation.costs import cost_sweep
from pplbayes.evaluation.metrics import Scores, case_weights


def scores_of(proba, y, weights=None, loss=None, reject_cost=None):
    proba, y = np.asarray(proba, dtype=float), np.asarray(y)
    weights = case_weights(y, np.ones(len(y)) if weights is None else weights, None)
    return Scores(proba, y, weights, as_loss(loss, np.arange(proba.shape[1]), reject_cost))


def calibrated(n_rows, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(np.ones(n_classes), n_rows)
    return proba, rng.multinomial(1, proba).argmax(axis=1)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(2, 6), st.integers(0, 1000))
def test_scores_match_scikit_learn(n_classes, seed):
    proba, y = calibrated(40, n_classes, seed)
    weights, labels = np.random.default_rng(seed).uniform(0.1, 3, 40), np.arange(n_classes)
    scores, options = scores_of(proba, y, weights), {"sample_weight": weights, "labels": labels}
    summary = scores.summary()
    assert summary["log_loss"] == pytest.approx(metrics.log_loss(y, proba, **options))
    assert summary["brier"] == pytest.approx(
        metrics.brier_score_loss(y, proba, scale_by_half=False, **options)
    )
    assert summary["error"] == pytest.approx(metrics.zero_one_loss(y, proba.argmax(1), sample_weight=weights))
    assert summary["risk"] == pytest.approx(summary["error"])
    np.testing.assert_allclose(
        scores.confusion(weights), metrics.confusion_matrix(y, proba.argmax(1), **options)
    )


def test_log_loss_is_clipped():
    assert scores_of([[1, 0]], [1]).mean("log_loss") == pytest.approx(-np.log(1e-15))


def test_reliability_matches_scikit_learn_and_wilson():
    proba, y = calibrated(500, 2)
    bins = scores_of(proba, y).reliability()
    observed, claimed = calibration_curve(y, proba[:, 1], n_bins=10, strategy="uniform")
    np.testing.assert_allclose(bins[["observed", "claimed"]].T, [observed, claimed])
    row = bins.iloc[3]
    wilson = binomtest(round(row["observed"] * row["rows"]), round(row["rows"])).proportion_ci(
        method="wilson"
    )
    np.testing.assert_allclose([row["lower"], row["upper"]], wilson)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    assert scores_of([[0.9, 0.05, 0.05]] * 4, [0, 0, 0, 1]).summary()["calibration_error"] == pytest.approx(
        0.15
    )


def test_claimed_and_incurred_risk():
    scores = scores_of([[0.8, 0.2]] * 2, [0, 1], loss={(1, 0): 10})
    assert (scores.mean("claimed_risk"), scores.mean("risk")) == pytest.approx((0.8, 0.5))
    assert scores.mean("constant_risk") == pytest.approx(0.5)
    assert scores_of([[0.8, 0.2]], [0], loss={(1, 0): 10}, reject_cost=0.3).mean("risk") == pytest.approx(0.3)


def test_a_class_prior_sets_each_class_s_weight():
    weights = case_weights(np.array([0, 0, 1]), np.array([1.0, 3.0, 5.0]), np.array([0.8, 0.2]))
    np.testing.assert_allclose(weights, [0.2, 0.6, 0.2])


def test_the_cost_sweep_equals_deciding_under_each_loss():
    proba, y = calibrated(300, 2)
    sweep = cost_sweep({("a", "ml"): scores_of(proba, y, loss={(1, 0): 5})})
    assert (sweep.stated_ratio, sweep.varied) == (5, "choosing 0 when the class is 1")
    for ratio, relative in sweep.relative_cost["a", "ml"].items():
        says_one = ratio * proba[:, 1] > proba[:, 0]
        cost = np.mean(says_one * (y == 0) + ratio * ~says_one * (y == 1))
        assert relative == pytest.approx(cost / min(np.mean(y == 0), ratio * np.mean(y == 1)))


def test_the_cost_sweep_sets_mistakes_against_rejection_or_one_class_against_the_rest():
    proba, y = calibrated(50, 3)
    sweep = cost_sweep({("a", "ml"): scores_of(proba, y, reject_cost=0.25)})
    assert (sweep.stated_ratio, sweep.varied, sweep.fixed) == (4, "a mistake", "choosing 'reject'")
    assert cost_sweep({("a", "ml"): scores_of(proba, y)}).varied == "a mistake on 0"
    assert cost_sweep({("a", "ml"): scores_of(proba, y, loss=np.zeros((3, 3)))}) is None
