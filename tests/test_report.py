"""The page is complete, self-contained and repeatable, and users' text stays text in it."""

import base64
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot as plt
from scipy.special import logsumexp, ndtr
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import pplbayes as pb
from pplbayes import report
from pplbayes.evaluation.figures import plane

LABELS = ["<script>alert(1)</script>", "$x_1$", "=1+1"]
COLUMNS = ['"><img src=x>', r"$\bad{$", "_温度\x07"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.text = path.read_text(encoding="utf-8"), [], ""
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    @property
    def drawings(self):
        return [
            ElementTree.fromstring(base64.b64decode(img["src"].partition(",")[2])) for img in self.all("img")
        ]


def rows(n_rows=90, n_features=3, n_classes=3):
    y = np.arange(n_rows) % n_classes
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, n_features)) + 1.5 * rng.normal(size=(n_classes, n_features))[y], y


def awkward_comparison():
    X, y = rows()
    frame = pd.DataFrame(X, pd.Index([f"<b>{n}" for n in range(90)], name="<i>id"), COLUMNS)
    frame.iloc[0, 0] = np.nan
    models = {"<u>$m$": pb.Gaussian(), "refuses gaps": GaussianNB()}
    options = {"loss": {(LABELS[0], LABELS[1]): 5}, "reject_cost": 0.3, "cv": 2, "sizes": [4]}
    return pb.compare(frame, np.array(LABELS)[y], models, ["ml", pb.Posterior(draws=200)], **options)


@pytest.fixture(scope="module")
def awkward():
    return awkward_comparison()


@pytest.fixture(scope="module")
def page(awkward, tmp_path_factory):
    return Page(awkward.to_html(tmp_path_factory.mktemp("report") / "page.html", title="<script>title"))


@pytest.fixture(scope="module")
def plain():
    return pb.compare(*rows(), inference=["ml", "posterior"], cv=2, sizes=[5])


@pytest.mark.slow
def test_the_page_has_every_part_in_order(page, awkward):
    assert [section["id"] for section in page.all("section")] == [
        *("verdict", "cost", "scores", "learning", "reliability"),
        *("columns", "decisions", "regions", "limits", "checks", "findings", "settings"),
    ]
    assert all(sentence in page.text for sentence in awkward.verdict)
    for phrase in (
        "missing at random",
        "only if the model does",
        "Failed. ",
        "Rank plots",
        "Pareto",
        "Seed",
        "pymc ",
    ):
        assert phrase in page.text
    assert len(page.all("img")) == len(page.all("figcaption")) == 9
    assert all(img["alt"] for img in page.all("img"))


@pytest.mark.slow
def test_chains_and_pareto_k_are_reported_only_where_they_exist(awkward):
    table = awkward.table[["r_hat", "ess", "divergences", "max_pareto_k"]]
    assert table.notna().all(axis=1).tolist() == table.notna().any(axis=1).tolist() == [False, True, False]
    final = awkward.classifiers["<u>$m$", "posterior"].fit_.convergence
    assert table["r_hat"].iloc[1] >= final.max_rhat
    assert table["ess"].iloc[1] <= final.min_ess


@pytest.mark.slow
def test_the_page_is_self_contained(page):
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe", "object", "embed"}
    assert all(img["src"].startswith("data:") for img in page.all("img"))
    assert {link["href"] for link in page.all("a")} <= {
        f"#{section['id']}" for section in page.all("section")
    }
    assert not re.search(r"https?://|url\(|@import", page.source)
    assert len(page.source) < 2_000_000


@pytest.mark.slow
def test_users_text_stays_text(page):
    assert not re.search("<script|<img src=x|<u>|<i>id|<b>[0-9]", page.source)
    assert all(text in page.text for text in [*LABELS, "<script>title", "<u>$m$"])
    drawn = {text for drawing in page.drawings for text in drawing.itertext()}
    assert {*LABELS, *COLUMNS[:2], "_温度 ", "<u>$m$ (ml)"} <= drawn
    assert not any(node.tag.endswith("script") for drawing in page.drawings for node in drawing.iter())


@pytest.mark.slow
def test_one_seed_gives_one_page_and_matplotlib_is_left_alone(page, awkward, tmp_path):
    again = awkward_comparison()
    timed = {
        key: replace(each, figures=awkward.outcomes[key].figures) for key, each in again.outcomes.items()
    }
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        settings, open_figures = dict(mpl.rcParams.copy()), plt.get_fignums()
        source = Page(replace(again, outcomes=timed).to_html(tmp_path / "again.html", "<script>title")).source
        assert (dict(mpl.rcParams.copy()), plt.get_fignums()) == (settings, open_figures)
    assert source.partition("Written")[0] == page.source.partition("Written")[0]


@pytest.mark.slow
@pytest.mark.parametrize(("n_features", "n_classes"), [(1, 2), (3, 35), (200, 2)])
def test_pages_of_every_shape(n_features, n_classes, tmp_path):
    X, y = rows(12 * n_classes, n_features, n_classes)
    result = pb.compare(X, y, inference=["ml", "posterior"], cv=2, sizes=None)
    page = Page(result.to_html(tmp_path / "page.html"))
    assert len(page.drawings) == 5
    assert len(page.source) < 2_000_000


