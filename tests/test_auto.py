"""AutoClassifier, on data whose best rule is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit
from sklearn.utils.estimator_checks import check_estimator

import pplbayes as pb
from pplbayes.inference.ensemble.warps import _yeo_johnson
from tests.test_columns import HOLED, y

LABELS = np.arange(400) % 2


def test_it_finds_the_logarithm_and_the_true_probabilities():
    logs = np.random.default_rng(0).normal(LABELS[:, None], 1, (400, 2))
    auto = pb.AutoClassifier().fit(np.exp(2 * logs), LABELS)
    assert auto.choices_.weight.sum() == pytest.approx(1)
    assert auto.choices_.weight.filter(like="log warp").sum() > 0.5
    assert np.abs(auto.predict_proba(np.exp(2 * logs))[:, 1] - expit(logs.sum(axis=1) - 1)).mean() < 0.04


def test_it_finds_clumps_that_one_gaussian_cannot():
    rng = np.random.default_rng(0)
    X = rng.normal(8 * rng.integers(2, size=400) + 4 * LABELS, 0.7)[:, None]
    auto = pb.AutoClassifier().fit(X, LABELS)
    assert auto.choices_.index[0].startswith(("mixtures", "histograms"))
    assert auto.predict([[0], [4], [8], [12]]).tolist() == [0, 1, 0, 1]


def test_units_and_row_order_do_not_matter():
    X, order = (
        np.random.default_rng(0).gamma(2 + LABELS[:40, None], size=(40, 2)),
        np.random.default_rng(1).permutation(40),
    )
    moved = pb.AutoClassifier().fit(X[order] * [1e9, 1e-9], LABELS[order]).predict_proba(X * [1e9, 1e-9])
    np.testing.assert_allclose(pb.AutoClassifier().fit(X, LABELS[:40]).predict_proba(X), moved, atol=1e-5)


@pytest.mark.slow
def test_a_mixed_table_decides_and_saves(tmp_path):
    table = HOLED.assign(name=[f"Smith{n}" for n in range(60)])
    with pytest.warns(pb.FitWarning, match="looks like identifiers"):
        auto = pb.AutoClassifier(class_prior=[0.9, 0.1], loss={("yes", "no"): 20}).fit(table, y)
    assert auto.predict_proba(table[:1].where(np.zeros((1, 6), bool)))[0] == pytest.approx([0.9, 0.1])
    auto.save(tmp_path / "auto.nc")
    loaded = pb.load(tmp_path / "auto.nc")
    pd.testing.assert_frame_equal(loaded.decide(table), auto.decide(table))
    pd.testing.assert_frame_equal(loaded.choices_, auto.choices_)
    assert b"Smith" not in (tmp_path / "auto.nc").read_bytes()


def test_sparse_counts():
    words = sparse.csr_array(
        np.random.default_rng(0).poisson(np.where(np.arange(20) % 2 == LABELS[:, None], 2, 1))
    )
    auto = pb.AutoClassifier().fit(words[:300], LABELS[:300])
    assert auto.choices_.index[0] == "multinomial"
    assert auto.score(words[300:], LABELS[300:]) > 0.9


@pytest.mark.parametrize("power", [-1.0, 0.0, 0.5, 2.0, 3.0])
def test_the_power_warp_is_scipys(power):
    z = np.linspace(-3, 3, 13)
    np.testing.assert_allclose(_yeo_johnson(z, np.array(power)), stats.yeojohnson(z, power), atol=1e-12)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pplbayes.FitWarning")
def test_scikit_learn_checks():
    results = check_estimator(pb.AutoClassifier(), on_fail=None, on_skip=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
