"""Problems as users meet them: fitted classifiers, PyMC distributions, simulations, figures and mistakes."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import pplbayes as pb
from pplbayes.theory import model_limits

Phi = stats.norm.cdf
IRIS, SPECIES = load_iris(return_X_y=True)
MIXED = pd.DataFrame({"size": IRIS[:, 2], "same": 1.0, "kind": np.where(IRIS[:, 1] > 3, "wide", "slim")})
NORMALS = {"a": stats.norm(0, 1), "b": stats.norm(2, 1)}
FITS = {
    "gaussian": (pb.Gaussian(), IRIS[:, :2]),
    "line": (pb.Gaussian("diagonal"), IRIS[:, :1]),
    "mixed": (None, MIXED),
    "bits": (pb.Bernoulli(), (IRIS.mean(axis=0) < IRIS) * 1),
    "counts": (pb.Poisson(), (3 * IRIS[:, 2:]).round()),
    "words": (pb.Multinomial(), (3 * IRIS).round()),
    "bins": (pb.Histogram(), IRIS[:, :1]),
    "grid": (pb.Histogram(), IRIS[:, :2]),
    "naive": (pb.Gaussian("diagonal"), IRIS[:, :2]),
}


@pytest.mark.parametrize("inference", ["ml", "posterior"])
@pytest.mark.parametrize("name", FITS)
def test_a_fit_errs_on_its_own_draws_as_its_problem_says(name, inference):
    model, X = FITS[name]
    clf = pb.BayesClassifier(model, inference).fit(X, SPECIES)
    assert_allclose(clf.to_problem().predict_proba(X), clf.predict_proba(X), atol=1e-9)
    limits, (rows, labels) = model_limits(clf.fit_), clf.sample(8000)
    assert limits.bayes_error.value == pytest.approx(1 - clf.score(rows, labels), abs=0.02)
    assert limits.bayes_error.value <= limits.chernoff.value <= limits.bhattacharyya.value


def test_a_tied_fit_has_closed_forms():
    clf = pb.BayesClassifier(pb.Gaussian("tied"), "ml").fit(IRIS[50:], SPECIES[50:])
    shift = np.diff(clf.params_["mean"], axis=0)[0]
    expected = Phi(-np.sqrt(shift @ np.linalg.solve(clf.params_["covariance"], shift)) / 2)
    assert (clf.bayes_error().value, clf.bayes_error().method) == (pytest.approx(expected), "closed form")
    assert_allclose(-clf.to_problem().boundaries().weights, clf.coef_[0])


def test_the_posterior_of_the_bayes_error():
    X, y = np.repeat([1, 0, 1, 0], [16, 4, 5, 15])[:, None], np.repeat(["a", "b"], 20)
    found = pb.BayesClassifier(pb.Bernoulli(alpha=1), class_prior=[0.5, 0.5]).fit(X, y).bayes_error(300)
    rng = np.random.default_rng(0)
    expected = (1 - np.abs(rng.beta(17, 5, 10**5) - rng.beta(6, 16, 10**5))) / 2
    assert found.value == pytest.approx(expected.mean(), abs=found.error)
    assert found.interval(0.8) == pytest.approx(np.quantile(expected, [0.1, 0.9]), abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 2])
def test_a_sampled_fit_agrees_with_the_exact_posterior(size):
    exact, sampled = (
        pb.BayesClassifier(pb.Gaussian("diagonal"), how).fit(IRIS[50:, :size], SPECIES[50:])
        for how in ("posterior", pb.Posterior(sampler="laplace", draws=100))
    )
    expected = exact.to_problem().bayes_error().value
    assert sampled.to_problem().bayes_error().value == pytest.approx(expected, abs=0.015)
    assert model_limits(sampled.fit_).bayes_error.value == pytest.approx(expected, abs=0.03)
    assert sampled.bayes_error(50).value == pytest.approx(exact.bayes_error(50).value, abs=0.03)


def test_true_errors_of_fitted_rules():
    problem = pb.Problem({"b": stats.norm([0, 0, 0], 1), "a": stats.norm([1, 1, 0], [1, 2, 3])})
    X, y = problem.sample(60)
    linear = LogisticRegression().fit(X, y)
    w, b = linear.coef_[0], linear.intercept_[0]
    expected = (Phi(-b / np.linalg.norm(w)) + Phi((w[:2].sum() + b) / np.linalg.norm(w * [1, 2, 3]))) / 2
    assert problem.error_of(linear).value == pytest.approx(expected, abs=1e-10)
    quadratic = pb.BayesClassifier(inference="ml").fit(pd.DataFrame(X, columns=list("uvw")), y)
    exact, sampled = problem.error_of(quadratic), problem.error_of(lambda rows: quadratic.predict(rows))
    assert exact.error < 1e-8
    assert exact.value == pytest.approx(sampled.value, abs=sampled.error)
    assert problem.error_of(lambda rows: np.full(len(rows), "a")).value == pytest.approx(0.5, abs=1e-4)


def test_the_true_error_of_a_ragged_rule():
    problem = pb.Problem(NORMALS)
    X, y = problem.sample(60)
    x, labels = np.sort(X[:, 0]), y[np.argsort(X[:, 0])]
    edges = np.r_[-np.inf, (x[1:] + x[:-1]) / 2, np.inf]
    expected = np.where(labels == "a", np.diff(Phi(edges - 2)), np.diff(Phi(edges))).sum() / 2
    assert problem.error_of(KNeighborsClassifier(1).fit(X, y)).value == pytest.approx(expected, abs=1e-9)


def test_rows_by_name_and_samples():
    classes = {k: pb.Independent([stats.norm(k), stats.poisson(1 + k)]) for k in (0, 3)}
    problem = pickle.loads(pickle.dumps(pb.Problem(classes, [0.2, 0.8], features=["mass", "eggs"])))
    X, y = problem.sample(4000)
    assert (y == 3).mean() == pytest.approx(0.8, abs=0.03)
    assert_allclose(X[y == 3].mean(), [3, 4], atol=0.15)
    assert_allclose(problem.predict_proba(X[["eggs", "mass"]]), problem.predict_proba(X.to_numpy()))
    assert_allclose(problem.predict_proba([np.nan, np.nan]), [[0.2, 0.8]])


@pytest.mark.slow
def test_pymc_distributions_agree_with_scipy():
    import pymc as pm

    two_normals = pb.Mixture([stats.norm(-1), stats.norm(3)], [0.3, 0.7])
    shape = np.array([[2, 1], [1, 2.0]])
    for theirs, ours, rival in [
        (pm.Normal.dist(1, tau=4), stats.norm(1, 0.5), stats.norm()),
        (pm.Gamma.dist(0.5, 2), stats.gamma(0.5, scale=0.5), stats.expon()),
        (pm.Cauchy.dist(3, 1), stats.cauchy(3), stats.cauchy(5)),
        (pm.Truncated.dist(pm.Normal.dist(), 0, 2), stats.truncnorm(0, 2), stats.norm()),
        (pm.NormalMixture.dist([0.3, 0.7], [-1, 3], 1), two_normals, stats.norm()),
        (pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(-1), pm.Normal.dist(3)]), two_normals, stats.norm()),
        (pm.Poisson.dist(4), stats.poisson(4), stats.poisson(2)),
        (pm.Categorical.dist([0.25, 0.5, 0.25]), stats.binom(2, 0.5), stats.poisson(2)),
        (pm.Bernoulli.dist([0.2, 0.9]), stats.bernoulli([0.2, 0.9]), stats.bernoulli([0.5, 0.5])),
        (pm.MvNormal.dist([1, 0], shape), stats.multivariate_normal([1, 0], shape), stats.norm([0, 0])),
        (
            pm.Multinomial.dist(4, [0.2, 0.8]),
            stats.multinomial(4, [0.2, 0.8]),
            stats.multinomial(4, [0.5, 0.5]),
        ),
    ]:
        found, expected = (pb.Problem({0: one, 1: rival}).bayes_error().value for one in (theirs, ours))
        assert found == pytest.approx(expected, abs=1e-7)
    for unusable, message in [
        (pm.Normal.dist(pm.Normal.dist()), "random parameters"),
        (pm.Censored.dist(pm.Normal.dist(), 0, 1), "censored"),
        (pm.Gamma.dist(-1, 1), "parameters"),
    ]:
        with pytest.raises(pb.ModelError, match=message):
            pb.Problem({0: unusable, 1: stats.norm()})


@pytest.mark.slow
def test_scipy_problems_import_neither_pymc_nor_pyplot():
    code = (
        "import sys, pplbayes as pb; from scipy import stats;"
        "pb.Problem({0: stats.norm(), 1: stats.cauchy()}).plot_densities();"
        "sys.exit(bool({'pymc', 'pytensor', 'matplotlib.pyplot'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_simulation_shows_the_predictive_ahead_on_few_rows():
    problem = pb.Problem({"a": stats.norm([0] * 4, 1), "b": stats.norm([1] * 4, 1.5)}, [0.7, 0.3])
    models = {"qda": pb.Gaussian(), "logistic": LogisticRegression(), "knn": KNeighborsClassifier(15)}
    with pytest.warns(pb.FitWarning, match="8 fits of knn failed"):
        result = pb.simulate(problem, models, [5, 200], repeats=8)
    excess = result.table["excess_risk"]
    assert result.runs["excess_risk"].min() >= 0
    assert excess["qda", "ml", 5] > excess["qda", "posterior", 5] > 3 * excess["qda", "ml", 200]
    assert result._repr_png_().startswith(b"\x89PNG")


@pytest.mark.slow
def test_figures_keep_labels_as_text():
    labels = ("$x_1$", r"_$\bad{$")
    line = pb.Problem(dict(zip(labels, NORMALS.values(), strict=True)), features=["$q^$"])
    counts = pb.Problem(dict(zip(labels, [stats.poisson(2), stats.poisson(5)], strict=True)))
    plane = pb.Problem({label: stats.norm([at, at], 1 + at) for at, label in enumerate(labels)})
    figures = [line.plot_densities(), counts.plot_densities(), line.plot_posteriors(), plane.plot_regions()]
    for figure in figures:
        assert [text.get_text() for text in figure.legends[0].texts] == [r"\$x_1\$", r"_\$\bad{\$"]
    others = [
        line.plot_likelihood_ratio(),
        plane.plot_chernoff(),
        counts.plot_roc(),
        counts.plot_error_reject(),
    ]
    for figure in figures + others:
        figure.savefig(io.BytesIO(), format="png", dpi=30)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pb.Problem(NORMALS, [0.5, 0.6]), "sums to 1.1"),
        (
            lambda: pb.Problem({"a": stats.norm(), "b": stats.norm([0, 0])}),
            "'a' has 1 and the class 'b' has 2",
        ),
        (lambda: pb.Problem({"a": stats.norm(), "b": stats.poisson(1)}), "'b' is discrete and the class 'a'"),
        (lambda: pb.Problem({"a": stats.norm()}), "two or more"),
        (lambda: pb.Problem({"a": stats.norm(), "b": stats.norm(0, -1)}), "class 'b'.*not valid"),
        (lambda: pb.Problem({"a": stats.norm(), "b": stats.gamma}), "needs its parameters"),
        (lambda: pb.Problem({"a": stats.norm(), "b": np.abs}), "pb.Unnormalised"),
        (lambda: pb.Mixture([stats.norm(), stats.norm()], [1, 1]), "sum to 1"),
        (lambda: pb.Unnormalised(lambda x: -np.log1p(abs(x))), "no finite integral"),
        (lambda: pb.Unnormalised(lambda x: -np.log(x), (0, 1)), "pole"),
        (lambda: pb.Unnormalised(lambda x: np.log(x) - x), "Give the support"),
        (lambda: pb.Unnormalised(lambda x: 0 if x > 0 else x), "np.vectorize"),
        (lambda: pb.Problem(NORMALS).predict([[1, 2]]), "2 features"),
        (lambda: pb.Problem(NORMALS).error_of(lambda X: X > 1), "chose False, True"),
        (lambda: pb.Problem(NORMALS).error_of(lambda X: "a"), "one action for each row"),
        (lambda: pb.Problem(NORMALS).neyman_pearson(5), "between 0 and 1"),
        (lambda: pb.Problem(NORMALS | {"c": stats.norm()}).roc(), "needs two classes"),
        (lambda: pb.Problem({k: stats.cauchy([k, k]) for k in (0, 1)}).boundaries(), "only for Gaussians"),
        (lambda: pb.simulate(pb.Problem(NORMALS), sizes=[2.5]), "whole number"),
    ],
)
def test_mistakes_name_their_cause(mistake, message):
    with pytest.raises(pb.PplbayesError, match=message):
        mistake()
