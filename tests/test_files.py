"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import io
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pplbayes.cli.inputs import parse_class_prior, read_training
from pplbayes.data.files import Format, header_naming, read_labels, read_loss, read_sheet, write_csv
from pplbayes.decision import as_loss
from pplbayes.errors import DataError

CLEAN = "size,mass,kind\n1.5,1200,NA\n-2.25,,None\n3,0.5,é\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VALUES = [[1.5, 1200], [-2.25, np.nan], [3, 0.5]]


def saved(folder: Path, text: str, encoding: str = "utf-8") -> Path:
    path = folder / "data.csv"
    path.write_bytes(text.encode(encoding))
    return path


def read(folder, text, case="check", drop=None, **form):
    path = saved(folder, text, form.get("encoding", "utf-8"))
    return read_training(path, Format(**form), "kind", case, drop, None)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", ";"),
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace("1200", "1.200,0"),
        SEMICOLONS.replace("1200", "1\u00a0200"),
        "sep=;\n" + SEMICOLONS,
        "Survey, 2020\n\n" + SEMICOLONS,
        "Survey,,\nkind,,\n,,\n" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("size,mass,kind", "Size,MASS,Kind"),
        CLEAN.replace("1200", '"1,200"').replace("-", "\u2212"),
        normalize("NFD", CLEAN),
        '"","size","mass","kind"\n"1",1.5,1200,"NA"\n"2",-2.25,NA,"None"\n"3",3,.5,"é"\n',
        "Unnamed: 0,size,mass,kind\n0,1.5,1.2e3,NA\n1,-2.25,,None\n2,3,0.5,é",
        *(CLEAN.replace(",,", f",{code},") for code in ("N/A", "?", "nan", "#N/A")),
    ],
)
def test_the_same_table_however_it_was_saved(tmp_path, text):
    training = read(tmp_path, text)
    np.testing.assert_array_equal(training.X, VALUES)
    assert training.X.columns.str.lower().tolist() == ["size", "mass"]
    assert training.y.tolist() == ["NA", "None", "é"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(tmp_path, encoding):
    with pytest.raises(DataError, match=f"--encoding {encoding}"):
        read_sheet(saved(tmp_path, CLEAN, encoding), Format(), header_naming(["kind"]))
    assert read(tmp_path, CLEAN, encoding=encoding).y.iloc[-1] == "é"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("size,kind\n", "no rows below"),
        ("kind\na\nb\n", "no feature"),
        ("size mass kind\n1 2 a\n", "--separator"),
        (CLEAN.replace("kind", "kinds"), "Did you mean 'kinds'"),
        (CLEAN.replace("mass", "size"), "columns 1 and 2 are both named 'size'"),
        (CLEAN.replace("mass", ""), "--drop 'column 2'"),
        ("Title\n\n" + CLEAN.replace("3,", "three,"), "line 6, column 'size': 'three'"),
        (CLEAN.replace("3,", "inf,"), "line 4, column 'size': 'inf'"),
        (CLEAN.replace("3,", "1e999,"), "line 4, column 'size'.*too large"),
        (CLEAN.replace("3,", "1_0,"), "line 4, column 'size'"),
        (CLEAN.replace("None", ""), "no label in column 'kind' on line 3"),
        (CLEAN.replace("None", "na"), r"'NA' \(line 2\) and 'na' \(line 3\).*--label-case"),
        (CLEAN.replace("None", '"None'), "line 3: a quotation mark"),
        (CLEAN.replace("3,", "3,1,"), "line 4 has 4 cells"),
        (CLEAN + "2.25,1200.5,Total\n", "line 5, column 'kind': 'Total' is a summary"),
        (CLEAN + "Source: field notes\n", "line 5 has 1 cell,"),
        (SEMICOLONS.replace("0,5", "0.5"), "line 4, column 'mass'.*decimal mark"),
        ("size;kind\n1.200;a\n3;b\n", "line 2, column 'size'.*decimals or thousands"),
        ('size,kind\n"1,200",a\n3,b\n', "line 2, column 'size'.*decimals or thousands"),
        ("size,kind\n" + "".join(f"1,{i}.5\n" for i in range(30)) + "1,0.5\n", "a measurement"),
        ("size,kind\n" + "".join(f"1,p{i}\n" for i in range(30)), "an identifier"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.2), (",", 1200)])
def test_the_decimal_option_settles_an_ambiguous_number(tmp_path, decimal, value):
    assert read(tmp_path, "size;kind\n1.200;a\n3;b\n", decimal=decimal).X["size"].tolist() == [value, 3]


def test_true_and_false_are_flags(tmp_path):
    np.testing.assert_array_equal(
        read(tmp_path, "ill,kind\nTRUE,a\nfalse,b\n,a\n").X["ill"].astype(float), [1, 0, np.nan]
    )


def test_labels_that_differ_in_case_can_be_kept_or_merged(tmp_path):
    text = "x,kind\n1,hid\n2,hId\n3,hId\n4,had\n"
    assert read(tmp_path, text, "keep").classes == ["hId", "had", "hid"]
    assert read(tmp_path, text, "merge").y.tolist() == ["hId", "hId", "hId", "had"]


