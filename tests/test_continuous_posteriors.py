"""The continuous families' predictive densities against brute-force integration of SciPy's densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import logsumexp, softmax

import pplbayes as pb
from pplbayes.data.intake import as_table
from pplbayes.data.labelled import as_labelled
from pplbayes.inference import prediction
from pplbayes.inference.fitting import fit_resolved
from pplbayes.kernels.lattice import condensed, interpolated
from pplbayes.kernels.student import mixed_radial
from pplbayes.testing import check_family

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SAMPLES = {
    "one row": [2.0],
    "two clumps": [1.0, 1.1, 1.05, 8.0, 8.2, 8.1],
    "an outlier": [1.0, 2.0, 2.5, 3.0, 2.2, 1.7, 300.0],
    "ties": [2.0] * 8 + [3.0, 5.0],
}
QUERIES = np.array([0.05, 1.05, 2.0, 4.5, 8.1, 30.0, 1000.0])


def beside_another(model, x, weights=None):
    other = np.linspace(1.0, 4.0, 7)
    weights = np.r_[np.ones(len(x)) if weights is None else weights, np.ones(7)]
    return pb.BayesClassifier(model).fit(np.r_[x, other][:, None], [0] * len(x) + [1] * 7, weights)


def integrated(log_prior, log_pdf, x, weights, queries):
    height = log_prior + sum(weight * log_pdf(value) for value, weight in zip(x, weights, strict=True))
    return np.array([logsumexp(height + log_pdf(query)) for query in queries]) - logsumexp(height)


def brute_force(family, feature, x, weights, queries, size=300):
    """On the model's scale, over a grid that is dense near the values and reaches very far."""
    center, unit = family.units.center[feature], family.units.scale[feature]
    x, queries = (np.asarray(x) - center) / unit, (queries - center) / unit
    if family.name == "gamma":
        shape = np.exp(np.linspace(-9, 9, size))[:, None]
        even = np.linspace(-6.5, 6.5, size)
        mean = np.average(x, weights=weights) * np.exp(0.04 * np.sinh(even))
        half, numbers = family.strength / 2, family.numbers
        log_prior = stats.gamma.logpdf(shape, half, scale=numbers["prior_shape"][feature] / half)
        log_prior = log_prior + stats.invgamma.logpdf(mean, 1, scale=numbers["prior_mean"][feature])
        log_prior += np.log(shape * mean * np.cosh(even))
        return integrated(
            log_prior, stats.gamma(shape, scale=mean / shape).logpdf, x, weights, queries
        ) - np.log(unit)
    belief, even = family.belief.take(feature), np.linspace(-12, 12, 4 * size)
    location, scale = np.median(x) + 0.2 * np.sinh(even), np.exp(np.linspace(-6, 10, size // 2))[:, None]
    is_laplace = family.name == "laplace"
    log_prior = (stats.laplace if is_laplace else stats.norm).logpdf(
        location, belief.centre, scale / belief.pull**0.5
    )
    log_prior += stats.invgamma.logpdf(scale, belief.strength, scale=belief.mass) + np.log(
        scale * np.cosh(even)
    )

    def log_pdf(value):
        z = (value - location) / scale
        if is_laplace:
            return -np.abs(z) - np.log(2 * scale)
        return (
            stats.t.logpdf(0, family.dof) - (family.dof + 1) / 2 * np.log1p(z**2 / family.dof) - np.log(scale)
        )

    return integrated(log_prior, log_pdf, x, weights, queries) - np.log(unit)


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(
    "model", [pb.StudentT(), pb.StudentT(dof=30), pb.Cauchy(), pb.Laplace(), pb.Gamma()], ids=repr
)
def test_quadrature_agrees_with_brute_force_also_far_out(model, sample):
    x = SAMPLES[sample]
    weights = np.linspace(0.7, 1.6, len(x))
    clf = beside_another(model, x, weights)
    expected = brute_force(clf.fit_.family, 0, x, weights, QUERIES)
    assert_allclose(clf.predict_joint(QUERIES[:, None]).log_density[:, 0], expected, atol=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", [pb.StudentT(), pb.Cauchy(), pb.Laplace(), pb.Gamma()], ids=repr)
def test_class_probabilities_over_thirty_columns_with_outlying_rows(model):
    rng, y = np.random.default_rng(0), np.arange(16) % 2
    X, rows = rng.gamma(4, size=(16, 30)), rng.gamma(4, size=(6, 30))
    rows[3:, :2] *= 40
    clf = pb.BayesClassifier(model).fit(X, y)
    expected = [
        sum(brute_force(clf.fit_.family, j, X[y == k, j], np.ones(8), rows[:, j], 160) for j in range(30))
        for k in range(2)
    ]
    assert_allclose(clf.predict_proba(rows), softmax(expected, axis=0).T, atol=2e-3)


@pytest.mark.parametrize("model", [pb.StudentT(), pb.Cauchy()], ids=repr)
def test_condensing_many_rows_changes_nothing(model):
    x = np.random.default_rng(0).standard_cauchy(200)
    weighted, repeated = beside_another(model, x, np.full(200, 3)), beside_another(model, x.repeat(3))
    assert_allclose(*(clf.score_samples(QUERIES[:, None]) for clf in (weighted, repeated)), atol=1e-4)


@pytest.mark.parametrize("x", [[2.0], [1.0, 2.0, 7.0]])
def test_the_uniform_predictive_is_the_integral_over_both_ends(x):
    clf = beside_another(pb.Uniform(), x)
    least = clf.fit_.family.numbers["least_width"][0]

    def evidence(values):
        span = np.ptp(values)
        return integrate.quad(
            lambda width: (width - span) / width ** (len(values) + 2), max(span, least), np.inf
        )[0]

    expected = [evidence([*x, query]) / evidence(x) for query in QUERIES[:-1]]
    assert_allclose(np.exp(clf.predict_joint(QUERIES[:-1, None]).log_density[:, 0]), expected, rtol=1e-5)


EXACT = [
    pb.StudentT(),
    pb.Cauchy(),
    pb.Laplace(),
    pb.Gamma(),
    pb.LogNormal(),
    pb.Uniform(),
    pb.Uniform(lower=0),
]


@pytest.mark.parametrize("model", EXACT, ids=repr)
@pytest.mark.parametrize("sample", ["one row", "two clumps"])
def test_samples_follow_the_predictive_density(model, sample):
    clf = beside_another(model, SAMPLES[sample]).set_params(class_prior=[1, 0])
    edges = 1e-3 * np.sinh(np.linspace(-25, 25, 20_001))
    density = np.exp(clf.score_samples((edges[1:, None] + edges[:-1, None]) / 2))
    reached = np.r_[0, np.cumsum(density * np.diff(edges))]
    assert reached[-1] == pytest.approx(1, abs=2e-3)
    assert stats.kstest(clf.sample(4000)[0][:, 0], lambda x: np.interp(x, edges, reached)).pvalue > 1e-4


@pytest.mark.parametrize("model", EXACT, ids=repr)
def test_leaving_one_out_equals_refitting_under_the_same_prior(model):
    rng, y = np.random.default_rng(0), np.r_[np.zeros(12, int), np.ones(3, int), 2]
    X, weights = rng.gamma(4, size=(16, 2)), rng.choice([0.5, 1.0, 2.0], 16)
    X[0, 0], X[1, 1], weights[2] = 200.0, np.nan, 30.0
    clf, data = (
        pb.BayesClassifier(model, class_prior=[1 / 3] * 3).fit(X, y, weights),
        as_labelled(as_table(X), y, weights),
    )
    left_out = clf.loo(X, y, weights)
    assert left_out.method == "exact"
    for row in (0, 1, 2, 3, 12, 15):
        refit = fit_resolved(clf.fit_.family, data.take(np.arange(16) != row), pb.Posterior(), 0)
        expected = prediction.log_density(refit, data.rows.take([row]), np.zeros(3))[0][0, y[row]]
        assert left_out.log_density[row] + np.log(3) == pytest.approx(expected, abs=5e-3, rel=1e-3)


@pytest.mark.parametrize(
    ("size", "dof", "rows"), [(1, 1.0, 2.0), (3, 4.0, 4.0), (30, 4.0, 12.0), (30, 100.0, 500.0)]
)
def test_the_hidden_scale_of_a_new_row_is_integrated_out(size, dof, rows):
    radii, logs = np.array([0.0, 1.0, 6.0, 300.0]), np.linspace(-40, 6, 600 if dof < 50 else 2000)
    stretch, points = np.exp(-logs) + 1 / 7, radii[:, None] * np.eye(size)[0]
    law = stats.multivariate_t(np.zeros(size), np.eye(size) / rows, df=rows)
    terms = law.logpdf((points[:, None] / np.sqrt(rows * stretch[:, None])).reshape(-1, size)).reshape(4, -1)
    terms += stats.gamma.logpdf(np.exp(logs), dof / 2, scale=2 / dof) + logs - size / 2 * np.log(stretch)
    expected = logsumexp(terms, axis=1) + np.log(logs[1] - logs[0])
    assert_allclose(mixed_radial(size, dof, np.array([7.0]), np.array([rows]), radii)[0], expected, atol=1e-5)


def test_the_lattice_interpolates_and_condenses():
    x = np.r_[np.random.default_rng(0).standard_cauchy(500), 0.0, 1e100]

    def function(points):
        return np.log1p((points - 0.5) ** 2)

    assert_allclose(interpolated(lambda knots: function(knots)[None], x[None])[0], function(x), atol=1e-5)
    knots, weights = condensed(x, np.full(len(x), 2.0))
    assert weights @ function(knots) == pytest.approx(2 * function(x).sum(), abs=1e-3)


@pytest.mark.slow
def test_gibbs_sampling_with_gaps_and_weights_agrees_with_importance_sampling_from_the_prior():
    X = np.array([[0.2, 0.5], [1.0, np.nan], [-0.6, -1.0], [np.nan, 0.3], [3.0, -2.0]])
    weights, rows = np.array([1.0, 2.0, 0.5, 3.0, 1.0]), np.array([[0, 0], [2, np.nan], [-3, 4], [40, 40.0]])
    prior = pb.GaussianPrior(mean=0, mean_strength=0.5, covariance=1, strength=4)
    clf = pb.BayesClassifier(pb.StudentT("full", 3, prior), pb.Posterior(draws=4000))
    clf.fit(np.r_[X, X + 1], np.repeat([0, 1], 5), np.r_[weights, weights])
    rng, n = np.random.default_rng(0), 200_000
    shape = stats.invwishart(5, 4 * np.eye(2), seed=rng).rvs(n)
    mean = np.matvec(np.linalg.cholesky(shape / 0.5), rng.standard_normal((n, 2)))

    def log_pdf(row):
        seen = np.flatnonzero(~np.isnan(row))
        root = np.linalg.cholesky(shape[:, seen[:, None], seen])
        white = np.linalg.solve(root, (row - mean)[:, seen, None])[..., 0]
        standard = stats.multivariate_t(np.zeros(len(seen)), df=3)
        return standard.logpdf(white) - np.log(np.linalg.det(root))

    assert clf.fit_.route == "Gibbs"
    assert_allclose(
        clf.predict_joint(rows).log_density[:, 0], integrated(0, log_pdf, X, weights, rows), atol=0.08
    )


@pytest.mark.slow
def test_gibbs_sampling_mixes_over_thirty_columns_and_survives_a_class_of_one_row():
    rng, y = np.random.default_rng(0), np.r_[np.arange(120) % 2, 2]
    X, rows = np.split(stats.multivariate_t(np.zeros(30), df=4, seed=rng).rvs(161), [121])
    rows[:10] *= 20
    one, other = (pb.BayesClassifier(pb.StudentT("full"), random_state=seed).fit(X, y) for seed in (0, 1))
    assert not [finding for finding in one.diagnostics_ if finding.severity != "note"]
    assert_allclose(one.predict_proba(rows), other.predict_proba(rows), atol=0.03)


@pytest.mark.slow
def test_a_multivariate_class_on_a_line_is_floored_under_ml_and_broad_in_the_posterior():
    rng, y = np.random.default_rng(0), np.repeat(["line", "cloud"], 10)
    X = np.r_[rng.normal(size=(10, 1)) * [1, 2], rng.normal(size=(10, 2))]
    with pytest.warns(pb.FitWarning, match="does not exist for the class 'line'"):
        pb.BayesClassifier(pb.StudentT("full"), "ml").fit(X, y)
    on, beside = (
        pb.BayesClassifier(pb.StudentT("full")).fit(X, y).predict_joint([[0, 0], [0.1, 0]]).log_density[:, 1]
    )
    assert on - 5 < beside < on < 3


@pytest.mark.slow
@pytest.mark.parametrize("model", [*EXACT, pb.StudentT("full")], ids=repr)
def test_every_family_passes_check_family(model):
    y = np.repeat(["a", "b"], 15)
    X = np.random.default_rng(0).gamma(3, size=(30, 2)) * [1, 50] * (1 + (y == "b"))[:, None]
    ran = check_family(model, X, y)
    assert {"normalisation", "missing cells", "density shortcut", "optima", "posterior", "predictive"} <= set(
        ran
    )
    if isinstance(model, pb.Uniform):
        assert pb.BayesClassifier(model, pb.Posterior("nuts")).fit(X, y).fit_.convergence.divergences == 0
