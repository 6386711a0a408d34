"""What every continuous family must do with ordinary and awkward tables."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import pplbayes as pb

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FAMILIES = {
    "student": pb.StudentT(),
    "student-full": pb.StudentT("full"),
    "cauchy": pb.Cauchy(),
    "laplace": pb.Laplace(),
    "gamma": pb.Gamma(),
    "lognormal": pb.LogNormal(),
    "lognormal-full": pb.LogNormal("full"),
    "uniform": pb.Uniform(),
    "uniform-0": pb.Uniform(lower=0),
}
POSITIVE = ["gamma", "lognormal", "lognormal-full", "uniform-0"]
METHODS = ["ml", "mode", "posterior"]
# Gibbs sampling agrees only within Monte Carlo error, and is tested on its own.
ROUTES = [
    (name, method) for name in FAMILIES for method in METHODS if "full" not in name or method != "posterior"
]
every_route = pytest.mark.parametrize(("name", "method"), ROUTES)


def table(n=21, width=3, seed=0):
    y = np.repeat(["pear", "apple"], n)
    return np.random.default_rng(seed).gamma(4, size=(2 * n, width)) * np.where(y == "pear", 1, 1.5)[
        :, None
    ], y


def fit(name, method, X, y, weights=None, **options):
    return pb.BayesClassifier(clone(FAMILIES[name]), method, **options).fit(X, y, weights)


def kinds(clf):
    return {finding.kind for finding in clf.diagnostics_}


@every_route
def test_units_and_the_order_of_rows_and_columns_do_not_matter(name, method):
    X, y = table()
    scale = np.array([1e9, 1e-9, 3.0])
    other = (X * scale + (0 if name in POSITIVE else -50 * scale))[:, ::-1]
    plain, moved = fit(name, method, X, y), fit(name, method, other[::-1], y[::-1])
    assert_allclose(moved.predict_proba(other), plain.predict_proba(X), atol=1e-5)
    assert_allclose(moved.score_samples(other), plain.score_samples(X) - np.log(3), atol=1e-4)


@every_route
def test_weights_equal_repeated_rows_also_with_missing_cells(name, method):
    X, y = table()
    rng = np.random.default_rng(1)
    X[rng.random(X.shape) < 0.1] = np.nan
    times = rng.integers(1, 4, len(y))
    weighted, repeated = (
        fit(name, method, X, y, times),
        fit(name, method, X.repeat(times, 0), y.repeat(times)),
    )
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)


@every_route
def test_identical_classes_and_empty_rows_get_the_class_prior(name, method):
    X, y = table()
    twins = fit(name, method, np.vstack([X[:21], X[:21]]), y, class_prior=[0.9, 0.1])
    assert_allclose(twins.predict_proba(X[:21]), [[0.9, 0.1]] * 21, atol=1e-9)
    clf = fit(name, method, X, y, class_prior=[0.9, 0.1])
    assert_allclose(clf.predict_proba([[np.nan] * 3]), [[0.9, 0.1]])
    assert_allclose(clf.score_samples([[np.nan] * 3]), 0, atol=1e-12)


@every_route
def test_a_row_scores_the_same_alone_in_a_batch_and_after_saving(name, method, tmp_path):
    X, y = table(6)
    clf = fit(name, method, X[:, :2], y)
    rows = np.vstack([X[:, :2], [[np.nan, 2.0], [1e6, 1.0], [1e300, 1e-300]]])
    together = clf.predict_joint(rows).log_density
    assert not np.isnan(together).any()
    for part in (slice(0, 1), slice(2), slice(12, 13), slice(13, 14)):
        assert_allclose(clf.predict_joint(rows[part]).log_density, together[part], rtol=1e-9)
    clf.save(tmp_path / "model.nc")
    for copy in (pb.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(clf))):
        assert_array_equal(copy.predict_joint(rows).log_density, together)


@every_route
def test_constant_columns_are_listed_and_ignored_whatever_they_hold(name, method):
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abc")).assign(zero=0.0, minus=-2.0, seven=7.0, empty=np.nan)
    clf = fit(name, method, frame, y)
    (listed,) = (finding for finding in clf.diagnostics_ if finding.kind == "constant_columns")
    assert "'zero', 'minus', 'seven', 'empty'" in listed.message
    changed = frame.assign(zero=5.0, minus=np.nan, seven=-1e9, empty=0.0)
    assert_allclose(clf.predict_proba(changed), fit(name, method, X, y).predict_proba(X), atol=1e-9)
    assert_allclose(clf.sample(3)[0][["zero", "minus", "seven"]], [[0, -2, 7]] * 3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", FAMILIES)
def test_with_only_constant_columns_every_row_gets_the_class_prior(name, method):
    with pytest.warns(pb.FitWarning, match="constant or empty"):
        clf = fit(name, method, np.full((4, 2), 3.0), list("aabb"), class_prior=[0.3, 0.7])
    assert_allclose(clf.predict_proba([[1.0, 9.0]]), [[0.3, 0.7]])
    assert_allclose(clf.sample(2)[0], 3.0)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "uniform-0"])
def test_a_class_of_one_row_is_floored_by_name_under_ml_and_broad_otherwise(name):
    X, y = table()
    y[0] = "lone"
    with pytest.warns(pb.FitWarning, match="does not exist for the class 'lone'.*floored at"):
        sharp = fit(name, "ml", X, y)
    assert "not converged" not in kinds(sharp)
    assert sharp.predict(X[:1]) == "lone"
    assert np.isfinite(sharp.score_samples(X)).all()
    if name != "student-full":
        broad = fit(name, "posterior", X, y).predict_joint(X).log_density[:, 1]
        assert broad.max() < 0
        assert broad.min() > -30


@every_route
@pytest.mark.filterwarnings("ignore::pplbayes.FitWarning")
def test_three_rows_of_eight_columns_and_a_column_that_one_class_never_shows(name, method):
    X, y = table(3, 8)
    X[:3, 0] = np.nan
    clf = fit(name, method, X, y)
    assert np.isfinite(clf.score_samples(X)).all()
    assert np.isfinite(clf.sample(50)[0]).all()
    assert ("unobserved_column" in kinds(clf)) == (method == "ml")


@every_route
def test_float32_and_integers_lose_nothing(name, method):
    X, y = np.array([[20000], [20001], [20002], [20001], [20003], [20006]]), list("aaabbb")
    exact = fit(name, method, X.astype(float), y).predict_joint(X.astype(float)).log_density
    for dtype in (np.float32, np.int16):
        assert_allclose(
            fit(name, method, X.astype(dtype), y).predict_joint(X.astype(dtype)).log_density, exact
        )


@pytest.mark.parametrize(("name", "method"), [route for route in ROUTES if "full" not in route[0]])
def test_each_column_has_its_own_evidence(name, method):
    X, y = table()
    X, clf = X[[3]], fit(name, method, X, y, class_prior=[0.5, 0.5])
    alone = clf.predict_joint(np.where(np.eye(3), X, np.nan)).log_density
    assert_allclose(clf.explain(X).iloc[0, 1:], alone[:, 1] - alone[:, 0], atol=1e-9)


@pytest.mark.parametrize("name", POSITIVE)
def test_a_value_outside_the_support_is_refused_by_place_or_impossible(name):
    X, y = table()
    frame = pd.DataFrame(X, columns=["dose", "age", "mass"])
    for method in METHODS:
        clf = fit(name, method, frame, y, class_prior=[0.4, 0.6])
        with pytest.warns(pb.FitWarning):
            assert_allclose(clf.predict_proba(frame[:1].assign(age=-1.0)), [[0.4, 0.6]])
        joint = clf.predict_joint(frame[:2].assign(age=[-1e-9, 0.0]))
        assert joint.impossible.tolist() == [True, name != "uniform-0"]
    frame.loc[5, "age"] = -999
    with pytest.raises(pb.DataError, match=r"'age' holds -999 in row 5.*NaN"):
        fit(name, "ml", frame, y)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["gamma", "uniform", "uniform-0", "lognormal"])
@pytest.mark.filterwarnings("ignore::pplbayes.FitWarning")
def test_any_batching_ends_at_the_one_shot_fit(name, method):
    X, y = table()
    X[::5, 1] = np.nan
    fixed = pb.LogNormal(prior=pb.GaussianPrior(mean=1, mean_strength=1, covariance=0.3, strength=3))
    model = fixed if name == "lognormal" else FAMILIES[name]
    grown = pb.BayesClassifier(model, method)
    for rows in np.split(np.arange(len(y)), [1, 2, 10, 30]):
        grown.partial_fit(X[rows], y[rows], classes=["apple", "pear"])
    whole = pb.BayesClassifier(model, method).fit(X, y)
    assert_allclose(grown.score_samples(X), whole.score_samples(X), rtol=1e-7)
    assert_allclose(
        whole.partial_fit(X, y).score_samples(X), grown.partial_fit(X, y).score_samples(X), rtol=1e-7
    )


@pytest.mark.parametrize("name", POSITIVE)
@pytest.mark.parametrize(("first", "second"), [(-1.0, 2.0), (2.0, -1.0), (-1.0, -2.0), (-2.0, -1.0)])
def test_batches_cannot_smuggle_in_a_value_outside_the_support(name, first, second):
    X, y = table(width=2)
    clf = pb.BayesClassifier(FAMILIES[name], "mode").partial_fit(np.c_[X, np.full(42, first)], y)
    with pytest.raises(pb.DataError, match="holds -"):
        clf.partial_fit(np.c_[X, np.full(42, second)], y)


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (pb.StudentT("tied"), "not one of 'diagonal', 'full'"),
        (pb.StudentT(dof=0.5), "dof must be a number from 1"),
        (pb.StudentT(dof="4"), "dof must be a number from 1"),
        (pb.Laplace(prior=3), "GaussianPrior"),
        (pb.Gamma(strength=0), "at least 1"),
        (pb.Uniform(lower=[0, 0]), "has 3 columns"),
        (pb.Uniform(lower=np.nan), "finite"),
    ],
)
def test_bad_settings_are_explained(model, complaint):
    with pytest.raises(pb.PplbayesError, match=complaint):
        pb.BayesClassifier(model).fit(*table())


def test_too_many_posteriors_are_refused_at_once():
    X, y = table(2, 10_001)
    with pytest.raises(pb.FitError, match="at most 20,000 classes × columns"):
        pb.BayesClassifier(pb.Laplace(pb.GaussianPrior(covariance=1, strength=1))).fit(X, y)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from([route for route in ROUTES if "full" not in route[0]]),
    st.lists(
        st.tuples(
            st.sampled_from([1.0, 2.0, 2.001, 3.0, 1e-6, 1e7, np.nan]), st.sampled_from([0.01, 1.0, 500.0])
        ),
        min_size=2,
        max_size=9,
    ),
)
@pytest.mark.filterwarnings("ignore::pplbayes.FitWarning")
def test_ties_outliers_gaps_and_lopsided_weights_leave_training_rows_possible(route, cells):
    x, weights = np.transpose(cells)
    y = np.arange(len(x)) % 2
    clf = fit(*route, x[:, None], y, weights)
    assert np.isfinite(clf.predict_joint(x[:, None]).log_density[np.arange(len(y)), y]).all()
    assert "not converged" not in kinds(clf)


@pytest.mark.slow
def test_no_route_of_their_own_imports_pymc():
    script = """
import sys, numpy as np, pplbayes as pb
X, y = np.random.default_rng(0).gamma(3, size=(40, 2)), np.arange(40) % 2
for model in pb.StudentT(), pb.StudentT("full"), pb.Cauchy(), pb.Laplace(), pb.Gamma(), pb.LogNormal(), pb.Uniform():
    for method in "ml", "mode", "posterior":
        pb.BayesClassifier(model, method).fit(X, y).score_samples(X)
assert "pymc" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
