"""The estimator's contract, on the built-in Gaussian."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pplbayes as pb
from pplbayes import progress

X, y = load_iris(return_X_y=True, as_frame=True)


@pytest.mark.filterwarnings("ignore::pplbayes.FitWarning")
@parametrize_with_checks([pb.BayesClassifier(), pb.BayesClassifier(pb.Gaussian("diagonal"), "ml")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_grid_search_in_a_pipeline():
    grid = {
        "bayesclassifier__model__covariance": ["full", "spherical"],
        "bayesclassifier__inference": ["ml", "posterior"],
    }
    pipeline = make_pipeline(StandardScaler(), pb.BayesClassifier(pb.Gaussian()))
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X, y)
    assert search.best_params_["bayesclassifier__model__covariance"] == "full"


@pytest.mark.parametrize("names", [["pear", "apple"], [30, 4], [True, False]])
def test_everything_follows_the_sorted_classes(names):
    labels = [names[0]] * 3 + [names[1]] * 3
    clf = pb.BayesClassifier(inference="ml", class_prior={names[0]: 0.9, names[1]: 0.1})
    clf.fit([[-1.0], [0.0], [1.0], [9.0], [10.0], [11.0]], labels)
    assert clf.classes_.tolist() == sorted(names)
    assert clf.predict_proba([[5.0]])[0] == pytest.approx([0.1, 0.9])
    assert [type(label) for label in clf.predict([[0.0], [10.0]]).tolist()] == [type(names[0])] * 2
    assert clf.set_params(loss={(names[1], names[0]): 100}).predict([[5.0]]).tolist() == [names[1]]


def test_class_prior_is_frequencies_or_their_dirichlet_posterior():
    rows, labels, empty = X[30:100], y[30:100], X[:1] * np.nan
    for inference, share in [("ml", 20 / 70), ("mode", 20 / 70), ("posterior", 21 / 72)]:
        proba = pb.BayesClassifier(inference=inference).fit(rows, labels).predict_proba(empty)
        assert proba[0, 0] == pytest.approx(share)


def test_a_new_prior_or_loss_needs_no_refit():
    prior, loss = [0.2, 0.1, 0.7], {(1, 2): 8}
    refitted = pb.BayesClassifier(class_prior=prior, loss=loss).fit(X, y).decide(X)
    pd.testing.assert_frame_equal(pb.BayesClassifier().fit(X, y).decide(X, loss, class_prior=prior), refitted)


def test_columns_are_matched_by_name():
    clf = pb.BayesClassifier().fit(X, y)
    shuffled = X[X.columns[::-1]].assign(note="text")
    np.testing.assert_array_equal(clf.predict_proba(shuffled), clf.predict_proba(X))
    with pytest.raises(pb.DataError, match="lacks the column 'sepal width"):
        clf.predict(X.drop(columns=X.columns[1]))


def test_decide_keeps_the_index():
    rows = X.iloc[[70, 3]].set_axis(["b", "a"])
    assert pb.BayesClassifier().fit(X, y).decide(rows, reject_cost=0.05).action.to_dict() == {
        "b": "reject",
        "a": 0,
    }


@pytest.mark.parametrize(
    ("rows", "labels", "weights", "message"),
    [
        ([[1.0], [2.0]], ["a", "a"], None, "label 'a': one class"),
        (np.empty((0, 2)), [], None, "no rows"),
        (pd.DataFrame({"mass": [1, np.inf]}, ["p", "q"]), [0, 1], None, "'mass' is infinite in row 'q'"),
        ([[1.0], [2.0], [3.0]], ["a", None, "b"], None, "no label .* in row 1"),
        ([[1.0], [2.0], [3.0]], ["a", "b", np.nan], None, "no label .* in row 2"),
        ([[1.0], [2.0]], [0, 1], [1] * 5, r"shape \(5,\), but X has 2 rows"),
        ([[1.0], [2.0]], [0, 1], [1, -1], "weight of row 1"),
        ([[1.0], [2.0]], [0, 1, 1], None, "2 rows but y has 3"),
        ([[1.0], [2.0]], ["a", 1], None, "mix text and numbers"),
        (
            pd.DataFrame({"mass": ["1", "heavy", *range(2, 20)]}),
            [0, 1] * 10,
            None,
            "'mass' holds numbers, but has 'heavy' in row 1",
        ),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), [0, 1], None, "repeats the column name 'a'"),
    ],
)
def test_bad_data_is_refused_by_cause_and_place(rows, labels, weights, message):
    with pytest.raises(pb.DataError, match=message):
        pb.BayesClassifier().fit(rows, labels, weights)


def test_nullable_and_text_numbers_are_numbers():
    holed = X.mask(np.eye(*X.shape, dtype=bool))
    expected = pb.BayesClassifier(inference="ml").fit(holed, y).predict_proba(holed)
    for typed in (holed.astype("Float64"), holed.astype(object), holed.astype("str")):
        np.testing.assert_allclose(
            pb.BayesClassifier(inference="ml").fit(typed, y).predict_proba(typed), expected
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inference": "map"}, 'decision rule.*inference="mode"'),
        ({"inference": "nuts"}, "is a sampler"),
        ({"model": pb.Gaussian}, "parentheses"),
        ({"model": lambda x: x}, "@pb.family"),
    ],
)
def test_bad_settings_say_what_to_write(settings, message):
    with pytest.raises(pb.PplbayesError, match=message):
        pb.BayesClassifier(**settings).fit(X, y)


def test_members_say_which_fit_they_need():
    with pytest.raises(NotFittedError):
        pb.BayesClassifier().sample()
    with pytest.raises(pb.PplbayesError, match="needs a posterior"):
        pb.BayesClassifier(inference="ml").fit(X, y).predict_interval(X)
    assert not hasattr(pb.BayesClassifier().fit(X, y), "params_")


def test_score_samples_is_the_mixture_density():
    clf = pb.BayesClassifier(inference="ml").fit(X, y)
    parts = [stats.multivariate_normal(X[y == k].mean(), X[y == k].cov(ddof=0)).pdf(X) / 3 for k in range(3)]
    np.testing.assert_allclose(clf.score_samples(X), np.log(sum(parts)))


def test_samples_follow_the_fit():
    rows, labels = pb.BayesClassifier(inference="ml", class_prior=[0.7, 0.3, 0]).fit(X, y).sample(20_000)
    assert np.bincount(labels) / 20_000 == pytest.approx([0.7, 0.3], abs=0.015)
    np.testing.assert_allclose(rows[labels == 1].cov(), X[y == 1].cov(ddof=0), atol=0.02)


def test_interval_of_an_empty_row_is_the_beta_interval_of_the_class_share():
    interval = pb.BayesClassifier().fit(X[40:100], y[40:100]).predict_interval(X[:1] * np.nan, prob=0.8)
    assert interval[0, 0] == pytest.approx(stats.beta(11, 51).ppf([0.1, 0.9]), abs=0.01)


def test_intervals_narrow_with_more_rows_and_ignore_the_batch():
    few, many = (pb.BayesClassifier().fit(X[::step], y[::step]) for step in (10, 1))
    widths = [np.diff(clf.predict_interval(X[50:]), axis=2).mean() for clf in (few, many)]
    assert widths[0] > 2 * widths[1]
    np.testing.assert_allclose(few.predict_interval(X[70:71])[0], few.predict_interval(X)[70])


def test_one_seed_gives_one_result_and_survives_pickling():
    holed = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    first, again, other = (pb.BayesClassifier(random_state=seed).fit(holed, y) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.predict_proba(X), pickle.loads(pickle.dumps(again)).predict_proba(X))
    assert 0 < np.abs(first.predict_proba(X) - other.predict_proba(X)).max() < 0.03


def test_em_on_its_iteration_cap_is_not_converged():
    holed = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    with pytest.warns(pb.FitWarning, match="had not converged after 2"):
        pb.BayesClassifier(inference=pb.ML(max_iter=2)).fit(holed, y)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    steps = [
        (i, j) for i in progress.track(range(2), "outer", 2) for j in progress.track(range(2), "inner", 2)
    ]
    assert len(steps) == 4
    assert ("outer" in stream.getvalue(), "inner" in stream.getvalue()) == (is_terminal, False)


@pytest.mark.slow
def test_closed_forms_import_neither_pymc_nor_arviz(tmp_path):
    script = f"""
