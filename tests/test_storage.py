"""Saved models."""

import json
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.datasets import load_iris

import pplbayes as pb
from pplbayes import storage
from tests.formats.write import QUERIES, heavy

X, y = load_iris(return_X_y=True, as_frame=True)
HOLED = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
FORMATS = Path(__file__).parent / "formats"


def student(nu=4, prior=2, standardize=True, location="mu"):
    def heavy(x):
        mu = pm.Normal(location, 0, prior, dims="feature")
        pm.StudentT("x", nu=nu, mu=mu, sigma=pm.HalfNormal("sigma", 1, dims="feature"), observed=x)

    return pb.family(heavy, standardize=standardize)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


@pytest.mark.parametrize("inference", ["ml", "mode", "posterior"])
@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
def test_a_fit_comes_back_whole(path, covariance, inference):
    model = pb.Gaussian(
        covariance, pb.GaussianPrior(mean={X.columns[0]: 5.0}, covariance=X.var(), strength=4)
    )
    loss = {(1, 2): 5, **{(k, "refer"): 0.1 for k in range(3)}}
    clf = pb.BayesClassifier(model, inference, class_prior=[0.5, 0.3, 0.2], loss=loss, random_state=3).fit(
        HOLED, y
    )
    clf.save(path)
    loaded = pb.load(path)
    pd.testing.assert_frame_equal(loaded.decide(HOLED), clf.decide(HOLED), check_exact=True)
    pd.testing.assert_frame_equal(loaded.sample(5)[0], clf.sample(5)[0])
    assert (loaded.diagnostics_, loaded.label_name_) == (clf.diagnostics_, "target")
    np.testing.assert_allclose(clone(loaded).fit(HOLED, y).predict_proba(X), clf.predict_proba(X))


@pytest.mark.parametrize(
    "names",
    [
        ["pear", "é/::<b>"],
        [30, 4],
        [True, False],
        [2.0, 1.0],
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    ],
)
def test_labels_keep_their_type(path, names):
    clf = pb.BayesClassifier(loss=[[0, 1], [2, 0]]).fit(X[:100], np.repeat(names, 50))
    clf.save(path)
    loaded = pb.load(path)
    assert loaded.classes_.dtype == clf.classes_.dtype
    assert loaded.predict(X[::50]).tolist() == clf.predict(X[::50]).tolist()


def test_a_users_family_is_needed_and_must_be_unchanged(path):
    clf = pb.BayesClassifier(student(), "mode").fit(X, y)
    clf.save(path)
    np.testing.assert_array_equal(pb.load(path, student()).predict_proba(X), clf.predict_proba(X))
    with pytest.raises(pb.StorageError, match=r"your own family 'heavy'.*model="):
        pb.load(path)
    changes = {
        "densities": {"nu": 4.01},
        "priors": {"prior": 3},
        "standardize": {"standardize": False},
        "parameters": {"location": "m"},
    }
    for what, change in changes.items():
        with pytest.raises(pb.StorageError, match=f"its {what}"):
            pb.load(path, student(**change))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pplbayes.FitWarning")
def test_training_rows_reach_the_file_only_when_asked(path):
    rows = X[::10] + np.random.default_rng(0).normal(0, 0.01, (15, 4))
    clf = pb.BayesClassifier(student(), pb.Posterior("laplace", draws=100)).fit(rows, y[::10])
    assert clf.fit_.needs_data
    expected, cell = clf.predict_proba(X[::5]), rows.to_numpy()[3, 2].tobytes()
    clf.save(path)
    assert cell not in path.read_bytes()
    with pytest.raises(pb.DataError, match=r"data=\(X, y\)"):
        pb.load(path, student())
    with pytest.raises(pb.DataError, match="not the rows"):
        pb.load(path, student(), data=(X[::10], y[::10]))
    np.testing.assert_array_equal(
        pb.load(path, student(), data=(rows, y[::10])).predict_proba(X[::5]), expected
    )
    clf.save(path, include_data=True)
    assert cell in path.read_bytes()
    np.testing.assert_array_equal(pb.load(path, student()).predict_proba(X[::5]), expected)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    clf = pb.BayesClassifier().fit(X, y)
    clf.save(path)
    before = path.read_bytes()

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(storage.netcdf, "write_arrays", full_disk)
    with pytest.raises(pb.StorageError, match="No space left"):
        clf.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_foreign_damaged_and_newer_files_are_refused(path):
    clf = pb.BayesClassifier(inference="ml").fit(X, y)
    clf.save(path)
    whole, number = path.read_bytes(), clf.fit_.stack["mean"][0, 0, 0].tobytes()
    xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    for content in (
        path.read_bytes(),
        b"a,b\n1,2\n",
        b"",
        whole[: len(whole) // 2],
        whole.replace(number, bytes(8)),
    ):
        path.write_bytes(content)
        with pytest.raises(pb.StorageError, match="not a pplbayes model, or is damaged"):
            pb.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "a") as file:
        file.attrs["pplbayes_format"] = storage.FORMAT_VERSION + 1
    with pytest.raises(pb.StorageError, match="Upgrade"):
        pb.load(path)


def test_a_file_can_name_only_built_in_families(path):
    pb.BayesClassifier().fit(X, y).save(path)
    with h5netcdf.File(path, "a") as file:
        header = json.loads(file["fit"].attrs["header"])
        header["model"] = {"built_in": "print", "settings": {}}
        file["fit"].attrs["header"] = json.dumps(header)
    with pytest.raises(pb.StorageError, match="not a pplbayes model"):
        pb.load(path)


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
def test_every_format_still_opens(version):
    """Each folder holds files written by that format's release, and what they then predicted."""
    folder = FORMATS / str(version)
    for name, expected in json.loads((folder / "predictions.json").read_text()).items():
        clf = pb.load(folder / f"{name}.nc", heavy if name == "users" else None)
        np.testing.assert_allclose(clf.predict_joint(QUERIES, correct=False).proba, expected, atol=1e-9)


def test_a_moved_limit_is_a_changed_family(path):
    def censored(upper):
        return pb.family(
            lambda x: pm.Censored("x", pm.Normal.dist(pm.Normal("mu", 0, 9), 1), None, upper, observed=x)
        )

    pb.BayesClassifier(censored(5000), "ml").fit(X, y).save(path)
    with pytest.raises(pb.StorageError, match="its densities differ"):
        pb.load(path, censored(6000))


def test_a_model_indexed_by_a_column_saves(path):
    @pb.family
    def by_site(x):
        pm.Categorical("site", pm.Dirichlet("p", np.ones(2)), observed=x[:, 0])
        pm.Normal("value", pm.Normal("mu", 0, 9, shape=2)[x[:, 0].astype("int64")], 1, observed=x[:, 1])

    rows = np.column_stack([np.arange(150) % 2, X.iloc[:, 2]])
    clf = pb.BayesClassifier(by_site, "mode").fit(rows, y)
    clf.save(path)
    np.testing.assert_array_equal(pb.load(path, by_site).predict_proba(rows), clf.predict_proba(rows))
    with pytest.raises(pb.DataError, match="out of range"):
        clf.predict([[7, 1.0]])


def test_identifiers_stay_out_of_the_file(path):
    with pytest.warns(pb.FitWarning, match="looks like identifiers"):
        clf = pb.BayesClassifier().fit(X.assign(patient_id=[f"Smith{n // 3}" for n in range(150)]), y)
    clf.save(path)
    assert b"Smith" not in path.read_bytes()
