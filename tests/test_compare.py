"""compare() against scikit-learn's cross-validation, and on awkward requests."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as selection
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pplbayes as pb

ML, POSTERIOR, BAYES = ("gaussian", "ml"), ("gaussian", "posterior"), ("GaussianNB", "sklearn")


def blobs(n_rows=60, n_classes=2, gap=1.5, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)) + gap * y[:, None], columns=["a", "b"])
    return X.set_axis([f"r{n}" for n in range(n_rows)]), np.array(["pear", "apple", "fig"])[y]


def quick(X, y, models=None, **options):
    return pb.compare(X, y, GaussianNB() if models is None else models, **{"sizes": None} | options)


def held_out(result, arm=None):
    return result.predictions(arm).filter(like="p_").to_numpy()


def test_every_arm_matches_cross_val_predict():
    X, y = blobs(n_classes=3)
    result = quick(X, y, [pb.Gaussian(), GaussianNB()], random_state=3)
    assert result.table.index.tolist() == [ML, ("gaussian", "mode"), POSTERIOR, BAYES]
    folds = selection.StratifiedKFold(5, shuffle=True, random_state=3)
    for arm, estimator in {
        ML: pb.BayesClassifier(inference="ml"),
        POSTERIOR: pb.BayesClassifier(),
        BAYES: GaussianNB(),
    }.items():
        expected = selection.cross_val_predict(estimator, X, y, cv=folds, method="predict_proba")
        np.testing.assert_allclose(held_out(result, arm), expected, atol=1e-12)
        assert result.table.loc[arm, "log_loss"] == pytest.approx(log_loss(y, expected))
    assert result.predictions().index.equals(X.index)


@pytest.mark.parametrize(
    "cv",
    [
        selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        selection.ShuffleSplit(4, test_size=20, random_state=0),
        selection.LeaveOneOut(),
        [(np.arange(40), np.arange(40, 60))],
    ],
    ids=["repeated", "shuffled", "leave-one-out", "pairs"],
)
def test_any_splitter(cv):
    X, y = blobs()
    result = quick(X, y, cv=cv, sizes=[5])
    assert result.table.loc[BAYES, "error"] == pytest.approx(
        1 - selection.cross_val_score(GaussianNB(), X, y, cv=cv).mean()
    )
    assert result.learning_curves["error"].notna().all()


def test_a_test_set_is_matched_by_column_name():
    (X, y), (X_test, y_test) = blobs(), blobs(30, seed=1)
    result = quick(
        X, y, [pb.Gaussian(), GaussianNB()], inference="posterior", test=(X_test[["b", "a"]], y_test)
    )
    np.testing.assert_allclose(held_out(result, BAYES), GaussianNB().fit(X, y).predict_proba(X_test))
    np.testing.assert_allclose(
        held_out(result, POSTERIOR), result.classifiers[POSTERIOR].predict_proba(X_test)
    )
    assert len(result.loo) == 1


def test_groups_stay_whole_or_are_warned_of():
    X, y = blobs()
    groups = np.arange(60) // 5
    assert (quick(X, y, groups=groups).predictions().groupby(groups)["split"].nunique() == 1).all()
    assert not quick(X, y, groups=groups, cv=selection.LeaveOneGroupOut()).data_findings
    ignored = quick(X, y, groups=groups, cv=selection.KFold(3, shuffle=True, random_state=0))
    assert "rows of their own group in training" in " ".join(ignored.verdict)


def test_copies_of_a_row_do_not_leak():
    X, y = blobs(gap=0)
    X, y, nearest = pd.concat([X] * 3), np.tile(y, 3), KNeighborsClassifier(1)
    assert quick(X, y, nearest).table["error"].item() > 0.3
    leaky = quick(X, y, nearest, cv=selection.KFold(3))
    assert leaky.table["error"].item() == 0
    assert "identical row in training" in " ".join(leaky.verdict)
    assert "identical row in training" in " ".join(quick(X[:60], y[:60], test=(X[:20], y[:20])).verdict)


def test_rows_that_are_equal_by_chance_are_not_held_out_together():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    result = quick(rng.random((400, 2)) < 0.2 + 0.6 * y[:, None], y)
    assert result.predictions()["split"].value_counts().tolist() == [80] * 5
    assert "by chance" in result.data_findings[0].message


def test_a_class_absent_from_training_is_scored_as_a_mistake_and_named():
    X, y = blobs()
    y[7] = "fig"
    result = quick(X, y, pb.Gaussian(), inference="posterior", baselines=True, class_prior=[0.45, 0.1, 0.45])
    assert not result.failures
    assert all(result.predictions(arm).loc["r7", "p_fig"] == 0 for arm in result.table.index)
    assert "The class 'fig' was absent" in " ".join(result.verdict)


def test_a_class_prior_moves_the_probabilities_and_reweights_the_rows():
    X, y = blobs(61)
    prior, folds = {"apple": 0.9, "pear": 0.1}, selection.KFold(3)
    result = quick(X, y, [pb.Gaussian(), GaussianNB()], inference="ml", cv=folds, class_prior=prior)
    for arm, estimator in {
        ML: pb.BayesClassifier(inference="ml", class_prior=[0.9, 0.1]),
        BAYES: GaussianNB(priors=[0.9, 0.1]),
    }.items():
        expected = selection.cross_val_predict(estimator, X, y, cv=folds, method="predict_proba")
        np.testing.assert_allclose(held_out(result, arm), expected)
        wrong = result.predictions(arm).eval("label != action").groupby(y).mean()
        assert result.table.loc[arm, "error"] == pytest.approx(wrong @ pd.Series(prior))


def test_costs_follow_their_rows():
    X, y = blobs()
    stakes = np.random.default_rng(0).uniform(0.1, 20, 60)
    result = quick(X, y, loss={("apple", "pear"): stakes})
    rows = result.predictions()
    says_pear = rows["p_apple"] * stakes < rows["p_pear"]
    assert (says_pear == (rows["action"] == "pear")).all()
    cost = np.where(y == "apple", says_pear * stakes, ~says_pear)
    assert result.table.loc[BAYES, "risk"] == pytest.approx(cost.mean())


def test_weights_count_as_repeated_rows():
    X, y = blobs()
    weights = np.random.default_rng(0).integers(0, 4, 60)
    fold, repeated = np.arange(60) % 3, np.repeat(np.arange(60), weights)
    models = [pb.Gaussian(), make_pipeline(StandardScaler(), GaussianNB(var_smoothing=0))]
    weighted = quick(X, y, models, cv=selection.PredefinedSplit(fold), sample_weight=weights)
    copied = quick(X.iloc[repeated], y[repeated], models, cv=selection.PredefinedSplit(fold[repeated]))
    pd.testing.assert_frame_equal(
        weighted.table.loc[:, :"claimed_risk"], copied.table.loc[:, :"claimed_risk"]
    )
    refusing = quick(X, y, [GaussianNB(), KNeighborsClassifier()], sample_weight=weights)
    assert "takes no sample weights" in refusing.failures["KNeighborsClassifier", "sklearn"]


def test_arms_get_distinct_names():
    methods = ["posterior", pb.Posterior(draws=200), "ml", "ml"]
    models = [pb.Gaussian(), pb.BayesClassifier(pb.Gaussian(), "mode"), GaussianNB(), GaussianNB()]
    assert quick(*blobs(), models, inference=methods, cv=2).table.index.tolist() == [
        POSTERIOR,
        ("gaussian", "posterior, draws=200"),
        ML,
        ("gaussian 2", "mode"),
        BAYES,
        ("GaussianNB 2", "sklearn"),
    ]


def test_a_classifier_without_probabilities_is_scored_on_its_decisions():
    X, y = blobs()
    result = quick(X, y, RidgeClassifier(), cv=selection.KFold(3))
    expected = 1 - selection.cross_val_score(RidgeClassifier(), X, y, cv=selection.KFold(3)).mean()
    assert result.table["error"].item() == pytest.approx(expected)
    assert result.table["log_loss"].isna().all()
    assert result.metric == "error"


def test_scikit_learn_arms_take_text_and_sparse_rows():
    texts, y = [f"{word} number{n}" for n, word in enumerate(["win", "lunch"] * 10)], ["spam", "ham"] * 10
    assert quick(texts, y, make_pipeline(CountVectorizer(), MultinomialNB())).table["error"].item() == 0
    assert quick(CountVectorizer().fit_transform(texts), y, MultinomialNB()).table["error"].item() == 0


def test_a_failed_arm_keeps_its_row_and_its_reason():
    X, y = blobs()
    X.iloc[3, 0] = np.nan
    result = quick(X, y, [pb.Gaussian(), GaussianNB()], inference="ml", cv=2)
    assert "NaN" in result.failures[BAYES]
    assert result.table["failure"].notna().tolist() == result.table["error"].isna().tolist() == [False, True]
    with pytest.raises(pb.FitError, match=r"Every arm failed.*NaN"):
        quick(X, y)


def test_warnings_become_findings():
    X = np.random.default_rng(0).normal(size=(12, 8))
    with warnings.catch_warnings(action="error"):
        result = quick(X, np.arange(12) % 2, pb.Gaussian(), inference="ml", cv=3)
    assert any(
        finding.severity != "note" and "likelihood" in finding.message for finding in result.findings[ML]
    )


def test_learning_curves_share_their_subsets_and_keep_the_class_shares():
    X, y = blobs(90, n_classes=3)
    y[y == "fig"] = "pear"
    models = {"one": GaussianNB(), "two": GaussianNB(), "prior": DummyClassifier()}
    curves = pb.compare(X, y, models, sizes=[3, 10]).learning_curves.set_index(
        ["model", "rows_per_class", "repeat"]
    )
    pd.testing.assert_frame_equal(curves.loc["one"], curves.loc["two"])
    assert curves.index.unique("rows_per_class").tolist() == [3, 10, 24]
    np.testing.assert_allclose(curves["log_loss"].xs("prior"), np.log(3) - 2 / 3 * np.log(2))


def test_disagreements_are_the_rows_whose_actions_differ():
    result = quick(*blobs(24, gap=0.5), pb.Gaussian(), inference=["ml", "posterior"], cv=2)
    plug_in, predictive = result.predictions(ML), result.predictions(POSTERIOR)
    differing = plug_in[plug_in["action"] != predictive["action"]]
    assert len(differing)
    assert result.disagreements["plug_in_action"].to_dict() == differing["action"].to_dict()


def test_loo_matches_the_classifier_and_arviz_ranks_the_densities():
    X, y = load_iris(return_X_y=True)
    X = X * 1e100  # every density underflows
    models = {"round": pb.Gaussian("spherical"), "full": pb.Gaussian()}
    result = quick(X, y, models, inference="posterior", cv=2)
    loo = {name: pb.BayesClassifier(model).fit(X, y).loo(X, y) for name, model in models.items()}
    assert result.table.loc[("full", "posterior"), "elpd_loo"] == pytest.approx(loo["full"].log_density.sum())
    assert result.loo.loc[("full", "posterior"), "log_loss"] == pytest.approx(
        log_loss(y, np.exp(loo["full"].log_proba))
    )
    gaps = loo["round"].log_density - loo["full"].log_density
    assert result.loo_compare.index.tolist() == [("full", "posterior"), ("round", "posterior")]
    np.testing.assert_allclose(
        result.loo_compare.iloc[1][["elpd_diff", "dse"]].astype(float), [gaps.sum(), gaps.std() * 150**0.5]
    )
    assert result.loo_compare["weight"].iloc[0] > 0.8


def test_one_seed_gives_one_result():
    forest = RandomForestClassifier(3)
    first, again, other = (held_out(quick(*blobs(), forest, cv=2, random_state=seed)) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    assert forest.random_state is None


X, Y = blobs()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "too few folds"),
        ({"cv": 40}, "largest class has 30 rows"),
        ({"cv": 0.2}, "Give a number of folds"),
        ({"cv": selection.GroupKFold(3)}, "groups"),
        ({"cv": [(np.arange(40), np.arange(30, 60))]}, "must not overlap"),
        ({"cv": [(np.arange(0, 60, 2), [1])]}, "fewer than two classes"),
        ({"cv": []}, "no split"),
        ({"cv": selection.LeavePOut(10)}, "too many"),
        ({"groups": [1, 2]}, "60 rows"),
        ({"groups": [None] + [1] * 59}, "no group in row 0"),
        ({"test": X}, "test must be"),
        ({"test": (X[["a"]], Y)}, "lacks the column 'b'"),
        ({"test": (X[:1], ["kiwi"])}, "label 'kiwi'"),
        ({"test": (X[:1], ["pear"]), "class_prior": [0.5, 0.5]}, "No scored row has the class 'apple'"),
        ({"loss": np.ones((7, 2, 2))}, "costs for 7 rows"),
        ({"sizes": [0]}, "whole numbers"),
        ({"sizes": [99]}, "largest class has 24"),
        ({"models": []}, "empty"),
        ({"models": pb.Gaussian}, "instance"),
        ({"models": blobs}, "@pb.family"),
        ({"models": LinearRegression()}, "regressor"),
        ({"inference": "map"}, "decision rule"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"X": X.assign(b=X["b"].mask(X.index == "r9", np.inf))}, "'b' is infinite in row 'r9'"),
        ({"y": ["pear"] * 60}, "one class"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(pb.PplbayesError, match=message):
        pb.compare(**{"X": X, "y": Y} | options)


@pytest.mark.slow
def test_a_closed_form_comparison_imports_neither_pymc_nor_arviz():
    script = (
        "import sys, pplbayes as pb; from sklearn.datasets import load_iris;"
        "repr(pb.compare(*load_iris(return_X_y=True), sizes=None));"
        "print([name for name in sys.modules if name.startswith(('pymc', 'arviz'))])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.slow
def test_workers_give_the_same_numbers_for_a_family_defined_in_a_function():
    import pymc as pm

    @pb.family(standardize=True)
    def local(x):
        pm.Normal("x", pm.Normal("mu", 0, 2, dims="feature"), pm.HalfNormal("sigma", 1), observed=x)

    options = {"inference": "ml", "cv": 2, "sizes": [5]}
    models = [local, pb.BayesClassifier(), RandomForestClassifier(3)]
    serial, parallel = (pb.compare(X, Y, models, n_jobs=n, **options) for n in (1, 2))
    assert not parallel.failures
    pd.testing.assert_frame_equal(
        serial.table.drop(columns="seconds"), parallel.table.drop(columns="seconds")
    )
    pd.testing.assert_frame_equal(serial.learning_curves, parallel.learning_curves)
    assert parallel.plot_regions().axes
