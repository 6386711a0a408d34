"""What holds for all five discrete families."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.base import clone

import pplbayes as pb
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled
from pplbayes.families.discrete import cells, tuning
from pplbayes.testing import check_family

FIXED = {
    "bernoulli": pb.Bernoulli(0.7, 0.5),
    "categorical": pb.Categorical(0.7, 0.5),
    "multinomial": pb.Multinomial(0.7, 0.5, declared=False),
    "poisson": pb.Poisson(0.7),
    "histogram": pb.Histogram([0, 1, 2.5, 4, 7], 0.7, 0.5),
}
SPARSE = ["bernoulli", "multinomial", "poisson"]
METHODS = ["ml", "mode", "posterior"]
every_family = pytest.mark.parametrize("name", FIXED)
every_method = pytest.mark.parametrize("inference", METHODS)


def tuned(name):
    return type(FIXED[name])()


def table(name, n=60, missing=0.0, seed=0, n_classes=3):
    """Missing multinomial counts are tested on their own, since they have no closed form."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    X = rng.poisson([1.0, 2.0, 1.5] + y[:, None] * [0.7, -0.4, 0.0]).astype(float)
    X = {"bernoulli": 1.0 * (X > 1), "histogram": X + rng.random(X.shape)}.get(name, X)
    return np.where(rng.random(X.shape) < missing * (name != "multinomial"), np.nan, X), y


def joint(model, inference, X, y, weights=None, at=None):
    clf = pb.BayesClassifier(model, inference).fit(X, y, weights)
    return clf.predict_joint(X if at is None else at).log_joint


@pytest.mark.slow
@every_family
def test_conformance(name):
    X, y = table(name, 40, missing=0.1, n_classes=2)
    model = pb.Histogram(3) if name == "histogram" else tuned(name)
    ran = check_family(model, X.clip(max=2) if name == "categorical" else X, y)
    assert {"normalisation", "density shortcut", "optima", "posterior", "saving"} <= set(ran)


@every_family
@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), inference=st.sampled_from(METHODS))
def test_weights_are_repeats_in_any_order_under_any_class_names(name, seed, inference):
    X, y = table(name, 30, missing=0.1, seed=seed)
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 4, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), weights))
    repeated = joint(tuned(name), inference, X[rows], -y[rows], at=X)[:, ::-1]
    np.testing.assert_allclose(joint(tuned(name), inference, X, y, weights), repeated, atol=1e-9)


@every_family
def test_blocks_and_the_tuning_sample_ignore_order_and_repeats(name, monkeypatch):
    monkeypatch.setattr(cells, "_BLOCK_ENTRIES", 200)
    monkeypatch.setattr(tuning, "_MOST_ROWS", 10)
    X, y = table(name, 200, missing=0.1)
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 4, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), weights))
    expected = joint(tuned(name), "posterior", X, y, weights)
    np.testing.assert_allclose(joint(tuned(name), "posterior", X[rows], y[rows], at=X), expected)


@every_family
@every_method
def test_any_batching_gives_the_one_shot_fit(name, inference, recwarn):
    X, y = table(name, missing=0.1)
    X[:10, 0] = 0  # levels and words that arrive late
    clf = pb.BayesClassifier(FIXED[name], inference)
    for batch in (slice(0, 2), slice(2, 10), slice(10, 11), slice(11, None)):
        clf.partial_fit(X[batch], y[batch], classes=[0, 1, 2])
    np.testing.assert_allclose(clf.predict_joint(X).log_joint, joint(FIXED[name], inference, X, y))


@pytest.mark.parametrize("name", SPARSE)
@every_method
def test_sparse_rows_give_the_dense_answer(name, inference):
    X, y = table(name, missing=0.1)
    holed = np.where(np.eye(*X.shape) > 0, np.nan, X)
    sparse = joint(tuned(name), inference, csr_array(X), y, at=csr_array(holed))
    np.testing.assert_allclose(sparse, joint(tuned(name), inference, X, y, at=holed))


@pytest.mark.parametrize(
    ("name", "form"), [*((n, np.array) for n in FIXED), *((n, csr_array) for n in SPARSE)]
)
def test_leave_one_out_equals_refitting_under_the_same_prior(name, form):
    X, y = table(name, 15, missing=0.15)
    X, weights = form(X), np.random.default_rng(0).choice([0.5, 1, 3], 15)
    clf = pb.BayesClassifier(FIXED[name], class_prior=[1 / 3] * 3).fit(X, y, weights)
    family, data = clf.fit_.family, as_labelled(as_table(X), y, weights)
    refits = [family.posterior(family.statistics(data.take(np.arange(15) != row))) for row in range(15)]
    expected = [family.log_predictive(fit, data.rows)[0, row, y[row]] for row, fit in enumerate(refits)]
    np.testing.assert_allclose(clf.loo(X, y, weights).log_density, np.array(expected) - np.log(3))


@every_family
@every_method
def test_rows_score_alike_alone_and_in_a_batch(name, inference):
    X, y = table(name, 12, missing=0.2)
    clf = pb.BayesClassifier(FIXED[name], inference).fit(np.vstack([X, np.ones((3, 3))]), [*y, 0, 1, 2])
    X = table(name, 13, missing=0.2, seed=1)[0]
    X[0] = np.nan
    whole = clf.predict_joint(X)
    assert whole.log_density[0] == pytest.approx(0, abs=1e-12)
    for size in (1, 3, 5, 12):
        np.testing.assert_allclose(clf.predict_joint(X[-size:]).log_joint, whole.log_joint[-size:])


