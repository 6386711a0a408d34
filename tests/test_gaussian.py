"""Known answers and awkward data for the Gaussian families, through the classifier."""

import pickle
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import pplbayes as pb

COVARIANCES = ["full", "tied", "diagonal", "spherical"]
each_covariance = pytest.mark.parametrize("covariance", COVARIANCES)
each_inference = pytest.mark.parametrize("inference", ["ml", "mode", "posterior"])
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
IRIS, SPECIES = load_iris(return_X_y=True)


def fit(covariance, inference, X, y, weights=None):
    method = pb.Posterior(draws=200, chains=2) if inference == "posterior" else inference
    with warnings.catch_warnings(action="ignore", category=pb.FitWarning):
        return pb.BayesClassifier(pb.Gaussian(covariance), method).fit(X, y, weights)


def finding(clf, kind):
    return next(found for found in clf.diagnostics_ if found.kind == kind)


def test_maximum_likelihood_matches_scikit_learn_and_scipy():
    X, y = load_wine(return_X_y=True)
    for covariance, peer in (
        ("tied", LinearDiscriminantAnalysis(solver="lsqr")),
        ("diagonal", GaussianNB(var_smoothing=0)),
    ):
        assert_allclose(
            fit(covariance, "ml", X, y).predict_proba(X), peer.fit(X, y).predict_proba(X), atol=1e-9
        )
    full, spherical = (fit(covariance, "ml", X, y) for covariance in ("full", "spherical"))
    for k in range(3):
        own, log_prior = X[y == k], np.log(np.mean(y == k))
        expected = stats.multivariate_normal.logpdf(X, own.mean(0), np.cov(own.T, ddof=0))
        assert_allclose(full.predict_joint_log_proba(X)[:, k], expected + log_prior)
        variances = X.var(0) * (own.var(0) / X.var(0)).mean()
        expected = stats.norm.logpdf(X, own.mean(0), np.sqrt(variances)).sum(1)
        assert_allclose(spherical.predict_joint_log_proba(X)[:, k], expected + log_prior)


@each_covariance
def test_one_feature_and_three_classes(covariance):
    clf = fit(covariance, "ml", np.array([[-1.0], [1], [0], [2], [1], [3]]), [0, 0, 1, 1, 2, 2])
    assert_allclose(clf.predict_proba([[0.0]]), [[0.5741, 0.3482, 0.0777]], atol=5e-5)


def test_parameters_are_in_the_users_units_and_names():
    X = pd.DataFrame(IRIS, columns=list("abcd")).assign(flat=1.0)
    y = np.array(["pear", "apple", "fig"])[SPECIES]
    pears = fit("full", "ml", X, y).params_.sel(label="pear")
    assert list(pears.feature.values) == list(pears.feature_other.values) == list("abcd")
    assert_allclose(pears["mean"], IRIS[:50].mean(0))
    assert_allclose(pears["covariance"], np.cov(IRIS[:50].T, ddof=0))
    assert fit("tied", "ml", X, y).params_["covariance"].dims == ("feature", "feature_other")
    assert_allclose(fit("diagonal", "ml", X, y).params_["variance"].sel(label="pear"), IRIS[:50].var(0))


@each_covariance
@each_inference
def test_units_order_and_names_do_not_matter(covariance, inference):
    rng = np.random.default_rng(0)
    rows, columns = rng.permutation(150), [2, 0, 3, 1]
    expected = fit(covariance, inference, IRIS, SPECIES).predict_proba(IRIS)
    for factors in ([1e9, 1e-9, -1, 1], [1e200, 1e-200, 1, 1]):
        X = ((IRIS + 100) * factors)[:, columns]
        clf = fit(covariance, inference, X[rows], 2 - SPECIES[rows])
        assert_allclose(clf.predict_proba(X)[:, ::-1], expected, atol=1e-8)


