"""The models in models/, and the conformance suite that users run on theirs."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from sklearn.datasets import load_iris

import pplbayes as pb
from models.factor import factor
from models.hierarchical import hierarchical
from models.robust import robust
from models.skewed import skewed
from pplbayes.families.gaussian.independent import IndependentGaussian
from pplbayes.testing import check_family

X, y = load_iris(return_X_y=True, as_frame=True)
HOLED = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
MODELS = pytest.mark.parametrize(
    "model", [robust, hierarchical, skewed, factor], ids=lambda model: model.name
)


@pytest.mark.slow
@MODELS
def test_shipped_models_conform(model):
    assert check_family(model) == ["normalisation", "missing cells", "saving"]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::pplbayes.FitWarning")
@MODELS
def test_shipped_models_classify_iris_with_missing_cells(model):
    for inference in ("ml", "mode", "posterior"):
        clf = pb.BayesClassifier(model, inference).fit(HOLED[::2], y[::2])
        assert (clf.predict_joint(HOLED[1::2]).predict() == y[1::2]).mean() > 0.9
    tree = clf.to_arviz(HOLED[::2], y[::2])
    assert set(tree.children) >= {"posterior", "sample_stats", "log_likelihood", "posterior_predictive"}
    replicated = tree.posterior_predictive.x.mean(("chain", "draw", "row"))
    assert replicated.values == pytest.approx(X[::2].mean().values, abs=0.1)


def test_counts_conform():
    @pb.family
    def counts(x):
        pm.Poisson("x", pm.Exponential("rate", 0.1, dims="feature"), observed=x)

    rows = np.random.default_rng(0).poisson([0.5, 20], size=(40, 2))
    assert "normalisation" in check_family(counts, rows, np.arange(40) % 2)


@pytest.mark.parametrize(
    ("constant", "spread"), [(0.1, 1.0), (0.0, 1.2)], ids=["unnormalised", "wrong sampler"]
)
def test_a_wrong_density_is_caught(constant, spread):
    @pb.family(standardize=True)
    def wrong(x):
        pm.CustomDist(
            "x",
            pm.Normal("mu", 0, 1),
            logp=lambda value, mu: pm.logp(pm.Normal.dist(mu, 1), value) + constant,
            random=lambda mu, rng, size: rng.normal(mu, spread, size),
            observed=x,
        )

    with pytest.raises(AssertionError, match="does not integrate to one, or is not the one that is sampled"):
        check_family(wrong)


def test_a_shortcut_that_changes_the_model_is_caught(monkeypatch):
    estimate = IndependentGaussian.estimate
    monkeypatch.setattr(
        IndependentGaussian, "estimate", lambda self, data, use_prior: estimate(self, data, use_prior=False)
    )
    with pytest.raises(AssertionError, match="PosteriorMode estimate is not the PyMC model's"):
        check_family(pb.Gaussian("diagonal"))


@pytest.mark.slow
def test_a_shortcut_with_too_sure_a_posterior_is_caught(monkeypatch):
    update = IndependentGaussian.update
    monkeypatch.setattr(
        IndependentGaussian,
        "update",
        lambda self, data, rng: update(self, replace(data, weights=2 * data.weights), rng),
    )
    with pytest.raises(AssertionError, match="posterior is not the PyMC model's"):
        check_family(pb.Gaussian("diagonal"))
