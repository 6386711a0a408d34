"""The three commands, run through the real entry point."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris, load_wine

import pplbayes as pb
from pplbayes.cli import main
from pplbayes.cli.models import load_family
from pplbayes.cli.names import FAMILIES, in_options

MODELS = Path(__file__).parent.parent / "models"
THREE_CLASSES = "x,kind\n-1,a\n1,a\n0,b\n2,b\n1,c\n3,c\n"
HEADER = "import pymc as pm\nimport pplbayes as pb\n\n"
BOUNDED = HEADER + (
    "@pb.family\ndef bounded(x):\n    pm.Beta('x', pm.HalfNormal('a', 5, dims='feature'), 2, observed=x)\n"
)


class Run(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds iris.csv and small.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("PPLBAYES_TRACEBACK", raising=False)
    iris = load_iris(as_frame=True)
    iris.data.assign(kind=iris.target_names[iris.target]).to_csv("iris.csv", index=False)
    Path("small.csv").write_text(THREE_CLASSES)

    def run(command, code=0):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        result = Run(stop.value.code, *capsys.readouterr())
        assert result.code == code, result.err
        assert "Traceback" not in result.err
        return result

    return run


def predictions():
    return pd.read_csv("out.csv", dtype={"id": str, "action": str})


def test_help_and_version_import_nothing_heavy():
    script = (
        "import sys, contextlib; from pplbayes.cli import main\n"
        "for line in ('--version', '--help', 'compare --help', 'fit --help', 'predict --help'):\n"
        "    with contextlib.suppress(SystemExit): main(line.split())\n"
        "print({'numpy', 'pandas', 'sklearn', 'pymc', 'arviz'} & set(sys.modules))"
    )
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert (lines[0], lines[-1]) == (f"pplbayes {pb.__version__}", "set()")


def test_fit_and_predict_give_the_known_probabilities_with_ids_in_order(run):
    Path("new.csv").write_text("note;X;id\nu;0;007\nv;;002\nw;2,5;010\n")
    run("fit small.csv --label KIND --inference ml --out m.nc")
    result = run("predict m.nc new.csv --id id --out out.csv")
    table = predictions()
    assert list(table) == ["id", "action", "risk", "p_a", "p_b", "p_c"]
    assert table["id"].tolist() == ["007", "002", "010"]
    assert table["action"].tolist() == ["a", "a", "c"]
    np.testing.assert_allclose(table.iloc[:2, 3:], [[0.5741, 0.3482, 0.0777], [1 / 3] * 3], atol=1e-4)
    np.testing.assert_allclose(table["risk"], 1 - table.iloc[:, 3:].max(axis=1))
    assert "does not use 'note'" in result.err
    assert "missing cells in 1 row" in result.err


def test_a_new_prior_loss_and_reject_cost_need_no_refit(run):
    Path("new.csv").write_text("x\n0\n9\n")
    Path("loss.csv").write_text("true,action,cost\nc,a,50\nc,b,50\n")
    run("fit small.csv --label kind --inference ml --class-prior a=.1,b=.1,c=.8 --out m.nc")
    result = run(
        "predict m.nc new.csv --loss loss.csv --reject-cost .7 --class-prior a=.5,b=.3,c=.2 --out out.csv"
    )
    joint = stats.norm([0, 1, 2]).pdf(0) * [0.5, 0.3, 0.2]
    np.testing.assert_allclose(predictions().iloc[0, 2:].astype(float), joint / joint.sum())
    assert predictions()["action"].tolist() == ["reject", "c"]
    assert "Choosing 'a' when the true class is 'c' costs 50." in result.err
    run("predict m.nc new.csv --out out.csv")
    assert predictions()["action"].tolist() == ["c", "c"]


def test_a_model_saved_from_python_keeps_its_loss(run):
    pb.BayesClassifier(inference="ml", loss={(30, 4): 100}).fit(
        pd.DataFrame({"x": [-1, 1, 0, 2]}), [4, 4, 30, 30]
    ).save("m.nc")
    run("predict m.nc small.csv --out out.csv")
    assert list(predictions()) == ["action", "risk", "p_4", "p_30"]
    assert set(predictions()["action"]) == {"30"}


@pytest.mark.parametrize(("name", "covariance"), [("gaussian", "full"), ("gaussian-tied", "tied")])
def test_the_command_line_agrees_with_the_library(run, name, covariance):
    run(f"fit iris.csv --label kind --model {name} --out m.nc")
    run("predict m.nc iris.csv --out out.csv")
    X = pd.read_csv("iris.csv")
    y = X.pop("kind")
    expected = pb.BayesClassifier(pb.Gaussian(covariance=covariance)).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(predictions().iloc[:, 2:], expected, atol=1e-9)


def birds():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    columns = {
        "mass": rng.normal(size=60) + y,
        "eggs": rng.poisson(2 + y),
        "doors": np.array(["2", "4", "more"])[rng.integers(2, size=60) + y],
        "ringed": rng.random(60) < 0.3 + 0.4 * y,
    }
    X = pd.DataFrame(columns)
    X.assign(kind=y).to_csv("birds.csv", index=False)
    return X, y


@pytest.mark.parametrize(
    ("options", "families", "said"),
    [
        ("", {}, "gaussian for 'mass', 'eggs'; categorical for 'doors', 'ringed'"),
        ("--model gaussian-tied", {("mass", "eggs"): "gaussian-tied"}, "categorical for 'doors'"),
        ("--column EGGS=poisson", {"eggs": "poisson"}, "poisson for 'eggs'"),
        (
            "--model gaussian-diagonal --column eggs=poisson",
            {"mass": "gaussian-diagonal", "eggs": "poisson"},
            "poisson",
        ),
        ("--calibrate", {}, "categorical"),
    ],
)
def test_a_mixed_table_is_modelled_as_asked_and_said(run, options, families, said):
    X, y = birds()
    assert said in run(f"fit birds.csv --label kind {options} --out m.nc").err
    run("predict m.nc birds.csv --out out.csv")
    model = pb.Columns({names: load_family(name) for names, name in families.items()})
    expected = pb.BayesClassifier(model, calibrate="calibrate" in options).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(predictions().iloc[:, 2:], expected, atol=1e-9)


def test_categories_that_look_numeric_or_are_new_when_predicting(run):
    X, y = birds()
    Path("new.csv").write_text("mass,eggs,doors,ringed\n0,1,4,1\n0,1,3,1\n0,1,,1\n")
    run("fit birds.csv --label kind --out m.nc")
    assert "'doors' has '3' (first on line 3)" in run("predict m.nc new.csv --flags --out out.csv").err
    new = pd.DataFrame({"mass": 0, "eggs": 1, "doors": ["4", None, None], "ringed": True})
    np.testing.assert_allclose(
        predictions()[["p_0", "p_1"]], pb.BayesClassifier().fit(X, y).predict_proba(new)
    )
    assert predictions()["unseen"].tolist() == [False, True, False]


def test_identifiers_and_dates_are_named_once_and_never_saved(run):
    X, y = birds()
    names, days = [f"secret{n}" for n in range(60)], pd.date_range("2020", periods=60)
    X.assign(kind=y, name=names, day=days, n=range(60)).to_csv("all.csv", index=False)
    said = run("fit all.csv --label kind --out m.nc").err
    assert [said.count(part) for part in ("--id name", "--drop day", "--id n\n", "column 'n'")] == [1] * 4
    assert b"secret" not in Path("m.nc").read_bytes()


def test_every_family_is_called_what_it_calls_itself():
    assert [load_family(name).name for name in FAMILIES] == list(FAMILIES)


@pytest.mark.parametrize(
    ("python", "options"),
    [
        ('Use pb.Gaussian("tied") or "diagonal".', "Use --model gaussian-tied or --model gaussian-diagonal."),
        ("Use pb.LogNormal() or pb.Gaussian().", "Use --model lognormal or --model gaussian."),
        ("Use pb.Posterior(target_accept=0.95).", "Use --target-accept 0.95."),
        (
            "Raise draws and tune in pb.Posterior(), or use standardize=True.",
            "Raise --draws and --tune, or use standardize=True.",
        ),
        (
            "Raise max_iter in pb.ML(), or use inference='posterior'.",
            "Raise --max-iter, or use --inference posterior.",
        ),
        (
            "Put @pb.family above pm.Normal('x', observed=x).",
            "Put @pb.family above pm.Normal('x', observed=x).",
        ),
    ],
)
def test_messages_name_options_where_there_are_some(python, options):
    assert in_options(python) == options


@pytest.mark.slow
def test_auto_and_discriminative_fits_predict_as_the_library_does(run):
    X, y = birds()
    assert "weight" in run("fit birds.csv --label kind --model auto --out m.nc").out
    run("predict m.nc birds.csv --out out.csv")
    np.testing.assert_allclose(
        predictions().iloc[:, 2:], pb.AutoClassifier().fit(X, y).predict_proba(X), atol=1e-9
    )

    X[["mass"]].assign(kind=y).to_csv("mass.csv", index=False)
    Path("loss.csv").write_text("true,action,cost\n1,0,6\n")
    run(
        "fit mass.csv --label kind --model gaussian-diagonal --inference discriminative "
        "--objective error --loss loss.csv --out m.nc"
    )
    run("predict m.nc mass.csv --out out.csv")
    clf = pb.BayesClassifier(pb.Gaussian("diagonal"), pb.Discriminative("error"), loss={(1, 0): 6})
    np.testing.assert_allclose(predictions()["risk"], clf.fit(X[["mass"]], y).decide(X)["risk"], atol=1e-4)


@pytest.mark.slow
def test_a_users_family_gets_the_numeric_columns_or_those_named(run):
    birds()
    Path("robust.py").write_text((MODELS / "robust.py").read_text())
    results = []
    for options in ("--model robust.py", "--column mass,eggs=robust.py"):
        said = run(f"fit birds.csv --label kind {options} --inference mode --out m.nc").err
        assert "robust for 'mass', 'eggs'; categorical for 'doors', 'ringed'" in said
        assert "predict m.nc DATA --model robust.py" in said
        run("predict m.nc birds.csv --model robust.py --out out.csv")
        results.append(predictions())
    pd.testing.assert_frame_equal(*results)


def test_labels_stay_text_on_the_terminal_and_in_a_spreadsheet(run):
    Path("odd.csv").write_text("x,kind\n-1,=1+1\n1,=1+1\n9,[/bold]\n11,[/bold]\n19,-1\n21,-1\n")
    run("fit odd.csv --label kind --inference ml --out m.nc")
    assert "[/bold] 2" in run("predict m.nc odd.csv --out out.csv").out
    assert predictions()["action"].unique().tolist() == ["'=1+1", "[/bold]", "-1"]


def test_a_finding_is_printed_once(run):
    Path("line.csv").write_text("x,z,kind\n1,1,flat\n2,2,flat\n3,3,flat\n1,5,b\n2,1,b\n4,4,b\n")
    result = run("fit line.csv --label kind --inference ml --out m.nc")
    [finding] = pb.load("m.nc").diagnostics_
    assert result.err.count(finding.message) == 1
    assert "FitWarning" not in result.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere.csv --label kind --out o", "nowhere.csv: No such file"),
        ("fit . --label kind --out o", "directory"),
        ("fit iris.csv --label knid --out o", "Did you mean 'kind'"),
        ("fit iris.csv --label kind --drop kind --out o", "is the label"),
        ("fit iris.csv --label kind --model gausian --out o", "Did you mean 'gaussian'"),
        ("fit iris.csv --label kind --model none.py --out o", "no model file"),
        ("fit iris.csv --label kind --inference map --out o", "decision rule"),
        ("fit iris.csv --label kind --inference nuts --out o", "--sampler nuts"),
        ("fit iris.csv --label kind --inference ml --draws 50 --out o", "--draws applies only"),
        ("fit iris.csv --label kind --class-prior setosa=1 --out o", "leaves out the class"),
        ("fit iris.csv --label kind --encoding klingon --out o", "not an encoding"),
        ("fit iris.csv --label kind --out no/o", "folder no does not exist"),
        ("fit iris.csv --label kind --out .", "not a regular file"),
        ("compare iris.csv --label kind --test iris.csv --cv 3 --out o", "not both"),
        ("compare iris.csv --label kind --test small.csv --out o", "'a' is not among the classes"),
        ("fit iris.csv --label kind --objective error --out o", "only to --inference discriminative"),
        ("fit iris.csv --label kind --draws 3 --out o", "--draws must be"),
        ("fit iris.csv --label kind --model auto --inference ml --out o", "Leave out --inference"),
        ("fit small.csv --label kind --model auto --column x=poisson --out o", "its own families"),
        ("fit small.csv --label kind --column x --out o", "COL=FAMILY"),
        ("fit small.csv --label kind --column z=poisson --out o", "no column 'z'"),
        ("fit small.csv --label kind --column kind=poisson --out o", "is the label"),
        ("fit small.csv --label kind --column x=poisson --column X=gamma --out o", "twice"),
        ("fit iris.csv --label kind --model poisson --out o", "5.1 in line 2, but the family poisson"),
        ("compare small.csv --label kind --out o", "Use --cv 2."),
        ("predict iris.csv iris.csv --out o", "iris.csv"),
    ],
)
def test_a_mistake_gets_a_short_message_and_writes_nothing(run, command, message):
    error = run(command, code=1).err.partition("Error: ")[2]
    assert message in error
    assert len(error.splitlines()) == 1
    assert sorted(path.name for path in Path().iterdir()) == ["iris.csv", "small.csv"]


def test_predict_refuses_rows_that_do_not_fit_the_model(run):
    run("fit small.csv --label kind --out m.nc")
    Path("risk.csv").write_text("x,risk\n1,high\n")
    assert "lacks the column 'x'" in run("predict m.nc iris.csv --out o", code=1).err
    assert "which the model uses" in run("predict m.nc small.csv --drop x --out o", code=1).err
    assert "name of an output column" in run("predict m.nc risk.csv --id risk --out o", code=1).err


@pytest.mark.parametrize(
    "command",
    [
        "fit link.csv --label kind",
        "compare iris.csv --label kind --test small.csv",
        "compare iris.csv --label kind --loss ./small.csv",
        "predict small.csv iris.csv",
        "predict m.nc iris.csv --train small.csv",
    ],
)
def test_no_output_replaces_an_input(run, command):
    Path("link.csv").symlink_to("small.csv")
    assert "would overwrite" in run(f"{command} --out small.csv", code=1).err
    assert Path("small.csv").read_text() == THREE_CLASSES


@pytest.mark.parametrize(
    ("source", "spec", "message"),
    [
        ("x = 1\ndef broken(:\n", "m.py", "m.py, line 2"),
        ("x = 1\n\nimport nowhere\n", "m.py", "m.py, line 3: ModuleNotFoundError"),
        ("def plain(x): ...\n", "m.py:plain", "Put @pb.family on the line above 'plain'"),
        ("import pplbayes as pb\na = b = pb.Gaussian()\n", "m.py", "several models: 'a', 'b'"),
        ("import pplbayes as pb\na = pb.Gaussian()\n", "m.py:c", "no model 'c'"),
        ("raise SystemExit\n", "m.py", "exits when it is loaded"),
    ],
)
def test_a_faulty_model_file_is_explained(run, source, spec, message):
    Path("m.py").write_text(source)
    assert message in run(f"fit small.csv --label kind --model {spec} --out o", code=1).err


@pytest.mark.slow
def test_compare_with_a_loss_groups_and_baselines(run):
    pd.read_csv("iris.csv").assign(bed=np.arange(150) % 10, id=np.arange(150)).to_csv("beds.csv", index=False)
    Path("loss.csv").write_text("true,action,cost\nvirginica,versicolor,4\n")
    result = run(
        "compare beds.csv --label kind --group bed --id id --loss loss.csv --cv 3 --no-curves --out r.html"
    )
    X = pd.read_csv("iris.csv")
    y = X.pop("kind")
    loss = {("virginica", "versicolor"): 4}
    table = pb.compare(X, y, cv=3, loss=loss, groups=(np.arange(150) % 10).astype(str), sizes=None).table
    printed = [line.split() for line in result.out.splitlines()]
    for (model, inference), scores in table[["risk", "log_loss", "error", "brier"]].iterrows():
        assert [model, inference, *(f"{score:.4f}" for score in scores)] in printed
    assert "logistic" in result.out
    assert "virginica" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_an_error_inside_a_model_names_its_line_and_fails_only_its_own_arms(run):
    Path("m.py").write_text(HEADER + "@pb.family\ndef broken(x):\n    pm.Normall('x', observed=x)\n")
    assert "m.py, line 6" in run("fit iris.csv --label kind --model m.py --out o", code=1).err
    command = "compare iris.csv --label kind --model m.py --test iris.csv --no-curves --out r.html"
    assert "Every arm failed" in run(command, code=1).err
    assert not Path("r.html").exists()
    result = run(f"{command} --model gaussian-diagonal --no-baselines")
    assert (result.out + result.err).count("Normall") == 1
    assert "m.py, line 6" in result.out
    assert Path("r.html").exists()


@pytest.mark.slow
def test_flagged_rows_are_named_and_marked_on_request(run):
    Path("m.py").write_text(BOUNDED)
    Path("rates.csv").write_text("x,kind\n.1,a\n.2,a\n.3,a\n.7,b\n.8,b\n.9,b\n")
    Path("new.csv").write_text("id,x\nfine,.5\nodd,7\n")
    run("fit rates.csv --label kind --model m.py --inference mode --out m.nc")
    assert "--model" in run("predict m.nc new.csv --out out.csv", code=1).err
    result = run("predict m.nc new.csv --model m.py:bounded --id id --out out.csv")
    assert "1 of 2 rows are impossible" in result.err
    assert "id 'odd'" in result.err
    assert list(predictions()) == ["id", "action", "risk", "p_a", "p_b"]
    run("predict m.nc new.csv --model m.py --flags --out out.csv")
    assert predictions()["impossible"].tolist() == [False, True]


@pytest.mark.slow
def test_training_rows_reach_the_model_file_only_on_request(run):
    wine = load_wine(as_frame=True).frame
    wine.groupby("target").head(6).to_csv("train.csv", index=False)
    wine.iloc[[50, 70, 170]].to_csv("new.csv", index=False)
    Path("robust.py").write_text((MODELS / "robust.py").read_text())
    fit = "fit train.csv --label target --model robust.py --draws 100 --chains 2 --out m.nc"
    predict = "predict m.nc new.csv --model robust.py --out out.csv"

    assert "--train train.csv" in run(fit).err
    assert "--train" in run(predict, code=1).err
    run(f"{predict} --train new.csv", code=1)
    run(f"{predict} --train train.csv")
    with_file = predictions()
    assert "share it only" in run(f"{fit} --include-data").err
    run(predict)
    pd.testing.assert_frame_equal(predictions(), with_file)


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_stops_quietly_and_keeps_the_old_output(run):
    Path("m.py").write_text("import time\nprint('working', flush=True)\ntime.sleep(60)\n")
    Path("m.nc").write_text("old")
    command = [
        sys.executable,
        "-m",
        "pplbayes",
        "fit",
        "iris.csv",
        "--label=kind",
        "--model=m.py",
        "--out=m.nc",
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    ) as process:
        assert process.stdout.readline() == "working\n"
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    assert process.returncode == 130
    assert err.splitlines()[-1] == "Interrupted."
    assert "Traceback" not in err
    assert Path("m.nc").read_text() == "old"
