"""Paired intervals against the t-interval where that is right, and by simulation where it is not."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from pplbayes.decision import as_loss
from pplbayes.evaluation.intervals import Sample, paired
from pplbayes.evaluation.metrics import Scores

ZERO_ONE = as_loss(None, [0, 1])
NOTHING_UNSEEN = (0.0, 0.0)


def sample_of(n_rows, unit=None, training_size=None, repeats=1):
    row = np.tile(np.arange(n_rows), repeats)
    unit = row if unit is None else unit[row]
    return Sample(np.full(len(row), 1 / len(row)), row, unit, np.zeros_like(row), training_size)


def scores_of(log_odds, y):
    return Scores(expit(np.column_stack([-log_odds, log_odds])), y, np.full(len(y), 1 / len(y)), ZERO_ONE)


def symmetric(n_rows):
    return 0.3 + stats.norm.ppf((np.arange(n_rows) + 0.5) / n_rows)


@pytest.mark.parametrize("comparisons", [1, 5])
def test_symmetric_differences_on_a_test_set_get_the_t_interval(comparisons):
    values = symmetric(30)
    expected = stats.ttest_1samp(values, 0).confidence_interval(1 - 0.05 / comparisons)
    np.testing.assert_allclose(sample_of(30).interval(values, NOTHING_UNSEEN, comparisons)[1:], expected)


def test_five_folds_get_nadeau_and_bengio_s_factor():
    plain, corrected = (
        sample_of(50, training_size=size).interval(symmetric(50), NOTHING_UNSEEN) for size in (None, 40)
    )
    assert (corrected.upper - corrected.lower) / (plain.upper - plain.lower) == pytest.approx(
        np.sqrt(1 + 5 / 4)
    )


def test_scoring_rows_again_or_copying_them_within_a_group_adds_no_certainty():
    values = symmetric(20)
    once = sample_of(20).interval(values, NOTHING_UNSEEN)
    np.testing.assert_allclose(sample_of(20, repeats=3).interval(np.tile(values, 3), NOTHING_UNSEEN), once)
    grouped = sample_of(60, unit=np.arange(60) % 20)
    np.testing.assert_allclose(grouped.interval(np.tile(values, 3), NOTHING_UNSEEN), once)


def test_one_group_settles_nothing():
    assert not sample_of(20, unit=np.zeros(20, int)).interval(symmetric(20) + 9, NOTHING_UNSEEN).clear


@pytest.mark.parametrize(("wins", "clear"), [(0, False), (3, False), (12, True)])
def test_a_few_lucky_rows_are_not_a_difference_in_error(wins, clear):
    y = np.ones(200, int)
    first, second = scores_of(np.ones(200), y), scores_of(np.where(np.arange(200) < wins, -1.0, 1.0), y)
    interval = paired(sample_of(200), first, second, "error")
    assert interval.clear == clear
    assert interval.lower < interval.difference < interval.upper
    mirrored = paired(sample_of(200), second, first, "error")
    assert (mirrored.lower, mirrored.upper) == pytest.approx((-interval.upper, -interval.lower))


def test_an_overconfident_arm_does_not_win_by_making_no_mistake_in_the_sample():
    rng, trials = np.random.default_rng(0), 200
    fooled = t_test_fooled = 0
    for _ in range(trials):
        y = rng.integers(2, size=100)
        true_log_odds = 5 * rng.normal(5 * y - 2.5)
        bold, right = scores_of(4 * true_log_odds, y), scores_of(true_log_odds, y)
        fooled += paired(sample_of(100), bold, right, "log_loss").upper < 0
        losses = bold.pointwise("log_loss"), right.pointwise("log_loss")
        t_test_fooled += stats.ttest_rel(*losses, alternative="less").pvalue < 0.025
    assert fooled <= 0.025 * trials < t_test_fooled


def test_equally_good_learners_are_seldom_told_apart_and_a_useless_one_always_is():
    rng, trials, n_rows = np.random.default_rng(1), 150, 100
    fold = np.arange(n_rows) % 5
    sample = Sample(np.full(n_rows, 1 / n_rows), np.arange(n_rows), np.arange(n_rows), fold, 80)

    def held_out(X, y):
        log_odds = np.empty(n_rows)
        for test in (fold == number for number in range(5)):
            low, high = (X[~test & (y == label)].mean(axis=0) for label in (0, 1))
            log_odds[test] = (X[test] - (low + high) / 2) @ (high - low)
        return scores_of(log_odds, y)

    false_alarms = detections = 0
    for _ in range(trials):
        y = rng.integers(2, size=n_rows)
        first, second, useless = (
            held_out(rng.normal(size=(n_rows, 3)) + gap * y[:, None], y) for gap in (1.6, 1.6, 0)
        )
        false_alarms += paired(sample, first, second, "log_loss").clear
        detections += paired(sample, first, useless, "log_loss").upper < 0
    assert false_alarms <= 0.05 * trials
    assert detections >= 0.9 * trials