def test_a_page_for_one_classifier_without_probabilities(tmp_path):
    page = Page(pb.compare(*rows(), RidgeClassifier(), cv=2, sizes=None).to_html(tmp_path / "page.html"))
    assert [section["id"] for section in page.all("section")] == [
        "verdict",
        "scores",
        "decisions",
        "findings",
        "settings",
    ]
    assert not re.search(r"\bnan\b", page.text)


def test_figures_show_the_tables_and_display_in_a_notebook(plain):
    lines = plain.plot_learning_curves(["error"]).axes[0].lines
    assert [line.get_ydata()[-1] for line in lines] == pytest.approx(plain.table["error"].tolist())
    figure, decided = plain.plot_confusion([("gaussian", "ml")]), plain.predictions("gaussian (ml)")
    counts = pd.crosstab(decided["label"], decided["action"]).to_numpy()
    assert [int(text.get_text()) for text in figure.axes[0].texts] == counts.ravel().tolist()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_bayes_error_is_that_of_the_fitted_densities():
    X, y = rows(200, 1, 2)
    [limits] = pb.compare(X, y, pb.Gaussian("tied"), "ml", cv=2, sizes=None).limits.values()
    means = np.array([X[y == label].mean() for label in (0, 1)])
    distance = np.ptp(means) / (X[:, 0] - means[y]).std()
    assert limits.bayes_error.value == pytest.approx(ndtr(-distance / 2), abs=1e-6)
    assert limits.bhattacharyya.value == pytest.approx(np.exp(-(distance**2) / 8) / 2)


def test_regions_integrate_out_the_other_features(plain):
    X, y = rows()
    regions = plane(plain, None, ["x2", "x0"])
    corner = [[regions.limits[0][0], regions.limits[1][1]]]
    expected = pb.BayesClassifier(inference="ml").fit(X[:, [2, 0]], y).predict_log_proba(corner)
    np.testing.assert_allclose(regions.log_proba["gaussian (ml)"][0, -1], expected[0], atol=1e-9)
    assert regions.others == "integrated out"


def test_regions_are_a_slice_if_a_model_refuses_gaps(plain, monkeypatch):
    predict_joint = pb.BayesClassifier.predict_joint

    def refusing(self, X, **options):
        if np.isnan(X).any():
            raise pb.ModelError("No gaps.")
        return predict_joint(self, X, **options)

    monkeypatch.setattr(pb.BayesClassifier, "predict_joint", refusing)
    regions = plane(plain, None)
    assert regions.others == "held at their medians"
    np.testing.assert_allclose(logsumexp(regions.log_proba["gaussian (ml)"], axis=-1), 0, atol=1e-9)


def test_regions_choose_features_that_add_to_each_other_and_outline_no_tiny_class():
    rng, y = np.random.default_rng(0), np.append(np.arange(200) % 2, [2, 2])
    strong, weak, noise = rng.normal(size=(3, 202)) + np.outer([3, 1.5, 0], y)
    X = pd.DataFrame(
        {"noise": noise, "strong": strong, "twin": strong + 0.1 * noise**2, "weak": weak, "flat": 1.0}
    )
    regions = plane(pb.compare(X, y, inference="ml", cv=2, sizes=None), None)
    assert regions.features[0] in ("strong", "twin")
    assert regions.features[1] == "weak"
    assert list(regions.outlines) == [0, 1]


def test_the_second_feature_parts_the_classes_that_the_first_confuses():
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 3)) + np.array([[0, 0, 0], [0, 0, 3], [12, 9, 0]])[y]
    assert plane(pb.compare(X, y, inference="ml", cv=2, sizes=None), None).features == ["x0", "x2"]


@pytest.mark.slow
def test_arviz_plots_pick_out_what_is_wrong():
    rng = np.random.default_rng(0)
    draws, replicas, observed = (
        rng.normal(size=(4, 200, 5)),
        rng.normal(size=(2, 10, 80, 5)),
        rng.normal(size=(80, 5)),
    )
    draws[0, :, 3] += 50
    observed[:, 1] += 2
    coords = {"feature": list("abcde")}
    tree = xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset({"mu": (("chain", "draw", "feature"), draws)}, coords),
            "posterior_predictive": xr.Dataset(
                {"x": (("chain", "draw", "row", "feature"), replicas)}, coords
            ),
            "observed_data": xr.Dataset({"x": (("row", "feature"), observed)}, coords),
        }
    )
    stuck = report.plot_ranks(tree).axes[0]
    assert stuck.get_title("left") == "mu[d]"
    assert max(len(line.get_xdata()) for line in stuck.lines) > 10
    two_chains = xr.DataTree.from_dict({"posterior": tree["posterior"].to_dataset().isel(chain=[1, 2])})
    assert max(report.plot_ranks(two_chains).axes[0].get_ylim()) < 0.4
    assert report.plot_predictive(tree).axes[0].get_xlabel() == "b"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda result: result.plot_regions("other"), "fitted family"),
        (lambda result: result.plot_regions(features=["x0", "nope"]), "one or two of the features"),
        (lambda result: result.plot_ranks(("gaussian", "ml")), "posterior arm"),
        (lambda result: result.plot_confusion(["other"]), "No working arm"),
        (lambda result: result.plot_differences("speed"), "No two arms"),
        (lambda result: result.plot_learning_curves(["speed"]), "speed"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(plain, draw, message):
    with pytest.raises(pb.PplbayesError, match=message):
        draw(plain)
