"""Mixed tables: products of families, and the reading of their columns."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone

import pplbayes as pb
from pplbayes.testing import check_family

rng = np.random.default_rng(0)
y = pd.Series(np.array(["no", "yes"])[np.arange(60) % 2])
ill = (y == "yes").to_numpy()
TABLE = pd.DataFrame(
    {
        "site": np.array(["arm", "leg", "head"])[rng.binomial(2, 0.3 + 0.3 * ill)],
        "mass": rng.normal(70 + 5 * ill, 8),
        "fever": rng.random(60) < 0.3 + 0.4 * ill,
        "visits": rng.poisson(2 + 2 * ill),
        "age": rng.normal(40 + 9 * ill, 9),
    }
)
HOLED = TABLE.mask(rng.random(TABLE.shape) < 0.1)


@pb.family(standardize=True)
def heavy(x):
    pm.StudentT("x", nu=4, mu=pm.Normal("mu", 0, 2), sigma=pm.HalfNormal("sigma", 1), observed=x)


def product():
    return pb.Columns({"visits": pb.Poisson(), "mass": heavy, "age": pb.Gaussian("diagonal")})


def test_the_default_for_a_mixed_table_says_which_column_got_what():
    clf = pb.BayesClassifier().fit(HOLED, y)
    text, numbers = ["site", "fever"], ["mass", "visits", "age"]
    assert clf.families_.to_dict() == dict.fromkeys(text, "categorical") | dict.fromkeys(numbers, "gaussian")
    assert any("categorical for 'site', 'fever'" in finding.message for finding in clf.diagnostics_)


def test_ml_is_the_product_of_the_parts():
    clf = pb.BayesClassifier(pb.Columns({"visits": pb.Poisson()}), "ml").fit(TABLE, y)
    own, row = TABLE[ill], TABLE.iloc[0]
    pair = own[["mass", "age"]]
    expected = stats.multivariate_normal.logpdf([row.mass, row.age], pair.mean(), pair.cov(ddof=0))
    expected += stats.poisson.logpmf(row.visits, own.visits.mean())
    expected += np.log((own.site == row.site).mean() * (own.fever == row.fever).mean())
    assert clf.predict_joint(TABLE[:1]).log_density[0, 1] == pytest.approx(expected)
    assert clf.params_["gaussian::mean"].sel({"label": "yes", "gaussian::feature": "age"}) == pytest.approx(
        own.age.mean()
    )


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.sampled_from(["mode", "posterior"]))
def test_order_and_weights_do_not_matter(seed, inference):
    draw = np.random.default_rng(seed)
    weights = draw.integers(1, 4, len(y))
    rows, columns = draw.permutation(np.repeat(np.arange(len(y)), weights)), draw.permutation(TABLE.columns)
    clf = pb.BayesClassifier(inference=inference)
    repeated = clone(clf).fit(TABLE.iloc[rows][columns], y.iloc[rows]).predict_proba(HOLED)
    np.testing.assert_allclose(clf.fit(TABLE, y, weights).predict_proba(HOLED), repeated, atol=1e-6)


def test_a_new_level_is_missing_and_flagged_unless_declared():
    new = TABLE[:2].assign(site=["foot", None])
    with pytest.warns(pb.FitWarning, match="1 of 2 rows have a value that training never showed"):
        decisions = pb.BayesClassifier().fit(TABLE, y).decide(new)
    assert decisions.unseen.tolist() == [True, False]
    assert (
        decisions.risk.tolist()
        == pb.BayesClassifier().fit(TABLE, y).decide(new.assign(site=None)).risk.tolist()
    )
    declared = TABLE.astype({"site": pd.CategoricalDtype(["arm", "leg", "head", "foot"])})
    clf = pb.BayesClassifier().fit(declared, y)
    assert not clf.decide(new).unseen.any()
    assert -np.inf < clf.score_samples(new[:1])[0] < clf.score_samples(new[:1].assign(site="leg"))[0]


def test_levels_are_matched_by_value_whatever_the_dtype():
    doors = pd.DataFrame({"doors": ["2", "4", "5more", "2", "2", "4"]})
    clf = pb.BayesClassifier().fit(doors, [0, 1, 1, 0, 0, 1])
    expected = clf.predict_proba(doors[:2])
    for cells in ([2, 4], [2.0, 4.0], pd.Categorical(["2", "4"], ["4", "2"])):
        np.testing.assert_array_equal(clf.predict_proba(pd.DataFrame({"doors": cells})), expected)
    np.testing.assert_array_equal(clf.predict_proba([["2"], ["4"]]), expected)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"P{n:03}" for n in range(60)], "identifiers"),
        (pd.date_range("2020-01-01", periods=6).repeat(10), "dates"),
        (["3/1/2020", "14/2/2020", "1 Mar 2020"] * 20, "dates"),
        ([f"the patient felt rather {n % 25} today" for n in range(60)], "free text"),
    ],
)
def test_identifiers_dates_and_text_are_never_silent_categories(cells, kind):
    with pytest.warns(pb.FitWarning, match=f"'extra' looks like {kind}"):
        clf = pb.BayesClassifier().fit(TABLE.assign(extra=cells), y)
    decisions = clf.decide(TABLE.assign(extra="anything"))
    assert clf.families_.extra == "ignored"
    pd.testing.assert_frame_equal(decisions, pb.BayesClassifier().fit(TABLE, y).decide(TABLE))


def test_a_constant_part_is_a_note_that_names_it():
    clf = pb.BayesClassifier().fit(TABLE[["site"]].assign(year=2020), y)
    assert [
        (f.severity, "'year'" in f.message) for f in clf.diagnostics_ if f.kind == "constant_columns"
    ] == [("note", True)]


def test_a_row_number_is_pointed_out():
    with pytest.warns(pb.FitWarning, match="'id' looks like a row number"):
        pb.BayesClassifier().fit(TABLE.assign(id=np.arange(1, 61)), y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (pb.Columns({"weight": pb.Gaussian()}), "names the column 'weight'"),
        (pb.Columns({"mass": pb.Gaussian(), ("age", 1): pb.Gaussian()}), "'mass' more than once"),
        (pb.Columns({"mass": "gaussian"}), "Give it one family"),
        (pb.Columns({"site": pb.Gaussian()}), "takes numbers, but the column 'site' holds categories"),
        (pb.Columns({"site": heavy}), "'site' holds categories, but 'heavy' gives it a continuous"),
        (pb.Columns({tuple(TABLE): None}), "No column is left"),
    ],
)
def test_a_wrong_assignment_names_the_column(model, message):
    with pytest.raises(pb.PplbayesError, match=message):
        pb.BayesClassifier(model, "ml").fit(TABLE, y)


def test_samples_look_like_the_table():
    rows, labels = pb.BayesClassifier(inference="ml").fit(TABLE, y).sample(8000)
    own = rows[labels == "yes"]
    assert (list(rows), rows.fever.dtype) == (list(TABLE), bool)
    assert (own.site == "leg").mean() == pytest.approx((TABLE.site[ill] == "leg").mean(), abs=0.03)
    assert own.age.mean() == pytest.approx(TABLE.age[ill].mean(), abs=0.5)


def test_exact_loo_is_refitting():
    prior = pb.GaussianPrior(mean=50, mean_strength=0.01, covariance=80, strength=3)
    model = pb.Columns({"mass": pb.Gaussian(prior=prior), "age": pb.Gaussian(prior=prior)})

    def fit(rows):
        return pb.BayesClassifier(model).fit(TABLE[["mass", "age"]][rows], y[rows])

    loo = fit(y.index >= 0).loo(TABLE, y)
    assert loo.method == "exact"
    np.testing.assert_allclose(loo.log_proba[7], fit(y.index != 7).predict_log_proba(TABLE[7:8])[0])


def test_a_product_with_a_users_family_conforms():
    assert check_family(
        pb.Columns({("site", "fever", "visits"): None, "mass": heavy, "age": heavy}), TABLE, y
    ) == ["normalisation", "missing cells", "saving"]


@pytest.mark.slow
def test_a_product_with_a_sampled_part_has_every_member(tmp_path):
    clf = pb.BayesClassifier(product()).fit(HOLED, y)
    alone = [
        pb.BayesClassifier(model).fit(HOLED[columns], y).predict_joint(TABLE).log_density
        for model, columns in [
            (heavy, ["mass"]),
            (pb.Poisson(), ["visits"]),
            (pb.Gaussian("diagonal"), ["age"]),
            (None, ["site", "fever"]),
        ]
    ]
    np.testing.assert_allclose(clf.predict_joint(TABLE).log_density, sum(alone), atol=0.05)
    tree = clf.to_arviz(HOLED, y)
    assert {"heavy::mu", "gaussian-diagonal::mean"} < set(tree.posterior)
    assert tree.log_likelihood.x.mean(("chain", "draw")).sum() == pytest.approx(
        clf.loo(HOLED, y).in_sample.sum(), abs=15
    )
    low, high = np.moveaxis(clf.predict_interval(TABLE), -1, 0)
    assert ((low < clf.predict_proba(TABLE)) & (clf.predict_proba(TABLE) < high)).all()
    assert "heavy::yes::mu" in clf.to_pymc(HOLED, y).named_vars
    clf.save(tmp_path / "model.nc")
    loaded = pb.load(tmp_path / "model.nc", heavy, data=(HOLED, y))
    np.testing.assert_array_equal(loaded.predict_proba(HOLED), clf.predict_proba(HOLED))