@each_covariance
@each_inference
def test_weights_are_repeated_rows(covariance, inference):
    rng = np.random.default_rng(1)
    X, y, weights = IRIS[::3].copy(), SPECIES[::3], rng.integers(1, 4, 50)
    if inference != "posterior" or covariance in ("diagonal", "spherical"):
        X[rng.random(X.shape) < 0.1] = np.nan
    repeated = fit(covariance, inference, np.repeat(X, weights, axis=0), np.repeat(y, weights))
    assert_allclose(
        fit(covariance, inference, X, y, weights).predict_proba(IRIS), repeated.predict_proba(IRIS), atol=1e-6
    )


@each_covariance
def test_float32_far_from_zero_keeps_its_variance(covariance):
    X = np.array([20000, 20001, 20002] * 2, dtype=np.float32)[:, None]
    parameters = fit(covariance, "ml", X, [0, 0, 0, 1, 1, 1]).params_
    assert_allclose(parameters.get("covariance", parameters.get("variance")), 2 / 3)


@each_covariance
@each_inference
def test_constant_and_empty_columns_are_ignored_and_listed(covariance, inference):
    X = pd.DataFrame(IRIS, columns=list("abcd")).assign(flat=0.1, void=np.nan)
    X.loc[::7, "flat"] = np.nan
    clf = fit(covariance, inference, X, SPECIES)
    expected = fit(covariance, inference, IRIS, SPECIES).predict_joint_log_proba(IRIS)
    assert_allclose(clf.predict_joint_log_proba(X.assign(flat=1e300, void=-3.0)), expected)
    assert clf.fit_.route == "closed form"
    assert "'flat', 'void'" in finding(clf, "constant_columns").message


@each_covariance
@each_inference
@pytest.mark.parametrize("rows", [IRIS[:10], np.ones((10, 2))], ids=["varied", "constant"])
def test_classes_with_identical_rows_get_the_prior(covariance, inference, rows):
    clf = fit(covariance, inference, np.vstack([rows, rows]), [0] * 10 + [1] * 10)
    assert_allclose(clf.set_params(class_prior=[0.9, 0.1]).predict_proba(rows + 1), [[0.9, 0.1]] * 10)


def thin_data(case):
    rng = np.random.default_rng(2)
    thin = {
        "line": np.outer(np.arange(6), np.ones(8)) / 3,
        "wide": rng.normal(size=(3, 8)),
        "single": rng.normal(size=(1, 8)),
    }[case]
    return np.vstack([thin, rng.normal(size=(30, 8))]), ["thin"] * len(thin) + ["ample"] * 30


@pytest.mark.parametrize("case", ["line", "wide", "single"])
def test_maximum_likelihood_that_does_not_exist_is_floored_with_a_warning(case):
    X, y = thin_data(case)
    with pytest.warns(pb.FitWarning, match="class 'thin'.*1e-09"):
        clf = pb.BayesClassifier(inference="ml").fit(X, y)
    covariance = clf.params_["covariance"].sel(label="thin").values / np.outer(X.std(0), X.std(0))
    assert np.linalg.eigvalsh(covariance)[0] == pytest.approx(1e-9, rel=1e-3)
    assert_allclose(clf.params_["covariance"].sel(label="ample"), np.cov(X[-30:].T, ddof=0))
    assert np.isfinite(clf.predict_joint_log_proba(X)).all()


@each_covariance
@pytest.mark.parametrize("case", ["line", "wide", "single"])
def test_the_posterior_of_a_thin_class_is_broad(covariance, case):
    X, y = thin_data(case)
    clf = fit(covariance, "posterior", X, y)
    log_density = clf.predict_joint(np.random.default_rng(3).normal(size=(50, 8))).log_density
    assert np.median(log_density[:, 1]) > np.median(log_density[:, 0]) - 10
    assert all(found.severity == "note" for found in clf.diagnostics_)


