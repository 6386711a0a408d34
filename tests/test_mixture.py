"""Gaussian mixtures against scikit-learn, SciPy and enumeration, and on awkward data."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, logsumexp, multigammaln
from sklearn import mixture
from sklearn.datasets import load_iris

import pplbayes as pb
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled
from pplbayes.families.derived import derive
from pplbayes.inference.fitting import fit_resolved
from pplbayes.kernels import memberships
from pplbayes.kernels.racing import Runs, race
from pplbayes.testing import check_family

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::pplbayes.FitWarning")
COVARIANCES = ["full", "tied", "diagonal", "spherical"]
each_covariance = pytest.mark.parametrize("covariance", COVARIANCES)
each_inference = pytest.mark.parametrize("inference", ["ml", "mode", "posterior"])


def fit(X, y, inference="mode", weights=None, **options):
    method = pb.Posterior(draws=200) if inference == "posterior" else inference
    return pb.BayesClassifier(pb.GaussianMixture(**options), method).fit(X, y, weights)


def clumps(sizes=(2, 2), rows=30, gap=8.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = [
        [gap * k, 3.0 * label + gap * (k % 2)] for label, size in enumerate(sizes) for k in range(size)
    ]
    X = np.repeat(centres, rows, axis=0) + rng.normal(size=(rows * sum(sizes), 2)) @ [[1, 0.3], [0, 0.9]]
    return X, np.repeat(np.arange(len(sizes)), rows * np.array(sizes))


def with_holes(X, share=0.15):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def kinds(clf):
    return {finding.kind for finding in clf.diagnostics_}


def log_density(clf, X):
    return clf.predict_joint(X).log_density


@each_covariance
def test_maximum_likelihood_matches_scikit_learn(covariance):
    X, y = clumps(gap=3.5, rows=60)
    X /= X.std(axis=0)
    ours = log_density(fit(X, y, "ml", n_components=2, covariance=covariance), X)
    kind = covariance.replace("diagonal", "diag")
    for label in (0, 1):
        peer = mixture.GaussianMixture(2, covariance_type=kind, reg_covar=0, tol=1e-12, random_state=0)
        own = X[y == label]
        assert_allclose(ours[y == label, label], peer.fit(own).score_samples(own), atol=2e-3)


def by_scipy(weight, mean, covariance, X):
    def of_row(row, seen):
        parts = zip(mean[:, seen], covariance[:, seen][:, :, seen], strict=True)
        return logsumexp([stats.multivariate_normal.logpdf(row[seen], *part) for part in parts], b=weight)

    return np.array([of_row(row, ~np.isnan(row)) if (~np.isnan(row)).any() else 0.0 for row in X])


@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal"])
def test_missing_cells_are_integrated_out_and_the_fit_is_a_peak(covariance):
    X, y = clumps(rows=20)
    X = with_holes(X)
    clf = fit(X, y, "ml", n_components=2, covariance=covariance)
    own, found = X[y == 0], clf.params_.sel(label=0)
    weight, mean = found["weight"].values, found["mean"].values
    spread = (
        found["variance"].values[:, None] * np.eye(2) if "variance" in found else found["covariance"].values
    )
    spread = np.broadcast_to(spread, (2, 2, 2))
    height = by_scipy(weight, mean, spread, own)
    assert_allclose(log_density(clf, own)[:, 0], height, atol=1e-9)
    step = 1e-4 * np.array([[1, -2], [0.5, 1]])
    up, down = (by_scipy(weight, mean + s * step, spread * (1 + s * 1e-4), own).sum() for s in (1, -1))
    assert abs(up - down) / 2e-4 < 0.02


@each_covariance
def test_each_class_gets_its_own_number_of_components(covariance):
    X, y = clumps((1, 3, 6), rows=40, gap=12.0)
    clf = fit(X * [1, 4], y, covariance=covariance) if covariance != "spherical" else None
    if clf is None:  # clumps that are round once the columns are standardised
        centres = np.repeat([[0, 0], [-9, -9], [9, 9], [-9, 9], [9, -9]], 40, axis=0)
        X, y = centres + np.random.default_rng(0).normal(size=(200, 2)), np.repeat([0, 1, 1, 1, 1], 40)
        clf = fit(X, y, covariance=covariance)
    assert (clf.params_["weight"] > 0).sum("component").values.tolist() == (np.bincount(y) // 40).tolist()
    assert_allclose(clf.params_["weight"].sum("component"), 1)


@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical"])
@each_inference
def test_one_component_is_the_gaussian_family(covariance, inference):
    X, y = load_iris(return_X_y=True)
    ours = fit(X, y, inference, n_components=1, covariance=covariance)
    plain = pb.BayesClassifier(pb.Gaussian(covariance), inference).fit(X, y)
    assert ours.fit_.route == "closed form"
    assert_allclose(log_density(ours, X), log_density(plain, X), atol=1e-7)
    if inference == "posterior":
        assert_allclose(ours.loo(X, y).log_density, plain.loo(X, y).log_density, atol=1e-7)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.sampled_from(COVARIANCES), st.sampled_from([1e-150, 1e-3, -7.0, 1e150]), st.integers(0, 99))
def test_units_order_and_copies_do_not_matter(covariance, unit, seed):
    X, y = clumps((2, 1), rows=20, seed=seed)
    X, rng = with_holes(X, 0.05), np.random.default_rng(seed)
    weights = rng.integers(1, 3, len(y))
    copies = rng.permutation(np.repeat(np.arange(len(y)), weights))
    changed = ((X + 100) * [unit, 2.0])[:, ::-1]
    expected = fit(X, y, weights=weights, covariance=covariance).predict_proba(X)
    found = fit(changed[copies], y[copies], covariance=covariance).predict_proba(changed)
    assert_allclose(found, expected, atol=1e-3)


@each_inference
def test_three_components_for_four_twos_and_a_seven(inference):
    X, y = np.array([2, 2, 2, 2, 7, 1, 3, 4.5, 5, 8.0])[:, None], np.repeat([0, 1], 5)
    forced = fit(X, y, inference, n_components=3)
    assert np.isfinite(forced.predict_joint_log_proba([[2], [3], [100]])).all()
    assert ("variance_floor" in kinds(forced)) == (inference == "ml")
    assert fit(X, y, inference).fit_.family.sizes.tolist() == [1, 1]


def test_a_component_on_one_rounded_value_wins_no_selection():
    clf = fit(*load_iris(return_X_y=True), "ml")
    assert "variance_floor" not in kinds(clf)


def test_a_collapsed_start_loses_to_a_sound_one():
    runs = Runs({"name": np.arange(3.0)}, np.array([90.0, 1.0, 2.0]), np.array([1, 0, 0]))
    assert race(iter([runs, runs])).states["name"].tolist() == [2, 1]


def test_chains_with_opposite_labels_agree_on_densities():
    X = np.random.default_rng(0).normal(np.repeat([-4, 4, -12, 12], 150))[:, None]
    clf = pb.BayesClassifier(pb.GaussianMixture(2), pb.Posterior(draws=400, chains=8))
    clf.fit(X, np.repeat([0, 1], 300))
    assert set(np.sign(clf.fit_.stack["location"][:, :, 0, 0]).ravel()) == {-1, 1}
    assert not kinds(clf) & {"r-hat", "ess"}
    assert clf.fit_.convergence.max_rhat < 1.03
    grid = np.array([-5, -4, -3, 3, 4, 5.0])[:, None]
    assert_allclose(np.exp(log_density(clf, grid)[:, 0]), stats.norm.pdf(abs(grid[:, 0]), 4) / 2, atol=0.03)
    assert_allclose(clf.to_arviz().posterior["mean"].sel(label=0).mean("draw")[..., 0] - [-4, 4], 0, atol=0.3)


def log_evidence(rows, covariance, strength=3.0, mean_strength=0.5):
    """Of one component's rows, under a prior with mean 0 and unit covariance."""
    if covariance == "diagonal":
        return sum(log_evidence(column[~np.isnan(column), None], "full") for column in rows.T)
    if np.isnan(rows).any():  # only the last column is ever missing, so the likelihood factorises
        whole = rows[~np.isnan(rows).any(axis=1)]
        first = log_evidence(rows[:, :1], "full") - log_evidence(whole[:, :1], "full")
        return first + log_evidence(whole, "full")
    (n, d), total = rows.shape, rows.sum(axis=0)
    dof = strength + d - 1
    scatter = strength * np.eye(d) + rows.T @ rows - np.outer(total, total) / (mean_strength + n)
    volumes = dof * d * np.log(strength) - (dof + n) * np.linalg.slogdet(scatter)[1]
    constant = d * np.log(mean_strength / (mean_strength + n)) - n * d * np.log(np.pi)
    return (volumes + constant) / 2 + multigammaln((dof + n) / 2, d) - multigammaln(dof / 2, d)


