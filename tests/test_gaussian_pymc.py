"""The Gaussian shortcuts against the PyMC models that define them."""

import numpy as np
import pytest

import pplbayes as pb
from pplbayes.testing import check_family

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
def test_every_covariance_passes_check_family(covariance):
    ran = check_family(pb.Gaussian(covariance))
    assert {"normalisation", "missing cells", "density shortcut", "optima", "posterior", "predictive"} <= set(
        ran
    )


@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
def test_missing_cells_and_weights_give_the_same_mode_on_both_routes(covariance):
    rng, y = np.random.default_rng(0), np.repeat(["a", "b"], 25)
    X = rng.normal(size=(50, 3)) @ np.triu(np.ones((3, 3))) + (y == "b")[:, None]
    X[rng.random(X.shape) < 0.2] = np.nan
    weights = rng.uniform(0.5, 3, 50)
    own, graph = (
        pb.BayesClassifier(pb.Gaussian(covariance), pb.PosteriorMode(optimizer)).fit(X, y, weights)
        for optimizer in ("auto", "lbfgs")
    )
    np.testing.assert_allclose(own.predict_joint_log_proba(X), graph.predict_joint_log_proba(X), atol=2e-3)