@each_covariance
@each_inference
def test_one_row_in_every_class(covariance, inference):
    X = np.array([[0.0, 1.0], [1.0, 3.0], [5.0, 2.0]])
    assert fit(covariance, inference, X, [0, 1, 2]).predict(X).tolist() == [0, 1, 2]


@each_covariance
@each_inference
def test_many_narrow_columns_and_far_rows_give_finite_densities(covariance, inference):
    rng = np.random.default_rng(4)
    X = rng.normal(0, 0.001**0.5, (40, 200))
    clf = fit(covariance, inference, X, np.arange(40) % 2)
    far = X[:3] * np.array([[1e12], [1e150], [1e308]])
    far[:, 0] = np.nan
    assert np.isfinite(clf.predict_joint_log_proba(np.vstack([X, far, np.nan_to_num(far)]))).all()


@each_covariance
@each_inference
def test_a_row_scores_the_same_alone_and_in_a_batch_and_after_pickling(covariance, inference):
    clf = fit(covariance, inference, IRIS[::12], SPECIES[::12])
    rows = np.where(np.random.default_rng(5).random((13, 4)) < 0.3, np.nan, IRIS[5::11][:13])
    together = pickle.loads(pickle.dumps(clf)).predict_joint_log_proba(rows)
    assert_allclose(np.vstack([clf.predict_joint_log_proba(row[None]) for row in rows]), together)


@each_covariance
def test_samples_follow_the_fit(covariance):
    clf = fit(covariance, "ml", IRIS, SPECIES)
    (X, y), fitted = clf.sample(30_000), clf.params_.sel(label=2)
    expected = fitted["covariance"] if "covariance" in fitted else np.diag(fitted["variance"])
    assert_allclose(X[y == 2].mean(axis=0), fitted["mean"], atol=0.05)
    assert_allclose(np.cov(X[y == 2].T), expected, rtol=0.06, atol=0.02)


def test_the_true_densities_are_recovered():
    means = np.array([[0.0, 0.0], [1.0, 1.0]])
    y = np.arange(40_000) % 2
    X = means[y] + np.random.default_rng(6).normal(size=(len(y), 2))
    truth = softmax(-((X[:50, None] - means) ** 2).sum(axis=2) / 2, axis=1)
    for covariance in COVARIANCES:
        assert_allclose(fit(covariance, "posterior", X, y).predict_proba(X[:50]), truth, atol=0.02)


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [
        (pb.Gaussian("diag"), (4, 2), "'diag' is not one of"),
        (pb.Gaussian(prior={"strength": 2}), (4, 2), "GaussianPrior"),
        (pb.Gaussian(), (4, 2001), "at most 2,000 columns.*diagonal"),
        (pb.Gaussian(), (60, 2000), "30 classes.*tied"),
    ],
)
def test_bad_settings_and_sizes_are_refused(model, shape, message):
    with pytest.raises(pb.PplbayesError, match=message):
        pb.BayesClassifier(model).fit(np.zeros(shape), np.arange(shape[0]) // 2)


def test_a_value_too_large_to_square_names_its_column():
    X = IRIS.copy()
    X[1, 2] = 1e300
    with pytest.raises(pb.DataError, match=r"'x2'.*NaN"):
        pb.BayesClassifier().fit(X, SPECIES)


@pytest.mark.slow
@each_covariance
@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F")])
def test_extra_memory_stays_below_the_size_of_the_table(covariance, dtype, order):
    X = np.asarray(np.random.default_rng(7).standard_normal((400_000, 32), dtype), order=order)
    tracemalloc.start()
    fit(covariance, "posterior", X, np.arange(len(X)) % 3).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.slow
def test_closed_forms_import_no_compiler():
    script = (
        "import sys, pplbayes as pb\n"
        "clf = pb.BayesClassifier().fit([[0, 1], [1, 3], [2, 2], [4, 1]], [0, 0, 1, 1])\n"
        "clf.predict([[1, float('nan')]])\n"
        "print({'pymc', 'pytensor', 'arviz', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
