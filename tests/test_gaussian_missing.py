"""Missing cells in the Gaussian families, at fit and at predict time."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import simpson
from sklearn.datasets import load_iris

import pplbayes as pb
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled

each_covariance = pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
each_inference = pytest.mark.parametrize(
    "inference", ["ml", "mode", pb.Posterior(draws=200, chains=2)], ids=["ml", "mode", "posterior"]
)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::pplbayes.FitWarning")
IRIS, SPECIES = load_iris(return_X_y=True)


@each_covariance
@each_inference
def test_a_missing_cell_is_integrated_out_and_an_empty_row_gets_the_prior(covariance, inference):
    X = np.vstack([IRIS[:, :2], [[5, np.nan], [np.nan, 2], [np.nan, np.nan]]])
    clf = pb.BayesClassifier(pb.Gaussian(covariance), inference).fit(X, np.r_[SPECIES, 0, 1, 2])
    grid = np.linspace(-3, 9, 401)
    joint = np.exp(clf.predict_joint_log_proba(np.column_stack([np.full(401, 5.5), grid])))
    assert_allclose(
        np.exp(clf.predict_joint_log_proba([[5.5, np.nan]])[0]), simpson(joint, grid, axis=0), rtol=1e-6
    )
    assert not clf.predict_joint([[np.nan, np.nan]]).log_density.any()


@each_covariance
@each_inference
def test_a_table_with_no_complete_row(covariance, inference):
    X = np.array([[1, np.nan], [np.nan, 2], [np.nan, np.nan], [3, np.nan], [np.nan, 5], [np.nan, np.nan]])
    clf = pb.BayesClassifier(pb.Gaussian(covariance), inference).fit(X, [0, 0, 0, 1, 1, 1])
    assert clf.predict(X[[0, 1, 3, 4]]).tolist() == [0, 0, 1, 1]
    assert_allclose(clf.predict_proba(X[2:3]), 0.5)


def test_em_reaches_the_closed_form_for_a_monotone_pattern():
    X = IRIS[:, [0, 2]].copy()
    X[::3, 1] = np.nan
    fitted = pb.BayesClassifier(inference="ml").fit(X, SPECIES).params_.sel(label=1)
    first, second = X[SPECIES == 1].T
    seen = ~np.isnan(second)
    slope, intercept = np.polyfit(first[seen], second[seen], 1)
    residual = np.var(second[seen] - slope * first[seen])
    assert_allclose(fitted["mean"], [first.mean(), intercept + slope * first.mean()], rtol=1e-5)
    expected = first.var() * np.outer([1, slope], [1, slope]) + np.diag([0, residual])
    assert_allclose(fitted["covariance"], expected, rtol=1e-4)


@pytest.mark.parametrize("covariance", ["full", "tied"])
@pytest.mark.parametrize("use_prior", [False, True])
def test_em_never_descends(covariance, use_prior):
    rng = np.random.default_rng(0)
    X = np.where(rng.random(IRIS.shape) < 0.3, np.nan, IRIS)
    data = as_labelled(as_table(X), SPECIES, rng.uniform(0.5, 2, len(X)))
    family = pb.Gaussian(covariance).resolve(data)
    steps = list(islice(family.estimate(data, use_prior=use_prior), 25))
    assert (np.diff([step.objective for step in steps]) > -1e-9).all()
    if not use_prior:
        first, last = (
            family.log_density(step.parameters, data.rows)[0, np.arange(len(X)), SPECIES] @ data.weights
            for step in (steps[0], steps[-1])
        )
        assert steps[-1].objective - steps[0].objective == pytest.approx(last - first)


@pytest.mark.parametrize("weight", [1, 3])
def test_gibbs_reaches_the_closed_form_for_a_monotone_pattern(weight):
    """The first column's posterior takes every row, and the second's regression on it the complete ones."""
    X, y = IRIS[::6, [0, 2]].copy(), SPECIES[::6]
    X[::2, 1] = np.nan
    seen, weights, query = ~np.isnan(X[:, 1]), np.full(len(y), weight), np.array([[6.0, 4.0], [5.0, 1.6]])

    def log_density(rows, columns, method="posterior"):
        prior = pb.GaussianPrior(np.array([5.0, 3.0])[columns], 0.5, np.array([0.3, 0.2])[columns], 3.0)
        clf = pb.BayesClassifier(pb.Gaussian(prior=prior), method).fit(
            X[rows][:, columns], y[rows], weights[rows]
        )
        return clf.predict_joint(query[:, columns]).log_density[[0, 1], [1, 0]]

    expected = log_density(y >= 0, [0]) + log_density(seen, [0, 1]) - log_density(seen, [0])
    assert_allclose(log_density(y >= 0, [0, 1], pb.Posterior(draws=2000, chains=2)), expected, atol=0.06)


@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_a_column_that_one_class_never_shows_keeps_its_prior_and_mixes(covariance):
    X = IRIS[:, :2].copy()
    X[SPECIES == 0, 1] = np.nan
    data, rng = as_labelled(as_table(X), SPECIES), np.random.default_rng(1)
    family = pb.Gaussian(covariance, pb.GaussianPrior(X[:50, 0].mean(), 0.1, 0.2, 30)).resolve(data)
    sweeps = islice(family.update(data, rng), 10, 510)
    means = family.scaling.undo(np.array([state["location"][0, 0] for state in sweeps]))[:, 1]
    assert abs(np.corrcoef(means[1:], means[:-1])[0, 1]) < 0.2
    if covariance == "full":
        assert stats.kstest(means, stats.t(31, X[:50, 0].mean(), np.sqrt(2)).cdf).pvalue > 1e-3


@each_covariance
def test_maximum_likelihood_warns_of_a_column_that_one_class_never_shows(covariance):
    X = IRIS.copy()
    X[SPECIES == 2, 1] = np.nan
    with pytest.warns(pb.FitWarning, match="class 2 has no value in the column 'x1'"):
        clf = pb.BayesClassifier(pb.Gaussian(covariance), "ml").fit(X, SPECIES)
    assert clf.score(IRIS, SPECIES) > 0.85
