"""The continuous families' point estimates against SciPy, closed forms and search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import pplbayes as pb
from pplbayes.kernels import student

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit_first(model, x, weights=None, method="ml"):
    """A class of these values, beside another of ordinary ones."""
    other = [1.0, 2.0, 3.5, 4.0, 6.0]
    weights = np.r_[np.ones(len(x)) if weights is None else weights, np.ones(5)]
    y = ["first"] * len(x) + ["other"] * 5
    return pb.BayesClassifier(model, method).fit(np.r_[x, other][:, None], y, weights)


def first(clf, *names):
    return [clf.params_[name].sel(label="first").item() for name in names]


def tight(function, start, args, disp):
    return optimize.fmin(function, start, args, xtol=1e-9, ftol=1e-12, disp=disp)


@pytest.mark.parametrize(
    ("model", "law", "fixed", "names"),
    [
        (pb.StudentT(dof=2.5), stats.t, {"f0": 2.5}, lambda p: (2.5, p.location, p.scale)),
        (pb.Cauchy(), stats.cauchy, {}, lambda p: (p.location, p.scale)),
        (pb.Laplace(), stats.laplace, {}, lambda p: (p.location, p.scale)),
        (pb.Uniform(), stats.uniform, {}, lambda p: (p.lower, p.upper - p.lower)),
        (pb.Uniform(lower=0), stats.uniform, {"floc": 0}, lambda p: (p.lower, p.upper)),
        (pb.Gamma(), stats.gamma, {"floc": 0}, lambda p: (p["shape"], 0, 1 / p.rate)),
        (pb.LogNormal(), stats.lognorm, {"floc": 0}, lambda p: (p.log_variance**0.5, 0, p["median"])),
    ],
)
def test_ml_its_density_and_its_samples_are_scipys(model, law, fixed, names):
    x = np.random.default_rng(0).gamma(2.0, 30.0, 60)
    clf = fit_first(model, x)
    ours = [float(value) for value in names(clf.params_.sel(label="first").squeeze())]
    search = {"optimizer": tight} if law in (stats.t, stats.cauchy) else {}
    assert_allclose(ours, law.fit(x, **fixed, **search), rtol=1e-6)
    points = np.array([-5.0, 0.01, 20.0, 77.0, 1e4])
    assert_allclose(
        clf.predict_joint(points[:, None]).log_density[:, 0], law.logpdf(points, *ours), rtol=1e-9
    )
    X, y = clf.sample(4000)
    assert stats.kstest(X[y == "first", 0], law(*ours).cdf).pvalue > 1e-4


def test_multivariate_ml_with_gaps_and_weights_is_the_peak_of_scipys_likelihood():
    rng = np.random.default_rng(0)
    X = stats.multivariate_t([1, 20], [[1, 4], [4, 25]], df=3, seed=rng).rvs(80)
    X[:8, 0], X[8:14, 1], weights = np.nan, np.nan, rng.uniform(0.5, 2, 80)
    clf = pb.BayesClassifier(pb.StudentT("full", dof=3), "ml").fit(X, np.arange(80) >= 40, weights)

    def log_densities(theta):
        root = np.array([[theta[2], 0], [theta[3], theta[4]]])
        shape = root @ root.T
        return np.r_[
            stats.t.logpdf(X[:8, 1], 3, theta[1], shape[1, 1] ** 0.5),
            stats.t.logpdf(X[8:14, 0], 3, theta[0], shape[0, 0] ** 0.5),
            stats.multivariate_t.logpdf(X[14:40], theta[:2], shape, 3),
        ]

    best = optimize.minimize(lambda theta: -weights[:40] @ log_densities(theta), [1, 20, 1, 4, 3]).x
    assert_allclose(clf.params_["location"][0], best[:2], rtol=1e-4)
    assert_allclose(clf.params_["scale_matrix"][0, 0, 1], best[2] * best[3], rtol=1e-3)
    assert_allclose(clf.predict_joint(X[:40]).log_density[:, 0], log_densities(best), atol=1e-3)


@pytest.mark.parametrize(
    ("x", "weights", "median"),
    [([0, 4], [3, 1], 0), ([0, 4], [2, 2], 2), ([9, 0, 4], [0.3, 0.1, 0.2], 6.5), ([0, 1, 5, 9], None, 3)],
)
def test_a_median_that_is_not_unique_is_the_midpoint(x, weights, median):
    expected = [median, np.average(np.abs(np.subtract(x, median)), weights=weights)]
    assert_allclose(first(fit_first(pb.Laplace(), x, weights), "location", "scale"), expected, atol=1e-12)


def test_laplace_likelihood_ratios():
    clf = pb.BayesClassifier(pb.Laplace(), "ml").fit([[-1], [1], [-1], [3]], list("aabb"))
    scores = clf.predict_joint([[0], [1], [-2.386294], [0.795431]]).log_density
    assert_allclose(np.exp(scores[:, 0] - scores[:, 1]), [3.297443, 0.735759, 1, 1], rtol=1e-6)


def test_two_cauchy_values_give_their_midpoint_and_far_rows_the_prior():
    clf = pb.BayesClassifier(pb.Cauchy(), "ml").fit([[2], [4], [4], [6]], list("aabb"))
    assert_allclose([clf.params_["location"][:, 0], clf.params_["scale"][:, 0]], [[3, 5], [1, 1]])
    assert_allclose(clf.predict_proba([[4], [1e12], [-1e12], [1e300]]), 0.5, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "x"),
    [(pb.Cauchy(), [2, 2, 2, 5, 9]), (pb.Cauchy(), [2, 2, 5, 9]), (pb.StudentT(), [2, 2, 2, 2, 7])],
)
def test_ties_collapse_ml_onto_the_floor_but_not_the_mode(model, x):
    with pytest.warns(pb.FitWarning, match="class 'first' in the column 'x0'.*tie"):
        location, scale = first(fit_first(model, x), "location", "scale")
    assert location == pytest.approx(2)
    assert 1e-5 < scale < 1e-4
    assert first(fit_first(model, x, method="mode"), "scale")[0] > 0.05


def test_fewer_ties_do_not_collapse():
    x = [2, 2, 2, 2, 0, 5, 7, 9, 11]
    expected = stats.cauchy.fit(x, optimizer=tight)
    assert_allclose(first(fit_first(pb.Cauchy(), x), "location", "scale"), expected, rtol=1e-6)


def test_the_mode_is_the_highest_of_cauchys_several_peaks():
    """A prior that pins the scale leaves a peak at each clump, and the median lies in the wrong one."""
    x = np.array([0.0, 0.1, -0.1, 0.05, 20.0, 26.0, 32.0, 38.0, 44.0])
    prior = pb.GaussianPrior(mean=20, mean_strength=1e-8, covariance=0.25, strength=1e4)
    location, scale = first(fit_first(pb.Cauchy(prior), x, method="mode"), "location", "scale")
    grid = np.linspace(-5, 50, 5501)
    assert location == pytest.approx(
        grid[stats.cauchy.logpdf(x[:, None], grid, scale).sum(0).argmax()], abs=0.01
    )


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(student, "MOST_STEPS", 1)
    with pytest.warns(pb.FitWarning, match="was not reached"):
        fit_first(pb.Cauchy(), [0.0, 1.0, 3.0, 10.0, 50.0])


@pytest.mark.parametrize("model", [pb.StudentT(), pb.StudentT("full"), pb.Cauchy()])
@pytest.mark.parametrize("method", ["ml", "mode"])
def test_how_wild_a_value_is_does_not_matter(model, method):
    x = np.random.default_rng(0).normal(size=30)
    near, far = (fit_first(model, np.r_[x, wild], method=method) for wild in (1e6, 1e200))
    assert_allclose(far.score_samples(x[:, None]), near.score_samples(x[:, None]), atol=1e-4)


def test_uniform_from_zero_ends_at_the_largest_value_but_its_predictive_does_not():
    x, above = [0.3, 1.1, 0.7], np.nextafter(1.1, 2)
    plug_in, predictive = (fit_first(pb.Uniform(lower=0), x, method=method) for method in ("ml", "posterior"))
    assert first(plug_in, "upper") == [1.1]
    assert_array_equal(plug_in.predict_joint([[1.1], [above]]).log_density[:, 0], [-np.log(1.1), -np.inf])
    # The posterior of the upper end is Pareto(4, 1.1).
    expected = np.log([0.8 / 1.1, 0.8 / 1.1, 0.8 * 1.1**4 / 2**5])
    assert_allclose(predictive.predict_joint([[0.5], [above], [2]]).log_density[:, 0], expected)


def test_gamma_keeps_its_accuracy_when_it_is_all_but_gaussian():
    x = 1e9 + np.array([0.0, 1.0, 2.0])
    clf = pb.BayesClassifier(pb.Gamma(), "ml").fit(np.r_[x, x + 1][:, None], list("aaabbb"))
    expected = stats.norm.logpdf(x, x[1], (2 / 3) ** 0.5)
    assert_allclose(clf.predict_joint(x[:, None]).log_density[:, 0], expected, atol=1e-4)
