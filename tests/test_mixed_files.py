"""Files with categories, flags and holes: each column gets its type, and keeps it in a second file."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pplbayes.data.files import Format, header_naming, read_features, read_features_like, read_sheet
from pplbayes.errors import DataError


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    path = tmp_path_factory.mktemp("mixed") / "data.csv"

    def sheet(cells, **form):
        pd.DataFrame({"n": range(len(cells)), "x": cells}).to_csv(path, index=False)
        return read_sheet(path, Format(separator=",", **form), header_naming(["x"]))

    return sheet


def listed(features):
    return [None if pd.isna(cell) else cell for cell in features.X["x"]]


@pytest.mark.parametrize(
    ("cells", "expected", "note"),
    [
        (["red", "", "?", "none", "N/A"], ["red", None, None, "none", None], None),
        (["EU", "NA"], ["EU", None], "NA is a missing value"),
        (
            ["new  york", "New York", " New York ", "Rome"],
            ["New York"] * 3 + ["Rome"],
            "--category-case keep",
        ),
        (["TRUE", "false", ""], [True, False, None], None),
        (["2", "4", "more"] * 3, ["2", "4", "more"] * 3, "read as categories"),
        (["5 mg", "10 mg", "20 mg"] * 3, ["5 mg", "10 mg", "20 mg"] * 3, None),
        (["0", "low", "high"], ["0", "low", "high"], None),
        (["1", "NA", "2.5"], [1, None, 2.5], None),
        (["", "NA"], [None, None], None),
    ],
)
def test_a_column_gets_its_type(sheet, cells, expected, note):
    features = read_features(sheet(cells), ["x"])
    assert listed(features) == expected
    assert [note in each for each in features.notes] == [True] * (note is not None)


def test_case_can_be_kept_and_numbers_can_be_categories(sheet):
    assert listed(read_features(sheet(["Aa", "AA", "aa"], category_case="keep"), ["x"])) == ["Aa", "AA", "aa"]
    assert listed(read_features(sheet(["1", "1.0", "07"]), ["x"], categorical=["x"])) == ["1", "1", "07"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["0", "1"] * 20 + ["l"], "line 42, column 'x': 'l'"),
        (["0.5", "1.5", "low"] * 5, "line 4, column 'x': 'low'"),
        ([*map(str, range(12)), *["n.d."] * 30], "line 14, column 'x': 'n.d.'"),
        ([f"{n} kg" for n in range(12)], "line 2, column 'x': '0 kg' is a number with a unit"),
        (["39.1 mm", "39.5 mm", "46 mm"], "with a unit"),
        ([f"${n}.50" for n in range(12)], "with a unit"),
    ],
)
def test_measurements_never_become_categories(sheet, cells, message):
    with pytest.raises(DataError, match=message + ".*--column x=categorical or --drop x"):
        read_features(sheet(cells), ["x"])


@pytest.mark.parametrize(
    ("levels", "cells", "expected"),
    [
        (("2", "4", "more"), ["2", "4.0", ""], ["2", "4", None]),
        ((2, 4), ["2", "4.0"], [2, 4]),
        (("EU", "NA"), ["eu", "NA", "?"], ["EU", "NA", None]),
        ((False, True), ["TRUE", "0", "yes"], [True, False, True]),
        (("red",), ["", ""], [None, None]),
    ],
)
def test_a_second_file_is_read_by_the_known_levels(sheet, levels, cells, expected):
    features = read_features_like(sheet(cells), ["x"], {"x": levels})
    assert (listed(features), features.notes) == (expected, [])


def test_a_new_or_ambiguous_level_is_named(sheet):
    [note] = read_features_like(sheet(["AA", "aA", "B"]), ["x"], {"x": ("AA", "Aa")}).notes
    assert "has 'aA', 'B' (first on line 3)" in note


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["a b", "A  B", "c", "C", "é", "e\u0301", "", "NA"]), min_size=1, max_size=9))
def test_a_file_reads_the_same_by_its_own_levels(sheet, cells):
    first = read_features(sheet([*cells, "d"]), ["x"])
    again = read_features_like(sheet([*cells, "d"]), ["x"], {"x": tuple(np.unique(first.X["x"].dropna()))})
    assert listed(again) == listed(first)
