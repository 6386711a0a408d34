"""Explaining decisions, reading linear rules, and estimating class shares."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import pplbayes as pb
from models.robust import robust
from tests.test_columns import HOLED, TABLE, y

IRIS, SPECIES = load_iris(return_X_y=True, as_frame=True)


def log_odds(clf, rows, first, second):
    log_proba = clf.predict_log_proba(rows)
    return log_proba[:, first] - log_proba[:, second]


def test_a_columns_evidence_is_its_log_likelihood_ratio():
    evidence = (
        pb.BayesClassifier(pb.Gaussian("diagonal"), "ml").fit(IRIS[10:], SPECIES[10:]).explain(IRIS, (0, 2))
    )
    first, second = (
        stats.norm(own.mean(), own.std(ddof=0)).logpdf(IRIS) for own in (IRIS[10:50], IRIS[100:])
    )
    np.testing.assert_allclose(evidence[IRIS.columns], first - second, atol=1e-8)
    assert evidence["prior odds"].to_numpy() == pytest.approx(np.log(40 / 50))


@pytest.mark.parametrize("inference", ["mode", "posterior"])
def test_groups_and_the_prior_sum_to_the_log_odds(inference):
    clf = pb.BayesClassifier(inference=inference).fit(TABLE, y)
    evidence = clf.explain(HOLED)
    assert list(evidence) == ["prior odds", "mass + visits + age", "site", "fever"]
    np.testing.assert_allclose(evidence.sum(axis=1), log_odds(clf, HOLED, 1, 0))
    assert (evidence.site[HOLED.site.isna()] == 0).all()


def test_a_users_family_factorises_as_its_graph_does():
    clf = pb.BayesClassifier(robust, "mode").fit(IRIS, SPECIES)
    evidence = clf.explain(IRIS, (1, 2))
    assert list(evidence) == ["prior odds", *IRIS]
    np.testing.assert_allclose(evidence.sum(axis=1), log_odds(clf, IRIS, 1, 2))


def test_without_factors_a_columns_evidence_is_what_losing_it_changes():
    clf, name = pb.BayesClassifier().fit(IRIS, SPECIES), IRIS.columns[3]
    evidence, whole = clf.explain(IRIS, (1, 2)), log_odds(clf, IRIS, 1, 2)
    np.testing.assert_allclose(evidence[name], whole - log_odds(clf, IRIS.assign(**{name: np.nan}), 1, 2))
    np.testing.assert_allclose(evidence.sum(axis=1), whole)
    assert clf.explain(IRIS.iloc[[60, 120]]).index.tolist() == [(60, 1, 2), (120, 2, 1)]
    with pytest.raises(pb.DataError, match="two of the classes"):
        clf.explain(IRIS, (1, 7))


def test_the_linear_rule_is_scikit_learns_discriminant():
    rows, labels = IRIS[60:], SPECIES[60:]
    ours, theirs = (
        pb.BayesClassifier(pb.Gaussian("tied"), "ml"),
        LinearDiscriminantAnalysis("lsqr").fit(rows, labels),
    )
    np.testing.assert_allclose(ours.fit(rows, labels).coef_, theirs.coef_)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_)
    assert not hasattr(pb.BayesClassifier(inference="ml").fit(rows, labels), "coef_")


def test_class_shares_of_another_population():
    grid = stats.norm.ppf((np.arange(500) + 0.5) / 500)[:, None]
    clf = pb.BayesClassifier(inference="ml").fit(
        np.vstack([grid, grid + 1.5, grid + 9]), np.repeat(list("abc"), 500)
    )
    shares = clf.estimate_class_prior(np.vstack([grid] * 4 + [grid + 1.5]))
    pd.testing.assert_series_equal(
        shares, pd.Series([0.8, 0.2, 0], pd.Index(list("abc"), name="label"), name="share"), atol=2e-3
    )
    assert clf.decide([[1.0]], class_prior=shares).action.item() == "a"