@pytest.mark.slow
@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_gibbs_sampling_matches_enumeration(covariance):
    own, weights = np.array([[-3, -2], [-2, -2.5], [2.5, 3], [3, np.nan], [0, 0.5]]), [1, 2, 1, 2, 1]
    new = np.array([[-2.5, -2], [0, 0], [3, 3], [3, -3], [1, np.nan]])

    def summed(rows):
        splits = map(np.array, product([False, True], repeat=len(rows)))
        terms = [
            sum(gammaln(1 + s.sum()) + log_evidence(rows[s], covariance) for s in (z, ~z)) for z in splits
        ]
        return logsumexp(terms) - gammaln(2 + len(rows))

    rows = np.repeat(own, weights, axis=0)
    exact = np.array([summed(np.vstack([rows, row])) for row in new]) - summed(rows)
    prior = pb.GaussianPrior(mean=0, mean_strength=0.5, covariance=1, strength=3)
    clf = pb.BayesClassifier(pb.GaussianMixture(2, covariance, prior), pb.Posterior(draws=400, chains=512))
    clf.fit(np.vstack([own, [[1, 1], [2, 0]]]), [0] * 5 + [1] * 2, [*weights, 1, 1])
    # The row far from both clumps rests on rare draws of the missing cell, so its Monte Carlo error is the largest.
    sets = clf.fit_.family.log_predictive(clf.fit_.stack, as_table(new))[..., 0]
    by_chain = np.exp(sets - exact).reshape(512, -1, len(new)).mean(axis=1)
    assert (np.abs(log_density(clf, new)[:, 0] - exact) < 4 * stats.sem(by_chain)).all()
    assert_allclose(np.delete(log_density(clf, new)[:, 0] - exact, 3), 0, atol=0.03)