import sys, pplbayes as pb
assert "sklearn" not in sys.modules
for inference in ("ml", "mode", "posterior"):
    pb.BayesClassifier(inference=inference).fit([[0], [1], [5], [7]], [0, 0, 1, 1]).save({str(tmp_path / "m.nc")!r})
    pb.load({str(tmp_path / "m.nc")!r}).predict([[2]])
print(sorted(name for name in sys.modules if name.startswith(("pymc", "pytensor", "arviz"))))
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


def test_integer_column_labels_are_names_too():
    numbered = pd.DataFrame(X.to_numpy())
    backwards = numbered[[3, 2, 1, 0]]
    expected = pb.BayesClassifier().fit(numbered, y).predict_proba(numbered)
    for training, new in [(numbered, backwards), (backwards, numbered)]:
        np.testing.assert_allclose(
            pb.BayesClassifier().fit(training, y).predict_proba(new), expected, atol=1e-9
        )


def test_odd_cells_are_read_or_refused():
    holed, fit = X.mask(X > 7), pb.BayesClassifier(inference="ml").fit
    expected = fit(holed, y).predict_proba(holed)
    durations = holed.assign(**{X.columns[0]: pd.to_timedelta(holed[X.columns[0]], "h")})
    for same in (holed.astype("Float64").to_numpy(), durations):
        np.testing.assert_allclose(fit(same, y).predict_proba(same), expected, atol=1e-6)
    for cells, message in [
        ([[1]] * 150, "holds lists"),
        ([f"{n},5" for n in range(150)], "has '0,5' in row 0"),
    ]:
        with pytest.raises(pb.DataError, match=message):
            fit(X.assign(odd=cells), y)