@every_family
@every_method
def test_identical_classes_keep_their_prior(name, inference):
    X = table(name, 20)[0]
    clf = pb.BayesClassifier(tuned(name), inference, class_prior=[0.9, 0.1])
    proba = clf.fit(np.vstack([X, X]), np.repeat([0, 1], 20)).predict_proba(X)
    np.testing.assert_allclose(proba, np.tile([0.9, 0.1], (20, 1)))


@every_family
@every_method
def test_a_class_of_one_row_and_an_empty_column(name, inference, recwarn):
    X = np.column_stack([table(name, 7)[0], np.full(7, np.nan)])
    clf = pb.BayesClassifier(tuned(name), inference).fit(X, [0] * 6 + [1])
    filled = np.nan_to_num(X, nan=1.0)
    np.testing.assert_allclose(clf.predict_proba(filled), clf.predict_proba(X))
    assert np.isfinite(clf.score_samples(X)).all()
    assert clf.sample(3)[0].shape == (3, 4)
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


@every_family
@pytest.mark.parametrize("cell", [0.0, np.nan])
def test_a_table_with_nothing_in_it_gives_the_prior(name, cell, recwarn):
    X = np.full((6, 2), cell)
    for inference in METHODS:
        clf = pb.BayesClassifier(tuned(name), inference).fit(X, [0, 1] * 3)
        np.testing.assert_allclose(clf.predict_proba([[0, 0], [1, 0]]), 0.5)
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


@every_family
def test_maximum_likelihood_names_a_class_that_lacks_a_column(name):
    X, y = table(name)
    X[y == 1, 2] = np.nan
    with pytest.warns(pb.FitWarning, match="class 1 has no value in the column 'x2'"):
        clf = pb.BayesClassifier(tuned(name), "ml").fit(X, y)
    assert np.isfinite(clf.predict_joint(np.nan_to_num(X[y == 1], nan=1)).log_density[:, 1]).all()


@every_family
@pytest.mark.parametrize("inference", ["mode", "posterior"])
def test_evidence_sums_to_the_log_odds(name, inference):
    X, y = table(name, missing=0.1, n_classes=2)
    clf = pb.BayesClassifier(tuned(name), inference).fit(X, y)
    X[0, 0] = np.nan
    evidence = clf.explain(X)
    assert list(evidence) == ["prior odds", "x0", "x1", "x2"]
    assert evidence.iloc[0]["x0"] == 0
    np.testing.assert_allclose(evidence.sum(axis=1), np.diff(clf.predict_log_proba(X))[:, 0], atol=1e-10)


@pytest.mark.parametrize("name", SPARSE)
def test_plug_in_rules_are_linear(name):
    X, y = table(name, n_classes=2)
    clf = pb.BayesClassifier(tuned(name), "mode").fit(X, y)
    np.testing.assert_allclose(
        X @ clf.coef_.T + clf.intercept_, np.diff(clf.predict_log_proba(X)), atol=1e-10
    )


@every_family
def test_a_saved_fit_predicts_and_grows_as_before(name, tmp_path):
    X, y = table(name, missing=0.1)
    X = pd.DataFrame(X, columns=["a/b", "é", "c"])
    clf = pb.BayesClassifier(tuned(name), "mode").fit(X[:30], y[:30])
    clf.save(tmp_path / "model.nc")
    copies = [pb.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(clf))]
    clf.partial_fit(X[30:], y[30:])
    for copy in copies:
        copy.partial_fit(X[30:], y[30:])
        assert np.array_equal(copy.predict_proba(X[["c", "é", "a/b"]]), clf.predict_proba(X))
        assert copy.params_.identical(clf.params_)
        assert copy.sample(5)[0].equals(clf.sample(5)[0])


@every_family
def test_the_tuned_smoothing_can_be_passed_back_and_only_it_can_be_rescaled(name):
    X, y = table(name)
    clf = pb.BayesClassifier(tuned(name)).fit(X, y)
    smoothing = clf.fit_.family.smoothing
    assert f"alpha={smoothing.alpha:g}" in str(clf.diagnostics_[0])
    assert clf.fit_.family.with_smoothing(3).smoothing.alpha == 3 * smoothing.alpha
    options = {key: value for key, value in smoothing._asdict().items() if key in tuned(name).get_params()}
    fixed = pb.BayesClassifier(tuned(name).set_params(**options)).fit(X, y)
    np.testing.assert_allclose(fixed.predict_proba(X), clf.predict_proba(X))
    assert fixed.fit_.family.with_smoothing(3) is None


@every_family
@pytest.mark.parametrize("alpha", [0, -1, np.nan, "1", True])
def test_bad_smoothing_is_refused(name, alpha):
    with pytest.raises(pb.PplbayesError, match="alpha must be a positive number"):
        pb.BayesClassifier(clone(FIXED[name]).set_params(alpha=alpha)).fit(*table(name))


@every_family
def test_a_faint_prior_gives_ordered_finite_intervals(name):
    X, y = table(name, 6, missing=0.3)
    clf = pb.BayesClassifier(clone(FIXED[name]).set_params(alpha=1e-4)).fit(X, y)
    interval = clf.predict_interval(table(name, 3, seed=1)[0])
    assert (np.diff(interval, prepend=0, append=1) >= 0).all()


@pytest.mark.slow
def test_small_fits_load_neither_pymc_nor_numba():
    script = (
        "import sys, pplbayes as pb\n"
        "for model in (pb.Bernoulli, pb.Categorical, pb.Multinomial, pb.Poisson, pb.Histogram):\n"
        "    pb.BayesClassifier(model()).fit([[0, 1], [1, 1], [1, 0]], [0, 0, 1]).predict([[1, 1]])\n"
        "print({'pymc', 'arviz', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
