"""compare() and its report on mixed tables, and with calibrated, discriminative and automatic arms."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import pplbayes as pb
from pplbayes.data.intake import as_table
from pplbayes.evaluation.baselines import TunedLogistic
from pplbayes.evaluation.figures import plane
from pplbayes.evaluation.redundancy import redundant_columns

FOLDS = KFold(2)


def table(n_rows=80):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 2
    columns = {
        "mass": rng.normal(size=n_rows) + y,
        "isle": np.array(["north", "south", "west"])[rng.integers(2, size=n_rows) + y],
        "ringed": rng.random(n_rows) < 0.3 + 0.4 * y,
        "eggs": rng.poisson(2 + y),
    }
    X = pd.DataFrame(columns)
    X.loc[[3, 50], "isle"] = None
    return X, y


def quick(X, y, models=None, inference="posterior", **options):
    return pb.compare(X, y, models, inference, **{"cv": FOLDS, "sizes": None} | options)


def held_out(result, arm=None):
    return result.predictions(arm).filter(like="p_").to_numpy()


def by_hand(estimator, X, y):
    return cross_val_predict(estimator, X, y, cv=FOLDS, method="predict_proba")


@pytest.mark.filterwarnings("ignore::pplbayes.FitWarning")
@pytest.mark.parametrize("inference", ["ml", "posterior"])
def test_a_mixed_table_needs_no_preparation_and_no_level_leaks_into_training(inference):
    X, y = table()
    X.loc[0, "isle"] = "rare"
    result = quick(X, y, inference=inference)
    np.testing.assert_allclose(held_out(result), by_hand(pb.BayesClassifier(inference=inference), X, y))
    assert result.families["columns"].tolist() == ["gaussian", "categorical", "categorical", "gaussian"]
    assert "unseen rows" in [finding.kind for finding in result.findings[result.best]]


def test_a_family_for_numbers_gets_the_numeric_columns():
    X, y = table()
    product = pb.Columns({("mass", "eggs"): pb.Gaussian("tied")})
    np.testing.assert_allclose(
        held_out(quick(X, y, pb.Gaussian("tied"))), by_hand(pb.BayesClassifier(product), X, y)
    )


def test_a_columns_type_is_the_same_in_every_fold():
    X, y = table()
    X["doors"] = pd.Series([2, 4, 4] * 26 + ["more"] * 2, dtype=object)  # only numbers in the first fold
    X["late"] = [None] * 40 + ["a", "b"] * 20  # only holes in it
    X["town"] = [f"t{n % 23}" for n in range(80)]  # as varied as identifiers in it
    result = quick(X, y, baselines=True)
    assert not result.failures
    assert set(result.families.loc[["doors", "late", "town"], "columns"]) == {"categorical"}
    declared = X.astype({"doors": str}).astype(dict.fromkeys(["doors", "late", "town"], "category"))
    without = held_out(quick(declared.drop(columns="town"), y))
    assert np.abs(held_out(quick(declared, y)) - without).max() > 1e-6


def test_identifiers_are_ignored_by_every_arm_and_named_once():
    X, y = table()
    named = quick(
        X.assign(name=[f"bird{n}" for n in range(80)]), y, None, ["ml", "posterior"], baselines=True
    )
    plain = quick(X, y, None, ["ml", "posterior"], baselines=True)
    np.testing.assert_allclose(named.table["log_loss"], plain.table["log_loss"])
    assert " ".join(named.verdict).count("looks like identifiers") == 1
    assert named.findings == plain.findings


def test_a_mass_is_not_ranked_against_a_density():
    models = {
        "counts": pb.Columns({"eggs": pb.Poisson()}),
        "full": pb.Gaussian(),
        "tied": pb.Gaussian("tied"),
    }
    assert set(quick(*table(), models).loo_compare.index.unique("model")) == {"full", "tied"}


def test_a_bad_cell_is_named_by_its_row_and_not_by_its_place_in_a_fold():
    X, y = table()
    X.loc[61, "eggs"] = -1
    with pytest.raises(pb.FitError, match="-1 in row 61,"):
        quick(X, y, pb.Columns({"eggs": pb.Poisson()}))


def test_rows_given_as_lists_keep_their_numbers():
    X, y = table()
    np.testing.assert_allclose(held_out(quick(X.to_numpy().tolist(), y)), held_out(quick(X, y)))


def test_the_logistic_baseline_is_ridge_regression_on_filled_one_hot_columns():
    X, y = table()
    X.loc[7, "mass"] = np.nan
    fitted = TunedLogistic().fit(X, y)
    numbers = X[["mass", "eggs"]].fillna(X["mass"].mean())
    levels = pd.get_dummies(X[["isle", "ringed"]].fillna(X["isle"].mode()[0]).astype(str))
    design = pd.concat([(numbers - numbers.mean()) / numbers.std(ddof=0), levels], axis=1)
    peer = LogisticRegression(alpha=fitted.model_.alpha_, tol=1e-9).fit(design, y)
    np.testing.assert_allclose(fitted.predict_proba(X), peer.predict_proba(design), atol=2e-3)


def test_overconfidence_is_named_with_its_remedy_which_works():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = (rng.normal(size=400) + y)[:, None] + 0.2 * rng.normal(size=(400, 8))
    result = quick(X, y, {"naive": pb.Gaussian("diagonal")}, "mode", calibrate=True)
    expected = by_hand(pb.BayesClassifier(pb.Gaussian("diagonal"), "mode", calibrate=True), X, y)
    np.testing.assert_allclose(held_out(result, ("calibrated naive", "mode")), expected)
    assert result.best == ("calibrated naive", "mode")
    verdict = " ".join(result.verdict)
    assert "naive (mode) is overconfident" in verdict
    assert "The remedy is calibrate=True" in verdict
    assert "Calibrating naive (mode) takes its log loss" in verdict


@pytest.mark.slow
def test_discriminative_training_sees_the_loss_and_the_class_prior():
    X, y = table()
    X, method = X[["mass"]], pb.Discriminative(objective="error")
    options = {"loss": {(1, 0): 6}, "class_prior": [0.7, 0.3]}
    told = by_hand(pb.BayesClassifier(pb.Gaussian("diagonal"), method, **options), X, y)
    untold = by_hand(pb.BayesClassifier(pb.Gaussian("diagonal"), method, class_prior=[0.7, 0.3]), X, y)
    np.testing.assert_allclose(
        held_out(quick(X, y, pb.Gaussian("diagonal"), method, **options)), told, atol=1e-6
    )
    assert np.abs(told - untold).max() > 0.01


@pytest.mark.slow
def test_an_automatic_arm_shows_what_it_chose(tmp_path):
    X, y = table()
    result = quick(X, y, pb.AutoClassifier())
    np.testing.assert_allclose(held_out(result, "auto"), by_hand(pb.AutoClassifier(), X, y), atol=1e-9)
    pd.testing.assert_frame_equal(result.choices["auto"], pb.AutoClassifier().fit(X, y).choices_)
    assert "What auto chose" in result.to_html(tmp_path / "page.html").read_text(encoding="utf-8")


def test_regions_lie_over_the_measurements_with_the_rest_integrated_out():
    X, y = table()
    regions = plane(quick(X, y, pb.Columns({"eggs": pb.Poisson()}), "ml"), None)
    assert regions.features == ["mass"]
    expected = pb.BayesClassifier(inference="ml").fit(X[["mass"]], y)
    np.testing.assert_allclose(
        regions.log_proba["columns (ml)"][0], expected.predict_log_proba([[regions.limits[0][0]]])[0]
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mixed", "categorical", "sparse"])
def test_each_figure_is_drawn_or_left_out_with_a_reason(kind, tmp_path):
    X, y = table()
    X.loc[::7, "mass"] = np.nan
    counts = sparse.csr_array(np.random.default_rng(0).poisson(0.3, (80, 30)))
    X = {"mixed": X, "categorical": X[["isle", "ringed"]], "sparse": counts}[kind]
    result = quick(X, y, None, ["ml", pb.Posterior(draws=200)], baselines=True, sizes=[4])
    assert not result.failures
    assert result.learning_curves["error"].notna().all()
    page = result.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
    for absence in ("There are no decision regions", "There is no predictive check"):
        assert (absence in page) == (kind != "mixed")
    assert ("Rank plots of" in page) == (kind == "mixed")
    assert ("isle, ringed" in page) == (kind != "sparse")


def messages(X, y):
    return [finding.message for finding in redundant_columns(as_table(X), y)]


def test_duplicates_of_a_column_or_of_the_label_are_pointed_out():
    X, y = table()
    assert messages(X, y) == []
    X["pounds"] = (X["mass"] * 2.2).round(2).mask(X.index % 9 == 0)
    X["code"] = X["isle"].map({"north": 7, "south": 1, "west": 4})
    X["fate"], X["score"] = np.where(y, "kept", "lost"), y + np.linspace(0, 0.9, 80) ** 2
    assert messages(X, y) == [
        "The column 'fate', 'score' duplicates the label: alone, it tells the class.",
        "The columns 'mass', 'pounds' duplicate each other.",
        "The columns 'isle', 'code' duplicate each other.",
    ]
    assert "'fate', 'score' duplicates the label" in " ".join(quick(X, y, inference="ml").verdict)


def test_rare_flags_and_few_rows_are_no_duplicates():
    rng = np.random.default_rng(0)
    assert messages(rng.poisson(0.02, (100, 200)), np.arange(100) % 2) == []
    assert messages(rng.normal(size=(12, 200)), np.arange(12) % 2) == []
