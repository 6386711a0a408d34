"""Textbook problems with known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pplbayes as pb


def close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-6)


def plane(*mean):
    return stats.multivariate_normal(mean, np.eye(2))


def laplace(centre, scale):
    return pb.Unnormalised(lambda x: -abs(x - centre) / scale)


@pytest.mark.parametrize("make", [stats.laplace, laplace])
def test_two_laplace_densities(make):
    problem = pb.Problem({1: make(0, 1), 2: make(1, 2)})
    close(problem.likelihood_ratio([0, 1]), [3.297443, 0.735759])
    close(problem.likelihood_ratio(2001, log=True), np.log(2) - 1001)
    close(problem.boundaries(), [-2.386294, 0.795431])
    assert problem.regions()["action"].tolist() == [2, 1, 2]
    close(problem.bayes_error().value, 0.315547)
    assert problem.constants == (pytest.approx({1: 1 / 2, 2: 1 / 4}, abs=1e-10) if make is laplace else {})


def test_two_cauchy_densities():
    classes = {"a": stats.cauchy(3, 1), "b": stats.cauchy(5, 1)}
    close(pb.Problem(classes).boundaries(), [4])
    close(pb.Problem(classes).bayes_error().value, 0.25)
    close(pb.Problem(classes).predict_proba([-1e12, 1e12]), 0.5)
    close(pb.Problem(classes, [0.3, 0.7]).predict_proba([-1e12, 1e12]), [[0.3, 0.7]] * 2)


def test_two_gaussians_in_the_plane():
    problem = pb.Problem({"a": plane(0, 0), "b": plane(1, 1)})
    line = problem.boundaries()
    assert line.is_linear
    close([*line.weights, line.intercept], [-1, -1, 1])
    close(problem.bayes_error().value, 0.239750)
    close([problem.bhattacharyya_bound().value, problem.chernoff_bound().value], 0.389400)
    close(problem.chernoff_bound().exponent, 0.5)


def test_a_missing_feature_changes_the_decision():
    third = pb.Mixture([plane(0.5, 0.5), plane(-0.5, 0.5)])
    problem = pb.Problem({1: plane(0, 0), 2: plane(1, 1), 3: third})
    rows = [[0.3, 0.3], [np.nan, 0.3]]
    close(problem.predict_proba(rows), [[0.386794, 0.259276, 0.353930], [0.351612, 0.287875, 0.360513]])
    assert problem.predict(rows).tolist() == problem.decide(rows)["action"].tolist() == [1, 3]


def test_five_independent_bits():
    problem = pb.Problem({p: pb.Independent([stats.bernoulli(p)] * 5) for p in (0.7, 0.3)})
    rows = np.indices([2] * 5).reshape(5, -1).T
    assert ((problem.predict(rows) == 0.7) == (rows.sum(axis=1) >= 3)).all()
    close(problem.boundaries().weights, [1.694596] * 5)
    close(problem.boundaries().intercept, -4.236489)
    close(problem.bayes_error().value, 0.16308)
    close(problem.error_of(lambda X: np.where(X.sum(axis=1) >= 3, 0.7, 0.3)).value, 0.16308)


def test_priors_and_costs_move_the_threshold():
    classes = {"first": stats.norm(0, 1), "second": stats.norm(2, 1)}
    problem = pb.Problem(classes, [0.7, 0.3], {("first", "second"): 1, ("second", "first"): 5})
    close(problem.threshold, 2.142857)
    close(problem.boundaries(), [0.618930])
    assert problem.predict([0.6189, 0.6190]).tolist() == ["first", "second"]
    close(problem.bayes_risk().value, 0.313030)


@pytest.fixture(scope="module")
def narrow_and_wide():
    return pb.Problem({0: stats.norm(0, 1), 1: stats.norm(1, 1000)})


def test_variances_a_million_apart(narrow_and_wide):
    close(narrow_and_wide.boundaries(), [-3.716925, 3.716923])
    close(narrow_and_wide.bayes_error().value, 0.001584)


def test_the_wrong_model_at_both_estimates(narrow_and_wide):
    def rule(mean):
        return pb.Problem({0: stats.norm(0, 1), 1: stats.norm(mean, 1)})

    close(narrow_and_wide.error_of(rule(1)).value, 0.404169)
    close(narrow_and_wide.error_of(rule(7.43385)).value, 0.250592)
    assert all(narrow_and_wide.error_of(rule(mean)).value > 0.2505925 for mean in (7.2, 7.7))


@pytest.mark.slow
def test_maximum_likelihood_loses_to_discriminative_training(narrow_and_wide):
    import pymc as pm

    @pb.family
    def unit_variance(x, y):
        pm.Normal("x", pm.Normal("mu", 0, 100) * y[:, None], 1, observed=x)

    z = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    X, y = np.concatenate([z, 1 + 1000 * z])[:, None], np.repeat([0, 1], len(z))
    likely = pb.BayesClassifier(unit_variance, "ml").fit(X, y)
    assert likely.params_["mu"].item() == pytest.approx(1, abs=1e-4)
    assert narrow_and_wide.error_of(likely).value == pytest.approx(0.404169, abs=1e-5)
    trained = pb.BayesClassifier(unit_variance, pb.Discriminative(objective="error")).fit(X, y)
    # The error is so flat about its minimum that the grid fixes the mean only roughly.
    assert trained.params_["mu"].item() == pytest.approx(7.43385, abs=0.5)
    assert narrow_and_wide.error_of(trained).value == pytest.approx(0.250592, abs=5e-5)


def test_the_uniform_plug_in_ends_at_the_largest_value():
    X, y = [[0.2], [0.9], [0.5], [1.0], [3.0], [2.0]], list("aaabbb")
    model = pb.Uniform(lower=0)
    plug_in, predictive = (
        pb.BayesClassifier(model, how).fit(X, y).to_problem() for how in ("ml", "posterior")
    )
    close(np.exp(plug_in.predict_joint([0.9, 0.9001]).log_density[:, 0]), [1 / 0.9, 0])
    assert np.exp(predictive.predict_joint([0.9001]).log_density[0, 0]) > 0.1
    close(plug_in.boundaries(), [0.9])
    close(plug_in.bayes_error().value, 0.15)