@each_covariance
@pytest.mark.parametrize("inference", ["ml", "posterior"])
def test_saving_and_sampling(covariance, inference, tmp_path):
    X, y = clumps((2, 1), gap=14.0)
    clf = fit(with_holes(X, 0.03), y, inference, covariance=covariance)
    clf.save(tmp_path / "mixture.nc")
    assert np.array_equal(pb.load(tmp_path / "mixture.nc").predict_proba(X), clf.predict_proba(X))
    drawn, labels = clf.sample(1500)
    assert abs((drawn[labels == 0, 0] > 7).mean() - 0.5) < 0.08
    assert_allclose(np.median(drawn[labels == 1], axis=0), X[y == 1].mean(axis=0), atol=0.5)


@each_covariance
@pytest.mark.parametrize(
    "method",
    [
        pb.ML(max_iter=5),
        pb.PosteriorMode(max_iter=5),
        pytest.param(pb.Posterior(draws=20, chains=2), marks=pytest.mark.slow),
    ],
)
def test_awkward_tables(covariance, method):
    X, y = clumps(rows=8)
    X = np.vstack([np.c_[X, np.ones(32)], [1, 2, 1], [np.nan] * 3])
    X[:16, 1], y = np.nan, np.r_[y, 2, 3]
    for table in (X, np.ones_like(X)):
        clf = pb.BayesClassifier(pb.GaussianMixture(2, covariance), method).fit(table, y)
        assert np.isfinite(clf.predict_proba(np.vstack([X, [1e200, 0, 0]]))).all()


@pytest.mark.parametrize(("size", "share"), [(3, 1.0), (14, 1.0), (14, 0.1), (130, 1.0)])
def test_weighted_moments_of_components(size, share):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(1500, size)), rng.random((3, 1500)) * (rng.random((3, 1500)) < share)
    moments = memberships.full_moments(np.c_[X, np.ones(1500)], counts, 3)
    assert_allclose(moments.scatter, [np.cov(X.T, aweights=w, ddof=0) * w.sum() for w in counts], atol=1e-9)


def test_many_rows_are_fitted_in_blocks():
    X, y = clumps((2, 2), rows=40_000)
    found = fit(X, y, "ml", n_components=2).params_.sel(label=0)
    assert_allclose(found["mean"], [[0, 0], [8, 8]], atol=0.03)
    assert_allclose(found["covariance"], [[[1, 0.3], [0.3, 0.9]]] * 2, atol=0.03)


@pytest.mark.parametrize("size", [0, 2.5, "many", True, None, 10**6])
def test_a_bad_number_of_components_is_refused(size):
    with pytest.raises(pb.PplbayesError, match="n_components must be"):
        fit(*clumps(), n_components=size)


@pytest.mark.slow
@each_covariance
@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (2, 1)])
def test_the_mode_and_density_are_those_of_the_pymc_model(covariance, sizes):
    X, y = clumps(sizes, rows=15, gap=5.0)
    data = as_labelled(as_table(X), y)
    family = replace(pb.GaussianMixture(2, covariance).resolve(data), sizes=np.array(sizes))
    stack, graph = fit_resolved(family, data, pb.PosteriorMode(), 0).stack, derive(family)
    assert_allclose(graph.log_density(stack, data.rows), family.log_density(stack, data.rows), atol=1e-8)
    rng = np.random.default_rng(0)
    if sizes[0] == sizes[1]:  # spare places only repeat a component, and are at no peak
        for group, objective in enumerate(graph.objectives(data)):
            theta = objective.unconstrain(graph.of_group(stack, group))[0]
            assert_allclose(objective(theta)[1], 0, atol=0.01)
    drawn = graph.simulate(stack, np.zeros(2000, int), np.zeros(2000, int), rng).values
    assert_allclose(drawn.mean(axis=0), X[y == 0].mean(axis=0), atol=0.4)


@pytest.mark.slow
def test_the_shortcuts_pass_the_family_checks():
    X, y = clumps(rows=15)
    ran = check_family(pb.GaussianMixture(2, "diagonal"), X, y)
    assert {"density shortcut", "optima", "posterior", "predictive"} <= set(ran)
