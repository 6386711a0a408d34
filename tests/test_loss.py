"""The forms of a loss and of a class prior, and how a loss is said back."""

from string import ascii_uppercase

import numpy as np
import pandas as pd
import pytest

from pplbayes.decision import Joint, as_class_prior, as_loss
from pplbayes.errors import DataError

CLASSES = ["bad", "good"]


def frame(values, index=CLASSES, columns=CLASSES):
    return pd.DataFrame(values, index=index, columns=columns)


@pytest.mark.parametrize(
    "loss",
    [
        [[0, 5], [1, 0]],
        {("bad", "good"): 5},
        {("good", "bad"): 1, ("bad", "good"): 5, ("bad", "bad"): 0},
        frame([[0, 1], [5, 0]], CLASSES[::-1], CLASSES[::-1]),
        frame([[0, 5], [1, 0]]).stack(),
        as_loss([[0, 1], [5, 0]], CLASSES[::-1]),
    ],
)
def test_every_form_gives_the_same_matrix(loss):
    parsed = as_loss(loss, CLASSES)
    assert parsed.costs.tolist() == [[0, 5], [1, 0]]
    assert parsed.actions.tolist() == CLASSES


def test_actions_beside_or_instead_of_the_classes():
    beside = as_loss({("bad", "refer"): 0.2, ("good", "refer"): 0.1, ("bad", "good"): 5}, CLASSES)
    assert beside.to_frame().loc["bad"].to_dict() == {"bad": 0, "good": 5, "refer": 0.2}
    instead = {("bad", "lend"): 5, ("good", "lend"): -1, ("bad", "refuse"): 0, ("good", "refuse"): 0}
    assert as_loss(instead, CLASSES).actions.tolist() == ["lend", "refuse"]
    assert as_loss(np.ones((4, 2, 3)), CLASSES).actions.tolist() == ["action_0", "action_1", "action_2"]


def test_a_parsed_loss_keeps_or_replaces_its_reject_cost():
    loss = as_loss({("bad", "good"): 5}, CLASSES, reject_cost=0.1)
    assert as_loss(loss, CLASSES).costs[0].tolist() == [0, 5, 0.1]
    assert as_loss(loss, CLASSES, reject_cost=0).costs[0].tolist() == [0, 5, 0]
    assert Joint.from_proba([[0.3, 0.7]], CLASSES).predict(loss).tolist() == ["bad"]


def test_take_selects_rows_of_a_per_row_loss():
    loss = as_loss({("bad", "good"): [1, 2, 3]}, CLASSES)
    assert loss.take(np.array([2, 0])).costs[:, 0, 1].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ({"bad": {"good": 5}}, "nested dict"),
        ({"bad": 5}, r"\(true, action\)"),
        ({}, r"\(true, action\)"),
        ("costs.csv", "A loss is a DataFrame"),
        ({("Bad", "good"): 5}, "names 'Bad'.*Did you mean 'bad'"),
        ({("bad", "goood"): 5, ("good", "bad"): 1}, "no cost for.*Did you mean 'good'"),
        ({("bad", "refer"): 1, ("good", "refer"): 1}, "nothing to decide"),
        ({("bad", "good"): "much"}, "must be a number"),
        ({("bad", "good"): [1, 2], ("good", "bad"): [1, 2, 3]}, "shapes"),
        ({("bad", "good"): [1, np.nan]}, "'good' when the true class is 'bad' is nan in row 1"),
        ([[0, np.inf], [1, 0]], "finite"),
        (np.ones((3, 3)), "2 classes"),
        (frame([[0, 5]], ["bad"]), "leaves out the class 'good'"),
        (frame([[0, 5], [1, 0]], ["bad", "bad"]), "'bad' twice"),
        (frame([[0, 5], [1, 0]], columns=["bad", "bad"]), "'bad' twice"),
        (frame([[0, 5], [1, 0]], columns=["bad", "Good "]), "nearly.*Did you mean 'good'"),
        (frame([[0, 5], [1, 0]], columns=["bad", "goood"]), "nearly.*Did you mean 'good'"),
        (frame([[0, 5], [1, 0]], ["lend", "refuse"]), "rows .* must be the true classes"),
        (frame([[0, None], [1, 0]]).astype("Int64"), "is nan"),
    ],
)
def test_a_bad_loss_is_refused_with_its_cause(loss, message):
    with pytest.raises(DataError, match=message):
        as_loss(loss, CLASSES)


def test_number_labels_written_as_text_are_refused():
    with pytest.raises(DataError, match=r"Did you mean 0 \(of type int\)"):
        as_loss(frame([[0, 5], [1, 0]], [0, 1], ["0", "1"]), [0, 1])


@pytest.mark.parametrize(
    ("classes", "cost", "message"),
    [
        (["accept", "reject"], 0.2, "already has that name"),
        (CLASSES, np.nan, "finite"),
        (CLASSES, "1", "finite"),
    ],
)
def test_a_bad_reject_cost_is_refused(classes, cost, message):
    with pytest.raises(DataError, match=message):
        as_loss(None, classes, cost)


def test_words_say_which_way_round_the_loss_is():
    assert as_loss([[0, 5], [1, -2]], CLASSES, reject_cost=0.3).in_words() == [
        "Choosing 'good' when the true class is 'bad' costs 5.",
        "Choosing 'good' when the true class is 'good' gains 2.",
        "Choosing 'bad' when the true class is 'good' costs 1.",
        "Choosing 'bad' when the true class is 'bad' costs nothing.",
        "Choosing 'reject' costs 0.3, whatever the true class.",
    ]


def test_words_stay_short_with_26_classes():
    letters = list(ascii_uppercase)
    assert as_loss(None, letters).in_words() == ["Every mistake costs 1.", "A right answer costs nothing."]
    assert as_loss({("O", "Q"): 9}, letters).in_words()[:2] == [
        "Choosing 'Q' when the true class is 'O' costs 9.",
        "Every other mistake costs 1.",
    ]
    distance = as_loss(np.abs(np.subtract.outer(range(26), range(26))), letters).in_words()
    assert len(distance) == 10
    assert "Each of 642 more pairs costs from 1 to 23." in distance


@pytest.mark.parametrize("prior", [[0.1, 0.9], {4: 0.9, 30: 0.1}, pd.Series({4: 0.9, 30: 0.1})])
def test_a_class_prior_follows_the_classes(prior):
    assert as_class_prior(prior, [30, 4]).tolist() == [0.1, 0.9]


def test_a_rounded_class_prior_is_normalised():
    assert as_class_prior([0.33] * 3, list("abc")) == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"bad": 1.0}, "leaves out the class 'good'"),
        ({"bad": 0.5, "god": 0.5}, "Did you mean 'good'"),
        ([30, 70], "sums to 100"),
        ([-0.5, 1.5], "'bad' is -0.5"),
        ([np.nan, 1], "'bad' is nan"),
        ([0.2, 0.3, 0.5], "2 classes"),
        ("equal", "must be"),
    ],
)
def test_a_bad_class_prior_is_refused(prior, message):
    with pytest.raises(DataError, match=message):
        as_class_prior(prior, CLASSES)
