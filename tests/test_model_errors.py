"""Models that cannot work, and fits that do not exist, are refused with the way out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pplbayes as pb
from models.robust import robust
from pplbayes.inference.optimize import maximise
from tests.test_custom_families import correlated

rng = np.random.default_rng(0)
X, y = rng.uniform(1, 2, size=(20, 2)), np.repeat(["a", "b"], 10)


def mu():
    return pm.Normal("mu", 0, 1)


def latent_by_dims(x):
    pm.Normal("x", pm.Normal("z", 0, 1, dims="row")[:, None], 1, observed=x)


def latent_by_shape(x):
    pm.Normal("x", pm.Bernoulli("z", 0.5, shape=x.shape[0])[:, None], 1, observed=x)


def latent_of_fixed_length(x):
    pm.Normal("x", pm.Normal("z", 0, 1, shape=10)[:, None], 1, observed=x)


def potential_likelihood(x):
    pm.Normal("x", (center := mu()), 1, observed=x)
    pm.Potential("extra", -((x - center) ** 2).sum())


def observed_twice(x):
    pm.Normal("x", (center := mu()), 1, observed=x)
    pm.Normal("again", center, 1, observed=x[:, 1])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (latent_by_dims, "'z'.* has a value for each row.*pm.Mixture"),
        (latent_by_shape, "'z'.* has a value for each row"),
        (latent_of_fixed_length, "fixes the number of rows"),
        (lambda x: mu(), "no observed variable.*observed=x"),
        (lambda x: pm.Normal("x", 0, 1, observed=x), "no parameters"),
        (lambda x: pm.Normal("x", pm.Bernoulli("k", 0.5), 1, observed=x), "'k'.* is discrete"),
        (lambda x: pm.Normal("x", mu(), 1, observed=pt.log(x)), "Jacobian is missing.*LogNormal"),
        (lambda x: pm.Normal("x", mu(), 1, observed=X), "something other than x"),
        (lambda x: pm.Normal("x", mu(), 1, observed=x[:, 0]), "observes the column 'x1'"),
        (lambda x: pm.Normal("x", mu(), 1, observed=x[1:]), "must observe every row"),
        (observed_twice, "'x1' more than once"),
        (potential_likelihood, "potential 'extra'.*CustomDist"),
        (lambda x: pm.Normal("x", mu(), x.std(axis=0), observed=x), "alone and among others"),
        (lambda x: pm.Normal("x", mu(), x.get_value().std(), observed=x), "takes numbers out of x"),
        (lambda x: pm.Normal("x", mu(), np.ones(x.shape[1]), observed=x), r"test_model_errors.py, line \d+"),
        (lambda x: pm.Normal("x", pm.Normal("mu", shape=5), 1, observed=x), "shape"),
        (
            lambda x: pm.CustomDist("x", mu(), logp=lambda v, m: -((v - m) ** 2).sum(), observed=x),
            "must not sum over rows",
        ),
        (
            lambda x: pm.CustomDist("x", mu(), logp=lambda v, m: -((v - m) ** 2).sum(axis=0), observed=x),
            "must not sum over rows",
        ),
    ],
)
def test_a_model_that_cannot_work_says_how_to_rewrite_it(function, message):
    with pytest.raises(pb.ModelError, match=message):
        pb.BayesClassifier(pb.family(function), "ml").fit(X, y)


def test_a_family_takes_x_or_x_and_y():
    with pytest.raises(pb.ModelError, match=r"takes \(x, y, z\)"):
        pb.family(lambda x, y, z: None)


def test_data_outside_the_support_name_the_column():
    positive = pb.family(lambda x: pm.LogNormal("x", mu(), 1, observed=x), standardize=True)
    with pytest.raises(pb.FitError, match=r"class 'a'.*column 'x\d' is impossible.*standardize"):
        pb.BayesClassifier(positive, "ml").fit(X, y)


LINE = np.vstack([X[:10], np.outer(np.arange(10), [1, 2])])
LBFGS = pb.ML(optimizer="lbfgs")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "rows", "labels"),
    [(robust, X[:11], y[:11]), (correlated, LINE, y), (correlated, X[:11], y[:11]), (pb.Gaussian(), LINE, y)],
    ids=["one row", "a line", "one row, mv", "a line, built in"],
)
def test_a_collapsed_scale_is_a_failed_fit(model, rows, labels):
    with pytest.raises(pb.FitError, match="does not exist for the class 'b'"):
        pb.BayesClassifier(model, LBFGS).fit(rows, labels)


def test_an_iteration_cap_is_not_convergence():
    with pytest.warns(pb.FitWarning, match="still climbing after 2 iterations"):
        clf = pb.BayesClassifier(robust, pb.ML(max_iter=2)).fit(X, y)
    assert {finding.severity for finding in clf.diagnostics_ if finding.kind == "not converged"} == {"error"}


@pytest.mark.parametrize("slope", [0.0, -1.0])
def test_a_bad_gradient_is_not_convergence(slope):
    def staircase(value):  # follows the value, with this slope on every tiny step
        stepped = pt.round(value * 1e9) / 1e9
        return stepped + slope * (value - stepped)

    broken = pb.family(lambda x: pm.Normal("x", staircase(mu()), 0.01, observed=x))
    with pytest.warns(pb.FitWarning, match="was not found"):
        pb.BayesClassifier(broken, "ml").fit(X, y)


def test_maximise_copes_with_scales_a_billion_apart():
    scale, top = np.array([1e-5, 1.0, 1e4]), np.array([3e-5, -2.0, 5e4])
    found = maximise(
        lambda t: (-(((t - top) / scale) ** 2).sum() / 2, -(t - top) / scale**2), np.zeros(3), 500
    )
    assert not found.problem
    np.testing.assert_allclose(found.theta / scale, top / scale, atol=1e-3)


def test_a_statistic_in_a_prior_is_refused_with_weights():
    empirical = pb.family(lambda x: pm.Normal("x", pm.Normal("mu", x.mean(), 1), 1, observed=x))
    with pytest.raises(pb.ModelError, match="knows nothing of missing cells or weights"):
        pb.BayesClassifier(empirical, "mode").fit(X, y, np.arange(1, 21))