@pytest.mark.parametrize(
    ("labels", "expected"), [(["10", "-1", "2.0", "2"], [10, -1, 2, 2]), (["007", "7"], ["007", "7"])]
)
def test_whole_number_labels_are_integers_and_codes_stay_text(tmp_path, labels, expected):
    assert read(tmp_path, "x,kind\n" + "".join(f"1,{label}\n" for label in labels)).y.tolist() == expected


def test_a_second_files_labels_are_matched_to_the_classes(tmp_path):
    sheet = read_sheet(saved(tmp_path, "x,kind\n1,ILL\n2,1\n"), Format(), header_naming(["kind"]))
    assert read_labels(sheet, "kind", classes=["1", "ill"]).tolist() == ["ill", "1"]
    with pytest.raises(DataError, match="line 2, column 'kind': 'ILL' is not among"):
        read_labels(sheet, "kind", "keep", classes=["1", "ill"])


def test_what_is_passed_over_is_said(tmp_path, capsys):
    read(tmp_path, "Title\n,n,kind\n" + "".join(f"r{i},{i},{i % 2}\n" + ",,\n" * (i == 3) for i in range(22)))
    said = capsys.readouterr().err
    for part in ("header is on line 2", "empty line 7", "taken for row names", "--id n"):
        assert part in said


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(
        st.tuples(
            st.floats(allow_infinity=False),
            st.floats(-1e4, 1e4).map(lambda value: round(value, 2)),
            st.sampled_from(["a", "b, c", "d;e", 'f "g"', "it's", "two\nlines"]),
        ),
        min_size=3,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
)
def test_any_written_table_is_read_back_exactly(tmp_path_factory, rows, separator, decimal):
    table = pd.DataFrame(rows, columns=["x", "y", "kind"])
    training = read(
        tmp_path_factory.mktemp("table"), table.to_csv(sep=separator, decimal=decimal, index=False)
    )
    np.testing.assert_array_equal(training.X, table[["x", "y"]])
    assert training.y.tolist() == table["kind"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "true,bad,good\nbad,0,5\ngood,1.5,0\n",
        ",Good,Bad\nGOOD,0,1.5\nBAD,5,0\n",
        "Costs, 2020\n\ntrue \\ action;bad;good\nbad;0;5\ngood;1,5;0\n",
        "Costs,,\n,action,\ntrue,bad,good\nbad,0,5\ngood,1.5,0\n",
        "bad,good,true\n0,5,bad\n1.5,0,good\n",
        "Action,True,Cost\ngood,bad,5\nbad,good,1.5\n",
    ],
)
def test_the_same_loss_however_it_was_saved(tmp_path, text):
    loss = read_loss(saved(tmp_path, text), ["bad", "good"], Format())
    assert as_loss(loss, ["bad", "good"]).costs.tolist() == [[0, 5], [1.5, 0]]


@pytest.mark.parametrize(
    ("text", "classes"),
    [(",0,1\n0,0,5\n1,1,0\n", [0, 1]), ("true,FALSE,TRUE\nFALSE,0,5\nTRUE,1,0\n", [False, True])],
)
def test_a_loss_file_names_classes_that_are_not_text(tmp_path, text, classes):
    assert as_loss(read_loss(saved(tmp_path, text), classes, Format()), classes).costs.tolist() == [
        [0, 5],
        [1, 0],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bad,0,5\ngood,1,0\n", "needs a header"),
        ("0,5\n1,0\n", "line 2: the true class '1'"),
        ("predicted,bad,good\nbad,0,1\ngood,5,0\n", "Transpose"),
        ("true,bad,good\nbaad,0,5\ngood,1,0\n", "line 2.*Did you mean 'bad'"),
        ("true,bad,good\nbad,0,\ngood,1,0\n", "line 2, column 'good': the cost is missing"),
        ("true,bad,good\nbad,0,high\ngood,1,0\n", "line 2, column 'good': 'high'"),
        ("true,,good\nbad,0,5\ngood,1,0\n", "column 2 has costs but no action"),
        ("true,action,cost\nbad,good,5\nbad,good,6\n", "line 3 .* again"),
    ],
)
def test_a_doubtful_loss_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_loss(saved(tmp_path, text), ["bad", "good"], Format())


def test_class_priors_as_typed():
    assert parse_class_prior("A, b=.25, =1+1=0.75", ["=1+1", "a, b"]) == {"a, b": 0.25, "=1+1": 0.75}
    assert parse_class_prior("-1=0.1,1=0.9", [-1, 1]) == {-1: 0.1, 1: 0.9}
    assert parse_class_prior("equal", [0, 1]) == {0: 0.5, 1: 0.5}
    for text, message in [("0.3,0.7", "0=0.5,1=0.5"), ("0=0.5,0=0.5", "twice"), ("0=30,1=70", "sums to 100")]:
        with pytest.raises(DataError, match=message):
            parse_class_prior(text, [0, 1])


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    cells = ["=1+1", "@a", "-a", "+1+1", "-1", "+2.5", "-", "007", "a=b"]
    assert write_csv(pd.DataFrame({"=id": cells, "risk": -0.5}), tmp_path / "out.csv")
    header, *rows = csv.reader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert header == ["'=id", "risk"]
    assert [row[0] for row in rows] == ["'=1+1", "'@a", "'-a", "'+1+1", *cells[4:]]
    assert rows[0][1] == "-0.5"
    assert not write_csv(pd.DataFrame({"action": [-1, "reject"]}), tmp_path / "out.csv")
