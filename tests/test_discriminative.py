"""Discriminative training, against logistic regression and known optima."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import pplbayes as pb
from pplbayes.decision import as_loss
from pplbayes.inference import discriminative

GRID = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
rng = np.random.default_rng(0)
y = np.arange(300) % 3
X = rng.standard_exponential((300, 2)) * (1 + y[:, None] * [0.8, 0.1]) + rng.normal(size=(300, 1))
UNPENALISED = pb.Discriminative(prior_weight=0)


@pb.family
def shifted(x, y):
    pm.Normal("x", pm.Normal("mu", 0, 10) * y[:, None], 1, observed=x)


def test_minimising_error_repairs_a_wrong_model():
    rows, labels = np.concatenate([GRID, 1 + 1000 * GRID])[:, None], np.repeat([0, 1], 1000)

    def true_error(inference):
        boundary = float(pb.BayesClassifier(shifted, inference).fit(rows, labels).params_.mu) / 2
        return (stats.norm.sf(boundary) + stats.norm.cdf(boundary, 1, 1000)) / 2

    assert true_error("ml") == pytest.approx(0.404169, abs=1e-4)
    assert true_error(pb.Discriminative(objective="error")) == pytest.approx(0.2506, abs=0.005)


def test_a_tied_gaussian_becomes_logistic_regression():
    weights = rng.integers(1, 4, len(y))
    ours = pb.BayesClassifier(pb.Gaussian("tied"), UNPENALISED).fit(X, y, weights)
    theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)
    np.testing.assert_allclose(np.diff(ours.coef_, axis=0), np.diff(theirs.coef_, axis=0), atol=0.01)


def test_a_product_is_trained_as_one():
    """A column given twice counts twice under naive Bayes, and once under logistic regression."""
    level = np.array(list("abc"))[(y + rng.integers(0, 3, len(y)) * (rng.random(len(y)) < 0.7)) % 3]
    table = pd.DataFrame({"size": X[:, 0], "kind": level, "same": level})
    model = pb.Columns({"size": pb.Gaussian("tied")})
    dummies = pd.get_dummies(table.drop(columns="same"))
    theirs = LogisticRegression(C=1e6, tol=1e-10, max_iter=1000).fit(dummies, y).predict_proba(dummies)
    plug_in, trained = (
        pb.BayesClassifier(model, method).fit(table, y).predict_proba(table) for method in ("ml", UNPENALISED)
    )
    assert np.abs(trained - theirs).max() < 0.01 < 0.1 < np.abs(plug_in - theirs).max()


def test_the_error_objective_follows_the_loss_and_class_prior():
    """With the true classes N(0, 1) and N(2, 1), the least risk has its boundary at 0.619."""

    @pb.family
    def narrow(x):
        pm.Normal("x", pm.Normal("mu", 0, 10), 0.3, observed=x)

    settings = {"class_prior": [0.7, 0.3], "loss": [[0, 1], [5, 0]]}
    rows, labels, line = (
        np.concatenate([GRID, 2 + GRID])[:, None],
        np.repeat([0, 1], 1000),
        np.linspace(0, 2, 401),
    )

    def boundary(inference):
        return line[
            pb.BayesClassifier(narrow, inference, **settings)
            .fit(rows, labels)
            .predict(line[:, None])
            .argmax()
        ]

    assert boundary("ml") > 0.9
    assert boundary(pb.Discriminative("error")) == pytest.approx(0.619, abs=0.05)


def test_separable_classes_with_missing_cells_stay_finite_and_save(tmp_path):
    rows, labels = load_iris(return_X_y=True)
    rows[::7, 2] = np.nan
    clf = pb.BayesClassifier(pb.Gaussian("diagonal"), "discriminative").fit(rows[:100], labels[:100])
    assert clf.score(rows[:100], labels[:100]) == 1
    assert np.abs(clf.params_["mean"]).max() < 20
    clf.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(
        pb.load(tmp_path / "model.nc").predict_log_proba(rows), clf.predict_log_proba(rows)
    )


def test_the_iteration_cap_is_reported():
    with pytest.warns(pb.FitWarning, match="still improving after 2"):
        pb.BayesClassifier(pb.Gaussian("diagonal"), pb.Discriminative(max_iter=2)).fit(X, y)


def test_bounded_support_is_refused():
    with pytest.raises(pb.FitError, match="no gradient to follow"):
        pb.BayesClassifier(pb.Uniform(), "discriminative").fit(X, y)


def test_the_criteria_have_the_gradients_they_claim():
    log_joint, weights = rng.normal(size=(6, 3)), rng.random(6)
    loss = as_loss({(0, 1): 4, (2, 0): 0.5}, np.arange(3), reject_cost=0.3)
    for criterion in (
        discriminative._class_likelihood(y[:6], weights),
        discriminative._smoothed_risk(y[:6], weights, loss, 2.0),
    ):
        numeric = approx_fprime(log_joint.ravel(), lambda flat, c=criterion: c(flat.reshape(6, 3))[0])
        np.testing.assert_allclose(criterion(log_joint)[1].ravel(), numeric, atol=1e-5)
