"""Each discrete family against answers worked out elsewhere, and on the input that is its own."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.sparse import csr_array, random_array
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import log_loss
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB

import pplbayes as pb

EVEN = [0.5, 0.5]


def fit(model, X, y, inference="posterior", weights=None, **options):
    return pb.BayesClassifier(model, inference, **options).fit(X, list(y), weights)


def density(clf, X):
    return np.exp(clf.predict_joint(X).log_density)


@pytest.mark.parametrize(
    ("model", "peer", "scale"),
    [
        (pb.Bernoulli(0.3, threshold=1), BernoulliNB(alpha=0.3, binarize=1), 1),
        (pb.Categorical(0.3), CategoricalNB(alpha=0.3), 1),
        (pb.Multinomial(0.3), MultinomialNB(alpha=0.3), 1),
        (pb.Multinomial(0.3), MultinomialNB(alpha=0.3), 0.37),
    ],
)
def test_the_mode_is_scikit_learns_naive_bayes(model, peer, scale):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(4, size=(80, 6)) * scale, rng.integers(3, size=80), rng.random(80)
    X[:, 0] = 0
    ours = fit(model, X, y, "mode", weights).predict_proba(X)
    np.testing.assert_allclose(ours, peer.fit(X, y, weights).predict_proba(X))


FLAGS = [
    (pb.Bernoulli, np.ones((4, 1)), [[0]]),
    (pb.Bernoulli, csr_array(np.ones((4, 1))), csr_array((1, 1))),
    (pb.Categorical, np.ones((4, 1), dtype=bool), np.array([[False]])),
    (pb.Categorical, pd.DataFrame({"flag": [True] * 4}), pd.DataFrame({"flag": [False]})),
]


@pytest.mark.parametrize(("family", "X", "query"), FLAGS)
def test_a_flag_declares_both_values(family, X, query):
    for model in (family(alpha=1), family()):
        assert fit(model, X, "aaab", class_prior=EVEN).predict_proba(query)[0] == pytest.approx(
            [3 / 8, 5 / 8]
        )
    clf = fit(family(), X, "aaab", "ml", class_prior=[0.3, 0.7])
    with pytest.warns(UserWarning, match="impossible"):
        assert clf.predict_proba(query)[0] == pytest.approx([0.3, 0.7])
    assert clf.predict_joint(query).impossible.all()


def test_five_bits_vote():
    bits = np.array(list(product([0, 1], repeat=5)))
    chances = [np.prod(np.where(bits, p, 1 - p), axis=1) for p in (0.3, 0.7)]
    clf = fit(pb.Bernoulli(), np.vstack([bits, bits]), np.repeat([0, 1], 32), "ml", np.concatenate(chances))
    assert clf.coef_[0] == pytest.approx([1.694596] * 5)
    assert clf.intercept_[0] == pytest.approx(-4.236489)
    assert chances[0] @ clf.predict(bits) == pytest.approx(0.16308)


def test_maximum_likelihood_ignores_the_prior():
    clf = fit(pb.Bernoulli(alpha=20), [[1], [0], [1]], "aab", "ml", [3, 7, 1])
    assert clf.params_["probability"].sel(label="a", feature="x0") == pytest.approx(0.3)
    assert density(clf, [[0], [1], [np.nan]]) == pytest.approx(np.array([[0.7, 0], [0.3, 1], [1, 1]]))
    assert not hasattr(clf, "coef_")


def test_a_threshold_applies_to_numbers_and_not_to_levels():
    X = pd.DataFrame({"ink": [0, 200, 128, 255], "vote": list("nyyy")})
    clf = fit(pb.Bernoulli(threshold=128), X, "aabb", "ml")
    assert clf.params_["probability"].to_numpy().tolist() == [[0.5, 0.5], [0.5, 1.0]]
    assert set(clf.sample(50)[0]["ink"]) == {0, 129}


@pytest.mark.parametrize(
    ("model", "cell", "remedy"),
    [
        (pb.Bernoulli(), 2, "threshold"),
        (pb.Bernoulli(), 0.5, "threshold"),
        (pb.Poisson(), 2.7, "whole numbers"),
        (pb.Poisson(), -1, "whole numbers"),
        (pb.Multinomial(), -1, "negative"),
    ],
)
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_wrong_cell_is_named_at_fit_and_at_predict(model, cell, remedy, form):
    good, bad = form([[0, 1], [1, 0], [1, 1]]), form([[0, 1], [np.nan, 0], [1, cell]])
    message = f"'x1' holds {cell} in row 2.*{remedy}"
    with pytest.raises(pb.DataError, match=message):
        fit(model, bad, "abb")
    with pytest.raises(pb.DataError, match=message):
        fit(model, good, "abb").predict(bad)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (pb.Bernoulli(), [["a"], ["b"], ["c"]], "3 level.*Categorical"),
        (pb.Bernoulli(threshold=-1), csr_array(np.eye(3)), "negative threshold"),
        (pb.Bernoulli(threshold="high"), np.eye(3), "threshold must"),
        (pb.Categorical(), [[1], [2.5], [3]], "2.5 in row 1.*Histogram"),
        (pb.Categorical(), [[1], [2**60], [3]], "astype"),
        (pb.Categorical(pooling=2), np.eye(3), "pooling must"),
        (pb.Multinomial(declared="yes"), np.eye(3), "declared must"),
        (pb.Histogram({"mass": 4}), np.eye(3), "names the column 'mass'"),
        *((pb.Histogram(bins), np.eye(3), "rising order") for bins in (1, 2.5, "auto", [0, 1], [0, 2, 1])),
    ],
)
def test_refusals(model, X, message):
    with pytest.raises(pb.PplbayesError, match=message):
        fit(model, X, "abb")


def test_declared_levels_get_prior_mass_and_others_count_as_missing():
    X = pd.DataFrame({"fur": pd.Categorical(["red", "red", "red", "tan"], ["red", "tan", "blue"])})
    clf = fit(pb.Categorical(alpha=1), X, "aaab")
    query = pd.DataFrame({"fur": ["blue", "green", None]})
    assert density(clf, query) == pytest.approx(np.array([[1 / 6, 1 / 4], [1, 1], [1, 1]]))
    assert clf.predict_joint(query).flags["unseen"].tolist() == [False, True, False]
    shares = fit(pb.Categorical(), X, "aaab", "ml").params_["probability"]
    assert shares.sel(level="fur=tan").to_numpy().tolist() == [0, 1]


@pytest.mark.parametrize("levels", [(0, 2), (-5, 3), (7, 10**12)])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_any_whole_numbers_are_levels(levels, dtype):
    low, high = levels
    clf = fit(pb.Categorical(alpha=1), np.array([[low], [low], [low], [high]], dtype), "aaab")
    query = np.array([[low], [high], [low + 1], [low - 9], [high + 9]], dtype)
    assert density(clf, query) == pytest.approx(np.array([[4 / 5, 1 / 3], [1 / 5, 2 / 3], *[[1, 1]] * 3]))
    assert clf.predict_joint(query).flags["unseen"].tolist() == [False, False, True, True, True]
    assert clf.predict_joint([[low + 0.5], [np.nan]]).flags["unseen"].tolist() == [True, False]
    assert set(clf.sample(60)[0].ravel()) == set(levels)


def test_new_text_levels_join_in_later_batches():
    X, y = pd.DataFrame({"fur": ["tan", "tan", "red", "ash", "tan"]}), list("ababb")
    clf = fit(pb.Categorical(alpha=1), X[:2], y[:2]).partial_fit(X[2:], y[2:])
    np.testing.assert_allclose(clf.predict_proba(X), fit(pb.Categorical(alpha=1), X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        ([f"P{number}" for number in range(30)], "identifiers"),
        ([f"2020-01-{1 + number % 5:02}" for number in range(30)], "dates"),
        ([f"the patient came back {number} times" for number in range(30)], "free text"),
        (np.arange(30) ** 3, "identifiers or measurements"),
    ],
)
def test_columns_unlike_categories_get_a_warning(column, kind):
    with pytest.warns(pb.FitWarning, match=f"'odd' looks like {kind}"):
        fit(pb.Categorical(), pd.DataFrame({"odd": column}), "ab" * 15)


@pytest.mark.parametrize(
    ("model", "constant", "tolerance"),
    [(pb.Categorical(), 7, 1e-12), (pb.Histogram(), 7, 1e-12), (pb.Bernoulli(), 1, 0.05)],
)
def test_constant_columns_do_not_favour_the_larger_class(model, constant, tolerance):
    y = np.repeat([0, 1], [190, 10])
    X = 1 * (np.random.default_rng(0).random((200, 3)) < 0.3 + 0.4 * y[:, None])
    padded = np.pad(X, ((0, 0), (0, 20)), constant_values=constant)
    gap = fit(model, padded, y).predict_proba(padded) - fit(model, X, y).predict_proba(X)
    assert np.abs(gap).mean() < tolerance


def test_tuning_smooths_noise_away_and_trusts_clean_counts():
    rng = np.random.default_rng(0)
    y, noise = np.arange(600) % 2, rng.integers(10, size=(600, 30))
    losses = [
        log_loss(y[100:], fit(pb.Categorical(alpha), noise[:100], y[:100]).predict_proba(noise[100:]))
        for alpha in (None, 1)
    ]
    assert losses[0] < np.log(2) + 0.05 < losses[1] - 0.1
    clean = (y + 2 * noise[:, 0])[:, None]
    assert fit(pb.Categorical(), clean, y).predict_proba(clean)[np.arange(600), y].min() > 0.995


def test_duplicated_rows_do_not_vouch_for_each_other():
    noise, y = np.random.default_rng(0).integers(10, size=(600, 30)), np.arange(600) % 2
    clf = fit(pb.Categorical(), np.tile(noise[:100], (3, 1)), np.tile(y[:100], 3))
    assert log_loss(y[100:], clf.predict_proba(noise[100:])) < np.log(2) + 0.05


def test_multinomial_estimates():
    clf = fit(pb.Multinomial(), [[3, 0], [1, 1]], "ab", "ml")
    assert clf.predict_proba([[2, 0], [0, 1]])[:, 0] == pytest.approx([0.8, 0])
    mode = fit(pb.Multinomial(alpha=0.1), [[3, 1, 0], [1, 1, 0]], "ab", "mode").params_["probability"]
    assert mode.sel(label="a").to_numpy() == pytest.approx(np.array([3.1, 1.1, 0.1]) / 4.3)


@pytest.mark.parametrize("scale", [1, 40, 10**6])
def test_the_multinomial_predictive_is_dirichlet_multinomial(scale):
    X = np.array([[3, 1, 0], [1, 1, 4]]) * scale
    query = np.random.default_rng(0).poisson([1, 2, scale], (30, 3)) + np.array([1, 0, 0])
    expected = [stats.dirichlet_multinomial.logpmf(query, row + 0.5, query.sum(axis=1)) for row in X]
    scores = fit(pb.Multinomial(0.5), X, "ab").predict_joint(query).log_density
    np.testing.assert_allclose(scores.T, expected, rtol=1e-7)


@pytest.mark.parametrize("inference", ["ml", "mode", "posterior"])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_word_never_seen_counts_as_missing_unless_declared(inference, form):
    X, query = form([[0, 3, 1], [0, 1, 4]]), form([[5, 2, 1], [0, 2, 1]])
    joint = fit(pb.Multinomial(), X, "ab", inference).predict_joint(query)
    assert joint.log_density[0] == pytest.approx(joint.log_density[1])
    assert joint.flags["unseen"].tolist() == [True, False]
    joint = fit(pb.Multinomial(declared=True), X, "ab", inference).predict_joint(query)
    assert not joint.flags["unseen"].any()
    assert joint.impossible.tolist() == [inference == "ml", False]


@pytest.mark.parametrize("inference", ["mode", "posterior"])
def test_a_row_with_a_missing_count_is_scored_given_the_total_of_the_others(inference):
    clf = fit(pb.Multinomial(1), [[3, 1, 2], [1, 1, 4]], "ab", inference)
    holed = density(clf, [[first, 4 - first, np.nan] for first in range(5)])
    for hidden in (0, 3):
        whole = density(clf, [[first, 4 - first, hidden] for first in range(5)])
        np.testing.assert_allclose(holed, whole / whole.sum(axis=0))


@pytest.mark.parametrize("inference", ["ml", "mode", "posterior"])
def test_training_on_missing_counts_matches_quadrature(inference):
    own = np.array([[2, 1, 1], [5, 1, np.nan], [np.nan, 1, 3], [2, np.nan, 2]])
    weights = np.array([1, 2, 1, 0.5])
    method = pb.Posterior(draws=2000) if inference == "posterior" else inference
    clf = fit(pb.Multinomial(2), np.vstack([own, [1, 1, 1]]), "aaaab", method, [*weights, 1])
    first, second = (axis.ravel() for axis in np.mgrid[1:500, 1:500] / 500)
    p = np.column_stack([first, second, 1 - first - second])[first + second < 0.999]
    log_likelihood = np.log(p) @ (weights @ np.nan_to_num(own))
    log_likelihood -= np.log(p @ ~np.isnan(own).T) @ (weights * np.nansum(own, axis=1))
    if inference == "posterior":
        expected = np.average(p, axis=0, weights=np.exp(log_likelihood) * p.prod(axis=1))
    else:
        expected = p[np.argmax(log_likelihood + 2 * (inference == "mode") * np.log(p).sum(axis=1))]
    assert density(clf, np.eye(3))[:, 0] == pytest.approx(expected, abs=0.01 if clf.fit_.size > 1 else 0.002)


def test_missing_counts_have_no_sufficient_statistics():
    clf = fit(pb.Multinomial(1), np.eye(3), "abb")
    with pytest.raises(pb.FitError, match="missing counts"):
        clf.partial_fit([[1, np.nan, 2]], ["a"])


def test_sampled_rows_have_totals_like_the_training_rows():
    clf = fit(pb.Multinomial(), [[3, 1], [900, 100], [1, 3]], "aab", "ml", [1, 2, 1])
    X, y = clf.sample(2000)
    assert set(X.sum(axis=1)) == {4, 1000}
    assert np.mean(X.sum(axis=1) == 4) == pytest.approx(0.5, abs=0.05)
    assert X[y == "b", 1].sum() / X[y == "b"].sum() == pytest.approx(0.75, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("family", [pb.Multinomial, pb.Bernoulli, pb.Poisson])
def test_a_large_vocabulary_stays_sparse(family):
    X = random_array((5000, 50_000), density=4e-4, format="csr", rng=0).ceil()
    tracemalloc.start()
    proba = fit(family(), X, np.arange(5000) % 20).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(proba).all()
    assert peak < 8 * 5000 * 50_000 / 5


def test_the_poisson_predictive_is_negative_binomial():
    clf = fit(pb.Poisson(alpha=2), [[0], [4], [np.nan], [8]], "aaab", weights=[3, 1, 1, 1])
    counts, rate = np.array([*range(300), 10**4])[:, None], 2 / (12 / 5) + np.array([4, 1])
    expected = stats.nbinom.logpmf(counts, 2 + np.array([4, 8]), rate / (rate + 1))
    np.testing.assert_allclose(clf.predict_joint(counts).log_density, expected)
    plug_in = fit(pb.Poisson(), [[0], [4], [0]], "aab", "ml", [3, 1, 1]).predict_joint(counts)
    np.testing.assert_allclose(plug_in.log_density, stats.poisson.logpmf(counts, [1, 0]))


@pytest.mark.parametrize("inference", ["ml", "posterior"])
def test_a_histogram_is_a_density_on_the_whole_line_and_samples_from_it(inference):
    X = np.random.default_rng(0).gamma(2, 50, (60, 1))
    clf = fit(pb.Histogram(4), X, "ab" * 30, inference, class_prior=[1, 0])
    grid = np.median(X) + np.sinh(np.linspace(-14, 14, 200_001))
    cdf = integrate.cumulative_trapezoid(density(clf, grid[:, None])[:, 0], grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-3)
    assert stats.kstest(clf.sample(3000)[0][:, 0], lambda x: np.interp(x, grid, cdf)).pvalue > 1e-3
    assert np.isfinite(clf.score_samples([[-1e300], [1e300]])).all()


def test_given_edges_make_numpys_histogram():
    X, edges = np.random.default_rng(0).uniform(0, 9, (80, 1)), [0, 1, 4, 5, 9]
    clf = fit(pb.Histogram({"x0": edges}), X, "ab" * 40, "ml")
    expected = np.histogram(X[::2], edges, density=True)[0]
    assert density(clf, [[1], [4.5]])[:, 0] == pytest.approx(expected[1:3])
    assert clf.params_["upper"].to_numpy().tolist() == edges[1:]


def test_a_far_value_goes_to_the_class_on_its_side():
    X, y = load_iris(return_X_y=True)
    assert fit(pb.Histogram(), X[:, [2]], y).predict([[-1e9], [1e9]]).tolist() == [0, 2]


def test_a_histogram_ignores_units_and_constant_columns():
    X, y = load_wine(return_X_y=True)
    scale = 10.0 ** np.resize([9, -9, 0], 13)
    moved = np.column_stack([(X + 100) * scale, np.ones(len(X))])
    plain, clf = fit(pb.Histogram(), X[::2], y[::2]), fit(pb.Histogram(), moved[::2], y[::2])
    moved[:, -1] = 5
    np.testing.assert_allclose(clf.score_samples(moved), plain.score_samples(X) - np.log(scale).sum())
    np.testing.assert_allclose(clf.predict_proba(moved), plain.predict_proba(X), atol=1e-12)
    assert "'x13'" in str(clf.diagnostics_[-1])
    assert plain.score(X[1::2], y[1::2]) > 0.9


def test_a_value_that_most_rows_share_gets_a_bin_of_its_own():
    X = np.concatenate([np.zeros(80), np.arange(1, 11), -np.arange(1, 11)])[:, None]
    bins = fit(pb.Histogram(5), X, "ab" * 50, "ml").params_
    assert bins["probability"].mean("label").to_numpy() == pytest.approx([0.1, 0.8, 0.1])


def test_a_column_that_varies_only_after_the_bins_are_set_gets_a_warning():
    clf = fit(pb.Histogram(), [[1, 0], [2, 0]], "ab")
    with pytest.warns(pb.FitWarning, match="'x1' has no bins"):
        clf.partial_fit([[1, 5]], ["a"])
