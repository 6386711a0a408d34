"""The Gaussian prior, the user's and the tuned one, and the exact posterior that follows from it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import log_loss

import pplbayes as pb
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled
from pplbayes.families.gaussian import scoring
from pplbayes.families.gaussian.held_out import HeldOut
from pplbayes.kernels.moments import weighted_moments

each_covariance = pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X, Y = (part[::8] for part in load_iris(return_X_y=True))
MEAN, MATRIX = np.array([5.0, 3, 4, 1]), 0.2 * np.eye(4) + 0.05
PRIOR = pb.GaussianPrior(MEAN, 0.7, MATRIX, 2.5)


def posterior(covariance, prior, X, y, weights=None):
    return pb.BayesClassifier(pb.Gaussian(covariance, prior)).fit(X, y, weights)


def resolve(X, y, weights=None, covariance="full"):
    return pb.Gaussian(covariance).resolve(as_labelled(as_table(X), y, weights))


def log_evidence(covariance, X, y, scale):
    """Of all the rows under ``PRIOR``: with the means integrated out they are jointly Student-t."""
    between = np.eye(len(y)) + (y[:, None] == y) / PRIOR.mean_strength
    nu, total = PRIOR.strength, 0.0
    for rows in [y >= 0] if covariance == "tied" else [y == k for k in np.unique(y)]:
        offsets, shape = X[rows] - MEAN, between[np.ix_(rows, rows)]
        if covariance == "diagonal":
            total += sum(
                stats.multivariate_t.logpdf(offsets[:, j], None, shape * MATRIX[j, j], nu) for j in range(4)
            )
        elif covariance == "spherical":
            variances = np.diag(scale**2 * (np.diag(MATRIX) / scale**2).mean())
            total += stats.multivariate_t.logpdf(offsets.ravel(), None, np.kron(shape, variances), 4 * nu)
        else:
            total += stats.matrix_t.logpdf(offsets, np.zeros_like(offsets), shape, nu * MATRIX, nu)
    return total


@each_covariance
def test_the_predictive_is_a_ratio_of_evidences(covariance):
    query, scale = np.array([6.0, 2.9, 4.4, 1.5]), X.std(axis=0)
    joined = [log_evidence(covariance, np.vstack([X, query]), np.r_[Y, k], scale) for k in range(3)]
    found = posterior(covariance, PRIOR, X, Y).predict_joint(query[None]).log_density[0]
    assert_allclose(found, np.array(joined) - log_evidence(covariance, X, Y, scale))


@each_covariance
def test_leave_one_out_equals_refitting(covariance):
    rng = np.random.default_rng(0)
    values, y = X.copy(), np.r_[Y[:-1], 3]
    values[4] = np.nan
    if covariance in ("diagonal", "spherical"):
        values[rng.random(X.shape) < 0.2] = np.nan
    data = as_labelled(as_table(values), y, rng.uniform(0.5, 3, len(y)))
    family = pb.Gaussian(covariance).resolve(data)
    found = family.log_predictive_left_out(next(family.update(data, rng)), data)
    for row in range(len(y)):
        without = next(family.update(data.take(np.arange(len(y)) != row), rng))
        assert_allclose(found[row], family.log_predictive(without, data.rows.take([row]))[0, 0], atol=1e-8)


@pytest.mark.parametrize("kind", ["each", "pooled"])
@pytest.mark.parametrize("has_gap", [False, True])
def test_tuning_takes_the_row_out_of_the_pooled_target_too(kind, has_gap):
    weights, mass, strength, share = np.arange(len(Y)) % 3 + 1.0, 6.0, 4.0, 0.03
    moments = weighted_moments(X, Y, weights, 3, kind)
    candidates = scoring.Candidates(np.array([mass]), np.array([0]), np.array([strength]))
    predict = scoring.correlated(moments, MATRIX + share * moments.scatter.sum(axis=0), share, candidates)
    seen = np.array([True, not has_gap, True, True])
    found = predict(HeldOut(np.where(seen, X, np.nan), Y, weights))[0]
    for k, row in np.ndindex(found.shape):
        rest = weighted_moments(X[:, seen], Y, weights, 3, kind, rows=np.delete(np.arange(len(Y)), row))
        target, g = MATRIX[np.ix_(seen, seen)] + share * rest.scatter.sum(axis=0), k % len(rest.scatter)
        dof = strength + rest.per_scatter(rest.count)[g, 0]
        shape = (mass * target + rest.scatter[g]) * (1 + 1 / rest.count[k]) / dof
        assert found[k, row] == pytest.approx(
            stats.multivariate_t.logpdf(X[row, seen], rest.mean[k], shape, dof)
        )


@each_covariance
def test_the_reported_values_reproduce_the_fit(covariance):
    tuned = posterior(covariance, None, X, Y)
    message = next(found.message for found in tuned.diagnostics_ if found.kind == "tuned_prior")
    values = dict(pair.split("=") for pair in message.rstrip(".").split(": ")[1].split(", "))
    fixed = posterior(covariance, pb.GaussianPrior(**{name: float(v) for name, v in values.items()}), X, Y)
    assert_allclose(fixed.predict_proba(X), tuned.predict_proba(X), atol=3e-3)
    assert not fixed.diagnostics_


def test_a_prior_by_name_equals_one_by_position():
    frame = pd.DataFrame(X, columns=list("abcd"))
    matrix = pd.DataFrame(np.diag([1.0, 2, 3, 4]), list("abcd"), list("abcd")).iloc[::-1, [1, 0, 3, 2]]
    expected = posterior("full", pb.GaussianPrior([*X.mean(0)[:3], 9], 1, [1, 2, 3, 4]), X, Y).predict_proba(
        X
    )
    for covariance in (matrix, {"d": 4, "c": 3, "b": 2, "a": 1}):
        clf = posterior("full", pb.GaussianPrior({"d": 9}, 1, covariance), frame, Y)
        assert_allclose(clf.predict_proba(frame), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strength": 0}, "strength is 0"),
        ({"mean_strength": np.nan}, "mean_strength"),
        ({"shrinkage": 1.5}, "from 0 to 1"),
        ({"covariance": 1, "inflation": 2}, "Leave them out"),
        ({"mean": [1, 2]}, "4 columns"),
        ({"mean": {"height": 1}}, "'height'"),
        ({"mean": "high"}, "must hold numbers"),
        ({"covariance": {"x0": 1}}, "lacks the column 'x1'"),
        ({"covariance": [1, 1, 0, 1]}, "'x2' must be positive"),
        ({"covariance": np.ones((4, 4))}, "positive definite"),
        ({"covariance": np.eye(3)}, "4 columns"),
    ],
)
def test_a_bad_prior_is_explained(settings, message):
    with pytest.raises(pb.PplbayesError, match=message):
        posterior("full", pb.GaussianPrior(**settings), X, Y)


@pytest.mark.parametrize("levels", [None, 2])
def test_the_sample_for_tuning_ignores_order_units_and_repeats(levels):
    rng = np.random.default_rng(1)
    y, weights = rng.integers(3, size=2500), rng.integers(1, 3, 2500)
    values = rng.normal(size=(2500, 14)) + y[:, None] * rng.random(14)
    values = values if levels is None else 1.0 * (values > 0.5)
    rows = rng.permutation(np.repeat(np.arange(2500), weights))
    expected, found = (
        resolve(values, y, weights).prior,
        resolve(7 - 3 * values[rows, ::-1], 2 - y[rows]).prior,
    )
    for name in ("strength", "shrinkage", "inflation", "mean_strength"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-6)


def test_repeated_rows_do_not_vouch_for_each_other():
    values, y = load_wine(return_X_y=True)
    train = np.arange(len(y)) % 6 == 0
    once, thrice = (
        log_loss(y[~train], posterior("full", None, *parts).predict_proba(values[~train]))
        for parts in ((values[train], y[train]), (np.tile(values[train], (3, 1)), np.tile(y[train], 3)))
    )
    assert once < 0.25
    assert thrice < 3 * once


def test_fewer_rows_than_columns_do_not_tune_the_prior_away():
    rng, y = np.random.default_rng(3), np.arange(60) % 6
    values = rng.normal(size=(60, 30)) + 0.3 * rng.normal(size=(6, 30))[y]
    values[y == 0, 0] *= 0.01
    assert resolve(values, y).prior.inflation >= 1


def test_tuning_follows_the_structure_of_the_data():
    rng, y = np.random.default_rng(2), np.arange(80) % 2
    noise = rng.normal(size=(80, 10))
    independent = resolve(noise + 0.4 * y[:, None], y).prior
    correlated = resolve(0.1 * noise + rng.normal(size=(80, 1)) + 0.2 * np.outer(y, np.eye(10)[0]), y).prior
    unequal = resolve(noise * (1 + 3 * y[:, None]), y).prior
    assert correlated.shrinkage < independent.shrinkage / 3
    assert unequal.strength < independent.strength / 3


@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical"])
@pytest.mark.parametrize(("shift", "spread"), [(1000, 1), (1, 1000)])
def test_the_default_prior_does_not_swamp_a_tight_class(covariance, shift, spread):
    grid = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    clf = posterior(covariance, None, np.r_[grid, shift + spread * grid][:, None], np.repeat([0, 1], 200))
    assert clf.predict_joint([[0.0]]).log_density[0, 0] == pytest.approx(stats.norm.logpdf(0), abs=0.1)
