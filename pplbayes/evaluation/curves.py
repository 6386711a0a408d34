"""Learning curves: every arm refitted on the same small subsets of the training rows."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.decision import Loss
from pplbayes.errors import DataError
from pplbayes.evaluation.arms import Arm
from pplbayes.evaluation.folds import Folds, Split
from pplbayes.evaluation.metrics import METRICS, NEED_PROBABILITIES, Floats, Scores, case_weights
from pplbayes.evaluation.trials import Job, run_all

COLUMNS = ["model", "inference", "rows_per_class", "repeat", *METRICS]

_LADDER = np.array([3, 5, 10, 20, 50, 100, 200, 500, 1000])
_MOST_SIZES, _REPEATS, _TEST_ROWS = 5, 5, 500
_FEW_REPEATS, _SAMPLED_TEST_ROWS, _MANY_ROWS = 3, 150, 3000


def typical_class_size(folds: Folds) -> float:
    """The rows per class in a full training set: the lower median over classes."""
    y, n_classes = folds.training.y, len(folds.training.classes)
    counts = np.mean([np.bincount(y[split.train], minlength=n_classes) for split in folds.splits], axis=0)
    return float(np.quantile(counts, 0.5, method="lower"))


def as_sizes(sizes: Any, folds: Folds) -> list[int]:
    """Rows per class: a rising ladder for "auto", none for ``None``, or the user's own."""
    available = typical_class_size(folds)
    if isinstance(sizes, str) and sizes == "auto":
        return _spread(_LADDER[available * 0.7 >= _LADDER].tolist(), _MOST_SIZES)
    listed = [] if sizes is None else np.ravel(sizes).tolist()
    if not all(isinstance(size, int) and size >= 1 for size in listed):
        raise DataError(f'sizes is {sizes!r}. Give whole numbers of rows per class, "auto", or None.')
    largest = max(np.bincount(folds.training.y[split.train]).max() for split in folds.splits)
    if listed and max(listed) > largest:
        raise DataError(
            f"sizes asks for {max(listed)} rows per class, but the largest class has {largest} training rows."
        )
    return sorted(set(listed))


def learning_curves(
    arms: list[Arm],
    sampled: set[str],
    folds: Folds,
    sizes: list[int],
    *,
    may_thin: bool,
    loss: Loss,
    class_prior: Floats | None,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """One row for each arm, size and repeat; a fit that fails scores NaN.

    A model in ``sampled`` has a slow arm, so all its arms get only the first few subsets. A subset's equal
    class sizes say nothing of the population, so predictions use the class shares of all training rows.
    """
    few_sizes = _two_of(sizes, typical_class_size(folds)) if may_thin else sizes
    repeats = _FEW_REPEATS if len(folds.training) > _MANY_ROWS else _REPEATS
    plan = [
        (arm, size, repeat)
        for arm in arms
        for size in (few_sizes if arm.model in sampled else sizes)
        for repeat in range(_FEW_REPEATS if arm.model in sampled else repeats)
    ]
    orders = _shuffled_splits(folds, _SAMPLED_TEST_ROWS if sampled else _TEST_ROWS, seed)
    training, scored = folds.training, folds.scored

    def jobs() -> Iterator[Job]:
        for arm, size, repeat in plan:
            train, test = orders[repeat]
            subset = train[_rank_in_class(training.y[train]) < size]
            shares = np.bincount(training.y[train], training.weights[train], len(training.classes))
            yield Job(
                arm, training.take(subset), scored.take(test), shares if class_prior is None else class_prior
            )

    records = []
    for (arm, size, repeat), trial in zip(
        plan, run_all(jobs(), len(plan), "Learning curves", n_jobs), strict=True
    ):
        record: dict[str, Any] = dict(zip(COLUMNS, (*arm.key, size, repeat), strict=False))
        if trial.failure is None:
            test = orders[repeat].test
            weights = case_weights(scored.y[test], scored.weights[test], class_prior)
            scores = Scores(trial.proba, scored.y[test], weights, loss.take(test))
            known = [
                metric for metric in METRICS if arm.gives_probabilities or metric not in NEED_PROBABILITIES
            ]
            record |= {metric: scores.mean(metric) for metric in known}
        records.append(record)
    return pd.DataFrame(records, columns=COLUMNS)


def _shuffled_splits(folds: Folds, most_test_rows: int, seed: int) -> list[Split]:
    """For each repeat, a split's training rows in random order, and the rows to score."""
    rng = np.random.default_rng(seed)
    splits = [folds.splits[repeat % len(folds.splits)] for repeat in range(_REPEATS)]
    if len(folds.splits) > _REPEATS and len(np.unique(folds.case_row)) == len(folds.case_row):
        # Many folds (leave-one-out at worst) score too few rows each, so they are merged into a few.
        merged = [zip(*folds.splits[repeat::_REPEATS], strict=True) for repeat in range(_REPEATS)]
        splits = [Split(reduce(np.intersect1d, trains), np.concatenate(tests)) for trains, tests in merged]
    return [
        Split(rng.permutation(train), np.sort(rng.permutation(test)[:most_test_rows]))
        for train, test in splits
    ]


def _rank_in_class(y: NDArray[np.intp]) -> NDArray[np.intp]:
    return pd.Series(y).groupby(y).cumcount().to_numpy()


def _two_of(sizes: list[int], full: float) -> list[int]:
    """A small size, and the one nearest to halfway, on a log scale, between it and a full training set."""
    if len(sizes) < 3:
        return sizes
    small, *larger = sizes[len(sizes) > 3 :]
    return [small, min(larger, key=lambda size: abs(np.log(size**2 / (small * full))))]


def _spread(values: list[int], most: int) -> list[int]:
    """At most ``most`` of the values, evenly spaced, with the first and the last."""
    positions = np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)
    return [values[position] for position in positions]
