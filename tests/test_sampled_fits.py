"""Posteriors sampled from the graph, against closed forms, quadrature and refitting."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.model_selection import cross_val_predict

import pplbayes as pb
from benchmarks import references as known
from models.robust import robust
from pplbayes.graph import objective
from pplbayes.inference.convergence import judge_chains

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*do not pin down")]

IRIS, SPECIES = load_iris(return_X_y=True)


def split(load, per_class):
    X, y = load(return_X_y=True)
    rng = np.random.default_rng(1)
    train = np.concatenate(
        [rng.choice(np.flatnonzero(y == k), per_class, replace=False) for k in np.unique(y)]
    )
    return X[train], y[train], np.delete(X, train, axis=0)


@pb.family
def known_spread(x):
    pm.Normal("x", pm.Normal("mu", 0, 2, dims="feature"), 1, observed=x)


@pytest.mark.parametrize(
    ("model", "reference"),
    [(known.normal_gamma, known.normal_gamma_exact), (robust, known.robust_quadrature)],
    ids=["conjugate", "t"],
)
def test_thirty_independent_features(model, reference):
    X, y, test = split(load_breast_cancer, 20)
    clf = pb.BayesClassifier(model).fit(X, y)
    assert len(np.unique(clf.fit_.term_blocks[0])) == 30
    assert np.abs(clf.predict_proba(test) - known.reference_proba(reference, X, y, test)).max() < 0.03


@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (known.normal_wishart, known.normal_wishart_exact),
        (known.student_wishart, known.student_wishart_long_run),
    ],
    ids=["conjugate", "t"],
)
def test_a_full_covariance_on_wine(model, reference):
    X, y, test = split(load_wine, 25)
    clf, truth = pb.BayesClassifier(model).fit(X, y), known.reference_proba(reference, X, y, test)
    plain, corrected = (clf.predict_joint(test, correct=correct) for correct in (False, True))
    plain_error, error = (np.abs(joint.proba - truth).max(axis=1) for joint in (plain, corrected))
    assert clf.fit_.needs_data
    assert error.mean() < 0.005
    assert error[~corrected.flags["unreliable"]].max() < 0.03 < plain_error.max()
    assert plain.flags["unreliable"][plain_error > 0.03].all()
    hardest = plain_error.argmax()
    np.testing.assert_allclose(clf.predict_proba(test[[hardest]])[0], corrected.proba[hardest], atol=1e-6)


@pytest.mark.parametrize("sampler", ["nuts", "laplace", "advi"])
def test_every_sampler_on_a_normal_mean_with_weights_and_missing_cells(sampler):
    X = np.array([[1.0, np.nan], [3.0, 0.5], [-1.0, 0.0], [0.0, 1.0]])
    clf = pb.BayesClassifier(known_spread, pb.Posterior(sampler)).fit(X, [0, 0, 1, 1], [3, 1, 1, 1])
    variance = 1 / (np.array([4, 1]) + 0.25)
    mean = variance * [6, 0.5]
    draws = clf.to_arviz().posterior.mu.sel(label=0).stack(sample=("chain", "draw"))
    assert draws.mean("sample").values == pytest.approx(mean, abs=0.06)
    assert draws.var("sample").values == pytest.approx(variance, rel=0.12)
    expected = stats.norm.logpdf([2, 1], mean, np.sqrt(1 + variance))
    assert clf.predict_joint([[2, 1], [2, np.nan]]).log_density[:, 0] == pytest.approx(
        [expected.sum(), expected[0]], abs=0.05
    )
    rows, labels = clf.sample(3000)
    assert rows[labels == 0].var(axis=0) == pytest.approx(1 + variance, rel=0.12)


def test_a_far_row_gets_its_true_density():
    X, y, _ = split(load_breast_cancer, 20)
    clf, far = pb.BayesClassifier(known.normal_gamma).fit(X, y), X[:1] + 30 * X.std(axis=0)
    z = (np.vstack([far, X]) - X.mean(axis=0)) / X.std(axis=0)
    exact = logsumexp([known.normal_gamma_exact(z[1:][y == k], z[:1]) for k in (0, 1)]) + np.log(
        0.5 / X.std(axis=0).prod()
    )
    assert abs(clf.predict_joint(far, correct=False).log_evidence[0] - exact) > 1000
    assert clf.score_samples(far)[0] == pytest.approx(exact, abs=1.0)


def test_plenty_of_rows_need_no_correction_and_are_not_kept():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    clf = pb.BayesClassifier(known_spread).fit(rng.normal(size=(2000, 2)) + y[:, None], y)
    assert (clf.fit_.needs_data, clf.fit_.training) == (False, None)
    assert clf.decide([[0.5, 0.5], [1000, -999]]).unreliable.tolist() == [False, True]


def test_one_compilation_serves_classes_folds_and_refits(monkeypatch):
    calls, compile_function = [], objective.numba_function
    monkeypatch.setattr(
        objective, "numba_function", lambda *graph: calls.append(1) or compile_function(*graph)
    )
    clf = pb.BayesClassifier(known_spread, pb.Posterior(draws=500, tune=200))
    first, again = (
        cross_val_predict(clf, IRIS[:, 1:] - 3, SPECIES, cv=2, method="predict_proba") for _ in range(2)
    )
    assert len(calls) == 1
    np.testing.assert_array_equal(first, again)


def test_identical_classes_get_their_priors_under_nuts():
    clf = pb.BayesClassifier(known_spread, class_prior=[0.9, 0.1]).fit([[0, 1], [2, 0]] * 2, [0, 0, 1, 1])
    assert clf.predict_proba([[1, 1], [9, -9]]) == pytest.approx(np.array([[0.9, 0.1]] * 2), abs=1e-3)


def test_psis_loo_matches_refitting_and_arviz():
    X, y = np.random.default_rng(0).normal(size=(20, 2)) + np.arange(20)[:, None] % 2, np.arange(20) % 2

    @pb.family
    def two_variables(x):
        mu = pm.Normal("mu", 0, 2, dims="feature")
        pm.Normal("first", mu[0], 1, observed=x[:, 0])
        pm.Normal("second", mu[1], 1, observed=x[:, 1])

    log_joint = np.empty((20, 2))
    for row, label in np.ndindex(20, 2):
        others = X[(y == label) & (np.arange(20) != row)]
        variance = 1 / (len(others) + 0.25)
        density = stats.norm.logpdf(X[row], variance * others.sum(axis=0), np.sqrt(1 + variance)).sum()
        log_joint[row, label] = density + np.log((len(others) + 1) / 21)
    clf = pb.BayesClassifier(two_variables).fit(X, y)
    loo = clf.loo(X, y)
    assert (loo.method, loo.pareto_k.shape, loo.pareto_k.max() < 0.7) == ("PSIS", (20,), True)
    np.testing.assert_allclose(loo.log_density, log_joint[np.arange(20), y], atol=0.06)
    np.testing.assert_allclose(
        np.exp(loo.log_proba), np.exp(log_joint - logsumexp(log_joint, 1, keepdims=True)), atol=0.02
    )
    theirs = az.loo(clf.to_arviz(X, y))
    assert (theirs.n_data_points, theirs.elpd) == (20, pytest.approx(loo.log_density.sum(), abs=0.3))
    with pytest.raises(pb.DataError, match="not the rows"):
        clf.loo(X + 1, y)


def test_swapped_component_labels_are_not_a_failure():
    @pb.family
    def clumps(x):
        pm.NormalMixture("x", [0.5, 0.5], pm.Normal("mu", 0, 5, shape=2), sigma=1, observed=x)

    clump = stats.norm.ppf(np.linspace(0.02, 0.98, 30))
    X = np.tile(np.concatenate([clump - 4, clump + 4]), 2)[:, None]
    clf = pb.BayesClassifier(clumps, pb.Posterior(chains=12, draws=300)).fit(X, np.repeat([0, 1], 60))
    assert {(finding.kind, finding.severity) for finding in clf.diagnostics_} == {("label switching", "note")}
    assert clf.fit_.convergence.max_rhat < 1.02
    assert clf.score_samples([[4.0]])[0] == pytest.approx(
        np.log(0.5 * stats.norm.pdf(0, 0, np.sqrt(31 / 30))), abs=0.02
    )


def test_a_posterior_without_one_peak_is_flagged_and_not_corrected():
    @pb.family
    def ring(x):
        pm.Normal("x", (pm.Normal("w", 0, 3, shape=2) ** 2).sum(), 0.5, observed=x)

    clf = pb.BayesClassifier(ring).fit([[8.0], [8.4], [14.0], [14.4]], [0, 0, 1, 1])
    assert "uncorrected predictive" in {finding.kind for finding in clf.diagnostics_}
    assert not clf.fit_.needs_data
    assert clf.decide([[8.0], [11.2]]).unreliable.tolist() == [False, True]


def test_chains_that_disagree_or_diverge_are_findings():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 50))
    assert judge_chains({"mu": draws}, "")[1] == ()
    draws[0, :, 7] += 3
    _, findings = judge_chains({"mu": draws}, "", diverging=draws[..., 0] > 2)
    assert [(finding.kind, finding.severity) for finding in findings] == [
        ("r-hat", "error"),
        ("divergences", "warning"),
    ]


def test_a_local_family_crosses_to_spawned_workers():
    offset = 0.5

    @pb.family(standardize=True)
    def local(x):
        pm.Normal("x", pm.Normal("mu", offset, 2, dims="feature"), 0.5, observed=x)

    clf = pb.BayesClassifier(local, "mode")
    alone, spread = (
        cross_val_predict(clf, IRIS, SPECIES, cv=2, method="predict_proba", n_jobs=n) for n in (1, 2)
    )
    np.testing.assert_allclose(alone, spread, atol=1e-9)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(clf.fit(IRIS, SPECIES))).predict(IRIS), clf.predict(IRIS)
    )
