"""What a PyMC graph alone yields, against closed forms and SciPy."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone

import pplbayes as pb
from models.robust import robust
from pplbayes.graph.functions import numpy_function

rng = np.random.default_rng(0)
y = np.repeat([0, 1], 30)
X = rng.normal(size=(60, 3)) @ [[2, 1, 0], [0, 1, 5], [0, 0, 10]] + np.outer(y, [3, 0, 10]) + [0, 0, 100]
HOLED = np.where(rng.random(X.shape) < 0.2, np.nan, X)


def fit(model, rows=X, labels=y, inference="ml", weights=None):
    return pb.BayesClassifier(model, inference).fit(rows, labels, weights)


def twice(rows):
    """The same rows as two classes."""
    rows = np.array(rows, dtype=float)
    return np.concatenate([rows, rows]), np.repeat([0, 1], len(rows))


@pb.family(standardize=True)
def normal(x):
    mu = pm.Normal("mu", 0, 2, dims="feature")
    pm.Normal("x", mu, pm.HalfNormal("sigma", 1, dims="feature"), observed=x)


@pb.family(standardize=True)
def correlated(x):
    chol, _, _ = pm.LKJCholeskyCov("packed", n=x.type.shape[1], eta=2, sd_dist=pm.HalfNormal.dist(1))
    pm.MvNormal("x", pm.Normal("mu", 0, 2, dims="feature"), chol=chol, observed=x)


@pb.family(standardize=True)
def heavy_correlated(x):
    chol, _, _ = pm.LKJCholeskyCov("packed", n=x.type.shape[1], eta=2, sd_dist=pm.HalfNormal.dist(1))
    pm.MvStudentT("x", nu=5, mu=pm.Normal("mu", 0, 2, dims="feature"), chol=chol, observed=x)


@pb.family(standardize=True)
def pooled(x, y):
    spread = pm.HalfNormal("spread", 1)
    mu = pm.Deterministic(
        "mu", spread * pm.Normal("offset", 0, 1, dims=("label", "feature")), dims=("label", "feature")
    )
    pm.Normal("x", mu[y], pm.HalfNormal("sigma", 1, dims="feature"), observed=x)


@pb.family(standardize=True)
def length_and_count(x):
    pm.Normal("length", pm.Normal("mu", 0, 2), pm.HalfNormal("sigma", 1), observed=x[:, 0])
    pm.Poisson("count", pm.Exponential("rate", 0.1), observed=x[:, 1])


def test_ml_of_three_classes_on_one_feature():
    clf = fit(normal, [[-1], [1], [0], [2], [1], [3]], [0, 0, 1, 1, 2, 2])
    assert clf.predict_proba([[0]])[0] == pytest.approx([0.5741, 0.3482, 0.0777], abs=1e-4)


def test_ml_ignores_the_prior_and_the_mode_includes_the_jacobian():
    @pb.family
    def coin(x):
        pm.Bernoulli("x", pm.Beta("p", 20, 20), observed=x)

    flips = twice([[1]] * 3 + [[0]] * 7)
    assert fit(coin, *flips).params_.p.values == pytest.approx(0.3, abs=1e-5)
    assert fit(coin, *flips, inference="mode").params_.p.values == pytest.approx(23 / 50, abs=1e-5)


def test_mode_under_a_sparse_dirichlet_has_no_zeros():
    @pb.family
    def die(x):
        pm.Categorical("x", pm.Dirichlet("p", np.full(3, 0.1)), observed=x[:, 0])

    mode = fit(die, *twice([[0], [0], [0], [1]]), inference="mode").params_.p.sel(label=0)
    assert mode.values == pytest.approx(np.array([3.1, 1.1, 0.1]) / 4.3, abs=1e-5)


def test_counts_under_a_multinomial():
    @pb.family
    def words(x):
        pm.Multinomial("x", x.sum(axis=1), pm.Dirichlet("p", np.ones(2)), observed=x)

    assert fit(words, [[3, 0], [1, 1]], ["A", "B"]).predict_proba([[2, 0]])[0, 0] == pytest.approx(
        0.8, abs=1e-4
    )


def test_params_are_in_the_users_units_and_names():
    params = fit(normal, pd.DataFrame(X, columns=["a", "b", "c"]), np.array(["no", "yes"])[y]).params_
    assert params.attrs["units"] == "data"
    assert params.mu.sel(label="yes", feature="c") == pytest.approx(X[30:, 2].mean(), rel=1e-6)
    assert params.sigma.sel(label="no").values == pytest.approx(X[:30].std(axis=0), rel=1e-4)


def test_ml_leaves_out_what_it_cannot_identify():
    params = fit(pooled).params_
    assert set(params.data_vars) == {"mu", "sigma"}
    assert params.attrs["units"].startswith("standardised")
    means = (params.mu * params.x_scale + params.x_center).values
    np.testing.assert_allclose(means, [X[:30].mean(axis=0), X[30:].mean(axis=0)], atol=1e-3)


def test_ml_in_raw_units_far_from_the_prior():
    raw, rows = pb.family(normal.function), X * [1e-4, 1, 1e3]
    assert fit(raw, rows).params_.sigma.values[0] == pytest.approx(rows[:30].std(axis=0), rel=1e-3)
    with pytest.warns(pb.FitWarning, match=r"column 'x2'.*standardize=True"):
        fit(raw, rows, inference="mode")


@pytest.mark.slow
@pytest.mark.parametrize("rows", [X, HOLED], ids=["complete", "holed"])
@pytest.mark.parametrize(
    ("model", "covariance"), [(normal, "diagonal"), (correlated, "full")], ids=["normal", "mv"]
)
def test_ml_is_the_gaussian_closed_form_or_em(model, covariance, rows):
    queries = np.vstack([HOLED, np.full(3, np.nan)])
    ours, theirs = (
        fit(family, rows).predict_joint_log_proba(queries) for family in (model, pb.Gaussian(covariance))
    )
    np.testing.assert_allclose(ours, theirs, atol=2e-3)
    assert np.exp(ours[-1]) == pytest.approx([0.5, 0.5])


def test_a_student_t_with_missing_cells_is_its_marginal():
    clf = fit(heavy_correlated, HOLED, inference="mode")
    params, root = clf.params_.sel(label=1), np.zeros((3, 3))
    root[np.tril_indices(3)] = params.packed
    for row, score in zip(HOLED, clf.predict_joint(HOLED).log_density[:, 1], strict=True):
        if (kept := ~np.isnan(row)).any():
            marginal = stats.multivariate_t(params.mu.values[kept], (root @ root.T)[np.ix_(kept, kept)], 5)
            assert score == pytest.approx(marginal.logpdf(row[kept]))


def test_a_batch_of_precision_matrices_as_long_as_it_is_wide():
    precisions = np.array([[[2.0, 0.5], [0.5, 1.0]], [[1.0, -0.3], [-0.3, 0.5]]])

    @pb.family
    def known(x, y):
        mu = pm.MvNormal("mu", np.zeros(2), tau=precisions, dims=("label", "feature"))
        pm.MvNormal("x", mu[y], tau=pt.constant(precisions)[y], observed=x)

    rows = np.array([[1.0, 2.0], [-1.0, 0.5]])
    clf = fit(known, rows, [0, 1], "mode")
    np.testing.assert_allclose(clf.params_.mu, rows / 2, atol=1e-5)
    expected = [
        stats.multivariate_normal(rows[k] / 2, np.linalg.inv(precisions[k])).logpdf(rows) for k in (0, 1)
    ]
    np.testing.assert_allclose(clf.predict_joint(rows).log_density.T, expected, atol=1e-4)
    marginal = stats.norm(0.5, np.sqrt(np.linalg.inv(precisions[0])[0, 0])).logpdf(3)
    assert clf.predict_joint([[3, np.nan]]).log_density[0, 0] == pytest.approx(marginal, abs=1e-4)


def test_several_observed_variables_and_counts_are_not_standardised():
    rows = np.column_stack([X[:, 2], rng.poisson(3 + 4 * y)])
    clf = fit(length_and_count, rows)
    expected = (
        stats.norm.logpdf(95, rows[:30, 0].mean(), rows[:30, 0].std()),
        stats.poisson.logpmf(2, rows[:30, 1].mean()),
    )
    scores = clf.predict_joint([[95, 2], [95, np.nan], [np.nan, 2]]).log_density[:, 0]
    assert scores == pytest.approx([sum(expected), *expected], abs=1e-4)
    assert (clf.sample(50)[0][:, 1] % 1 == 0).all()
    with pytest.raises(pb.DataError, match=r"'x1' holds 2\.7"):
        clf.predict([[95, 2.7]])


def test_a_mixture_finds_both_clumps():
    @pb.family
    def clumps(x):
        pm.NormalMixture(
            "x", pm.Dirichlet("w", np.ones(2)), pm.Normal("mu", 0, 5, shape=2), sigma=1, observed=x
        )

    clf = fit(clumps, *twice([[-4.5], [-3.5], [-4.0], [4.0]]))
    grid = np.linspace(-6, 6, 7)[:, None]
    expected = logsumexp(stats.norm.logpdf(grid, [-4, 4]), b=[0.75, 0.25], axis=1)
    assert clf.score_samples(grid) == pytest.approx(expected, abs=1e-3)


def test_a_mixture_of_multivariate_normals():
    @pb.family
    def blobs(x):
        mu = pm.Normal("mu", 0, 5, shape=(2, 2))
        pm.Mixture(
            "x", [0.5, 0.5], [pm.MvNormal.dist(mu[i], [[1, 0.5], [0.5, 1]]) for i in range(2)], observed=x
        )

    clf = fit(blobs, *twice([[-5, -4], [-3, -4], [4, 3], [4, 5]]))
    expected = np.log(
        sum(stats.multivariate_normal([m, m], [[1, 0.5], [0.5, 1]]).pdf([1, 0]) for m in (-4, 4)) / 2
    )
    assert clf.score_samples([[1, 0], [np.nan, np.nan]]) == pytest.approx([expected, 0], abs=1e-3)
    with pytest.raises(pb.ModelError, match="'x1' has a missing cell that cannot be integrated out"):
        clf.predict([[1, np.nan]])


def by_logp(x):
    pm.CustomDist(
        "x",
        pm.Normal("mu", 0, 3),
        logp=lambda value, mu: pm.logp(pm.LogNormal.dist(mu, 1), value),
        observed=x,
    )


def by_dist(x):
    pm.CustomDist(
        "x", pm.Normal("mu", 0, 3), dist=lambda mu, size: pt.exp(pm.Normal.dist(mu, 1, size=size)), observed=x
    )


@pytest.mark.parametrize("function", [by_logp, by_dist])
def test_custom_distributions(function):
    clf = fit(pb.family(function), *twice([[1, np.e], [np.e**2, np.nan]]), inference="ml")
    assert clf.score_samples([[2, np.nan]]) == pytest.approx(stats.lognorm.logpdf(2, 1, scale=np.e), abs=1e-5)
    if function is by_logp:
        with pytest.raises(pb.ModelError, match="cannot be simulated"):
            clf.sample()
    else:
        assert np.log(clf.sample(4000)[0]).mean() == pytest.approx(1, abs=0.06)


def test_one_column_regressed_on_another():
    @pb.family(standardize=True)
    def chain(x):
        a, b = pm.Normal("a", 0, 2, shape=2), pm.HalfNormal("b", 1, shape=2)
        pm.Normal("second", a[1] + pm.Normal("slope", 0, 2) * x[:, 0], b[1], observed=x[:, 1])
        pm.Normal("first", a[0], b[0], observed=x[:, 0])

    clf, queries = fit(chain, X[:, :2]), [[1, 2], [1, np.nan], [np.nan, np.nan]]
    assert clf.score_samples(queries) == pytest.approx(
        fit(pb.Gaussian(), X[:, :2]).score_samples(queries), abs=1e-4
    )
    rows, labels = clf.sample(8000)
    np.testing.assert_allclose(np.cov(rows[labels == 0].T), np.cov(X[:30, :2].T, ddof=0), atol=0.35)
    with pytest.raises(pb.ModelError, match="'x0' has a missing cell that cannot be integrated out"):
        clf.predict([[np.nan, 2]])


def test_a_statistic_of_x_in_a_prior_keeps_its_training_value():
    @pb.family
    def empirical(x):
        pm.Normal("x", pm.Normal("mu", x.mean(axis=0) + 1, 1, dims="feature"), 1, observed=x)

    clf = fit(empirical, *twice([[0], [2], [4]]), inference="mode")
    assert clf.score_samples([[50]]) == pytest.approx(stats.norm.logpdf(50, 2.25), rel=1e-5)


def test_bounded_support_starts_inside_it_and_flags_impossible_rows():
    @pb.family
    def bounded(x):
        pm.Uniform("x", 0, pm.Exponential("top", 0.2), observed=x)

    clf = fit(bounded, [[1.0], [9.0], [2.0], [3.0], [1.0]], [0, 0, 1, 1, 1])
    assert clf.params_.top.values == pytest.approx([9, 3], rel=1e-3)
    with pytest.warns(pb.FitWarning, match="1 of 2 rows are impossible"):
        assert clf.predict_proba([[5.0], [10.0]]) == pytest.approx(np.array([[1, 0], [0.4, 0.6]]))


def test_a_kinked_likelihood_reaches_the_median():
    @pb.family
    def laplace(x):
        pm.Laplace(
            "x", pm.Normal("mu", 0, 99, dims="feature"), pm.HalfNormal("b", 99, dims="feature"), observed=x
        )

    params = fit(laplace, X[1:59], y[1:59]).params_
    np.testing.assert_allclose(params.mu[0], np.median(X[1:30], axis=0), atol=2e-2)


def test_an_edited_global_is_a_new_model():
    settings = {"sigma": 1.0}

    @pb.family
    def fixed(x):
        pm.Normal("x", pm.Normal("mu", 0, 5), settings["sigma"], observed=x)

    before = fit(fixed, *twice([[-1], [1]]))
    settings["sigma"] = 2.0
    after = fit(fixed, *twice([[-1], [1]]))
    assert [*before.score_samples([[0]]), *after.score_samples([[0]])] == pytest.approx(
        stats.norm.logpdf(0, 0, [1, 2])
    )


@pytest.mark.parametrize("inference", ["ml", "mode", pb.Posterior("laplace", draws=100)], ids=str)
def test_classes_with_identical_rows_get_their_priors(inference):
    clf = pb.BayesClassifier(robust, inference, class_prior=[0.9, 0.1]).fit(*twice(X[:20]))
    np.testing.assert_allclose(clf.predict_joint(X, correct=False).proba, np.tile([0.9, 0.1], (60, 1)))


@pytest.mark.parametrize("model", [robust, correlated, pooled], ids=repr)
def test_a_row_scores_the_same_alone_and_in_a_batch(model):
    clf = fit(model, X[24:36], y[24:36], "mode")
    together = clf.predict_joint_log_proba(HOLED)
    for count in (1, 2, 3, 5, 12, 13):
        np.testing.assert_allclose(clf.predict_joint_log_proba(HOLED[:count]), together[:count], atol=1e-12)


@pytest.mark.slow
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_weights_are_repeated_rows_in_any_order_and_units(seed):
    draw = np.random.default_rng(seed)
    weights, factor = draw.integers(0, 4, len(X)), 10.0 ** draw.integers(-9, 10, 3)
    order = draw.permutation(np.repeat(np.arange(len(X)), weights))
    weighted = fit(robust, HOLED, y, "mode", weights).predict_proba(X)
    repeated = fit(clone(robust), HOLED[order] * factor, y[order], "mode").predict_proba(X * factor)
    np.testing.assert_allclose(weighted, repeated, atol=1e-4)


@pytest.mark.parametrize("model", [normal, pooled, correlated], ids=repr)
def test_to_pymc_has_the_log_density_that_was_climbed(model):
    clf = fit(model, HOLED, inference="mode")
    pymc_model = clf.to_pymc(HOLED, y)
    values = {}
    for variable in pymc_model.free_RVs:
        *label, name = variable.name.split("::")
        values[variable] = clf.fit_.stack[name][(0, *map(int, label))]
    total = sum(
        term.sum() for term in pymc_model.logp([*pymc_model.observed_RVs, *pymc_model.potentials], sum=False)
    )
    point = pm.initial_point.make_initial_point_fn(model=pymc_model, overrides=values)(0)
    log_likelihood = pymc_model.compile_fn(
        total, inputs=pymc_model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )(point)
    jacobian = clf.fit_.family.scaling.log_jacobian(HOLED).sum()
    assert log_likelihood + jacobian == pytest.approx(
        clf.predict_joint(HOLED).log_density[np.arange(60), y].sum()
    )


def test_operations_handed_to_numpy_match_pytensors_own():
    x, k = pt.dvector(), pt.lvector()
    outputs = [pt.softplus(x), pt.log1mexp(-abs(x)), pt.clip(k, 0, 2), pt.second(x, 3.0), x * k, x > 0.5]
    arguments = np.array([-800.0, -1e-9, 0.7, 800.0]), np.array([-1, 0, 2, 5])
    expected = pytensor.function([x, k], outputs, mode="FAST_COMPILE")(*arguments)
    for ours, theirs in zip(numpy_function([x, k], outputs)(*arguments), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, strict=True)


def test_arrays_edited_in_place_change_no_fit_and_no_copy_of_one():
    spread = np.array([1.0])

    @pb.family
    def fixed(x):
        pm.Normal("x", pm.Normal("mu", 0, 5), spread, observed=x)

    before = fit(fixed, *twice([[-1], [1]]))
    spread[:] = 2.0
    fits = before, pickle.loads(pickle.dumps(before)), fit(fixed, *twice([[-1], [1]]))
    assert [clf.score_samples([[0]])[0] for clf in fits] == pytest.approx(stats.norm.logpdf(0, 0, [1, 1, 2]))


@pytest.mark.parametrize("through_x", [True, False])
def test_a_missing_predictor_is_refused_wherever_its_effect_lies(through_x):
    @pb.family
    def hinge(x):
        first = pm.Normal("first", pm.Normal("a", 0, 9), 2, observed=x[:, 0], shape=x.shape[0])
        above = pt.maximum((x[:, 0] if through_x else first) - 50, 0)
        pm.Normal("second", pm.Normal("b", 0, 9) * pt.ones_like(x[:, 1]) + above, 2, observed=x[:, 1])

    clf = fit(hinge, X[:, :2])
    assert np.isfinite(clf.score_samples([[1, np.nan]])).all()
    with pytest.raises(pb.ModelError, match="'x0' has a missing cell"):
        clf.predict([[np.nan, 1]])


def test_ml_on_a_bound_makes_a_row_impossible():
    coin = pb.family(lambda x: pm.Bernoulli("x", pm.Beta("p", 1, 1), observed=x))
    clf = pb.BayesClassifier(coin, "ml", class_prior=[0.5, 0.5]).fit([[1]] * 4, list("AAAB"))
    with pytest.warns(pb.FitWarning, match="impossible"):
        assert clf.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


def test_many_rows_reach_the_same_optimum():
    rows = np.random.default_rng(1).normal([0, 1e3], [1e-3, 50], (1200, 2))
    params = fit(pb.family(normal.function), rows, np.arange(1200) % 2).params_
    np.testing.assert_allclose(params.sigma[0], rows[::2].std(axis=0), rtol=1e-4)
